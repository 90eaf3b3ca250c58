"""Tests the formats of results, and that output files are replaced atomically."""

import json
import os
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8"])
def test_text_reads_back_exactly(cli, random, dtype):
    x = np.frombuffer(random.bytes(8000), dtype).reshape(-1, 4)
    words = "gather", x, "--index", np.arange(len(x))
    assert_same(np.loadtxt(cli(*words).splitlines(), dtype), x)
    cli(*words, "-o", "x.CSV")
    assert_same(np.loadtxt("x.CSV", dtype, delimiter=","), x)


def test_text_has_no_spare_digits(cli):
    words = "gather", b"0.1 3 -0.0 1e30 nan -inf", "--index", np.arange(6)
    for dtype in ("f32", "f64"):
        assert cli(*words, "--dtype", dtype) == "0.1\n3\n-0\n1e+30\nnan\n-inf\n"


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 1, 2), (0, 2), (2, 0)])
def test_json(cli, random, shape):
    x = random.normal(size=shape)
    result = json.loads(cli("gather", x, "--index", np.arange(len(x)), "--json"))
    assert result == {"dtype": "f64", "shape": list(shape), "data": x.tolist()}


def test_json_of_scalars_and_offsets(cli):
    cli("reduce", "max", b"1 inf", "-o", "a.json")
    assert json.loads(Path("a.json").read_text()) == {"dtype": "f64", "shape": [], "data": "inf"}
    lines = cli("offsets", b"1 2", "--strides", "1,2", "--json").splitlines()
    assert [json.loads(line)["data"] for line in lines] == [[0, 1, 3], [0, 2, 6]]


def test_a_failure_leaves_the_old_file(cli):
    def limit_files():
        # The limit is larger than any shared buffer here, but smaller than the text output.
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))

    os.mkdir("out")
    Path("out/old.txt").write_text("old")
    to = "-o", "out/old.txt"
    cli.refusal("gather", b"1", "--index", b"5", *to)
    long = np.full(300_000, np.pi)
    assert "cannot write" in cli.refusal("scan", "max", long, *to, preexec_fn=limit_files)
    cli.refusal("reduce", "max", b"1", *to, "--positions", "/dev/full")
    with cli.start("scan", "sum", "-", *to) as process:
        process.stdin.write(b"1\n" * 200_000)  # This blocks until the command is reading.
        process.kill()
    assert os.listdir("out") == ["old.txt"] and Path("out/old.txt").read_text() == "old"


def test_replacing_keeps_mode_and_links(cli):
    Path("real.txt").write_text("1 2 3")
    os.chmod("real.txt", 0o640)
    os.symlink("real.txt", "link.txt")
    cli("reduce", "sum", "link.txt", "-o", "link.txt")
    assert os.path.islink("link.txt") and Path("real.txt").read_text() == "6\n"
    assert os.stat("real.txt").st_mode & 0o777 == 0o640


def test_other_destinations(cli):
    assert cli("reduce", "sum", b"1 2", "-o", "/dev/stdout") == "3\n"
    assert "no/such" in cli.refusal("reduce", "sum", b"1", "-o", "no/such.npy")
    assert "directory" in cli.refusal("reduce", "sum", b"1", "-o", ".")
    with open("/dev/full", "w") as full:
        assert "No space" in cli.refusal("reduce", "sum", b"1", stdout=full)
    cli.refusal("reduce", "sum", b"1", preexec_fn=lambda: os.close(1))


def test_a_closed_pipe_ends_it_quietly(cli):
    with cli.start("scan", "sum", np.ones(200_000)) as process:
        assert process.stdout.readline() == b"1\n"
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == -signal.SIGPIPE


def test_bars_on_a_terminal(cli):
    with cli.on_terminal("histogram", b"0 1 3 3 3 3", "--bins", 3) as (_, read):
        lines = [line.split() for line in read().split("\x1b[K")[-1].splitlines()]
    assert [line[:3] for line in lines] == [
        ["[0,", "1)", "1"],
        ["[1,", "2)", "1"],
        ["[2,", "3]", "4"],
    ]
    assert len(lines[2][3]) == pytest.approx(4 * len(lines[0][3]), abs=4)


def test_progress_on_a_terminal(cli):
    os.mkfifo("slow")
    words = "scan", "sum", np.ones(500_000), "-o", "slow"
    with cli.on_terminal(*words) as (process, read), open("slow", "rb") as slow:
        slow.read(1 << 20)
        time.sleep(0.6)  # This outlasts the delay before the progress line appears.
        slow.read()
        shown = read()
        assert process.wait() == 0
    assert re.search(r"writing the result: \d+%", shown) and shown.endswith("\r\x1b[K")


def test_only_names_of_other_formats_are_refused(cli):
    for name in "o.csv.bz2", "o.npy.zst", "o.pkl", "o.safetensors":
        assert "does not write" in cli.refusal("reduce", "sum", b"1 2", "-o", name, status=2)
    for name in "out", "out.txt", "out.dat", "out.tsv", "run.1":
        cli("reduce", "sum", b"1 2", "-o", name)
        assert Path(name).read_text() == "3\n"
    assert cli("reduce", "sum", b"1 2", "-o", "/dev/stdout") == "3\n"
