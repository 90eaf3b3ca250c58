"""Runs the examples in docs/python.md."""

import doctest

from pages import ROOT

MANUAL = ROOT / "docs/python.md"


def run_examples(with_pytorch, device="cuda"):
    text = MANUAL.read_text().replace("```", "").replace('"cuda"', repr(device))
    part = text.split("\n## PyTorch\n")[with_pytorch]
    examples = doctest.DocTestParser().get_doctest(part, {}, MANUAL.name, str(MANUAL), 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted > 5 and not failed
