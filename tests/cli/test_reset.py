"""Tests get --reset: what it leaves behind, and that no failure or signal loses what it took."""

import contextlib
import os
import resource
import select
import signal

import numpy as np
import pytest
from daemons import PATIENCE, serving
from harness import assert_same

DTYPES = ["f32", "f64", "f16", "bf16", "i32", "i64"]
MORE_THAN_A_PIPE_HOLDS = np.arange(1, 100_001)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("op", "fill", "sign"), [("min", "inf", ""), ("max", "-inf", "-")])
def test_a_fill_lets_extremes_accumulate_afresh(cli, dtype, op, fill, sign):
    cli("put", "held", b"1 2", "--dtype", dtype)
    assert cli("get", "held", "--reset", "--fill", fill) == "1\n2\n"
    values = f"{sign}5\n{sign}3\n"
    cli("scatter", op, values.encode(), "--index", b"0 1", "-o", "@held", "--accumulate")
    assert cli("get", "held") == values


def test_a_bad_fill_changes_nothing(cli):
    cli("put", "held", b"1 2")
    assert "--reset" in cli.refusal("get", "held", "--fill", 1, status=2)
    assert "nan" in cli.refusal("get", "held", "--reset", "--fill", "nan", status=2)
    assert "fill" in cli.refusal("get", "held", "--reset", "--fill", 0.5)
    assert cli("get", "held") == "1\n2\n"


@pytest.mark.parametrize("path", ["/dev/full", "no/such.txt"])
def test_a_failed_reset_loses_nothing(cli, path):
    cli("put", "kept", b"1.5 2\n3 4")
    cli.refusal("get", "kept", "--reset", "-o", path)
    assert cli("get", "kept") == "1.5 2\n3 4\n"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fill", [0, 1, 2, "inf", "-inf"])
def test_a_failed_reset_restores_every_type(cli, dtype, fill):
    cli("put", "kept", b"-7 0 3\n96 -128 1", "--dtype", dtype)
    assert "put back" in cli.refusal("get", "kept", "--reset", "--fill", fill, "-o", "/dev/full")
    assert cli("get", "kept") == "-7 0 3\n96 -128 1\n"


@pytest.mark.parametrize(("dtype", "fill"), [("f8", 0), ("i4", 0), ("f4", "inf"), ("i8", 7)])
def test_a_failed_reset_of_more_than_can_be_pinned_loses_nothing(cli, random, dtype, fill):
    values = random.integers(-99, 99, (300_001, 3)).astype(dtype)
    with serving("--max-pinned-bytes-per-connection", "1M") as daemon:
        cli.env["GPUREDUCE_SOCKET"] = str(daemon.path)
        cli("put", "kept", values)
        reset = "get", "kept", "--reset", "--fill", fill
        assert "put back" in cli.refusal(*reset, "-o", "/dev/full")
        assert_same(cli.array(*reset), values)
        assert_same(cli.array("get", "kept"), np.full_like(values, float(fill)))


def test_a_reset_past_the_file_size_limit_loses_nothing(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    values = np.tile(np.int32([-(2**31), 2**31 - 1, 0, 5]), 50_000)
    cli("put", "kept", values)
    _, said = cli.run("get", "kept", "--reset", "-o", "out.txt", status=1, preexec_fn=limit)
    assert "put back" in said
    assert_same(cli.array("get", "kept"), values)


@contextlib.contextmanager
def start_blocked_reset(cli, *options, **process_options):
    """Starts a reset that has taken the values, and cannot finish while its output is unread."""
    cli("put", "kept", MORE_THAN_A_PIPE_HOLDS)
    with cli.start("get", "kept", "--reset", *options, **process_options) as process:
        try:
            assert select.select([process.stdout], [], [], PATIENCE)[0]
            yield process
        finally:
            process.kill()


@pytest.mark.skipif(
    "thread" in os.environ.get("GPUREDUCE_SANITIZE", ""),
    reason="ThreadSanitizer holds a signal back for as long as stdio is blocked",
)
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "QUIT", "USR1", "ALRM", "XCPU"])
@pytest.mark.parametrize("options", [[], ["--json"], ["-o", "/dev/stdout"]], ids=" ".join)
def test_a_signal_puts_the_values_back_beside_newer_ones(cli, name, options):
    number = getattr(signal, "SIG" + name)

    def prepare():
        signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(
            resource.RLIMIT_CORE, (1, 1)
        )  # Unlike 0, this stops a crash handler too.

    with start_blocked_reset(cli, *options, preexec_fn=prepare) as process:
        cli("bincount", b"0 0", "-o", "@kept", "--accumulate")
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
        said = process.stderr.read().decode()
    assert f"signal {number}" in said and "put back" in said
    assert_same(cli.array("get", "kept"), np.r_[3, MORE_THAN_A_PIPE_HOLDS[1:]])


def test_an_ignored_signal_stays_ignored(cli):
    def as_under_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    with start_blocked_reset(cli, preexec_fn=as_under_nohup) as process:
        process.send_signal(signal.SIGHUP)
        printed, said = process.communicate(timeout=PATIENCE)
    assert (process.returncode, said) == (0, b"")
    assert list(map(int, printed.split())) == MORE_THAN_A_PIPE_HOLDS.tolist()
    assert not cli.array("get", "kept").any()


def test_a_reader_that_leaves_loses_nothing(cli):
    with start_blocked_reset(cli) as process:
        process.stdout.close()
        assert process.wait(PATIENCE) == 1 and b"put back" in process.stderr.read()
    assert_same(cli.array("get", "kept"), MORE_THAN_A_PIPE_HOLDS)


def test_a_signal_at_any_moment_leaves_the_values_in_exactly_one_place(cli, random):
    for delay in random.uniform(0, 0.03, 20):
        cli("put", "kept", MORE_THAN_A_PIPE_HOLDS)
        with cli.start("get", "kept", "--reset", "-o", "out.txt") as process:
            select.select([], [], [], delay)
            process.terminate()
            process.communicate(timeout=PATIENCE)
        total = cli.array("get", "kept")
        assert os.path.exists("out.txt") == (process.returncode == 0)
        if process.returncode == 0:
            total += np.loadtxt("out.txt", np.int64)
            os.remove("out.txt")
        assert_same(total, MORE_THAN_A_PIPE_HOLDS)
