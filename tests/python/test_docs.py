"""The NumPy examples of the README and the manual give what they say."""

from manual import run_examples
from pages import blocks


def test_examples(socket):
    run_examples("docs/python.md")


def test_readme(socket):
    """Its last line is an expression, with the result in a comment."""
    (block,) = blocks("README.md", "python")
    *steps, last = block.splitlines()
    expression, shown = last.split("  # ")
    names = {}
    exec("\n".join(steps), names)
    assert repr(eval(expression, names)) == shown
