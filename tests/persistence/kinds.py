"""A small persistent name of every kind. The files in format-1/ hold these, so they are fixed."""

import numpy as np

import gpureduce

ROWS = np.arange(24, dtype=np.float32).reshape(4, 6) - 5
KEYS = np.array([7, -1, 0, np.iinfo(np.int64).min])
INDEX = np.array([2, 0, 9, 2, 1])  # of a plan of three groups, which skips the 9
ARRAY_TYPES = "float32", "float64", "float16", "int32", "int64"
TABLE_TYPES = "float32", "float16", "bfloat16", "int8", "int4"
ODD_NAME = 'é "..\\' + "x" * 237


def make(client: gpureduce.Client) -> None:
    for dtype in ARRAY_TYPES:
        client.put(dtype, ROWS.astype(dtype), persist=True)
    for dtype in TABLE_TYPES:
        client.create_table(f"table_{dtype}", width=6, rows=4, dtype=dtype)[np.arange(4)] = ROWS
        keyed = client.create_table(
            f"keyed_{dtype}", width=6, keyed=True, dtype=dtype, max_rows=50, others="write"
        )
        keyed[KEYS] = ROWS
    client.create_table("no_keys", width=3, keyed=True)
    client.put("empty", np.zeros((0, 3), np.float32), persist=True)
    client.put("plan", client.plan(INDEX, 3, skip_invalid=True), persist=True, others="read")
    client.put(ODD_NAME, [1, 2, 3], persist=True)


def check(client: gpureduce.Client) -> None:
    for dtype in ARRAY_TYPES:
        array = client.get(dtype)
        assert array.dtype == dtype and np.array_equal(array, ROWS)
    for dtype in TABLE_TYPES:
        table, keyed = client.open(f"table_{dtype}"), client.open(f"keyed_{dtype}")
        assert np.allclose(client.lookup([table], np.arange(4)[:, None]), ROWS, atol=0.02, rtol=0)
        assert np.array_equal(keyed[KEYS], table[np.arange(4)])
        assert list(keyed.keys()) == list(KEYS) and keyed.max_rows == 50
    assert len(client.open("no_keys")) == 0
    assert client.get("empty").shape == (0, 3)
    assert list(client.scatter([1, 2, 4, 8, 16], client.open("plan"))) == [2, 16, 9]
    assert list(client.get(ODD_NAME)) == [1, 2, 3]
    others = {entry.name: entry.others for entry in client.names()}
    assert [others[name] for name in ("int32", "plan", "keyed_int4")] == ["none", "read", "write"]
    assert len(others) == len(ARRAY_TYPES) + 2 * len(TABLE_TYPES) + 4
