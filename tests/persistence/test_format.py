"""The files: that other programs and later versions read them, and that bad ones are refused.

format-1/ was written by the first version that saved names, by a daemon of uid 0.
"""

import ctypes
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import kinds
import numpy as np
import pytest
from host import Host, stats

import gpureduce

FIELDS = "gpureduce_format name owner others kind dtype rows cols max_rows capacity saved_at"


def xxh3(data: bytes) -> str:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return f"{function(data, ctypes.c_size_t(len(data))):016x}"


def rewrite(path: Path, data: Callable[[bytes], bytes] = bytes, **metadata: str) -> None:
    """Changes a file, and gives it the checksum that the manual describes."""
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    header, body = json.loads(contents[8:start]), data(contents[start:])
    fields = header["__metadata__"]
    fields |= metadata
    lines = [f"{key}={fields[key]}\n" for key in FIELDS.split()]
    for name in sorted(header.keys() - {"__metadata__"}):
        lines.append(f"{name}={xxh3(body[slice(*header[name]['data_offsets'])])}\n")
    fields["checksum"] = xxh3("".join(lines).encode())
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)


def test_the_first_formats_files_still_load(host: Host) -> None:
    shutil.copytree(Path(__file__).with_name("format-1"), host.state)
    host.start("--socket-mode=0666")
    kinds.check(host.connect(uid=0))


def test_safetensors_opens_the_files_and_the_manuals_checksum_is_right(host: Host) -> None:
    safe_open = pytest.importorskip("safetensors").safe_open
    host.start()
    kinds.make(host.connect())
    host.stop()

    def opened(name: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        with safe_open(host.file(name), "numpy") as file:
            return {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118

    tensors, metadata = opened("keyed_float16")
    assert np.array_equal(tensors["keys"], kinds.KEYS)
    assert np.array_equal(tensors["rows"], kinds.ROWS) and tensors["rows"].dtype == np.float16
    assert [metadata[key] for key in ("name", "others", "kind")] == [
        "keyed_float16",
        "write",
        "keyed",
    ]
    assert list(opened("plan")[0]["index"]) == [2, 0, -1, 2, 1]
    assert opened("table_int4")[0]["rows"].shape == (4, 3 + 4)
    for path in host.state.iterdir():
        with safe_open(path, "numpy") as file:
            assert file.metadata().keys() == {*FIELDS.split(), "checksum"}
        rewrite(path)
    host.start()
    kinds.check(host.connect())


def test_bad_files_are_refused_and_kept_while_the_others_load(host: Host) -> None:
    def cut(size: int) -> Callable[[Path], object]:
        return lambda path: path.write_bytes(path.read_bytes()[:size])

    def replace(old: bytes, new: bytes) -> Callable[[Path], object]:
        return lambda path: path.write_bytes(path.read_bytes().replace(old, new, 1))

    nan = np.float32("nan").tobytes()
    damage: dict[str, tuple[Callable[[Path], object], str]] = {
        "float32": (cut(-1), "is truncated"),
        "float64": (cut(100), "is truncated"),
        "float16": (cut(0), "is truncated"),
        "int32": (replace(np.int32(17).tobytes(), np.int32(16).tobytes()), "checksum"),
        "int64": (replace(b'"none"', b'"read"'), "checksum"),
        "empty": (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "altered"),
        "no_keys": (lambda path: rewrite(path, gpureduce_format="2"), "format 2 of a newer"),
        "table_float32": (lambda path: rewrite(path, owner="12345"), "the name or the owner"),
        "table_float16": (lambda path: rewrite(path, dtype="bf16"), "does not match its metadata"),
        "keyed_float32": (lambda path: rewrite(path, lambda b: b[8:16] + b[8:]), "a key twice"),
        "keyed_float16": (lambda path: rewrite(path, max_rows="3"), "max_rows is 3"),
        "keyed_int8": (lambda path: rewrite(path, lambda b: b[:-4] + nan), "not finite"),
        "plan": (lambda path: rewrite(path, lambda b: b"\3" + b[1:]), "its index holds 3"),
    }
    host.start()
    kinds.make(host.connect())
    host.stop()
    for name, (spoil, _) in damage.items():
        spoil(host.file(name))
    files = {path: path.read_bytes() for path in host.state.iterdir()}

    host.start()
    client = host.connect()
    assert stats(client)["refused_names"] == len(damage)
    for name, (_, words) in damage.items():
        assert host.file(name).name in host.log.read_text()
        with pytest.raises(gpureduce.Damaged, match=f"{host.file(name).name}: .*{words}"):
            client.open(name)
        with pytest.raises(gpureduce.Damaged):
            client.create_table(name, width=6, rows=4, if_absent=True)
    assert list(client.open("keyed_int4").keys()) == list(kinds.KEYS)
    assert damage.keys() <= {entry.name for entry in client.names()}
    host.stop()
    assert files == {path: path.read_bytes() for path in host.state.iterdir()}
