"""The manual's NumPy examples give what it says."""

from manual import run_examples


def test_examples(socket):
    run_examples(with_pytorch=False)
