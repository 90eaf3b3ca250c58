"""Tables on the bare protocol: how they are made, who may use them, and what they cost."""

import array

import pytest
from wire import eventually, needs_root, refused

ALICE, BOB = 61001, 61002


def connect(daemon, uid=None):
    client = daemon.connect(uid, hello=False)
    client.call("hello", version=1, features=["tables"])
    return client


@pytest.fixture
def client(daemon):
    return connect(daemon)


def create(client, name="t", **options):
    options = {"dtype": "f32", "cols": 1, "keyed": True, **options}
    made = client.call("create_table", name=name, **options)
    return [made["buffer"], 0, made["dtype"], made["rows"], made["cols"]]


def set_job(client, table, ids):
    """Gives each id its own number as a row."""
    handle, memory = client.register(4 * len(ids))
    memory[:] = array.array("f", ids).tobytes()
    x = [handle, 0, "f32", len(ids), 1]
    return {"operation": "set", "x": x, "index": client.vector(ids), "out": table}


def lookup_job(client, table, ids):
    out = [None, 0, "f32", len(ids), 1]
    return {"operation": "lookup", "tables": [table], "index": client.vector(ids), "out": out}


def look_up(client, table, ids):
    return list(array.array("f", client.call("job", **lookup_job(client, table, ids))["data"]))


def count(client, table):
    result = client.zeros(1)
    client.call("job", operation="keys", x=table, count=result)
    return client.read(result)[0]


@pytest.mark.parametrize(
    "options, words",
    [
        ({"dtype": "f64"}, "type is f64"),
        ({"dtype": "i32"}, "type is i32"),
        ({"cols": 0}, "width is 0"),
        ({"cols": 65537}, "width is 65537"),
        ({"dtype": "int4", "cols": 3}, "even"),
        ({"rows": 1 << 41}, "at most 2"),
        ({"keyed": False, "max_rows": 4}, "max_rows is for a keyed table"),
        ({"others_write": True}, "needs max_rows"),
        ({"rows": 5, "max_rows": 4}, "rows is 5, but max_rows is 4"),
        ({"name": "a/b"}, "slash"),
    ],
)
def test_a_bad_table_is_refused(client, options, words):
    with refused("invalid", words):
        create(client, **options)
    assert client.pages("list", "entries") == []


def test_a_table_replaces_its_name_unless_told_not_to(client):
    table = create(client)
    client.call("job", **set_job(client, table, [7]))
    with refused("exists"):
        create(client, if_absent=True)
    assert count(client, table) == 1
    create(client)
    assert count(client, table) == 0
    create(client, keyed=False, rows=0)
    with refused("stale", "replaced, and is no longer a keyed table"):
        count(client, table)


def test_a_keyed_table_is_used_only_whole_and_only_by_key(client):
    table = create(client, cols=2)
    for wrong in [table[0], 0, "f32", 1, 2], [table[0], 0, "f32", 0, 1], [table[0], 0, "f16", 0, 2]:
        with refused("invalid", "only be used whole"):
            count(client, wrong)
    with refused("invalid", "x is a keyed table"):
        client.call("job", operation="reduce", x=table, out=[None, 0, "f32", 1, 1])
    with refused("invalid", "needs x to be a keyed table"):
        count(client, create(client, "plain", keyed=False, rows=4))
    with refused("invalid", "only the daemon"):
        client.call("job", operation="grow", x=table, out=client.zeros(4096), groups=1)


def test_a_lookup_reads_no_table_in_host_memory(client):
    with refused("invalid", "host memory"):
        look_up(client, [client.register(16)[0], 0, "f32", 4, 1], [0])


def test_an_absent_id_names_its_table(client):
    table = create(client, "users")
    client.call("job", **set_job(client, table, [1, 2]))
    with refused("bad_data", r'index\[1\] is -5, but the table "users" has no such id'):
        look_up(client, table, [2, -5])
    with refused("bad_data", r'index\[0\] is 3, but the table "users"'):
        client.call("job", operation="delete", index=client.vector([3, 1]), out=table)
    assert count(client, table) == 2
    handle, *_ = create(client, "items", keyed=False, rows=4)
    with refused("bad_data", 'is 2, but this view of "items" has no such id'):
        look_up(client, [handle, 4, "f32", 2, 1], [2])


def test_only_the_first_job_of_a_chain_may_grow_a_table(client):
    table = create(client)
    ids = list(range(200_000))
    jobs = [set_job(client, table, ids), lookup_job(client, table, ids[-2:])]
    with refused("invalid", "first job of its chain"):
        client.call("prepare", jobs=[jobs[0], *jobs])
    result = client.call("run", prepared=client.call("prepare", jobs=jobs)["prepared"])
    assert list(array.array("f", result["data"])) == ids[-2:]


def test_max_rows_bounds_the_keys_but_not_the_writes(client):
    table = create(client, max_rows=3)
    client.call("job", **set_job(client, table, [1, 2, 3] * 5))
    with refused("limit", "would have 4 keys, but its max_rows is 3"):
        client.call("job", **set_job(client, table, [1, 4]))
    client.call("job", operation="delete", index=client.vector([2]), out=table)
    client.call("job", **set_job(client, table, [1, 4]))
    assert look_up(client, table, [1, 3, 4]) == [1, 3, 4]


def test_the_index_costs_at_most_40_bytes_a_key(client):
    table = create(client)
    step = 100_000
    for keys in range(step, 12 * step, step):
        client.call("job", **set_job(client, table, list(range(keys - step, keys))))
        (entry,) = client.pages("list", "entries")
        assert entry["bytes"] <= (4 + 40) * keys + (2 << 20)
    assert (entry["table"], entry["keyed"], entry["rows"]) == (True, True, 0)


def test_a_client_without_the_feature_sees_no_table(daemon, client):
    create(client, keyed=False, rows=2)
    old = daemon.connect()
    assert old.pages("list", "entries") == []
    with refused("unsupported", "is a table"):
        old.open("t")
    with refused("unsupported", "feature"):
        create(old)


@needs_root
def test_others_write_only_if_allowed_and_at_the_owners_cost(start):
    daemon = start("--socket-mode", "0666", "--max-device-bytes-per-user", "16M")
    alice, bob = connect(daemon, ALICE), connect(daemon, BOB)
    create(alice, "private")
    create(alice, "shown", others_read=True)
    create(alice, "shared", others_write=True, max_rows=1 << 30)
    with refused("not_found"):
        bob.open(f"{ALICE}/private")
    with refused("denied", "reading only"):
        bob.call("job", **set_job(bob, bob.open(f"{ALICE}/shown"), [1]))
    with refused("denied"):
        create(bob, f"{ALICE}/shared")

    shared = bob.open(f"{ALICE}/shared")
    bob.call("job", **set_job(bob, shared, list(range(100_000))))
    with refused("limit", f"cannot grow the table: .*device-bytes-per-user.*uid {ALICE}"):
        bob.call("job", **set_job(bob, shared, list(range(1_000_000))))
    assert count(bob, shared) == 100_000
    for name in "private", "shown", "shared":
        alice.call("remove", name=name)
    witness = connect(daemon)
    eventually(lambda: witness.counters()["device_bytes"] == 8)  # the count that Bob asked for
