"""Tests the errors for wrong usage, the help, and Bash completion."""

import re
import subprocess

import pytest
from daemons import ROOT

MISUSES = {
    "scater sum x": "Did you mean scatter?",
    "hist x": "Did you mean histogram?",
    "sum x": "Did you mean reduce sum?",
    "frobnicate": "See gpureduce help",
    "reduce maen x": "Did you mean mean?",
    "scan var x": "sum prod min max",
    "reduce x": "needs OP FILE",
    "reduce sum x y": '"y"',
    "reduce sum x --axes 0": "Did you mean --axis?",
    "reduce sum x --reverse": "reduce has no option --reverse",
    "reduce sum x --axis 2": "0 or 1",
    "reduce sum x --one-row list": "vector or table",
    "reduce sum x --axis": "needs a value",
    "reduce sum x --axis 0 --axis 1": "twice",
    "reduce sum x --json=yes": "takes no value",
    "reduce sum x --dtype f8": "f16, bf16",
    "reduce sum x --ddof 1": "var and std",
    "reduce var x --ddof 4294967296": "2^32",
    "reduce sum x --positions p": "min and max",
    "reduce max x --positions p -o p": "two outputs",
    "reduce sum x --accumulate": "-o @NAME",
    "reduce mean x --accumulate -o @a": "not mean",
    "reduce sum x -o sums.XLSX": "Use .npy, .csv",
    "reduce sum x -o sums.csv.gz": "does not write",
    "reduce sum x --json -o a.npy": "--json",
    "reduce max x --fill 9007199254740993": "exactly",
    "reduce sum x --missing 1,500": "a number",
    "scatter sum x": "needs --index",
    "scatter sum x --index i --rows -1": "whole number",
    "segment sum x": "offsets or lengths",
    "segment sum x --offsets a --lengths b": "not both",
    "histogram x": "needs --bins",
    "histogram x --bins 0": "0 bins",
    "histogram x --bins 2 --range 2:1": "LO:HI",
    "histogram x --accumulate -o @a": "needs --range",
    "offsets x --align 0": "from 1 up",
    "offsets x --strides 1,2,3 --out-dtype i32,i64": "--out-dtype has 2 entries",
    "offsets x --strides 1,1,1,1,1,1,1,1,1": "up to 8",
    "offsets x --out-dtype f32": "i32 or i64",
    "offsets x --strides 1,2 -o @a": "one -o for each",
    "put a": "FILE or --zeros",
    "put a --zeros 2x": "ROWSxCOLUMNS",
    "put a x --rows 2": "--plan",
    "stats --json --prometheus": "not both",
    "bench --clients 5000": "1024",
}


@pytest.mark.parametrize("line", MISUSES)
def test_wrong_usage(cli, line):
    assert MISUSES[line] in cli.refusal(*line.split(), status=2)


def test_options_stand_anywhere(cli, socket):
    cli.env["GPUREDUCE_SOCKET"] = "absent.sock"
    assert cli("--axis", 0, "--socket", socket, "reduce", "sum", b"1 2\n3 4") == "4\n6\n"
    assert cli("reduce", "--axis=1", "sum", b"1 2\n3 4", f"--socket={socket}") == "3\n7\n"


def test_help(cli):
    assert cli.run(status=2) == ("", cli("--help"))
    assert re.fullmatch(r"gpureduce \d+\.\d+\.\d+\n", cli("--version"))
    assert len(cli.commands()) == 16
    for command in cli.commands():
        text = cli("help", command)
        assert text == cli(command, "-h") and text.splitlines()[2] == "Examples:"


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("sc", "scatter scan"),
        ("help hi", "histogram"),
        ("--socket {socket} scan m", "min max"),
        ("reduce --axis 0 ar", "argmin argmax"),
        ("scan sum x --ex", "--exclusive"),
        ("put a --share ", "read write"),
        ("reduce sum x --dtype i", "i32 i64"),
        ("get ta", "table"),
        ("gather x --index @t", "@table"),
        ("gather x -o @", "@table"),
        ("histogram x --bins ", ""),
    ],
)
def test_completion(cli, socket, line, offered):
    cli("put", "table", b"1")
    script = """source "$1"; COMP_LINE="gpureduce $2"; COMP_POINT=${#COMP_LINE}
                _gpureduce gpureduce "${COMP_LINE##* }"; echo "${COMPREPLY[*]}" """
    words = [
        "bash",
        "-c",
        script,
        "-",
        ROOT / "client/cli/gpureduce.bash",
        line.format(socket=socket),
    ]
    assert subprocess.check_output(words, env=cli.env, text=True).strip() == offered
