"""The NumPy examples of the README and the manual give what they say."""

import re

from manual import MANUAL, run_examples


def test_examples(socket):
    run_examples(with_pytorch=False)


def test_readme(socket):
    """Its last line is an expression, with the result in a comment."""
    readme = (MANUAL.parents[1] / "README.md").read_text()
    *steps, last = re.search(r"^```python\n(.*?)^```", readme, re.M | re.S)[1].splitlines()
    expression, shown = last.split("  # ")
    names = {}
    exec("\n".join(steps), names)
    assert repr(eval(expression, names)) == shown
