"""The examples in the README, the manual and the help run, and the man page is complete.

In a `console` block, a line after "$ " is a command, continued by a trailing backslash, and the
lines below it are what it prints; "..." stands for any text. A page's commands run in order, in one
empty folder, with a fresh daemon. One may fail only if it is shown to print an error.
"""

import re
import subprocess
from pathlib import Path

import harness
import numpy as np
import pytest
from daemons import PATIENCE, ROOT, serving
from pages import blocks


def shell(cli, command):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        env=cli.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def examples(page):
    for block in blocks(page, "console"):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, shown = re.split(r"(?<!\\)\n", step, maxsplit=1)
            # A reader with no daemon sees this note; the test has one.
            yield command, re.sub(r"gpureduce: no daemon is running.*\n", "", shown).strip()


@pytest.mark.parametrize("name", ["README.md", "docs/cli.md", "docs/files.md"])
def test_pages(cli, name):
    steps = list(examples(name))
    assert steps
    with serving() as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        for command, shown in steps:
            done = shell(cli, command)
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, done.stdout.strip(), re.S), (command, done.stdout)
            assert done.returncode == 0 or shown.startswith("gpureduce: "), command


@pytest.fixture
def saving_cli(cli, tmp_path):
    """The command, with a daemon that has a state folder."""
    with serving("--state-dir", str(tmp_path / "state")) as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        yield cli


def test_examples_in_the_help(saving_cli, random):
    cli = saving_cli
    np.save("features.npy", random.normal(size=(4, 3)))
    Path("sales.csv").write_text(
        "shop,city,year,price\n0,Oslo,2023,2.5\n1,Rome,2024,4\n0,Oslo,2024,3\n"
    )
    Path("edges.txt").write_text("0 1\n2 3\n")
    Path("lengths.txt").write_text("2 1")
    Path("ids.txt").write_text("3 0 1")
    Path("bags.txt").write_text("0 2 3")
    header = {
        "ids": {"dtype": "I64", "shape": [2], "data_offsets": [0, 16]},
        "embedding": {"dtype": "F32", "shape": [2, 3], "data_offsets": [16, 40]},
    }
    Path("model.safetensors").write_bytes(harness.safetensors_bytes(header, bytes(40)))
    cli("put", "table", "features.npy")
    cli("table", "users", "--width", 3, "--keyed")
    for words in [[], *([command] for command in cli.commands())]:
        lines = cli("help", *words).split("Examples:\n")[1].split("\n\n")[0].splitlines()
        for line in lines:
            done = shell(cli, line)
            assert done.returncode == 0, (line, done.stdout)


def test_man_page(cli):
    helps = "".join(cli("help", command) for command in cli.commands())
    page = (ROOT / "client/cli/gpureduce.1").read_text().replace("\\-", "-")
    described = set(re.findall(r"^\.TP\n\.BI? ([-\w]+)", page, re.M))
    options = set(re.findall(r"^  (?:-., )?(--[a-z-]+)", helps, re.M))
    assert {entry for entry in described if entry.startswith("--")} == options
    assert described >= set(cli.commands())
