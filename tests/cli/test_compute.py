"""Tests every computing command and its options against NumPy."""

import numpy as np
import pytest
from harness import assert_same

FOLDS = {name: getattr(np, name) for name in ("sum", "mean", "prod", "min", "max", "var", "std")}
FOLDS["logsumexp"] = lambda x, axis: np.log(np.exp(x).sum(axis))
SCANS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def axis_words(axis):
    return [] if axis is None else ["--axis", axis]


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("op", [*FOLDS, "argmin", "argmax"])
def test_reduce(cli, random, op, axis):
    x = random.normal(size=(7, 5))
    expected = (FOLDS.get(op) or getattr(np, op))(x, axis=axis)
    assert_same(cli.array("reduce", op, x, *axis_words(axis)), expected, 1e-12)


def test_ddof_and_positions(cli, random):
    x = random.normal(size=(7, 5))
    assert_same(cli.array("reduce", "std", x, "--ddof", 1), x.std(ddof=1), 1e-12)
    assert_same(cli.array("reduce", "min", x, "--axis", 0, "--positions", "at.npy"), x.min(0))
    assert_same(np.load("at.npy"), x.argmin(0))
    words = "scatter", "max", b"5 9 7", "--index", b"0 2 0", "--fill", -1, "--positions", "-"
    assert cli(*words).split() == ["7", "-1", "9", "2", "-1", "1"]


@pytest.mark.parametrize("op", FOLDS)
def test_scatter_and_segment(cli, random, op):
    x, weights = random.normal(size=(9, 3)), random.normal(size=20)
    gather = random.integers(9, size=20, dtype=np.int32)
    index = random.permutation(np.arange(20) % 4)
    entries = weights[:, None] * x[gather]
    extras = "--gather", gather, "--weights", weights
    expected = [FOLDS[op](entries[index == group], axis=0) for group in range(4)]
    actual = cli.array("scatter", op, x, "--index", index, *extras, "--deterministic")
    assert_same(actual, expected, 1e-12)
    expected = [FOLDS[op](part, axis=0) for part in np.split(entries, [3, 12])]
    for groups in (("--offsets", b"0 3 12 20"), ("--lengths", b"3\n9\n8\n")):
        assert_same(cli.array("segment", op, x, *groups, *extras), expected, 1e-12)


def test_rows_and_bad_indices(cli):
    scatter = "scatter", "sum", b"1 2 4", "--index"
    assert cli(*scatter, b"1 0 1", "--rows", 3) == "2\n5\n0\n"
    assert cli(*scatter, b"1.0 0.0 1e0") == "2\n5\n"
    assert "index[2] is 3" in cli.refusal(*scatter, b"1 0 3", "--rows", 3)
    assert "index[0] is -1" in cli.refusal(*scatter, b"-1 -2 -3")
    assert '"0.5" does not fit i64' in cli.refusal(*scatter, b"1 0.5 1")
    assert "index has 2 entries" in cli.refusal(*scatter, b"1 0")
    assert "9223372036854775807" in cli.refusal(*scatter, b"0 1 9223372036854775807")
    assert "1000000000000" in cli.refusal(*scatter, b"0 1 1000000000000")
    assert cli(*scatter, b"1 -1 3", "--rows", 2, "--skip-invalid") == "0\n1\n"
    assert cli(*scatter, b"1\nNA\n0", "--skip-invalid") == "4\n1\n"
    assert "--skip-invalid" in cli.refusal(*scatter, b"1\nNA\n0", "--missing", 0)


def test_types_of_weights(cli):
    words = "--index", b"0 0", "--weights"
    assert_same(cli.array("scatter", "sum", b"1 2", *words, b"0.5 2"), [4.5])
    assert_same(cli.array("scatter", "sum", b"1 2", *words, b"3 2"), [7])
    single = np.float32([1, 2])
    assert_same(cli.array("scatter", "sum", single, *words, b"0.5 2"), np.float32([4.5]))


def test_empty_input(cli):
    assert cli("reduce", "sum", b"") == "0\n"
    assert cli("scan", "sum", b"# nothing\n") == ""
    assert cli("scatter", "sum", b"", "--index", b"", "--rows", 3) == "0\n0\n0\n"
    assert cli("bincount", b"") == ""
    assert cli("histogram", b"", "--bins", 2) == "0\n0\n"
    assert cli("offsets", b"", "--leading-zero", "1,0") == "0\n\n"
    assert "empty" in cli.refusal("reduce", "min", b"")
    assert "offsets is empty" in cli.refusal("segment", "sum", b"", "--offsets", b"")


def test_gather(cli, random):
    x = random.normal(size=(4, 2, 3)).astype(np.float32)
    assert_same(cli.array("gather", x, "--index", b"3 0 3"), x[[3, 0, 3]])
    assert cli("gather", b"5 6", "--index", b"1 2", "--skip-invalid", "--fill", -7) == "6\n-7\n"


@pytest.mark.parametrize(
    "groups", [("--index", b"3 3 0 0 0"), ("--offsets", b"0 2 5"), ("--lengths", b"2 3")]
)
def test_softmax(cli, random, groups):
    x = random.normal(size=(5, 3))
    expected = np.concatenate([part / part.sum(0) for part in np.split(np.exp(x), [2])])
    assert_same(cli.array("softmax", x, *groups), expected, 1e-12)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("op", SCANS)
def test_scan(cli, random, op, axis):
    x = random.integers(-3, 4, size=(4, 5))
    expected = SCANS[op].accumulate(x.ravel() if axis is None else x, axis=axis or 0)
    assert_same(cli.array("scan", op, x, *axis_words(axis)), expected.reshape(x.shape))


def test_scan_options(cli):
    def scan(*words):
        return list(cli.array("scan", "sum", b"1 2 3 4", *words))

    assert scan("--exclusive") == [0, 1, 3, 6]
    assert scan("--reverse") == [10, 9, 7, 4]
    assert scan("--offsets", b"0 2 4") == [1, 3, 3, 7]
    assert scan("--lengths", b"3 1", "--reverse", "--exclusive") == [5, 3, 0, 0]
    assert "no axis 1" in cli.refusal("scan", "sum", b"1 2 3 4", "--axis", 1)


def test_offsets(cli):
    splits = b"99504 " * 4
    ends = np.arange(5) * 99504
    assert cli("offsets", b"2 3") == "0 2 5\n"
    assert cli("offsets", b"2 3", "--strides", "1,10", "--leading-zero", 0) == "2 5\n20 50\n"
    assert_same(cli.array("offsets", splits, "--strides", "1,6144"), [ends, ends * 6144])
    words = "offsets", splits, "--strides", "1,6144", "--out-dtype"
    cli(*words, "i32,i64", "--leading-zero", "1,0", "-o", "a.npy", "-o", "b.npy")
    assert_same(np.load("a.npy"), ends.astype(np.int32))
    assert_same(np.load("b.npy"), ends[1:] * 6144)
    assert "does not fit outputs[1]" in cli.refusal(*words, "i32")
    assert "one -o for each" in cli.refusal(*words, "i32,i64", "-o", "a.npy", status=2)
    uneven = np.where(np.arange(300) == 290, 200, 256)
    assert "splits[290] is 200" in cli.refusal("offsets", uneven, "--align", 128)


def test_histogram(cli, random):
    x, weights = random.normal(size=(2, 50, 3))
    assert_same(cli.array("histogram", x, "--bins", 9), np.histogram(x, 9)[0])
    actual = cli.array("histogram", x, "--bins", 4, "--range", "-1:1.5", "--weights", weights)
    assert_same(actual, np.histogram(x, 4, (-1, 1.5), weights=weights)[0], 1e-12)
    assert cli("histogram", b"nan 1 inf 2 2 -inf", "--bins", 2) == "1\n2\n"
    assert cli("histogram", b"4 4", "--bins", 3) == "0\n2\n0\n"


def test_bincount(cli, random):
    x, weights = random.integers(6, size=40), random.normal(size=40)
    assert_same(cli.array("bincount", x), np.bincount(x))
    actual = cli.array("bincount", x, "--bins", 8, "--weights", weights)
    assert_same(actual, np.bincount(x, weights, 8), 1e-12)
    assert "x[1] is -1" in cli.refusal("bincount", b"2 -1")
    assert cli("bincount", b"1 -1 5", "--bins", 2, "--skip-invalid") == "0\n1\n"


def test_accumulate_into_a_file(cli):
    for name in ("held.npy", "held.csv", "held.txt"):
        for rows, index in ((2, b"1 0"), (1, b"0 0")):
            words = "scatter", "sum", b"1 2\n3 4", "--index", index, "-o", name
            cli(*words)
            cli(*words, "--accumulate")
            expected = [6, 8, 2, 4] if rows == 2 else [8, 12]
            actual = cli.array(
                "scan",
                "max",
                name,
                "--lengths",
                b"1 " * 2 * rows,
                "--separator",
                "comma" if name.endswith("csv") else "space",
            )
            assert list(actual.ravel()) == expected
    assert "absent.npy" in cli.refusal("bincount", b"1", "-o", "absent.npy", "--accumulate")


def test_count_first_and_last(cli):
    for op, expected in (("count", "2\n0\n1\n"), ("first", "5\n0\n9\n"), ("last", "7\n0\n9\n")):
        assert cli("scatter", op, b"5 9 7", "--index", b"0 2 0") == expected


def test_an_index_for_each_element(cli, random):
    x, index = random.integers(9, size=(6, 3)), random.integers(4, size=(6, 3))
    expected = np.zeros((index.max() + 1, 3), int)
    np.add.at(expected, (index, np.arange(3)), x)
    assert_same(cli.array("scatter", "sum", x, "--index", index, "--elementwise"), expected)
    actual = cli.array("gather", x, "--index", index[:2], "--elementwise")
    assert_same(actual, np.take_along_axis(x, index[:2], 0))


def test_a_weight_for_each_head(cli, random):
    x, weights = random.integers(9, size=(4, 6)), random.integers(9, size=(4, 2))
    actual = cli.array("segment", "sum", x, "--lengths", b"4", "--weights", weights)
    assert_same(actual, [(x * weights.repeat(3, 1)).sum(0)])


@pytest.mark.parametrize("axis", [0, 1])
def test_dense_softmax(cli, random, axis):
    x = random.normal(size=(5, 3))
    expected = np.exp(x) / np.exp(x).sum(axis, keepdims=True)
    assert_same(cli.array("softmax", x, "--axis", axis), expected, 1e-12)
    assert_same(cli.array("softmax", x, "--axis", axis, "--log"), np.log(expected), 1e-12)


def test_a_masked_group(cli):
    words = "softmax", b"-inf -inf\n0 -inf\n", "--axis", 1
    assert cli(*words) == "nan nan\n1 0\n"
    assert cli(*words, "--zero-masked") == "0 0\n1 0\n"


def test_padded_offsets(cli):
    assert cli("offsets", b"100 0 129", "--pad-to", 128) == "0 128 128 384\n"


def test_histogram_with_edges(cli, random):
    x, weights = random.normal(size=(2, 50, 3))
    actual = cli.array("histogram", x, "--edges", "-inf,-1,0,0.5", "--weights", weights)
    assert_same(actual, np.histogram(x, [-np.inf, -1, 0, 0.5], weights=weights)[0], 1e-12)
    with cli.on_terminal("histogram", b"1 20 30", "--edges", "0,2.5,inf") as (_, read):
        assert [line.rstrip("# ") for line in read().splitlines()] == [
            "[0, 2.5)    1",
            "[2.5, inf]  2",
        ]


def test_histogram_of_several_columns(cli, random):
    x = random.normal(size=(200, 3))

    def counts(*arguments):
        return np.histogramdd(*arguments)[0].astype(int)

    assert_same(cli.array("histogram", x, "--bins", "2,3,4"), counts(x, (2, 3, 4)))
    words = "histogram", x[:, :2], "--edges", "-1,0,2", "--edges", "0,1,2,3"
    assert_same(cli.array(*words), counts(x[:, :2], ([-1, 0, 2], [0, 1, 2, 3])))
    words = "histogram", x[:, :2], "--bins", "3,2", "--range", "-1:1,0:2", "-o", "@grid"
    cli(*words)
    cli(*words, "--accumulate")
    assert_same(cli.array("get", "grid"), 2 * counts(x[:, :2], (3, 2), [(-1, 1), (0, 2)]))
    assert "bins for 2 columns" in cli.refusal("histogram", x, "--bins", "2,2")
