"""Tests the text reader on files as people save them.

Each file must give the same result as its clean form, or be refused with an error that names the
option with which it does.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same

CLEAN = "item,qty,price\ntea,1200,1234.5\nrye bread,-3,0.125\njam,4,-2.75\n"
PRICES = [1234.5, 0.125, -2.75]
SEMICOLONS = CLEAN.replace(",", ";")
CONTINENTAL = SEMICOLONS.replace(".", ",")


def each_line(pattern, text=CLEAN):
    return "".join(pattern.format(*line.split(",")) for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": each_line(' "{}"  {:>7} {:>9} \n'),
    "padded": CLEAN.replace(",", " , "),
    "quoted": each_line('"{}","{}","{}"\n'),
    "decimal commas": CONTINENTAL,
    "quoted decimal commas": each_line('"{}","{}","{}"\n').replace(".", ","),
    "decimal commas and spaces": each_line('"{}" {} {}\n').replace(".", ","),
    "thousands commas": CLEAN.replace("1200,1234.5", '"1,200","1,234.5"'),
    "thousands points": CONTINENTAL.replace("1200;1234", "1.200;1.234"),
    "thousands spaces": CONTINENTAL.replace("1200;1234", "1\u00a0200;1\u202f234"),
    "thousands plain spaces": CONTINENTAL.replace("1200;1234", "1 200;1 234"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "exponents": CLEAN.replace("0.125", "1.25E-01"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": CLEAN.replace("\n", "\n  \n,,\n"),
    "comments": "# it's \"new\n" + CLEAN.replace("\njam", " # ok\n# tea,1,1\njam"),
    "commented header": "# " + CLEAN,
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales 2024,,\n,,\n" + CLEAN,
    "details": "Rows,3\nMade by,a till\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "upper case": CLEAN.upper(),
    "awkward labels": CLEAN.replace("tea", '"t,e;a ""1""\n2,3,4"').replace("jam", '5" jam\0'),
    "latin-1": CLEAN.replace("tea", "th\u00e9").encode("latin-1"),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}

# Each case is the text, the columns to pick, and the expected values.
READ = [
    ("1 2 3", "", [1, 2, 3]),
    ("1,2,3\n", "", [1, 2, 3]),
    ("1\n\n2.0\n", "", [1.0, 2.0]),
    ("1, 2\n3, 4\n", "", [[1, 2], [3, 4]]),
    ("a,b\n1,2\n3,4\n", "", [[1, 2], [3, 4]]),
    ("1,2,3,\n4,5,6,\n", "", [[1, 2, 3], [4, 5, 6]]),
    ("1,5;2\n3;4,25\n", "", [[1.5, 2], [3, 4.25]]),
    ("1,5 2,5\n3,5 4,5\n", "", [[1.5, 2.5], [3.5, 4.5]]),
    ("0,633\n1,2\n", ":2", [633, 2]),
    ("price\n1,5\n2\n", "", [1.5, 2]),
    ("price\n1,5\n2,5\n", ":price", [1.5, 2.5]),
    ("unit price\n1 234,5\n2 345\n", ":unit price", [1234.5, 2345]),
    ("a b\n1 234\n2 345\n", ":b", [234, 345]),
    ("1 2\n3 456\n", "", [[1, 2], [3, 456]]),
    ("128 256", "", [128, 256]),
    ("1.234\n5.678\n", "", [1.234, 5.678]),
    ("NaN\n-inf\nInfinity\n", "", [np.nan, -np.inf, np.inf]),
    ("9007199254740993 -9223372036854775808", "", [2**53 + 1, -(2**63)]),
    ("Run 7\n\nid time\n1 2.5\n2 3.5\n", ":time", [2.5, 3.5]),
    ("# Nodes: 3\n# From\tTo\r\n1\t3\r\n1\t6\r\n", ":to", [3, 6]),
    ("a\tb\tc\n1\t\t3\n4\t\t6\n", ":3", [3, 6]),
    (",a,b\n0,1,2\n1,3,4\n", ":b,a", [[2, 1], [4, 3]]),
    ("a,b,c\nx,1,2\ny,3,4\n", ":2-", [[1, 2], [3, 4]]),
    ('n,"net, t:s"\n1,2\n3,4\n', ":NET, t:s", [2, 4]),
    ("n;Gr\u00f6\u00dfe\n1;2\n3;4\n", ":GR\u00d6\u00dfE", [2, 4]),
    ("Sensor 1,Sensor 2\n1,2\n3,4\n", ":2", [2, 4]),
    ("1\t2\n3 4\n", "", [[1, 2], [3, 4]]),
    ("name,n\nItem 1,3\nItem 2,4\n", ":2", [3, 4]),
    ("v;w\n1;1\n#NV;5\n", ":w", [1, 5]),
    ("v,w\n1,1\n#####,5\n", ":w", [1, 5]),
    ("#####\n# Run\n#####\n1\n#####\n# More\n#####\n#later\n2\n", "", [1, 2]),
    ("#ID,V\n1,2\n3,4\n", ":v", [2, 4]),
    ("1 2\n#TODO check\n# 5 6\n3 4\n", ":2", [2, 4]),
    ("Sales report\n\n1 2 3\n4 5 6\n", ":3", [3, 6]),
    ("0,1,2\n3,4,5\n", ":3", [2, 5]),
    ("2010,2020\n1990,2000\n", ":2", [2020, 2000]),
    ("a,b\n", ":b", np.zeros(0, int)),
    ("id,v\n" + "1,\n" * 3 + "2,5\n" * 9, ":1", [1] * 3 + [2] * 9),
]

# Each case is the text, the columns to pick, a part of the error, the option that the error names,
# and the expected values with that option.
NEEDS_AN_OPTION = [
    (CLEAN.replace("0.125", ""), ":price", "line 3, column 3 (price): the cell is empty",
     "--missing nan", [1234.5, np.nan, -2.75]),
    ("#N/A\n1\n", "", 'line 1, column 1: "#N/A"', "--missing 0", [0, 1]),
    ('v\n1\n""\n2\n', "", "line 3", "--missing 0", [1, 0, 2]),
    ("a;b\n1.200;x\n4;y\n", ":a", 'line 2, column 1 (a): "1.200"', "--decimal comma", [1200, 4]),
    ("a\tb\n1,200\t1\n4\t2\n", ":a", '"1,200"', "--decimal point", [1200, 4]),
    ("price\n1,5\n2,5\n", "", 'line 2: "1,5"', "--decimal comma", [1.5, 2.5]),
    ("edges\n1,5\n2,5\n", "", 'line 2: "1,5"', "--separator comma", [[1, 5], [2, 5]]),
    ("1,05\n2,50\n", "", "line 1", "--decimal comma", [1.05, 2.5]),
    ("1,5\n2\n3\n", "", "line 1", "--decimal comma", [1.5, 2, 3]),
    ("1,000\n20\n", "", "line 1", "--separator none --decimal point", [1000, 20]),
    ("tea 1,5\njam 2,5\n", ":2", 'line 1: "tea 1,5"', "--separator space", [1.5, 2.5]),
    (",0,1\n0,5,6\n1,7,8\n", ":2", "line 1", "--header", [5, 7]),
    ("land,2023,2024\nx,5,6\ny,7,8\n", ":2024", "line 1", "--header", [6, 8]),
    ("x,2023,2024\ny,7,8\n", ":2", "line 1", "--no-header", [2023, 7]),
    (CLEAN + "Total,1201,1231.875\n", ":price", 'line 5, column 1 (item): "Total"',
     "--footer 1", PRICES),
    ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ":2-", "line 1", "--skip 1", [[5, 6], [7, 8]]),
    ("1\n99999999999999999999\n", "", "line 2", "--dtype f64", [1.0, 1e20]),
    (CLEAN + "End of report\n\n", ":price", "line 5", "--footer 1", PRICES),
    (CLEAN + "Total,1,1\n# end\n", ":price", '"Total"', "--footer 2", PRICES),
    (CLEAN + 'Total,1,1\n"","",""\n', ":price", '"Total"', "--footer 2", PRICES),
    ("price\n1 234,50\n2 345,25\n", "", 'line 2: "1 234,50"', "--separator none",
     [1234.5, 2345.25]),
    ("1 000\n2 500\n", "", 'line 1: "1 000"', "--separator none", [1000, 2500]),
    ("1 200\n30\n", "", 'line 1: "1 200"', "--separator none", [1200, 30]),
    ("edges\n1 234\n2 345\n", "", 'line 2: "1 234"', "--separator space", [[1, 234], [2, 345]]),
    (CLEAN.replace("jam", "#7"), ":price", 'line 4: "#7,4,-2.75"', "--comment none", PRICES),
    ("item,price\ntea,2,5\njam,4,0\n", ":2", "has 2 names", "--skip 1", [2, 4]),
    ("a\tb\n1\t10\t20\n2\t30\t40\n", ":2", "has 2 names", "--skip 1", [10, 30]),
    ("    a   b\n0  10  20\n1  30  40\n", ":2", "has 2 names", "--skip 1", [10, 30]),
    (CLEAN + "Total,1,1\nAverage,1,1\n", ":price", '"Total"', "--footer 2", PRICES),
    (CLEAN + "Total,1,1\n\nExported by X,,\n", ":price", "line 7", "--footer 2", PRICES),
]  # fmt: skip

REFUSED = [
    ("1 2\n3\n4 5\n", "", 'line 2: "3" has 1 field, but the table has 2'),
    ("1 2 3\n4 5\n6 7\n", "", "line 1"),
    ("a,1\nb,2,3\nc,4,5\n", ":2", "line 1"),
    (CLEAN.replace("1234.5", "1,234.5"), ":price", "line 2"),
    (CLEAN, "", 'line 2, column 1 (item): "tea" is not a number'),
    (CLEAN.replace(",", "\t"), ":cost", 'columns are "item", "qty", "price".'),
    ("name," * 99 + "z\n" + "1," * 99 + "1\n", ":cost", '"name", "name",...'),
    ("", ":price", "has no rows"),
    (CLEAN, ":0", "no column 0"),
    (CLEAN.replace("qty", "PRICE"), ":price", "columns 2 and 3"),
    (CLEAN.replace("\ntea", "\n,kg,EUR\ntea"), ":3", '"EUR"'),
    (CLEAN + CLEAN, ":price", "line 5"),
    ("1,2,3\nx,y,z\n4,5,6\n", "", "line 2"),
    ("1 2\n", ":a", "no header"),
    ("tea,1\njam,2\nrye,3\n", ":jam", "no header"),
    ("a;b\n1.5;1\n2,5;1\n", ":a", 'line 3, column 1 (a): "2,5"'),
    ("\uff11\uff12\n3\n", "", "line 1"),
    ("price\nabout 1.5\n3\n", "", 'line 2, column 1 (price): "about 1.5"'),
    ("x,y\n1,2\n3\n", "", "line 2"),
    ("1\n1e999\n", "", "too large"),
    ("1;2;\n" * 300 + "1;2;3\n", "", "line 301, column 3"),
    ("abc\n", "", '"abc" is not a number'),
    ("1\n\x1b[2J\n", "", '"\\u001b[2J"'),
    (lzma.compress(b"1\n"), "", "xzcat"),
    ("1\n2\n".encode("utf-16")[:-1], "", "truncated"),
]


def write(text):
    Path("in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "in.csv"


def read(cli, spec, *options):
    """Returns the values as the command reads them, by scanning groups of one element each."""
    shape = json.loads(cli("scan", "max", spec, "--json", *options))["shape"]
    return cli.array("scan", "max", spec, "--lengths", np.ones(np.prod(shape), int), *options)


@pytest.mark.parametrize("variant", SAME)
def test_same_as_clean(cli, variant):
    name = write(SAME[variant])
    assert_same(read(cli, name + ":price"), PRICES)
    assert_same(read(cli, name + ":2"), [1200, -3, 4])


@pytest.mark.parametrize(("text", "pick", "values"), READ)
def test_read(cli, text, pick, values):
    assert_same(read(cli, write(text) + pick), values)


@pytest.mark.parametrize(("text", "pick", "cause", "option", "values"), NEEDS_AN_OPTION)
def test_refused_until_an_option_is_given(cli, text, pick, cause, option, values):
    said = cli.refusal("reduce", "sum", write(text) + pick)
    assert "in.csv" in said and cause in said and option in said
    assert_same(read(cli, "in.csv" + pick, *option.split()), values)


@pytest.mark.parametrize(("text", "pick", "cause"), REFUSED, ids=lambda value: repr(value)[:30])
def test_refused(cli, text, pick, cause):
    said = cli.refusal("reduce", "sum", write(text) + pick)
    assert "in.csv" in said and cause in said


@pytest.mark.parametrize(
    ("text", "total", "note", "option"),
    [
        ("1,5\n2,5\n", 13, "2 columns; for one number use --decimal comma", "--separator=comma"),
        ("1,234,567\n2,345,678\n", 1827, "use --separator none --decimal point", "--separator=,"),
        ("1,234.5\n2,345.5\n", 583, "use --separator none --decimal point", "--separator=,"),
        ("Sales report\n1 2 3\n4 5 6\n", 21, "taken for a title", "--skip=1"),
        ("Sales, Europe\n1,2,3\n4,5,6\n", 21, "taken for a title", "--skip=1"),
        ("a,b,c,d\n1,2,3\n4,5,6\n", 21, "taken for a title", "--skip=1"),
        ("0,1,2\n0.5,1.5,2\n", 7, "use --header", "--no-header"),
        ("#NV\n1\n2\n", 3, "--comment none", "--comment=#"),
        ("1 200\n2 500\n", 703, "2 columns", "--separator=space"),
        ("Sales\nprice\n1\n2\n", 3, '"Sales" is taken for a title', "--skip=1"),
        ('Sales\n""\nprice\n1\n2\n', 3, '"Sales" is taken for a title', "--skip=2"),
        ("Run no. 7\n1 2\n3 4\n", 10, '"Run no. 7" is taken for a title', "--skip=1"),
    ],
)
def test_assumptions_are_noted(cli, text, total, note, option):
    printed, said = cli.run("reduce", "sum", write(text))
    assert printed == f"{total}\n" and note in said
    assert cli("reduce", "sum", "in.csv", option) == printed


@pytest.mark.parametrize(
    ("text", "pick", "total", "option", "total_with_option"),
    [
        ("1,5\n2,5\n", ":1", 3, "--decimal comma", 4),
        ("order,v\n1001,10\n#1002,20\n1003,30\n", ":v", 40, "--comment none", 60),
        ("k,v\na,1\nSubtotal,1\nb,2\n", ":v", 4, "--footer 0", 4),
        ("Year,2024\n\nitem,price\ntea,2\n", ":price", 2, "--skip 2", 2),
        ("country,2010,2020\nx,1,3\n", ":2", 2011, "--header", 1),
    ],
)
def test_a_note_names_the_option(cli, text, pick, total, option, total_with_option):
    printed, said = cli.run("reduce", "sum", write(text) + pick)
    assert printed == f"{total}\n" and option in said and said.count("\n") == 1
    assert cli("reduce", "sum", "in.csv" + pick, *option.split()) == f"{total_with_option}\n"


@pytest.mark.parametrize("error", ["#NV", "#WERT!", "#####", "#\u00a1VALOR!", "#NOM?"])
def test_spreadsheet_errors_are_cells(cli, error):
    name = write(f"v\n1\n{error}\n2\n")
    said = cli.refusal("reduce", "sum", name)
    assert f'line 3, column 1 (v): "{error}"' in said and "--comment '#'" in said
    assert cli.run("reduce", "sum", name, "--missing", 10)[0] == "13\n"
    assert cli("reduce", "sum", name, "--comment", "#") == "3\n"


@pytest.mark.parametrize("cell", ["$1.50", "ca. 5", "12 kg"])
def test_missing_notes_the_text_that_it_replaces(cli, cell):
    spec = write(f"k;v\na;{cell}\nb;n/a\nc;\nk;v\nd;2\n") + ":v"
    assert f'line 2, column 2 (v): "{cell}"' in cli.refusal("reduce", "sum", spec)
    printed, said = cli.run("reduce", "sum", spec, "--missing", 0)
    assert printed == "2\n" and cell in said and "2 such cells" in said and said.count("\n") == 1


def test_missing_does_not_cover_the_other_decimal_mark(cli):
    words = "reduce", "sum", write("tea;1.5\njam;2,5\n") + ":2", "--decimal", "comma"
    assert "other --decimal mark" in cli.refusal(*words, "--missing", 0)


def test_a_second_file_that_may_have_a_numeric_header_is_noted(cli):
    printed, said = cli.run("gather", b"0\n5\n6\n", "--header", "--index", b"0\n1\n")
    assert printed == "5\n6\n" and "--header describes only" in said


def test_an_index_is_whole_numbers(cli):
    for index in b"1.5", np.array([1.5]):
        said = cli.refusal("gather", b"5 6", "--index", index)
        assert "1.5" in said and "--dtype" not in said
    mask = np.array([True, False])
    assert "mask" in cli.refusal("gather", b"5 6", "--index", mask)
    assert "mask" in cli.refusal("segment", "sum", b"5 6", "--lengths", b"2", "--gather", mask)
    assert cli("scatter", "sum", b"5 6", "--index", mask) == "6\n5\n"


@pytest.mark.parametrize(("text", "pick"), [("a,b\n1,2\n", ""), ("tea,1,2\n", ":2-3")])
def test_one_row_of_a_table_is_a_vector_but_not_in_silence(cli, text, pick):
    spec = write(text) + pick
    for words, as_vector, as_table in (
        (["reduce", "sum", spec, "--axis", 0], "3\n", "1\n2\n"),
        (["scan", "sum", spec, "--axis", 0], "1\n3\n", "1 2\n"),
        (["gather", spec, "--index", b"0"], "1\n", "1 2\n"),
    ):
        printed, said = cli.run(*words)
        assert printed == as_vector and "in.csv has one row" in said and "--one-row table" in said
        assert cli(*words, "--one-row", "vector") == as_vector
        assert cli(*words, "--one-row", "table") == as_table
    assert "--one-row table" in cli.refusal("reduce", "sum", spec, "--axis", 1)
    assert cli("reduce", "sum", spec, "--axis", 1, "--one-row", "table") == "3\n"
    assert "--one-row table" in cli.run("put", "row", spec)[1]
    cli("put", "row", spec, "--one-row", "table")
    assert cli("get", "row") == "1 2\n"


def test_one_row_needs_no_note_where_both_readings_agree_or_it_has_no_columns(cli):
    assert cli("reduce", "sum", b"a,b\n1,2\n") == "3\n"
    assert cli("gather", b"a,b\n5,6\n7,8\n", "--index", b"i,j\n1,0\n") == "7 8\n5 6\n"
    assert cli("gather", b"5 6", "--index", b"1") == "6\n"


def test_options_spare_a_clean_second_file(cli):
    words = "gather", b"2024\n5\n6\nTotal\n", "--header", "--footer", 1, "--index"
    assert cli(*words, b"1\n0\n") == "6\n5\n"
    assert cli(*words, b"id\n1\n0\nTotal\n") == "6\n5\n"


def test_a_footer_too_short_does_not_let_totals_in(cli):
    spec = write(CLEAN + "Total,1,1\nEnd of report\n") + ":price"
    assert "--footer 2" in cli.refusal("reduce", "sum", spec, "--footer", 1)
    assert_same(read(cli, spec, "--footer", 2), PRICES)


@pytest.mark.parametrize(
    ("weights", "total"), [(b"1.500\n2.000\n", 5000), (b"1,5\n2,5\n", 5.5), (b"1.5\n2.5\n", 5.5)]
)
def test_the_decimal_mark_reaches_weights(cli, weights, total):
    words = "scatter", "sum", b"2,0\n1,0\n", "--index", b"0\n0\n", "--decimal", "comma"
    assert float(cli(*words, "--weights", weights)) == total


def test_two_columns_of_one_pipe(cli):
    text = "k,v\n1,2.5\n0,1\n1,4\n".encode("utf-16")
    assert cli("scatter", "sum", "-:v", "--index", "-:k", stdin=text) == "1\n6.5\n"


def test_awkward_paths(cli):
    Path("12:30.txt").write_text("1 2\n3 4\n")
    Path("-x").write_text("5")
    assert cli("reduce", "sum", "12:30.txt") == "10\n"
    assert cli("reduce", "sum", "12:30.txt:2") == "6\n"
    assert cli("reduce", "sum", "--", "-x") == "5\n"
    assert "absent.csv" in cli.refusal("reduce", "sum", "absent.csv:2")
    assert "directory" in cli.refusal("reduce", "sum", ".")


@pytest.mark.parametrize("separator", ["\n", " "])
def test_long_and_wide(cli, random, separator):
    x = random.normal(size=300_000)
    name = write(separator.join(map(repr, x.tolist())))
    assert_same(cli.array("gather", name, "--index", np.arange(len(x))), x)
