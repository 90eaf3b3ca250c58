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
    "histogram x --edges 0,2,2": "rising",
    "histogram x --edges 0,1 --bins 2": "takes the place of",
    "histogram x --bins 2,0": "from 1 up",
    "histogram x --bins 2,2,2,2": "2 or 3 columns",
    "histogram x --bins 2 --range 0:1,0:2": "--range has 2 entries",
    "softmax x": "--axis 0|1",
    "softmax x --axis 0 --index i": "not both",
    "scatter count x --index i --weights w": "takes no weights",
    "topk x": "needs -k",
    "topk x -k 1025": "0 to 1024",
    "topk x -k 1 --missing skip": "cannot skip",
    "route x": "needs --groups",
    "route x --groups 2 -o a -o b": "there are 4 outputs",
    "dot x": "needs FILE FILE",
    "groupby x": "needs --by",
    "groupby x --by a --agg sum:b,maen:b": "Did you mean mean?",
    "groupby x --by a --agg sum": "sum needs a column",
    "groupby x --by a --agg sum:b --ddof 1": "var and std",
    "groupby x --by a -o sums.npy": "Use .csv",
    "groupby -:a --by a": "--by and --agg",
    "unique x -o a --inverse a": "two outputs",
    "put a": "FILE or --zeros",
    "put a --zeros 2x": "ROWSxCOLUMNS",
    "put a x --rows 2": "--plan",
    "put a x --packed": "--dtype int8 or int4",
    "put a x --plan --dtype int8": "cannot be quantised",
    "reduce sum x --dtype int8": "i32 or i64",
    "reduce weighted_mean x": "no operator",
    "weighted_mean x": "See gpureduce help",
    "table t --keyed": "needs --width",
    "table t --width 4": "--rows or --keyed",
    "table t --width 4294967300 --keyed": "it must be 1 to 65536",
    "table t --width 4 --keyed --dtype f64": "f16, bf16, f32, int8 or int4",
    "table t --width 4 --rows 2 --max-rows 9": "goes with --keyed",
    "table t --width 4 --keyed --share write": "needs --max-rows",
    "set t x": "needs --index",
    "set t x --index i --add --packed": "needs floats",
    "lookup t": "needs --ids",
    "lookup t u --ids i": "needs --lengths",
    "lookup t --ids i --op min": "sum, mean, max or weighted_mean",
    "lookup t --ids i --op weighted_mean": "needs --weights",
    "lookup t --ids i --op max --weights w": "no --weights",
    "lookup t --ids i --padding 1.0": "2^64 - 1",
    "get t --keys --reset": "not both",
    "rm t --skip-invalid": "goes with --index",
    "rm t --index i --all-users": "whole names",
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
    assert len(cli.commands()) == 26
    for command in cli.commands():
        text = cli("help", command)
        assert text == cli(command, "-h") and text.splitlines()[2] == "Examples:"
        options = re.findall(r"^  (?:-., )?(-[-a-z]+)", text, re.M)
        assert len(options) == len(set(options)), command


def test_the_words_of_tables_stay_in_their_own_help(cli):
    helps = {command: cli("help", command) for command in cli.commands()}
    assert {name for name, text in helps.items() if "weighted_mean" in text} == {"lookup"}
    assert {name for name, text in helps.items() if "int4" in text} == {"put", "table", "set"}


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
        ("put a x --dtype i", "i32 i64 int8 int4"),
        ("table a --dtype ", "f16 bf16 f32 int8 int4"),
        ("lookup a --dtype ", "f16 bf16 f32"),
        ("lookup a --op m", "mean max"),
        ("lookup a ta", "table"),
        ("get ta", "table"),
        ("gather x --index @t", "@table"),
        ("gather x -o @", "@table"),
        ("histogram x --bins ", ""),
        ("groupby x --agg m", "mean min max"),
        ("groupby x --by a --agg sum:b,c", "sum:b,count"),
        ("unique @t", "@table"),
        ("reduce sum x --missing ", "skip"),
        ("topk -k 3 @t", "@table"),
        ("topk x -k ", ""),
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
