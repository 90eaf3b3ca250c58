"""Bad frames, descriptors and ranges, and the order and lifetime of jobs."""

import array
import fcntl
import mmap
import os
import random
import socket
import struct

import msgpack
import pytest
from daemons import BACKEND
from wire import eventually, memfd, refused, sum_job, total


@pytest.mark.parametrize(
    "packet",
    [
        b"\xc1",
        b"\x94\x00\x01",
        b"\xdd\xff\xff\xff\xff",
        msgpack.packb([1, 1, None, {}]),
        msgpack.packb([0, 1, "stats", [{"cursor": "x" * 20000}]]),
    ],
    ids=["reserved byte", "cut short", "huge array", "a reply", "too long"],
)
def test_a_packet_that_is_no_request_ends_its_connection(client, packet):
    client.socket.send(packet)
    client.await_end()


def test_unknown_methods_and_fields_are_refused_by_name(client):
    with refused("unsupported", "frobnicate"):
        client.call("frobnicate")
    with refused("unsupported", "colour"):
        client.call("allocate", bytes=8, colour=1)
    assert client.read(client.zeros(2)) == [0, 0]


@pytest.mark.parametrize(
    ("method", "arguments", "status", "words"),
    [
        ("allocate", {"bytes": 8}, "protocol", "not hello"),
        ("allocate", {"bytes": "eight"}, "invalid", "bytes"),
        ("greet", {}, "unsupported", "greet"),
    ],
)
def test_any_first_request_but_hello_ends_its_connection(start, method, arguments, status, words):
    rude = start("--hello-ms=600000").connect(hello=False)
    with refused(status, words):
        rude.call(method, **arguments)
    rude.await_end()


def test_hello_may_be_tried_until_it_succeeds(daemon):
    newer = daemon.connect(hello=False)
    with refused("unsupported", "colour"):
        newer.call("hello", version=1, colour=1)
    with refused("unsupported", "version 2"):
        newer.call("hello", version=2)
    assert newer.call("hello", version=1, features=["rings", "warp"])["features"] == ["rings"]
    with refused("invalid", "already"):
        newer.call("hello", version=1)


@pytest.mark.parametrize(
    ("seals", "words"),
    [(0, "not sealed"), (fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE, "not writable")],
)
def test_a_memfd_needs_the_right_seals(client, seals, words):
    with refused("invalid", words):
        client.call("register", [memfd(4096, seals)])


def test_descriptors_that_are_refused_are_closed(client):
    for method, words in [("register", "not a memfd"), ("stats", "no descriptor")]:
        reader, writer = os.pipe()
        with refused("invalid", words):
            client.call(method, [writer])
        os.close(writer)
        assert os.read(reader, 1) == b""
    with refused("invalid", "needs a descriptor"):
        client.call("register")
    with refused("invalid", "4096 bytes"):
        client.call("rings", [memfd(4096)])

    reader, writer = os.pipe()
    client.send("register", [writer] * 200)
    os.close(writer)
    client.await_end()
    assert os.read(reader, 1) == b""


def test_imports_need_a_gpu_and_the_operators_consent(client):
    with refused("denied", "--allow-cuda-ipc"):
        client.call("import", ipc=bytes(64))
    with refused("unsupported" if BACKEND == "cpu" else "(invalid|system)"):
        client.call("import", [memfd(1 << 21)], bytes=1 << 21)


@pytest.mark.parametrize(
    ("offset", "rows", "words"),
    [
        (0, 5, "needs 40 bytes from byte 0, but its buffer has 32"),
        (8, 4, "from byte 8"),
        (2**64 - 8, 2, "from byte 18446744073709551608"),
        (0, 2**61, "at most 2\\^40"),
        (4, 2, "multiple of 8"),
    ],
)
def test_a_range_must_lie_in_its_buffer(client, offset, rows, words):
    for handle in client.vector([1, 2, 3, 4])[0], client.zeros(4)[0]:
        with refused("invalid", words):
            client.sum([handle, offset, "i64", rows, 1])


def test_empty_buffers_work(client):
    for made in client.call("register", [memfd(0)]), client.call("allocate", bytes=0):
        assert client.sum([made["buffer"], 0, "i64", 0, 1]) == 0


def test_handles_are_private_and_never_reused(daemon, client):
    x = client.vector([1, 2])
    with refused("not_found"):
        daemon.connect().sum(x)
    client.call("release", buffer=x[0])
    others = [client.zeros(2) for _ in range(40)]
    with refused("not_found"):
        client.sum(x)
    with refused("not_found"):
        client.call("run", prepared=others[0][0])
    assert [client.sum(other) for other in others] == [0] * 40


def test_overlap_is_seen_in_one_memfd_registered_twice(client):
    fd = memfd(64)
    first, second = (client.call("register", [fd])["buffer"] for _ in range(2))
    x = [first, 0, "i64", 4, 1]
    for handle in first, second:
        with refused("invalid", "out overlaps x"):
            client.call("job", operation="scan", x=x, out=[handle, 24, "i64", 4, 1])
    client.call("job", operation="scan", x=x, out=[second, 32, "i64", 4, 1])


def test_only_a_small_plain_out_is_inline(client):
    x = client.vector(range(33))
    with refused("invalid", "at most 256"):
        client.read(x)
    with refused("invalid", "accumulate"):
        client.call("job", accumulate=True, **sum_job(x))
    with refused("invalid", "x has no buffer"):
        client.sum([None, 0, "i64", 1, 1])
    with refused("invalid", "only the last"):
        client.call("prepare", jobs=[sum_job(x), sum_job(x)])


def test_a_chain_cannot_name_its_own_handle_as_a_buffer(client):
    x = client.vector([1, 2])
    with refused("not_found", "does not have"):
        client.call("prepare", jobs=[sum_job([x[0] + 1, *x[1:]])])
    assert client.sum(x) == 3


def test_a_plan_is_only_ever_a_plan(client):
    x, index = client.vector([1, 2, 4]), client.vector([1, 0, 1])
    handle = client.call("plan", index=index, groups=2)["buffer"]

    def scatter(plan):
        out = [None, 0, "i64", plan[4], 1]
        data = client.call("job", operation="scatter", x=x, index=plan, out=out)["data"]
        return list(array.array("q", data))

    assert scatter([handle, 0, "plan", 3, 2]) == [2, 5]
    with refused("invalid", "plan of 3 entries in 2 groups"):
        scatter([handle, 0, "plan", 3, 1])
    with refused("invalid", "only be used whole"):
        client.call("job", operation="copy", x=x, out=[handle, 0, "i64", 3, 1])
    with refused("invalid", "no plan"):
        scatter([client.zeros(6)[0], 0, "plan", 3, 2])
    with refused("(invalid|unsupported)", "make_plan"):
        client.call("job", operation="make_plan", index=index, out=[handle, 0, "plan", 3, 2])
    with refused("invalid", "plan"):
        client.call("publish", buffer=handle, name="p", dtype="i64", rows=6, cols=1)
    with refused("bad_data", r"index\[0\] is 1"):
        client.call("plan", index=index, groups=1)


def test_a_plan_sees_its_index_as_of_its_place_in_the_pipeline(client):
    index, first, second = client.zeros(2), client.vector([1, 0]), client.vector([9, 9])
    client.send("job", operation="copy", x=first, out=index)
    planned = client.send("plan", index=index, groups=2)
    client.send("job", operation="copy", x=second, out=index)
    plan = [client.wait(planned)["buffer"], 0, "plan", 2, 2]
    out = client.zeros(2)
    client.call("job", operation="scatter", x=client.vector([3, 4]), index=plan, out=out)
    assert client.read(out) == [4, 3]


def test_pipelined_jobs_take_effect_in_order(client):
    """Random copies, sums and reads over three buffers, two of which are one memfd."""
    rng, size = random.Random(1), 24
    fd = memfd(8 * size)
    host = [rng.randrange(1000) for _ in range(size)]
    mmap.mmap(fd, 8 * size)[:] = array.array("q", host).tobytes()
    models = {client.call("register", [fd])["buffer"]: host for _ in range(2)}
    models[client.zeros(size)[0]] = [0] * size
    for _ in range(12):
        expected = {}
        for _ in range(100):
            rows = rng.randint(1, 6)
            (a, i), (b, j) = ((rng.choice(list(models)), rng.randint(0, size - rows)) for _ in "ab")
            x, values = [a, 8 * i, "i64", rows, 1], models[a][i : i + rows]
            if models[a] is models[b] and abs(i - j) < rows:
                expected[client.send("job", **sum_job(x))] = sum(values) % 2**64
            elif rng.random() < 0.5:
                client.send("job", operation="copy", x=x, out=[b, 8 * j, "i64", rows, 1])
                models[b][j : j + rows] = values
            else:
                out = [b, 8 * j, "i64", 1, 1]
                client.send("job", operation="reduce", x=x, out=out, accumulate=True)
                models[b][j] += sum(values)
        assert {number: total(client.wait(number)) % 2**64 for number in expected} == expected
    for handle, model in models.items():
        got = client.read([handle, 0, "i64", size, 1])
        assert [value % 2**64 for value in got] == [value % 2**64 for value in model]


def test_handles_may_end_right_behind_their_jobs(client):
    x = client.vector(range(100000))
    prepared = client.call("prepare", jobs=[sum_job(x)])["prepared"]
    sent = [client.send("job", **sum_job(x))] + [
        client.send("run", prepared=prepared) for _ in "ab"
    ]
    client.send("release", buffer=x[0])
    late = client.send("run", prepared=prepared)
    client.send("unprepare", prepared=prepared)
    assert [total(client.wait(number)) for number in sent] == [4999950000] * 3
    with refused("stale"):
        client.wait(late)


def test_a_failed_step_is_named_and_stops_the_chain(client):
    x, out = client.vector([1, 2]), client.zeros(2)
    bad = {"operation": "gather", "x": x, "index": client.vector([0, 7]), "out": client.zeros(2)}
    copy = {"operation": "copy", "x": x, "out": out}
    prepared = client.call("prepare", jobs=[{**copy, "out": client.zeros(2)}, bad, copy])
    with refused("bad_data", r"index\[1\] is 7") as caught:
        client.call("run", prepared=prepared["prepared"])
    assert caught.value.error["step"] == 1
    assert client.read(out) == [0, 0]


@pytest.mark.parametrize("seed", range(8))
def test_a_client_may_die_at_any_point(daemon, seed):
    rng = random.Random(seed)
    leaving = daemon.connect()
    x, out = leaving.zeros(1 << 19), leaving.zeros(1 << 19)
    large = memfd(32 << 20)
    steps = [
        lambda: leaving.send("register", [large]),
        lambda: leaving.send("allocate", bytes=1 << 20),
        lambda: leaving.send("job", operation="scan", x=x, out=out),
        lambda: leaving.send("plan", index=x, groups=4),
        lambda: leaving.send("prepare", jobs=[sum_job(out)]),
        lambda: leaving.send("cancel", target=rng.randint(4, 12)),
    ]
    for _ in range(12):
        rng.choice(steps)()
    for _ in range(seed):
        assert leaving.receive()[0] == 1
    leaving.close()
    os.close(large)


def test_a_corrupt_ring_ends_its_connection(client):
    fd = memfd(66048)
    client.call("rings", [fd])
    mmap.mmap(fd, 66048)[256:260] = struct.pack("I", 60000)
    client.socket.send(msgpack.packb([2, "wake", []]), socket.MSG_NOSIGNAL)
    client.await_end()


def test_once_warm_random_traffic_captures_and_allocates_nothing(client):
    rng, max_rows = random.Random(2), 1 << 16
    xs = [client.vector(range(max_rows)) for _ in range(3)] + [
        client.zeros(max_rows) for _ in range(2)
    ]
    index, outs = (
        client.vector([0] * max_rows),
        [client.zeros(max_rows), client.vector([0] * max_rows)],
    )

    def run(kind, rows, source, target):
        x, out = [source[0], 0, "i64", rows, 1], [target[0], 0, "i64", rows, 1]
        if kind == "scatter":
            shape = {"index": [index[0], 0, "i64", rows, 1], "out": [*out[:3], 1 + rows // 8, 1]}
        else:
            shape = {"out": out if kind == "scan" else [None, 0, "i64", 1, 1]}
        client.call("job", operation=kind, x=x, **shape)

    kinds = ["reduce", "scan", "scatter"]
    for rows in [max_rows >> shift for shift in range(17)]:
        for kind in kinds:
            for source in xs[0], xs[-1]:
                for target in outs:
                    run(kind, rows, source, target)
    before = client.counters()
    for _ in range(300):
        rows = int(max_rows ** rng.random())
        run(rng.choice(kinds), rows, rng.choice(xs), rng.choice(outs))
    after = client.counters()
    assert after["jobs_total"] == before["jobs_total"] + 300
    for name in "graph_captures_total", "device_allocations_total", "scratch_allocations_total":
        assert after[name] == before[name], name


def test_stats_list_each_sample_once_and_keep_labels_printable(daemon):
    clients = [daemon.connect() for _ in range(20)]
    odd = daemon.connect(hello=False)
    odd.call("hello", version=1, label="a\x1b[2J\n\u202eb\u00e9")
    odd.sum(odd.vector([1]))
    eventually(lambda: odd.counters()["connections"] == len(clients) + 1)
    stats = odd.pages("stats", "stats")
    assert len({(s["name"], str(s.get("labels"))) for s in stats}) == len(stats)
    jobs = [s for s in stats if s["name"] == "gpureduce_client_jobs_total"]
    assert len(jobs) == len(clients) + 1
    assert (jobs[-1]["labels"]["label"], jobs[-1]["value"]) == ("a?[2J????b\u00e9", 1)
    assert jobs[-1]["labels"]["pid"] == str(os.getpid())
