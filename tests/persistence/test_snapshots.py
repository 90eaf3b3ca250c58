"""Names that outlive their daemon as snapshots alone, as they do without systemd."""

import json
import os
import resource
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import kinds
import msgpack
import numpy as np
import pytest
from daemons import BIN, PATIENCE, clean_environment, serving
from host import Host, stats

import gpureduce


def command(host: Host, *words: str, stdin: str = "") -> str:
    words = str(BIN / "gpureduce"), "--socket", str(host.socket), *words
    return subprocess.check_output(words, input=stdin, text=True, env=clean_environment())


def states(host: Host) -> dict[str, str]:
    return {e["name"]: e["state"] for e in json.loads(command(host, "ls", "--long", "--json"))}


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)


def test_every_kind_of_name_comes_back_and_its_files_are_private(host: Host) -> None:
    host.start()
    client = host.connect()
    kinds.make(client)
    host.restart()
    kinds.check(client)
    assert host.state.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in host.state.iterdir()} == {0o600}
    assert f"loaded {os.geteuid()}/plan as it was at 2" in host.log.read_text()


@pytest.mark.parametrize("limit", ["200M", "50M"], ids=["with a copy", "with no room for one"])
def test_a_snapshot_of_many_pieces_is_of_one_moment(host: Host, limit: str) -> None:
    """Every write changes every row, so rows of two moments would differ."""
    host.start(f"--max-device-bytes={limit}", "--max-scratch-bytes=200M")
    client, saver = host.connect(), host.connect()
    rows, width = 70001, 101
    keys, ones = (
        client.share(np.arange(rows) * 977),
        client.share(np.ones((rows, width), np.float32)),
    )
    table = client.create_table("wide", width=width, keyed=True, rows=rows)
    table.add(keys, ones)
    with ThreadPoolExecutor() as pool:
        saving = pool.submit(saver.save)
        while not saving.done():
            table.add(keys, ones)
        saving.result()
    host.crash()
    restored = host.connect().open("wide")[keys]
    assert restored.min() == restored.max() >= 1


def test_handles_and_prepared_jobs_carry_on_but_other_names_are_lost(host: Host) -> None:
    host.start()
    client = host.connect()
    total = client.put("total", [0, 0], persist=True)
    plan = client.put("plan", client.plan([1, 0, 1]), persist=True)
    transient = client.put("transient", [1])
    client.create_table("brief", width=1, rows=1, persist=False)
    chain = client.prepare(
        client.jobs.scatter(client.share([1, 2, 4]), plan, accumulate=True, out=total)
    )
    chain.run()
    host.restart()
    chain.run()
    assert list(client.get(total)) == [4, 10]
    assert states(host) == {"plan": "saved", "total": "unsaved"}
    with pytest.raises(gpureduce.Restarted, match="was lost when the daemon restarted"):
        client.get(transient)


def test_only_a_client_whose_write_is_lost_gets_an_error_and_only_once(host: Host) -> None:
    host.start()
    early, late, putter = host.connect(), host.connect(), host.connect()
    table = early.create_table("table", width=1, rows=2)
    untouched = late.put("untouched", [5], persist=True)
    putter.put("replaced", [1], persist=True)
    table[[0]] = [[1.0]]
    early.save()
    theirs = late.open("table")
    theirs[[1]] = [[2.0]]
    putter.put("replaced", [2])
    unsaved = putter.create_table("unsaved", width=1, rows=1)
    host.crash()

    assert early.get(table).tolist() == [[1], [0]]
    assert list(late.get(untouched)) == [5]
    with pytest.raises(gpureduce.Restarted, match='"table" came back as it was saved at 2'):
        late.get(theirs)
    assert late.get(theirs).tolist() == [[1], [0]]
    with pytest.raises(gpureduce.Restarted):
        putter.get("replaced")
    assert list(putter.get("replaced")) == [1]
    early.create_table("unsaved", width=1, rows=1, if_absent=True)
    with pytest.raises(gpureduce.Restarted, match="was made anew"):
        putter.get(unsaved)


def test_a_replacement_is_persistent_and_a_removed_name_stays_removed(host: Host) -> None:
    host.start()
    client = host.connect()
    for name in "array", "table", "removed", "again":
        client.put(name, [1], persist=True)
    client.save()
    client.put("array", [2, 3])
    client.create_table("table", width=2, keyed=True, persist=False)
    client.put("removed", [2])
    client.save()
    client.remove("removed")
    client.remove("again")
    client.put("again", [3])
    host.crash()
    assert states(host) == {"array": "saved", "table": "saved"}
    assert list(client.get("array")) == [2, 3]
    assert len(list(host.state.iterdir())) == 4


def test_restore_goes_back_to_the_last_good_snapshot(host: Host) -> None:
    host.start()
    client = host.connect()
    array = client.put("array", [1], persist=True)
    with pytest.raises(gpureduce.NotFound, match=r"cannot load .*array.*safetensors"):
        client.restore("array")
    for value in 2, 3, 4:
        command(host, "save", "array")
        array[[0]] = [value]
    command(host, "restore", "array")
    assert list(client.get(array)) == [3]

    host.stop()
    host.file("array").write_bytes(b"")
    before = host.file("array", ".previous").read_bytes()
    host.start()
    assert states(host) == {"array": "damaged"}
    with pytest.raises(gpureduce.Damaged):
        client.save("array")
    client.restore("array")
    assert list(client.get("array")) == [2]
    host.restart()
    assert list(client.get("array")) == [2]
    assert host.file("array", ".previous").read_bytes() == before


def test_restoring_a_damaged_name_tells_the_others_of_their_lost_writes(host: Host) -> None:
    host.start()
    owner, writer = host.connect(), host.connect()
    owner.put("array", np.zeros(1 << 17), persist=True)
    owner.put("another", np.zeros(1 << 17), persist=True)
    owner.save()
    array = writer.open("array")
    array[[0]] = [1.0]
    host.crash("--max-device-bytes-per-user=1536K")
    assert states(host) == {"another": "saved", "array": "damaged"}
    owner.remove("another")
    owner.restore("array")
    with pytest.raises(gpureduce.Restarted, match="came back as it was saved"):
        writer.get(array)
    assert not writer.get(array).any()


def test_a_client_is_not_told_of_writes_that_its_own_restore_undid(host: Host) -> None:
    host.start()
    client = host.connect()
    array = client.put("array", [1], persist=True)
    client.save()
    array[[0]] = [2]
    client.restore("array")
    host.restart()
    assert list(client.get(array)) == [1]


def test_a_snapshot_that_restore_finds_damaged_is_saved_again(host: Host) -> None:
    host.start()
    client = host.connect()
    client.put("array", [1], persist=True)
    client.save()
    host.file("array").write_bytes(b"")
    with pytest.raises(gpureduce.Damaged):
        client.restore("array")
    assert states(host) == {"array": "unsaved"}
    host.restart()
    assert list(client.get("array")) == [1]


def test_a_name_stays_taken_even_if_no_file_says_what_it_is(host: Host) -> None:
    host.start()
    client = host.connect()
    for name in "first", "second":
        client.put(name, [1], persist=True)
    host.stop()
    for name in "first", "second":
        host.file(name).write_bytes(b"")
    host.start()
    assert states(host) == {host.file(name).stem: "damaged" for name in ("first", "second")}
    with pytest.raises(gpureduce.Damaged):
        client.put("first", [2], if_absent=True)
    client.remove(host.file("second").stem)
    client.put("first", [2])
    host.restart()
    assert states(host) == {"first": "saved"} and list(client.get("first")) == [2]


def test_names_that_no_longer_fit_wait_for_room(host: Host) -> None:
    host.start()
    client = host.connect()
    client.put("large", np.arange(1 << 19), persist=True)
    client.put("small", [1], persist=True)
    host.restart("--max-device-bytes-per-user=1M")
    with pytest.raises(
        gpureduce.Damaged, match=r"large.*safetensors: the limit --max-device-bytes"
    ):
        client.open("large")
    assert list(client.get("small")) == [1]
    host.restart()
    assert client.reduce(client.open("large"), "max") == (1 << 19) - 1


def test_owners_rights_and_quotas_come_back(host: Host) -> None:
    flags = "--socket-mode=0666", "--max-device-bytes-per-user=3M", "--max-state-bytes-per-user=3M"
    host.start(*flags)
    owner = host.connect(uid=1000)
    owner.put("private", [1], persist=True)
    owner.put("shared", np.zeros(1 << 18), persist=True, others="read")
    host.restart(*flags)
    owner, other = host.connect(uid=1000), host.connect(uid=1001)
    assert [entry.name for entry in other.names()] == ["1000/shared"]
    shared = other.open("1000/shared")
    for forbidden in other.save, other.restore, lambda _: other.get(shared, reset=True):
        with pytest.raises(gpureduce.Denied):
            forbidden("1000/shared")
    with pytest.raises(gpureduce.Limit, match="--max-device-bytes-per-user"):
        owner.put("more", np.zeros(1 << 18))

    owner.open("shared")[[0]] = [1.0]
    with pytest.raises(gpureduce.Limit, match=r"shared.*safetensors.*--max-state-bytes-per-user"):
        owner.save()
    other.put("own", np.zeros(1 << 18), persist=True)
    other.save()
    owner.remove("shared")


def test_a_full_disk_is_reported_and_leaves_the_last_snapshot(host: Host) -> None:
    """A limit on the size of the daemon's files stands for the disk."""
    host.start()
    client = host.connect()
    array = client.put("array", np.ones(1 << 16), persist=True)
    client.save()
    array[[0]] = [2.0]
    resource.prlimit(host.pid, resource.RLIMIT_FSIZE, (1 << 16, resource.RLIM_INFINITY))
    with pytest.raises(gpureduce.Error, match=f"cannot save .*{host.file('array').name}: File too"):
        client.save()
    assert states(host) == {"array": "unsavable"}
    assert stats(client)["unsavable_names"] == stats(client)["save_failures_total"] == 1
    assert list(host.state.iterdir()) == [host.file("array")]
    host.stop(status=1)
    host.start()
    assert host.connect().get("array").max() == 1


def test_changed_names_are_saved_by_themselves(host: Host) -> None:
    host.start("--save-seconds=1")
    command(host, "put", "array", "-", "--persist", stdin="1 2 3")
    command(host, "table", "brief", "--width=1", "--keyed", "--no-persist")
    eventually(lambda: states(host) == {"array": "saved", "brief": "transient"})
    client = host.connect()
    client.save()
    assert stats(client)["saves_total"] == 1
    assert abs(stats(client)["last_save_timestamp_seconds"] - time.time()) < PATIENCE
    with pytest.raises(gpureduce.Invalid, match="not persistent"):
        client.save("brief")


def test_a_client_without_the_feature_is_sent_nothing_new(host: Host) -> None:
    """That is a client of version 0.1, which takes an unknown status for a broken daemon."""
    host.start()
    for name in "sound", "damaged":
        host.connect().put(name, [1], persist=True)
    host.stop()
    host.file("damaged").write_bytes(b"")
    host.start()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(str(host.socket))

        def call(method: str, **arguments: object) -> dict[str, Any]:
            line.send(msgpack.packb([0, 1, method, [arguments]]))
            _, _, error, result = msgpack.unpackb(line.recv(1 << 16))
            return error or result

        call("hello", version=1)
        assert call("open", name="damaged")["status"] == "system"
        assert call("open", name="sound").keys() == {"buffer", "bytes", "dtype", "rows", "cols"}
        buffer = call("allocate", bytes=16)["buffer"]
        assert call("publish", buffer=buffer, name="sound", dtype="i64", rows=2, cols=1) == {}
    host.restart()
    assert list(host.connect().get("sound")) == [0, 0]


def test_one_daemon_has_the_folder(host: Host) -> None:
    host.start()
    second = [
        BIN / "gpureduced",
        "--backend=cpu",
        f"--socket={host.socket}2",
        "--state-dir",
        host.state,
    ]
    done = subprocess.run(
        second, env=clean_environment(), capture_output=True, text=True, check=False
    )
    assert (
        done.returncode == 1
        and f"another daemon is using the state folder {host.state}" in done.stderr
    )


def test_without_a_state_folder_tables_work_but_nothing_persists() -> None:
    with serving() as daemon, gpureduce.Client(daemon.path) as client:
        assert "no name will outlive this daemon" in daemon.log.read_text()
        client.create_table("table", width=1, rows=1)
        client.create_table("table", width=1, rows=1, persist=False)
        for refused in lambda: client.put("x", [1], persist=True), client.save:
            with pytest.raises(gpureduce.Unsupported, match="--state-dir"):
                refused()
