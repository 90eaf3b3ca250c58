"""Runs the interactive examples on a page of the manual."""

import doctest

from pages import ROOT


def run_examples(page, device="cuda"):
    path = ROOT / page
    text = path.read_text().replace("```", "").replace('"cuda"', repr(device))
    examples = doctest.DocTestParser().get_doctest(text, {}, path.name, str(path), 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted > 5 and not failed
