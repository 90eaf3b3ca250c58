"""Tables and lookups, against a dict and NumPy."""

import asyncio
import inspect
import multiprocessing
import os
import pickle

import numpy as np
import pytest
from daemons import serving
from numpy.testing import assert_allclose, assert_array_equal

import gpureduce
from gpureduce import BadData, Invalid

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture(autouse=True)
def _no_names_are_left(client):
    yield
    for entry in client.names():
        client.remove(entry.name)


@pytest.fixture
def users(client):
    table = client.create_table("users", width=2, keyed=True)
    table[[10, -20]] = [[1, 2], [3, 4]]
    return table


def contents(table):
    keys = table.keys()
    return dict(zip(keys.tolist(), table[keys].tolist(), strict=True))


def decoded(packed, dtype):
    """The values of rows in PyTorch's layout."""
    if dtype == "int8":
        codes, factors = packed[:, :-8], packed[:, -8:].copy().view(np.float32)
    else:
        codes = np.stack([packed[:, :-4] & 15, packed[:, :-4] >> 4], -1).reshape(len(packed), -1)
        factors = packed[:, -4:].copy().view(np.float16)
    scale, bias = factors.astype(np.float64).T[..., None]
    return (codes * scale + bias).astype(np.float32)


def test_a_keyed_table_follows_a_dict_as_it_grows(client, random):
    table, model = client.create_table("t", width=3, keyed=True), {}
    universe = random.integers(-(2**63), 2**63, 60_000)
    for step in range(24):
        ids = random.choice(universe, random.integers(1, 8000))
        rows = random.integers(-9, 9, (len(ids), 3))
        assert table.contains(ids).tolist() == [key in model for key in ids.tolist()]
        if step % 4 == 3:
            table.delete(ids, skip_invalid=True)
            for key in ids.tolist():
                model.pop(key, None)
        elif step % 2:
            table.add(ids, rows)
            for key, row in zip(ids.tolist(), rows, strict=True):
                model[key] = model.get(key, 0) + row
        else:
            table[ids] = rows
            model.update(zip(ids.tolist(), rows, strict=True))
        assert len(table) == table.count() == len(model)
    assert contents(table) == {key: row.tolist() for key, row in model.items()}


def test_single_ids_and_matrices(users):
    users[-1] = 5
    assert users[-1].tolist() == users.get(-1).tolist() == [5, 5]
    assert users[[[10], [-20]]].tolist() == [[[1, 2]], [[3, 4]]]
    users[[]] = []
    assert users[[]].shape == (0, 2)
    del users[10]
    assert -20 in users and 10 not in users
    assert_array_equal(users.contains([[10, -20]]), np.array([[False, True]]), strict=True)


def test_keys_are_any_64_bits(client):
    table = client.create_table("t", width=1, keyed=True)
    table[[0, -1, 2**63, 2**63 - 1]] = [[1], [2], [3], [4]]
    assert table.keys().dtype == np.int64
    assert contents(table) == {0: [1], -1: [2], -(2**63): [3], 2**63 - 1: [4]}
    for ids in (
        2**64 - 1,
        [2**64 - 1],
        np.uint64([2**64 - 1]),
        np.int8([-1]),
        np.array([-1], object),
    ):
        assert table[ids].ravel().tolist() == [2]
    assert np.uint32(2**32 - 1) not in table and np.uint64(2**63) in table
    assert client.lookup(table, [[2**64 - 1, -(2**63)]], padding=2**63).tolist() == [[2]]
    for ids in 2**64, [-(2**63) - 1], [1, 2.0], np.float64([0]), "0":
        with pytest.raises(Invalid, match=r"whole number|integers"):
            table[ids]
    numbered = client.create_table("numbered", width=1, rows=1)
    for arguments in {"ids": [2**63]}, {"ids": [-1, 2**63]}, {"ids": [0], "padding": 2**63}:
        with pytest.raises(Invalid, match=str(2**63)):
            client.lookup(numbered, **arguments)


@pytest.mark.parametrize(
    ("spellings", "dtype"),
    [
        (["f32", "float32", np.float32], np.float32),
        (["f16", "float16", np.dtype("f2")], np.float16),
        (["bf16", "bfloat16", gpureduce.bfloat16], gpureduce.bfloat16),
        (["int8", np.int8], "int8"),
        (["int4"], "int4"),
    ],
)
def test_types_as_they_are_spelled_listed_and_opened(client, spellings, dtype):
    for spelling in spellings:
        table = client.create_table("t", width=2, dtype=spelling, rows=3)
        table[1] = [0, 15]
        assert_allclose(client.lookup(table, [1, 2]), [[0, 15], [0, 0]], rtol=1e-6)
        again = client.create_table("t", width=2, dtype=table.dtype, rows=3, if_absent=True)
        ((_, _, _, listed, shape, _),) = client.names()
        assert isinstance(again, gpureduce.Table) and again.dtype == listed == dtype
        assert again.shape == shape == (3, 2) and len(again) == 3


def test_a_table_of_floats_by_number_is_an_array_too(client):
    table = client.create_table("t", width=1, rows=3, persist=False)
    table[1:] = [[2], [3]]
    table.add([2, 2], 1)
    assert np.asarray(table).tolist() == [[0], [2], [5]] and client.reduce(table) == 7


def test_if_absent_keeps_the_table_and_checks_it(client, users):
    same = {"width": 2, "keyed": True, "if_absent": True}
    assert len(client.create_table("users", **same, rows=100)) == 2
    for change in {"width": 3}, {"dtype": "f16"}, {"keyed": False, "rows": 0}:
        with pytest.raises(Invalid, match=r"'users' is Table\(.*width=2.*if_absent needs"):
            client.create_table("users", **same | change)
    client.put("array", np.zeros((3, 2), np.float32))
    with pytest.raises(Invalid, match="'array' is DeviceArray"):
        client.create_table("array", width=2, rows=3, if_absent=True)
    assert len(client.create_table("users", width=2, keyed=True)) == len(users) == 0


def test_a_listing_counts_keys(client, users):
    assert [(entry.name, entry.shape) for entry in client.names()] == [("users", (2, 2))]


def test_keys_tries_again_if_the_table_has_grown(client, users, monkeypatch):
    async def count_before_another_client_inserts(table):
        count = len(table)
        table[np.arange(1000)] = 0
        return count

    monkeypatch.setattr(gpureduce.AsyncTable, "count", count_before_another_client_inserts)
    assert sorted(users.keys()) == [-20, *range(1000)]


def test_a_keyed_table_does_not_pass_for_an_array(client, users):
    assert users.shape == (None, 2)
    for use in (
        np.asarray,
        client.get,
        lambda table: client.reduce(table, "mean"),
        lambda table: client.scatter([[1.0, 2.0]], [0], rows=1, out=table),
        lambda table: client.put("copy", table),
        lambda table: table[:2],
        lambda table: table.reshape(-1),
    ):
        with pytest.raises(Invalid, match="is the keyed table 'users'"):
            use(users)
    with pytest.raises(TypeError, match="not iterable"):
        list(users)


@pytest.mark.parametrize(("dtype", "levels"), [("int8", 255), ("int4", 15)])
def test_quantised_and_packed_rows(client, random, dtype, levels):
    floats = random.uniform(-1, 1, (70_000, 32)).astype(np.float32)
    table = client.put("t", floats, dtype=dtype)
    packed = client.get(table, packed=True)
    values = decoded(packed, dtype)
    assert abs(values - floats).max() < 1.02 / levels
    assert_allclose(table, values, atol=1e-7)
    assert_array_equal(client.get(table[5:9], packed=True), packed[5:9])

    loaded = client.put("loaded", packed[:100], dtype=dtype, packed=True)
    assert isinstance(loaded, gpureduce.Table) and loaded.shape == (100, 32)
    loaded.set([0, 1], packed[200:204:2], packed=True)
    loaded[2] = floats[300]
    assert_array_equal(client.get(loaded, packed=True), packed[[200, 202, 300, *range(3, 100)]])
    keyed = client.create_table("keyed", width=32, dtype=dtype, keyed=True)
    keyed.set([7, -7], packed[:2], packed=True)
    assert_array_equal(keyed[[7, -7]], table[[0, 1]])

    floats[69_999, 3] = np.inf
    with pytest.raises(BadData, match=r"^row 69999 of source cannot be quantised") as raised:
        client.put("t", floats, dtype=dtype)
    assert raised.value.fault[:2] == ("unquantisable", 69_999)
    assert_array_equal(client.get("t", packed=True), packed)


def test_put_converts_floats(client):
    array = client.put("halves", [[[1, 2]], [[3, 4.0001]]], dtype="f16")
    assert_array_equal(array, np.float16([[[1, 2]], [[3, 4]]]), strict=True)


def pooled(rows, ids, weights, op, missing, padding):
    """One bag, from a dict of rows."""
    zeros = np.zeros_like(next(iter(rows.values())), np.float64)
    kept = [
        (rows.get(key, zeros), weight)
        for key, weight in zip(ids, weights, strict=True)
        if key != padding and (key in rows or missing == "zero")
    ]
    if not kept:
        return zeros
    if op == "max":
        return np.max([row for row, _ in kept], 0)
    divisors = {"sum": 1, "mean": len(kept), "weighted_mean": sum(weight for _, weight in kept)}
    return sum(row * weight for row, weight in kept) / divisors[op]


@pytest.mark.parametrize("op", ["sum", "mean", "max", "weighted_mean"])
@pytest.mark.parametrize(("missing", "padding"), [("error", None), ("skip", 3), ("zero", 0)])
def test_a_lookup_pools_a_mix_of_tables(client, random, op, missing, padding):
    tables = [
        client.create_table("a", width=5, keyed=True),
        client.create_table("b", width=8, dtype="int4", keyed=True),
        client.create_table("c", width=3, dtype="f16", rows=20),
        client.create_table("d", width=6, dtype="int8", rows=25)[5:],
        client.put("e", np.zeros(20)),
    ]
    models = []
    for table in tables:
        table[range(20)] = random.normal(size=(20, *table.shape[1:]))
        models.append(dict(enumerate(np.float64(table[range(20)]).reshape(20, -1))))
    for bags in 1, 7, 40:
        lengths = random.integers(5, size=(len(tables), bags))
        ids = random.integers(20 if missing == "error" else 24, size=lengths.sum())
        weights = np.ones(len(ids)) if op == "max" else random.uniform(0.5, 2, len(ids))
        cuts = lengths.cumsum()[:-1]
        each = zip(np.split(ids, cuts), np.split(weights, cuts), strict=True)
        expected = np.hstack(
            [
                [pooled(rows, *next(each), op, missing, padding) for _ in range(bags)]
                for rows in models
            ]
        )
        options = {"op": op, "missing": missing, "padding": padding}
        got = client.lookup(
            tables, ids, lengths, weights=None if op == "max" else weights, **options
        )
        assert got.dtype == np.float32
        assert_allclose(got, expected, atol=1e-5)


def test_the_forms_of_a_lookup(client, users):
    assert client.lookup(users, [[10, -20], [10, 10]]).tolist() == [[4, 6], [2, 4]]
    assert client.lookup(users, [[10, -20]], weights=[[2, 1]]).tolist() == [[5, 8]]
    assert client.lookup(users, [10, 7], missing="zero").tolist() == [[1, 2], [0, 0]]
    assert client.lookup(users, [10, -20], [0, 2], deterministic=True).tolist() == [[0, 0], [4, 6]]
    assert client.lookup((users, users), [[10], [-20]], [1, 1]).tolist() == [[1, 2, 3, 4]]
    assert client.lookup(users, [], [0]).tolist() == [[0, 0]]
    assert client.lookup(users, [], []).shape == (0, 2)
    assert client.lookup([users] * 256, [10] * 256, [1] * 256).tolist() == [[1, 2] * 256]
    assert_array_equal(client.lookup(users, [10], dtype="f16"), np.float16([[1, 2]]), strict=True)
    assert client.lookup(users, [10], dtype="bf16").view(np.uint16).tolist() == [[0x3F80, 0x4000]]
    for out in np.ones((1, 2), np.float16), client.empty((1, 2)), client.device_zeros((1, 2)):
        assert client.lookup(users, [-20], out=out) is out
        assert_array_equal(out, [[3, 4]])


def test_a_chain_writes_and_looks_up(client, users):
    ids, rows = client.share([0]).view(np.uint64), client.empty((1, 2))
    chain = client.prepare(client.jobs.add(rows, ids, out=users), client.jobs.lookup(users, ids))
    for key, expected in (2**64 - 20, [4, 5]), (5, [1, 1]), (5, [2, 2]):
        ids[:], rows[:] = key, 1
        assert chain.run().tolist() == [expected]


def test_an_absent_id_is_named(client, users):
    items = client.create_table("items", width=1, rows=4)
    with pytest.raises(BadData, match=r"index\[2\] is 77, but .*users") as raised:
        client.lookup([items, users], [3, 10, 77], [[1], [2]])
    assert raised.value.fault == gpureduce.Fault("absent", 2, 77, 1)


@pytest.mark.parametrize("nothing", [[], range(0), np.array([])])
def test_a_request_may_have_no_ids_and_no_bags(client, users, nothing):
    assert users[nothing].shape == (0, 2)
    assert client.lookup([users, users], nothing, [[], []]).shape == (0, 4)


def test_a_chain_with_too_many_tables_is_refused_and_loses_nothing(client):
    table, ones = client.to_device(np.float32([[0], [7]])), client.share(np.ones(256, np.int64))
    job = client.jobs.lookup([table] * 256, ones, ones)
    with pytest.raises(Invalid, match="split a chain"):
        client.prepare(job, job, job)
    assert_array_equal(client.prepare(job, job).run(), 7)


BAD_CALLS = [
    (BadData, "is 5", lambda _, t: t[[10, 5]]),
    (BadData, "is 5", lambda _, t: t.delete([10, 5])),
    (BadData, "lengths", lambda c, t: c.lookup(t, [10, 10], [1])),
    (BadData, "lengths", lambda c, t: c.lookup(t, [10, 10], [1, 2])),
    (BadData, "lengths", lambda c, t: c.lookup(t, [10, 10], [3, -1])),
    (Invalid, "each of the 2 tables", lambda c, t: c.lookup([t, t], [10] * 3, [1, 1, 1])),
    (Invalid, "needs lengths", lambda c, t: c.lookup([t, t], [10, 10])),
    (Invalid, "at most two axes", lambda c, t: c.lookup(t, [[[10], [10]]])),
    (Invalid, "different lengths", lambda c, t: c.lookup(t, [[10], [10, -20]])),
    (Invalid, "needs tables", lambda c, _: c.lookup([], [], [])),
    (Invalid, "257 tables", lambda c, t: c.lookup([t] * 257, [], [0] * 257)),
    (Invalid, "tables must be", lambda c, _: c.lookup("users", [10])),
    (Invalid, "tables must be", lambda c, _: c.lookup(np.ones((11, 2)), [10])),
    (Invalid, "tables must be", lambda c, _: c.lookup([c.plan([0])], [0])),
    (Invalid, "lengths is a plan", lambda c, t: c.lookup(t, [10], c.plan([0]))),
    (Invalid, "op is 'min'", lambda c, t: c.lookup(t, [10], op="min")),
    (Invalid, "missing is 'drop'", lambda c, t: c.lookup(t, [10], missing="drop")),
    (Invalid, "weights is 2 x 1", lambda c, t: c.lookup(t, [10], weights=[1, 2])),
    (Invalid, "dtype is int8", lambda c, t: c.lookup(t, [10], dtype="int8")),
    (Invalid, "out is float32", lambda c, t: c.lookup(t, [10], dtype="f16", out=c.empty((1, 2)))),
    (Invalid, r"shape \(2, 3\).*\(2, 2\)", lambda _, t: t.set([10, 5], np.ones((2, 3)))),
    (Invalid, "rows of 3 values", lambda c, t: t.add([10], c.device_zeros((1, 3)))),
    (Invalid, "int8 or int4", lambda _, t: t.set([10], np.ones((1, 10), np.uint8), packed=True)),
    (Invalid, "int8 or int4", lambda c, _: c.put("users", np.ones((1, 10), np.uint8), packed=True)),
    (
        Invalid,
        "width is 65537",
        lambda c, _: c.put("users", np.ones((1, 65545), np.uint8), dtype="int8", packed=True),
    ),
    (Invalid, "int8 or int4", lambda c, _: c.get(c.device_zeros(2), packed=True)),
    (Invalid, "needs rows", lambda c, _: c.create_table("users", width=2)),
    (Invalid, "width is 0", lambda c, _: c.create_table("users", width=0, rows=1)),
    (Invalid, "even", lambda c, _: c.create_table("users", width=3, rows=1, dtype="int4")),
    (Invalid, "int3", lambda c, _: c.create_table("users", width=2, rows=1, dtype="int3")),
    (Invalid, "f64", lambda c, _: c.create_table("users", width=2, rows=1, dtype=float)),
    (
        Invalid,
        "max_rows",
        lambda c, _: c.create_table("users", width=2, keyed=True, others="write"),
    ),
    (
        gpureduce.Unsupported,
        "persist",
        lambda c, _: c.create_table("users", width=2, rows=1, persist=True),
    ),
]


@pytest.mark.parametrize(("error", "message", "call"), BAD_CALLS)
def test_a_bad_call_changes_nothing(client, users, error, message, call):
    with pytest.raises(error, match=message):
        call(client, users)
    assert contents(users) == {10: [1, 2], -20: [3, 4]}


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_what_quantised_rows_refuse(client, dtype):
    table = client.create_table("t", width=2, dtype=dtype, rows=2)
    for bad in np.nan, np.inf, -np.inf:
        with pytest.raises(BadData, match="row 1 of x cannot be quantised"):
            table[:] = [[1, 2], [0, bad]]
        packed = client.get(table, packed=True)
        bias = np.array([bad], np.float32 if dtype == "int8" else np.float16).view(np.uint8)
        packed[1, -bias.size :] = bias
        with pytest.raises(BadData, match="row 1 of source has a scale or bias") as raised:
            client.put("t", packed, dtype=dtype, packed=True)
        assert raised.value.fault[:2] == ("unquantisable", 1)
    for call in (
        lambda: table.add([0], 1),
        lambda: table.set([0], np.ones((1, 11), np.uint8), packed=True),
        lambda: table.reshape(-1),
        lambda: client.reduce(table),
        lambda: client.scatter(table, [0, 0], weights=[1, 2]),
        lambda: client.copy(table),
        lambda: client.get(table, reset=True),
    ):
        with pytest.raises(Invalid, match=f"{dtype}|quantised"):
            call()
    assert_array_equal(table, 0)


def test_growth_stops_at_max_rows_and_at_the_quota():
    with serving("--max-device-bytes", "16M") as daemon, gpureduce.Client(daemon.path) as client:
        for max_rows, count, message in (3, 4, "max_rows is 3"), (None, 20_000, "device-bytes"):
            table = client.create_table("t", width=256, keyed=True, max_rows=max_rows)
            table[0] = 1
            with pytest.raises(gpureduce.Limit, match=message):
                table[np.arange(count)] = np.float16(2)
            assert table.max_rows == max_rows and contents(table) == {0: [1] * 256}


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_has_the_rights_that_it_was_given():
    def as_another_user():
        os.setuid(65534)
        other = gpureduce.Client(daemon.path)
        with pytest.raises(gpureduce.NotFound, match="open to others"):
            other.open("0/none")
        readable = other.open("0/read")
        with pytest.raises(gpureduce.Denied):
            readable[1] = 2
        other.open("0/write")[1] = 2
        assert other.lookup(readable, [1]).tolist() == [[1]]
        assert {entry.name: entry.shape for entry in other.names()} == {
            "0/read": (1, 1),
            "0/write": (1, 1),
        }

    with serving("--socket-mode", "666") as daemon, gpureduce.Client(daemon.path) as client:
        for others in "none", "read", "write":
            client.create_table(others, width=1, keyed=True, max_rows=9, others=others)[1] = 1
        in_child(as_another_user)
        assert [client.open(name)[1].item() for name in ("none", "read", "write")] == [1, 1, 2]


def test_a_table_works_after_fork_and_pickling_and_with_another_client(client, users, socket):
    in_child(lambda: users.set(1, client.lookup(users, [[10, -20]])))
    pickle.loads(pickle.dumps(users)).add(1, 1)
    with gpureduce.Client(socket) as other:
        assert other.lookup([users], [1]).tolist() == [[5, 7]]
    client.create_table("users", width=2, rows=0)
    with pytest.raises(gpureduce.Stale):
        users[1]


def test_a_freed_table_is_refused(client, users):
    job = client.jobs.lookup(users, client.share([10]))
    users.free()
    with pytest.raises(Invalid, match=r"tables\[0\] was freed"):
        job.run()


def test_an_async_table_has_the_methods_as_coroutines(socket):
    async def main():
        async with gpureduce.AsyncClient(socket) as client:
            table = await client.create_table("t", width=2, keyed=True)
            await asyncio.gather(*(table.set(range(n, 90_000, 9), [n, 1]) for n in range(9)))
            await table.add([8], 1)
            await table.delete(range(10, 90_000))
            assert sorted(await table.keys()) == list(range(10)) and await table.count() == 10
            assert (await table.contains([9, 10])).tolist() == [True, False]
            assert (await table.get(8)).tolist() == table[8].tolist() == [9, 2]
            quantised = await client.put("q", [[0, 255]], dtype="int8")
            assert (await client.get("q")).tolist() == [[0, 255]]
            both = await client.lookup([await client.open("t"), quantised], [1, 2, 0], [2, 1])
            assert both.tolist() == [[3, 2, 0, 255]]
            assert {entry.shape for entry in await client.names()} == {(1, 2), (10, 2)}
            assert isinstance(pickle.loads(pickle.dumps(table)), gpureduce.AsyncTable)

    asyncio.run(main())
    for name in (name for name in vars(gpureduce.Table) if not name.startswith("_")):
        assert inspect.iscoroutinefunction(getattr(gpureduce.AsyncTable, name))
