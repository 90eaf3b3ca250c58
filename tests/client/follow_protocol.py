"""A client written from docs/protocol.md alone, with msgpack and the standard library.

Usage: follow_protocol.py docs/protocol.md, with a daemon at $GPUREDUCE_SOCKET.
"""

import fcntl
import itertools
import mmap
import os
import re
import socket
import struct
import sys
import time
import unittest
from pathlib import Path

import msgpack

FRAME_MAX = 16384
WAKE = msgpack.packb([2, "wake", []])
MANUAL = Path(sys.argv[1]).read_text(encoding="utf-8")
methods_called = set()


class Refused(Exception):
    pass


def sealed(content):
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.write(fd, content)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return fd


def words(data):
    return memoryview(data).cast("q").tolist()


def inline(rows):
    return [None, 0, "i64", rows, 1]


class Rings:
    """One frame at a time, so there is always room. Python has no barriers, so this wakes the
    daemon after every frame and never sleeps itself."""

    SIZE, REPLIES, CELLS = 66048, 33024, 512

    def __init__(self, fd, daemon):
        self.memory = mmap.mmap(fd, self.SIZE)
        self.words = memoryview(self.memory).cast("I")
        self.daemon = daemon
        self.written = self.read = 0

    def cell(self, ring, n):
        return ring + 256 + n % self.CELLS * 64

    def send(self, frame):
        for i in reversed(range(-(-len(frame) // 60))):
            at = self.cell(0, self.written + i)
            share = frame[i * 60 : i * 60 + 60]
            self.memory[at + 4 : at + 4 + len(share)] = share
            self.words[at // 4] = 0 if i else len(frame) + 65536 * (self.written // self.CELLS % 2)
        self.written += -(-len(frame) // 60)
        self.daemon.send(WAKE)

    def receive(self):
        deadline = time.monotonic() + 60
        while True:
            lap, size = divmod(self.words[self.cell(self.REPLIES, self.read) // 4], 65536)
            if size and lap == self.read // self.CELLS % 2:
                break
            assert time.monotonic() < deadline, "no reply came on the ring"
            time.sleep(0.0001)
        frame = b""
        while len(frame) < size:
            at = self.cell(self.REPLIES, self.read)
            frame += self.memory[at + 4 : at + 64]
            self.read += 1
        self.words[self.REPLIES // 4] = self.read
        return frame[:size]


class Protocol(unittest.TestCase):
    def setUp(self):
        self.daemon = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(self.daemon.close)
        self.daemon.settimeout(60)
        self.daemon.connect(os.environ["GPUREDUCE_SOCKET"])
        self.ids = itertools.count(2**32 - 100000)
        self.rings = None
        features = ["rings", "tables", "unheard_of"]
        self.hello = self.call("hello", version=1, features=features, label="python")

    def call(self, method, fd=None, **arguments):
        methods_called.add(method)
        number = next(self.ids)
        frame = msgpack.packb([0, number, method, [arguments] if arguments else []])
        if self.rings and fd is None:
            self.rings.send(frame)
            reply = self.rings.receive()
        else:
            socket.send_fds(self.daemon, [frame], [] if fd is None else [fd])
            reply = self.daemon.recv(FRAME_MAX)
        kind, answered, error, result = msgpack.unpackb(reply)
        self.assertEqual((kind, answered), (1, number))
        if error:
            raise Refused(error)
        return result

    def refusal(self, method, **arguments):
        with self.assertRaises(Refused) as caught:
            self.call(method, **arguments)
        return caught.exception.args[0]

    def share(self, *values):
        fd = sealed(struct.pack(f"{len(values)}q", *values))
        self.addCleanup(os.close, fd)
        result = self.call("register", fd)
        self.assertEqual(result["bytes"], 8 * len(values))
        return [result["buffer"], 0, "i64", len(values), 1]

    def pages(self, method, field):
        cursor = None
        while cursor != 0:
            page = self.call(method, cursor=cursor)
            yield from page[field]
            cursor = page["cursor"]

    def test_the_manuals_own_example(self):
        names = {}
        exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL).group(1), names)
        names["daemon"].close()
        self.assertEqual(names["total"], 6.5)

    def test_hello_gives_what_the_manual_lists(self):
        row = re.search(r"^\| `hello` \|.*?\|(.*?)\|", MANUAL, re.MULTILINE).group(1)
        self.assertEqual(set(self.hello), set(re.findall(r"`(\w+)`", row)))
        self.assertEqual(self.hello["features"], ["rings", "tables"])
        self.assertGreater(self.hello["limits"]["requests"], 0)

    def test_refusals(self):
        error = self.refusal("job", operation="reduce", turbo=True)
        self.assertEqual(error["status"], "unsupported")
        self.assertIn("turbo", error["message"])
        self.assertEqual(self.refusal("open")["status"], "invalid")
        self.assertEqual(self.refusal("import", ipc=bytes(64))["status"], "denied")
        self.daemon.send(b"\xc1")
        self.assertEqual(self.daemon.recv(FRAME_MAX), b"")

    def test_a_pipeline(self):
        x = self.share(*range(20))
        for n in range(20):
            job = {"operation": "reduce", "op": "max", "x": [*x[:3], n + 1, 1], "out": inline(1)}
            self.daemon.send(msgpack.packb([0, n, "job", [job]]))
        replies = [msgpack.unpackb(self.daemon.recv(FRAME_MAX)) for _ in range(20)]
        results = {reply[1]: words(reply[3]["data"]) for reply in replies}
        self.assertEqual(results, {n: [n] for n in range(20)})
        self.assertEqual(self.call("cancel", target=3), {})

    def test_a_probe(self):
        self.assertEqual(self.call("probe", bytes=self.hello["limits"]["pinned_bytes"] // 2), {})

    def test_a_chain(self):
        offsets, out = self.share(0, 0, 0), inline(2)
        outputs = [{"array": offsets, "stride": 2, "leading_zero": True}]
        split = {"operation": "offsets", "x": self.share(1, 1), "outputs": outputs}
        fold = {"operation": "segment", "x": self.share(1, 2, 3, 4), "offsets": offsets, "out": out}
        prepared = self.call("prepare", jobs=[split, fold])["prepared"]
        self.assertEqual(words(self.call("run", prepared=prepared)["data"]), [3, 7])
        self.call("unprepare", prepared=prepared)
        self.assertEqual(self.refusal("run", prepared=prepared)["status"], "not_found")

        outputs[0]["stride"] = 1
        error = self.refusal("run", **self.call("prepare", jobs=[split, fold]))
        self.assertEqual((error["status"], error["step"]), ("bad_data", 1))
        fault = {"code": "offset_end", "position": 2, "value": 2, "bound": 4}
        self.assertEqual(error["fault"], fault)

    def test_a_plan(self):
        plan = self.call("plan", index=self.share(1, 0, 1, 9), groups=2, skip_invalid=True)
        index = [plan["buffer"], 0, "plan", 4, 2]
        x = self.share(1, 2, 4, 8)
        result = self.call("job", operation="scatter", x=x, index=index, out=inline(2))
        self.assertEqual(words(result["data"]), [2, 5])

    def test_names(self):
        shape = {"dtype": "i64", "rows": 2, "cols": 1}
        buffer = self.call("allocate", bytes=16)["buffer"]
        self.call("job", operation="copy", x=self.share(5, 6), out=[buffer, 0, *shape.values()])
        self.call("publish", buffer=buffer, name="pair", others_read=True, **shape)
        self.call("release", buffer=buffer)
        entry = {"name": "pair", "uid": os.getuid(), "bytes": 16, **shape}
        entry.update(others_read=True, others_write=False)
        self.assertEqual(list(self.pages("list", "entries")), [entry])

        opened = self.call("open", name="pair")
        x = [opened["buffer"], 0, opened["dtype"], opened["rows"], opened["cols"]]
        result = self.call("job", operation="copy", x=x, out=inline(2))
        self.assertEqual(words(result["data"]), [5, 6])
        self.call("remove", name="pair")
        self.assertEqual(self.refusal("open", name="pair")["status"], "not_found")

    def test_a_keyed_table(self):
        made = self.call("create_table", name="users", dtype="f16", cols=2, keyed=True, max_rows=9)
        self.assertEqual((made["table"], made["keyed"], made["max_rows"]), (True, True, 9))
        table = [made["buffer"], 0, "f16", 0, 2]
        rows = self.share(*words(struct.pack("4f", 1, 2, 3, 4)))
        keys = self.share(-5, 2**62)
        self.call("job", operation="set", x=[rows[0], 0, "f32", 2, 2], index=keys, out=table)
        bag = {"index": keys, "lengths": self.share(2), "out": [None, 0, "f32", 1, 2]}
        result = self.call("job", operation="lookup", tables=[table], **bag)
        self.assertEqual(struct.unpack("2f", result["data"]), (4, 6))
        self.call("remove", name="users")

    def test_saving_needs_a_state_folder(self):
        self.assertEqual(self.refusal("save")["status"], "unsupported")
        self.assertEqual(self.refusal("restore", name="pair")["status"], "unsupported")

    def test_stats(self):
        labels = [stat["labels"].get("label") for stat in self.pages("stats", "stats")]
        self.assertIn("python", labels)

    def test_rings(self):
        fd = sealed(bytes(Rings.SIZE))
        self.addCleanup(os.close, fd)
        self.call("rings", fd)
        self.rings = Rings(fd, self.daemon)
        x = self.share(*[1] * 32)
        while min(self.rings.written, self.rings.read) < Rings.CELLS + 50:
            result = self.call("job", operation="scan", exclusive=True, x=x, out=inline(32))
            self.assertEqual(words(result["data"]), list(range(32)))


def tearDownModule():
    section = MANUAL[MANUAL.index("## Methods") : MANUAL.index("## Jobs")]
    documented = set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE))
    assert methods_called == documented, methods_called ^ documented


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
