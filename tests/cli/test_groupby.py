"""Tests groupby and unique against Python's csv module and dictionaries."""

import csv
import gzip
import io
import json
import math
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, safetensors_bytes

FOLDS = {
    "sum": sum,
    "mean": statistics.fmean,
    "min": min,
    "max": max,
    "var": statistics.pvariance,
    "count": len,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}
CITIES = [
    "Oslo",
    "oslo",
    "São Paulo",
    'The "Big" Apple',
    "a,b",
    "two\nlines",
    "東京",
    "",
    "007",
    "7",
]
LARGE = 1700000000000000001
SALES = b"city,year,price\nRome,2024,4\nOslo,2023,2.5\nRome,2024,1\nOslo,999,3\n"


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


def table(cli, *words, **options):
    return list(csv.reader(io.StringIO(cli(*words, **options))))


def data(cli, *words, **options):
    return json.loads(cli(*words, "--json", **options))["data"]


def test_every_fold_by_text_and_numbers_with_gaps(cli, random):
    rows = [
        [
            CITIES[random.integers(len(CITIES))],
            int(random.choice([-5, 9, 10, 2**63 - 1])),
            None if random.random() < 0.3 else int(random.integers(400)) / 4,
            None if random.random() < 0.3 else int(random.integers(-9, 9)) + 2**53,
        ]
        for _ in range(150)
    ]
    groups = defaultdict(list)
    for row in rows:
        groups[row[0].encode(), row[1]].append(row)
    asked = [(op, 2) for op in FOLDS] + [(op, 3) for op in FOLDS if op not in ("mean", "var")]

    def fold(members, op, column):
        values = [row[column] for row in members if row[column] is not None]
        if not values and op not in ("sum", "count"):
            return "nan"
        return pytest.approx(FOLDS[op](values)) if column == 2 else FOLDS[op](values)

    expected = [
        [city.decode(), year, len(members), *(fold(members, *each) for each in asked)]
        for (city, year), members in sorted(groups.items())
    ]
    assert any("nan" in row for row in expected)
    aggregates = ",".join(["count", *(f"{op}:{column + 1}" for op, column in asked)])
    text = as_csv([["city", "year", "price", "id"], *rows])
    words = "groupby", text, "--by", "city,year", "--agg", aggregates, "--missing", "skip"
    assert data(cli, *words) == expected
    assert [row[:3] for row in table(cli, *words)[1:]] == [
        [str(cell) for cell in row[:3]] for row in expected
    ]


def test_the_forms_of_the_result(cli):
    words = "groupby", SALES, "--by", "CITY, 2", "--agg", "sum:price, count"
    printed = "city,year,sum(price),count\nOslo,999,3,1\nOslo,2023,2.5,1\nRome,2024,5,2\n"
    assert cli(*words) == printed
    for name, separator in (("out.csv", ","), ("out.txt", ","), ("out.tsv", "\t")):
        cli(*words, "-o", name)
        assert Path(name).read_text() == printed.replace(",", separator)
    assert json.loads(cli(*words, "--json"))["columns"] == printed.split()[0].split(",")
    assert cli("groupby", b"tea,1,2\ntea,3,4\n", "--by", 1, "--agg", "max:3,2") == (
        "1,max(3),max(2)\ntea,4,3\n"
    )
    assert cli("groupby", b"city,price\n", "--by", "city", "--agg", "min:price") == (
        "city,min(price)\n"
    )


def test_a_terminal_gets_aligned_columns_and_no_control_characters(cli):
    text = "city,n\n東京,10\n\x1b[2J,200\n".encode()
    with cli.on_terminal("groupby", text, "--by", "city", "--agg", "sum:n") as (_, read):
        assert read() == "city       sum(n)\n\\u001b[2J     200\n東京           10\n"


def test_formulas_get_an_apostrophe_except_in_json(cli):
    keys = ["+1", "-1+2", "-2.5", '=HYPERLINK("x")', "@a", "a;=b", "a=b"]
    text = as_csv([["=key", "n"], *([key, -1] for key in keys)])
    words = "groupby", text, "--by", 1, "--agg", "sum:n"
    safe = ["'=key", "'+1", "'-1+2", "-2.5", "'" + keys[3], "'@a", "a;=b", "a=b"]
    assert [row[0] for row in table(cli, *words)] == safe
    assert '"a;=b",-1\n' in cli(*words)
    assert data(cli, *words) == [[key, -1] for key in keys]


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["10", "-9223372036854775808", "9"], [-(2**63), 9, 10]),
        (["10", "", "-9", "-10", "9", str(2**64)], [None, -10, -9, 9, 10, 2**64]),
        (["10", "9", "09", "-0", "0"], ["-0", "0", "09", "10", "9"]),
    ],
)
def test_whole_numbers_sort_by_value_and_other_keys_by_bytes(cli, cells, keys):
    text = as_csv([["k", "v"], *([cell, 1] for cell in cells * 2)])
    assert data(cli, "groupby", text, "--by", "k") == [[key, 2] for key in keys]


@pytest.mark.parametrize(
    "keys",
    [
        ["New York", "San Jose", "Oslo", "Oslo"],
        ["Pixel 8 Pro", "Pixel 9 Pro"],
        ["a", "b", "c", "5"],
        ["a;1", "the k 2", "b|3", "k", "1,5"],
    ],
)
@pytest.mark.parametrize("name", ["k", "the model name"])
def test_a_picked_name_settles_the_header_and_the_separator(cli, keys, name):
    expected = [list(pair) for pair in sorted(Counter(keys).items())]
    for rest, separator in (([], ","), (["x y"], ","), (["x, y"], ";"), (["x y"], " ")):
        rows = [[*rest, key] for key in (name, *keys)]
        assert data(cli, "groupby", as_csv(rows, delimiter=separator), "--by", name) == expected


def test_any_name_among_the_columns_will_do(cli):
    text = b"phone model,unit price\nPixel 8,1\nPixel 8,2\n"
    assert data(cli, "groupby", text, "--by", 1, "--agg", "sum:unit price") == [["Pixel 8", 3]]
    assert data(cli, "groupby", b'"a, b",c\nx,y\n', "--by", "a, b", "--agg", "count") == [["x", 1]]
    assert data(cli, "groupby", b"# a b\n1 2\n1 3\n", "--by", "a", "--agg", "sum:b") == [[1, 5]]


@pytest.mark.parametrize(
    ("text", "words", "option", "keys"),
    [
        (b"tea\njam\n", "--by 1", "--no-header", ["jam", "tea"]),
        (b"a\nb\n5\n", "--by 1", "--no-header", ["5", "a", "b"]),
        (b"k,\na,b\n", "--by 1", "--header", ["a"]),
        (b"Sales\n\n1,2,3\n4,5,6\n", "--by 2", "--skip 2", [2, 5]),
        (b"New York\nLa Paz\n", "--by 1 --no-header", "--separator none", ["La Paz", "New York"]),
        (b"a b,c d\nPixel 8,OS 14\n", "--by 1 --header", "--separator comma", ["Pixel 8"]),
        (b"tea 1\njam 2\n", "--by 1", "--separator space", ["jam", "tea"]),
        (b"k\nred\n#f00\n", "--by k", "--comment none", ["#f00", "red"]),
        (b"k,n\n# of items,1\n", "--by k", "--comment none", ["# of items"]),
        (b"#f00\n# x\nred\n", "--by 1 --no-header", "--comment none", ["# x", "#f00", "red"]),
        (b"#a,1\n#b,2\n", "--by 2", "--comment none", [1, 2]),
        (b"k\nFlat 4 # 2\n", "--by k", "--comment none", ["Flat 4 # 2"]),
        (b"k\nBP\nTotal\nEni\n", "--by k", "--footer 0", ["BP", "Eni", "Total"]),
    ],
)
def test_what_numbers_cannot_settle_needs_an_option(cli, text, words, option, keys):
    words = "groupby", text, *words.split()
    assert option.replace("--skip 2", "--skip N") in cli.refusal(*words)
    assert data(cli, *words, *option.split()) == [[key, 1] for key in keys]


@pytest.mark.parametrize(
    ("text", "by", "note"),
    [
        (b"k,n\ntea,1\n", 1, '"k,n" is taken for the header'),
        (b"jam,x\nk,y\ntea,z\n", "k", '"jam,x" is passed over'),
    ],
)
def test_no_line_is_left_out_without_a_note(cli, text, by, note):
    printed, said = cli.run("groupby", text, "--by", by)
    assert printed == "k,count\ntea,1\n" and note in said


def test_comments_that_cannot_be_rows_need_no_option(cli):
    text = b"# from to\n# nodes\n1 2\n# the second part\n1 3 # late\n"
    assert data(cli, "unique", text) == [[1, 2], [2, 1], [3, 1]]


def test_four_keys_and_more_groups_than_the_first_try_holds(cli, random):
    rows = random.integers(40, size=(75_000, 4))
    keys, counts = np.unique(rows, axis=0, return_counts=True)
    assert len(keys) > 2**16
    assert data(cli, "groupby", rows, "--by", "1,2,3,4") == np.c_[keys, counts].tolist()
    assert "the most is 4" in cli.refusal("unique", "-:1-5", stdin=b"1 2 3 4 5\n", status=2)


@pytest.mark.parametrize(
    ("cells", "total"),
    [(["1.250", "2.5"], 3.75), (["1.250", "2,5"], 1252.5), (["1,250", "2.5"], 1252.5)],
)
def test_a_later_cell_settles_the_decimal_mark(cli, cells, total):
    text = as_csv([["k", "v"], *(["a", cell] for cell in cells)], delimiter=";")
    assert data(cli, "groupby", text, "--by", "k", "--agg", "sum:v") == [["a", total]]


def test_options_for_values(cli):
    def fold(cells, aggregate, *options):
        text = as_csv([["k", "v"], *(["a", cell] for cell in cells)])
        printed, said = cli.run("groupby", text, "--by", "k", "--agg", aggregate, *options)
        return printed.split()[1][2:], said

    assert fold([1, 3], "var:v,sum:v", "--ddof", 1) == ("2,4", "")
    assert fold([1, "", 3], "mean:v,count:v", "--missing", 5) == ("3,3", "")
    assert fold([1, "nan"], "sum:v") == ("nan", "")
    assert fold([1, "nan"], "sum:v", "--skip-nan") == ("1", "")
    assert fold([""], "mean:v,max:v,prod:v", "--missing", "skip", "--fill", -1) == ("-1,-1,1", "")
    assert fold(["", 5, 2], "argmin:v,argmax:v", "--missing", "skip") == ("2,1", "")
    assert "wrapped" in fold([LARGE] * 6, "sum:v")[1]
    assert fold([LARGE] * 6, "sum:v", "--dtype", "f64") == ("1.02e+19", "")
    assert f'"{LARGE}" is rounded' in fold([LARGE, 0.5], "max:v")[1]
    assert fold([LARGE, "", -(2**63), 2**63 - 1], "count:v", "--missing", "skip") == ("3", "")
    assert "is rounded" in fold([LARGE, ""], "count:v,mean:v", "--missing", "skip")[1]


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        (SALES, "--by town", 'Its columns are "city", "year", "price"'),
        (SALES, "--by year --agg sum:city", 'line 2, column 1 (city): "Rome" is not a number'),
        (SALES + b"Rome,2024,\n", "--by city --agg sum:price", "use --missing skip."),
        (SALES + b"Total,,10.5\n", "--by city", "--footer 1"),
        (SALES + b"Rome,2024\n", "--by city", "line 6"),
        (b"k;v\na;1.250\n", "--by k --agg sum:v", "--decimal"),
        (b"k,v\na,%d\n" % 2**63, "--by k --agg sum:v", "--dtype f64"),
        (b"model,os\nPixel 8 Pro,x\n", "--by name", "--separator"),
        (np.array([[0.5, 1]]), "--by 1", "0.5 does not fit i64"),
        (np.ones((2, 3)), "--by 1-2", "has 2 columns"),
    ],
)
def test_refusals(cli, text, words, cause):
    assert cause in cli.refusal("groupby", text, *words.split())


def long_table(random):
    """Returns 2.4 MB of rows. Most of their bytes are in quoted fields that span lines."""
    keys, values = random.integers(5, size=(2, 12_000)).tolist()
    note = 'a ""line"",\r\n' * 15
    lines = [f'k{key},"{note}",{value}\r\n' for key, value in zip(keys, values, strict=True)]
    sums = Counter()
    for key, value in zip(keys, values, strict=True):
        sums[f"k{key}"] += value
    return ("k,note,v\r\n" + "".join(lines)).encode(), [list(pair) for pair in sorted(sums.items())]


def test_a_stream_is_read_as_a_file_is(cli, random):
    text, expected = long_table(random)
    words = "--by", "k", "--agg", "sum:v"
    Path("long.csv.gz").write_bytes(gzip.compress(text, 1))
    assert data(cli, "groupby", text, *words) == expected
    assert data(cli, "groupby", "long.csv.gz", *words) == expected
    assert cli("reduce", "sum", "long.csv.gz:v") == f"{sum(total for _, total in expected)}\n"

    footer = b"Total,,9\n" + (b"a remark" * 100 + b",,\n") * 2000
    said = cli.refusal("groupby", "-", "--by", "k", stdin=text + footer)
    assert f'line {12_000 * 16 + 2}, column 1 (k): "Total"' in said and "--footer 2001" in said
    assert data(cli, "groupby", "-", *words, "--footer", 2001, stdin=text + footer) == expected


def test_a_stream_with_a_long_row_and_a_late_change_of_mark(cli):
    head = b"k;note;v\na;;1.5\n" + b"b;;1\n" * 10_100
    text = head + b"c;" + b"x" * (3 << 20) + b";2\n"
    words = "groupby", "-", "--by", "k", "--agg", "sum:v"
    assert data(cli, *words, stdin=text) == [["a", 1.5], ["b", 10_100], ["c", 2]]
    assert 'Line 2 has "1.5"' in cli.refusal(*words, stdin=text + b"d;;2,5\n")


def test_gzip(cli):
    saved = io.BytesIO()
    np.save(saved, np.arange(5))
    assert cli("reduce", "sum", gzip.compress(saved.getvalue())) == "10\n"
    members = gzip.compress(b"1\n2\n") + gzip.compress(b"4\n")
    assert cli("reduce", "sum", "-", stdin=members) == "7\n"
    assert "unexpected end of file" in cli.refusal("reduce", "sum", members[:-3])
    damaged = members[:-8] + bytes(4) + members[-4:]
    assert "incorrect data check" in cli.refusal("unique", damaged)


def test_a_file_on_standard_input_is_left_for_the_next_command(cli):
    Path("ones.txt").write_bytes(b"1\n" * 20_000)
    with open("ones.txt", "rb") as file:
        for _ in range(2):
            with cli.start("reduce", "sum", "-", stdin=file) as process:
                assert process.communicate()[0] == b"20000\n"


def test_tensors_keep_their_types(cli):
    ids, scores = np.uint64([2**64 - 1, 5, 2**64 - 1]), np.float32([0.1, 2, math.nan])
    header = {
        "ids": {"dtype": "U64", "shape": [3], "data_offsets": [0, 24]},
        "scores": {"dtype": "F32", "shape": [3], "data_offsets": [24, 36]},
    }
    file = safetensors_bytes(header, ids.tobytes() + scores.tobytes())
    printed = cli("groupby", file, "--by", "ids", "--agg", "max:scores", "--skip-nan")
    assert printed == f"ids,max(scores)\n5,2\n{2**64 - 1},0.1\n"


def test_unique(cli, random):
    x = random.integers(-4, 4, size=(9, 3))
    values, inverse, counts = np.unique(x.ravel(), return_inverse=True, return_counts=True)
    cli("put", "ids", x)
    for source in (x, as_csv(x, delimiter="\t"), "@ids"):
        assert data(cli, "unique", source, "--inverse", "at.npy") == np.c_[values, counts].tolist()
        assert_same(np.load("at.npy"), inverse)
    assert cli("unique", b"3 1 3") == "value,count\n1,1\n3,2\n"
    assert cli("unique", b"") == "value,count\n"
    assert cli("unique", "-:city", stdin=SALES) == "city,count\nOslo,2\nRome,2\n"
    assert cli("unique", b"tea\njam\ntea\n", "--no-header") == "value,count\njam,1\ntea,2\n"
