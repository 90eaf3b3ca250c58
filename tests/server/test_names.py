"""Named arrays: their life, and what other uids may do with them."""

import pytest
from wire import eventually, needs_root, refused, sum_job, total

ALICE, BOB = 61001, 61002


def test_a_name_outlives_its_creator(daemon, client):
    creator = daemon.connect()
    creator.put("t", [1, 2, 3])
    creator.close()
    eventually(lambda: client.counters()["connections"] == 1)
    assert client.read(client.open("t")) == [1, 2, 3]


def test_a_handle_follows_its_name(client):
    client.put("t", [1, 2, 3])
    table = client.open("t")
    with refused("exists"):
        client.put("t", [0], if_absent=True)
    client.put("t", [4, 5, 6])
    assert client.read(table) == [4, 5, 6]
    client.call("remove", name="t")
    with refused("not_found", '"t"'):
        client.read(table)
    client.put("t", [7, 8, 9])
    assert client.read(table, reset=True) == [7, 8, 9]
    assert client.read(table) == [0, 0, 0]


def test_a_job_must_fit_what_is_stored(client):
    client.put("t", [1, 2, 3, 4])
    table = client.open("t")
    assert client.read([table[0], 16, "i64", 1, 2]) == [3, 4]
    with refused("invalid", "is 4 x 1 i64"):
        client.read([table[0], 0, "f64", 4, 1])
    client.call("publish", buffer=client.zeros(8)[0], name="t", dtype="i64", rows=4, cols=2)
    with refused("stale", "replaced by 4 x 2 i64"):
        client.read(table)


def test_a_longer_replacement_is_not_cut_short(client):
    client.put("g", [1, 2, 3])
    old = client.open("g")
    prepared = client.call("prepare", jobs=[sum_job(old)])["prepared"]
    client.put("g", [1, 2, 3, 4, 5, 6])
    with refused("stale", "replaced by 6 x 1 i64"):
        client.sum(old)
    for reset in False, True:
        with refused("stale", "replaced by 6 x 1 i64"):
            client.read(old, reset=reset)
    with refused("stale", "replaced by 6 x 1 i64"):
        client.call("run", prepared=prepared)
    assert client.read(client.open("g")) == [1, 2, 3, 4, 5, 6]


def test_a_prepared_chain_never_uses_an_old_table(client):
    client.put("t", [1, 2, 3])
    prepared = client.call("prepare", jobs=[sum_job(client.open("t"))])["prepared"]
    assert total(client.call("run", prepared=prepared)) == 6
    client.put("t", [10, 20, 30])
    assert total(client.call("run", prepared=prepared)) == 60
    client.put("t", [1])
    with refused("stale", "replaced by 1 x 1"):
        client.call("run", prepared=prepared)
    client.call("remove", name="t")
    eventually(lambda: client.counters()["device_bytes"] == 0)
    with refused("stale"):
        client.call("run", prepared=prepared)
    client.put("t", [5, 5, 5])
    assert total(client.call("run", prepared=prepared)) == 15


def test_removing_a_table_in_use_is_safe(client):
    client.put("t", range(100000))
    table = client.open("t")
    sent = [client.send("job", **sum_job(table)) for _ in range(20)]
    client.call("remove", name="t")
    assert {total(client.wait(number)) for number in sent} == {4999950000}


def test_concurrent_accumulates_all_count_and_reads_see_each_whole(daemon, client):
    bins, rounds = 32, 60
    client.put("h", [0] * bins)
    table, workers = client.open("h"), [daemon.connect() for _ in range(4)]
    jobs = [{"x": w.vector(list(range(bins)) * 64), "out": w.open("h")} for w in workers]
    reads = []
    for _ in range(rounds):
        sent = [
            worker.send("job", operation="bincount", accumulate=True, **job)
            for worker, job in zip(workers, jobs, strict=True)
        ]
        reads.append(client.read(table, reset=True))
    for worker, number in zip(workers, sent, strict=True):
        worker.wait(number)
    reads.append(client.read(table))
    assert all(len(set(counts)) == 1 and counts[0] % 64 == 0 for counts in reads)
    assert sum(counts[0] for counts in reads) == 64 * rounds * len(workers)


@pytest.mark.parametrize(
    "name", ["", "a/b", "0/", "new\nline", "\x1b[2J", "x" * 245, "4294967296/a"]
)
def test_a_name_is_printable_text(client, name):
    with refused("invalid", "name"):
        client.put(name, [1])


def test_only_device_memory_of_the_right_size_is_named(client):
    shape = {"name": "t", "dtype": "i64", "rows": 2, "cols": 1}
    with refused("invalid", "device memory"):
        client.call("publish", buffer=client.vector([1, 2])[0], **shape)
    with refused("invalid", "needs 16 bytes"):
        client.call("publish", buffer=client.zeros(1)[0], **shape)


def test_a_long_list_comes_in_pages(client):
    names = [f"{i:03}" + "\u00e9" * 120 for i in range(70)]
    handle = client.zeros(1)[0]
    for name in names:
        client.call("publish", buffer=handle, name=name, dtype="i64", rows=1, cols=1)
    assert [entry["name"] for entry in client.pages("list", "entries")] == names


@needs_root
def test_private_names_do_not_exist_for_others(daemon):
    alice, bob, root = daemon.connect(ALICE), daemon.connect(BOB), daemon.connect()
    alice.put("t", [1])
    bob.put("t", [2])
    assert alice.read(alice.open(f"{ALICE}/t")) == [1]
    assert bob.read(bob.open("t")) == [2]
    for other in bob, root:
        with refused("not_found"):
            other.open(f"{ALICE}/t")
    with refused("denied"):
        bob.put(f"{ALICE}/t", [3])
    with refused("denied"):
        bob.call("remove", name=f"{ALICE}/t")
    assert [entry["uid"] for entry in bob.pages("list", "entries")] == [BOB]
    shown = {stat.get("labels", {}).get("uid") for stat in bob.pages("stats", "stats")}
    assert shown == {None, str(BOB)}


@needs_root
def test_access_is_checked_for_every_job(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    alice.put("t", [1, 2], others_read=True)
    table = bob.open(f"{ALICE}/t")
    write = {"operation": "copy", "x": bob.vector([8, 9]), "out": table}
    assert bob.read(table) == [1, 2]
    with refused("denied", "reading only"):
        bob.call("job", **write)
    with refused("denied", "reading only"):
        bob.read(table, reset=True)
    with refused("invalid", "came from open"):
        bob.call("publish", buffer=table[0], name="mine", dtype="i64", rows=2, cols=1)

    alice.put("t", [1, 2], others_write=True)
    prepared = bob.call("prepare", jobs=[write])["prepared"]
    bob.call("run", prepared=prepared)
    assert alice.read(alice.open("t")) == [8, 9]

    alice.put("t", [3, 4])
    with refused("not_found"):
        bob.read(table)
    with refused("stale"):
        bob.call("run", prepared=prepared)


@needs_root
def test_freed_memory_does_not_reach_another_uid(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    for rows in 32, 1 << 16:
        alice.put("secret", [7] * rows)
        alice.call("remove", name="secret")
        eventually(lambda: alice.counters()["device_bytes"] == 0)
        fresh = bob.zeros(rows)
        assert bob.sum(fresh) == 0
        bob.call("release", buffer=fresh[0])


@needs_root
def test_another_uid_reaches_no_handle_and_sees_no_clients_row(daemon):
    owner, other = daemon.connect(ALICE), daemon.connect(BOB)
    arrays = [owner.vector([20, 22]), owner.zeros(2)]
    chain = owner.call("prepare", jobs=[sum_job(arrays[0])])["prepared"]
    for array in arrays:
        with refused("not_found"):
            other.read(array)
        with refused("not_found"):
            other.call("release", buffer=array[0])
    with refused("not_found"):
        other.call("run", prepared=chain)
    rows = [s for s in other.pages("stats", "stats") if s["name"].startswith("gpureduce_client_")]
    assert {row["labels"]["uid"] for row in rows} == {str(BOB)}
    assert owner.sum(arrays[0]) == 42


@needs_root
def test_an_administrator_lists_and_removes_any_name_but_reads_none(daemon):
    alice, root = daemon.connect(ALICE), daemon.connect(0)
    names = [f"secret{number}" for number in range(40)]  # more than one page
    for name in names:
        alice.put(name, [1, 2])
    held = alice.open("secret0")
    root.put("own", [3])

    assert [entry["name"] for entry in root.pages("list", "entries")] == ["own"]
    listed = [entry["name"] for entry in root.pages("list", "entries", all_users=True)]
    assert listed == [f"{ALICE}/{name}" for name in names] + ["own"]
    with refused("not_found"):
        root.open(listed[0])
    with refused("unsupported", "all_users"):
        root.call("open", name=listed[0], all_users=True)
    with refused("denied"):
        root.put(listed[0], [0])
    with refused("denied"):
        root.call("remove", name=listed[0])

    # A bare name is still the caller's own.
    with refused("not_found"):
        root.call("remove", name="secret0", all_users=True)
    root.call("remove", name=listed[0], all_users=True)
    with refused("not_found", f'uid {ALICE} has no array named "secret0"$'):
        root.call("remove", name=listed[0], all_users=True)
    with refused("not_found"):
        alice.read(held)
    assert alice.read(alice.open("secret1")) == [1, 2]
    assert f"uid 0 removes the array {ALICE}/secret0" in daemon.log.read_text()


@needs_root
def test_no_other_user_reaches_all_names(daemon):
    alice, bob = daemon.connect(ALICE), daemon.connect(BOB)
    alice.put("t", [1], others_write=True)
    with refused("denied", f"this is uid {BOB}"):
        bob.call("list", all_users=True)
    for name in f"{ALICE}/t", f"{ALICE}/absent":
        with refused("denied", f"this is uid {BOB}"):
            bob.call("remove", name=name, all_users=True)
    assert alice.read(alice.open("t")) == [1]
