"""Tests that no option, hint or inferred type drops or changes the values of a text in silence."""

import numpy as np
import pytest
from harness import assert_same

ROWS = "jan,100,7\nfeb,20,7\nmar,3,7\n"
BANNER = "%%MatrixMarket matrix coordinate real general\n"
ENTRIES = "2 2 3\n1 1 0.5\n1 2 0.25\n2 2 1\n"
LARGE = 1700000000000000001


def total(cli, text, pick, *options, **expected):
    return cli.run("reduce", "sum", f"-{pick}", *options, stdin=text.encode(), **expected)


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", ", "])
@pytest.mark.parametrize("header", ["when,v", "when,v,a,b"])
def test_header_does_not_swallow_the_row_below_a_header_of_another_width(cli, header, separator):
    text = f"{header}\n{ROWS}".replace(",", separator)
    # More words than columns, with blanks between them, are likely a title, and get only a note.
    refused = header == "when,v" or separator != " "
    _, said = total(cli, text, ":2", "--header", status=int(refused))
    assert 'line 1: "when' in said and "--skip" in said
    assert total(cli, text, ":2", "--skip", 1, "--no-header") == ("123\n", "")


def test_header_does_not_swallow_the_row_below_a_title_or_a_commented_header(cli):
    assert '"v" is taken for a title' in total(cli, "v\n" + ROWS, ":2", "--header")[1]
    assert total(cli, "# a,b\n1,100\n2,20\n", ":2", "--header") == ("120\n", "")
    assert '"# a b"' in total(cli, "# a b\n1 100\n2 20\n", ":2", "--header", status=1)[1]


def test_a_header_that_is_too_short_is_noted(cli):
    printed, said = total(cli, "569,30,ill\n1,2,3,4\n5,6,7,8\n", ":1", "--header")
    assert printed == "6\n" and "only the first 3 of 4 columns" in said


@pytest.mark.parametrize("comments", ["", "% 7 8 9\n%\n"])
@pytest.mark.parametrize(
    "options", ["", "--comment %", "--comment % --header", "--comment % --no-header", "--skip 1"]
)
def test_the_size_line_of_matrix_market_is_not_data(cli, comments, options):
    assert total(cli, BANNER + comments + ENTRIES, ":3", *options.split()) == ("1.75\n", "")


def test_the_other_kinds_of_matrix_market(cli):
    dense = BANNER.replace("coordinate", "array") + "2 1\n0.5\n1\n"
    assert total(cli, dense, "", "--comment", "%") == ("1.5\n", "")
    symmetric = BANNER.replace("general", "symmetric") + ENTRIES
    printed, said = total(cli, symmetric, ":3")
    assert printed == "1.75\n" and "one triangle" in said and "--skip 2" in said
    assert total(cli, symmetric, ":3", "--skip", 2) == (printed, "")


def test_quotes_that_join_rows_are_noted(cli):
    printed, said = total(cli, 'n,v\nx,1\n",2\n",3\ny,4\n', ":v")
    assert printed == "8\n" and "line 3" in said and "spans lines" in said
    assert total(cli, 'n,v\n"two\nlines",1\ny,4\n', ":v") == ("5\n", "")


@pytest.mark.parametrize("option", ["--skip", "--footer"])
def test_an_option_that_leaves_no_rows_is_noted(cli, option):
    assert f"no rows left after {option}" in total(cli, "1\n2\n", "", option, 5)[1]


def test_a_row_that_the_first_files_options_take_from_another_is_noted(cli):
    words = "gather", b"5\n6\n7\nTotal\n", "--footer", 1, "--index"
    printed, said = cli.run(*words, b"1\n0\nend\n")
    assert (printed, said) == ("6\n5\n", "")
    printed, said = cli.run(*words, b"2\n1\n0\nend\n", "--skip", 1)
    assert printed == "7\n6\n" and 'line 1: "2" is left out' in said


@pytest.mark.parametrize("skip", [[], ["--skip-invalid"]])
@pytest.mark.parametrize(
    "line", ["scatter sum -:v --index -:k", "softmax -:v --index -:k", "gather -:v --index -:k",
             "bincount -:k", "put plan -:k --plan"]
)  # fmt: skip
def test_an_index_of_text_is_refused_with_a_hint_that_keeps_the_data(cli, line, skip):
    said = cli.refusal(*line.split(), *skip, stdin=b"k,v\ntea,1\njam,2\n")
    assert "no number at all" in said and "groupby" in said and "--skip-invalid" not in said


def test_a_hint_to_drop_cells_is_given_only_for_cells_that_look_missing(cli):
    words = "scatter", "sum", "-:v", "--index", "-:k"
    assert "--skip-invalid" in cli.refusal(*words, stdin=b"k,v\n0,1\n,2\n")
    assert "--skip-invalid" not in cli.refusal(*words, stdin=b"k,v\n0,1\nA7,2\n")
    assert "--missing" not in total(cli, "k,v\ntea,1\njam,2\n", ":k", status=1)[1]


@pytest.mark.parametrize(("cell", "options"), [("", ["--missing", "-inf"]), ("0.5", [])])
def test_a_whole_number_that_is_rounded_is_noted(cli, cell, options):
    words = "reduce", "max", "-:v", *options
    text = f"k,v\na,{LARGE}\nb,{cell}\n".encode()
    printed, said = cli.run(*words, stdin=text)
    assert printed == "1.7e+18\n" and f'"{LARGE}" is rounded' in said
    assert cli(*words, "--dtype", "f64", stdin=text) == printed
    assert cli(*words, stdin=text.replace(b"0001", b"0000")) == printed


def test_a_whole_number_for_missing_keeps_the_type(cli):
    text = f"k,v\na,{LARGE}\nb,\n".encode()
    assert cli("reduce", "max", "-:v", "--missing", -1, stdin=text) == f"{LARGE}\n"


@pytest.mark.parametrize("x", [f"{LARGE}".encode(), np.array([LARGE])], ids=["text", "npy"])
def test_weights_that_change_the_type_are_noted(cli, x):
    assert "is rounded" in cli.run("scatter", "sum", x, "--index", b"0", "--weights", b"0.5")[1]


@pytest.mark.parametrize(
    "words",
    [
        ["reduce", "sum"],
        ["reduce", "prod"],
        ["scan", "sum"],
        ["segment", "sum", "--lengths", b"600"],
        ["scatter", "sum", "--index", b"0\n" * 600],
        ["scatter", "max", "--index", b"0\n" * 600, "--weights", b"1000\n" * 600],
    ],
    ids=lambda words: " ".join(words[:2]),
)
def test_whole_numbers_that_wrap_are_noted(cli, words):
    words = [*words[:2], b"20000000000000000\n" * 600, *words[2:]]
    printed, said = cli.run(*words)
    assert "wrapped" in said and "--dtype f64" in said
    assert cli(*words, "--dtype", "i64") == printed
    assert float(cli(*words, "--dtype", "f64").split()[-1]) > 2**63


def test_large_whole_numbers_that_do_not_wrap_need_no_note(cli):
    most = 2**63 - 1
    assert cli("reduce", "sum", f"{most}\n{most}\n{-most}\n".encode()) == f"{most}\n"
    words = "scatter", "sum", f"{most}\n{most}\n".encode(), "--index", b"0 1"
    assert cli(*words) == f"{most}\n{most}\n"


def test_a_wrap_is_noted_in_weighted_counts_and_in_a_file_that_accumulates(cli):
    half = f"{2**62}\n".encode()
    assert "wrapped" in cli.run("bincount", b"0 0", "--weights", half * 2)[1]
    np.save("held.npy", np.array([2**62]))
    words = "scatter", "sum", half, "--index", b"0", "-o", "held.npy", "--accumulate"
    assert "wrapped" in cli.run(*words)[1]


def test_the_spread_of_large_whole_numbers_is_noted(cli):
    assert "2^53" in cli.run("reduce", "std", f"{LARGE} {LARGE + 10}".encode())[1]


def test_bins_that_the_type_cannot_tell_apart_are_refused(cli):
    assert "too many bins" in cli.refusal("histogram", b"2\n2.0000000000000004\n", "--bins", 8)


def test_many_columns_are_picked_by_name(cli, random):
    order = random.permutation(10_000)
    rows = [[f"c{i}" for i in range(len(order))], map(str, range(len(order)))]
    text = "".join(",".join(row) + "\n" for row in rows).encode()
    spec = "-:" + ",".join(f"C{i}" for i in order)
    words = "reduce", "sum", spec, "--axis", 0, "--one-row", "table"
    assert_same(cli.array(*words, stdin=text), order)
