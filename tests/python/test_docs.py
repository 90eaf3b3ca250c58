"""The NumPy examples of the README and the manual give what they say."""

import numpy as np
import pytest
from manual import run_examples
from numpy.testing import assert_allclose
from pages import blocks


def test_examples(socket):
    run_examples("docs/python.md")


def test_tables(socket):
    run_examples("docs/tables.md")


def test_loading_a_checkpoint(client, random, tmp_path, monkeypatch):
    weights = random.normal(size=(70_000, 4)).astype(np.float32)
    monkeypatch.chdir(tmp_path)
    save_file = pytest.importorskip("safetensors.numpy").save_file
    save_file({"items.weight": weights}, "model.safetensors")
    (block,) = (each for each in blocks("docs/tables.md", "python") if "safe_open" in each)
    exec(block, {"client": client})
    assert_allclose(client.get("items"), weights, atol=0.02)
    client.remove("items")


def test_readme(socket):
    """Its last line is an expression, with the result in a comment."""
    (block,) = blocks("README.md", "python")
    *steps, last = block.splitlines()
    expression, shown = last.split("  # ")
    names = {}
    exec("\n".join(steps), names)
    assert repr(eval(expression, names)) == shown
