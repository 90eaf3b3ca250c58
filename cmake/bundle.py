"""Lays a build out as a relocatable folder: bundle.py BUILD BUNDLE.

The bundle is the source tree with bin/ and lib/ added, so one substitution relocates both the
source paths and the build paths in the tests' commands. Only what changed is copied.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent
SOURCE_ENTRIES = "client cmake docs kernels proto server systemd tests README.md pyproject.toml"
LIMIT_MIB = 45
# These tests use no GPU, and their programs are large, so they are left out. They replay fuzzers'
# inputs, or compile jobs without running them. The pattern matches both the tests and the programs.
LEFT_OUT = re.compile(r"replay-|(slicer|chain_layout|programs|cards|scatter-choice)$")
# Every GPU host has these, and they must be its own.
HOST_LIBRARIES = re.compile(
    r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|systemd)\.so|libcu|libnv|libgpureduce"
)


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def files_under(path: Path) -> Iterator[Path]:
    for each in path.rglob("*") if path.is_dir() else [path]:
        if each.is_file() and "__pycache__" not in each.parts and each.suffix != ".a":
            yield each


def carried_libraries(program: Path) -> Iterator[Path]:
    needed = re.findall(r"\(NEEDED\).*\[(.+)\]", output("readelf", "-d", program))
    wanted = {name for name in needed if not HOST_LIBRARIES.match(name)}
    if wanted:
        for name, path in re.findall(r"(\S+) => (/\S+)", output("ldd", program)):
            if name in wanted:
                yield Path(path)


def place(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    stamp = source.stat().st_mtime_ns
    if target.exists() and target.stat().st_mtime_ns == stamp:
        return
    target.unlink(missing_ok=True)
    if source.is_symlink() and source.name.startswith("libgpureduce"):
        target.symlink_to(source.readlink())
        return
    if is_elf(source):
        output("strip", "--strip-unneeded", "-o", target, source)
    else:
        shutil.copyfile(source, target)
    shutil.copymode(source, target)
    os.utime(target, ns=(stamp, stamp))


def read_tests(build: Path) -> Iterator[tuple[str, list[str], dict[str, Any]]]:
    """Each test's name, command and properties, without those that need the build's tools."""
    for test in json.loads(output("ctest", "--test-dir", build, "--show-only=json-v1"))["tests"]:
        properties = {each["name"]: each["value"] for each in test.get("properties", [])}
        command = test.get("command")
        left_out = LEFT_OUT.search(test["name"]) or "package" in properties.get("LABELS", [])
        if not command or left_out:
            command = ["sh", "-c", "exit 77"]
        elif not command[0].startswith((str(SOURCE), str(build))) or "/.venv" in command[0]:
            # CTest looked the program up on this host's PATH; let it do so again on the other.
            command[0] = Path(command[0]).name
        yield test["name"], command, properties


def write_tests(build: Path, bundle: Path) -> None:
    def quoted(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = ";".join(value) if isinstance(value, list) else str(value)
        text = re.sub(r'(["$\\])', r"\\\1", text)
        return '"' + text.replace(str(build), "${root}").replace(str(SOURCE), "${root}") + '"'

    lines = [
        "execute_process(COMMAND pwd -P OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE)"
    ]
    for name, command, properties in read_tests(build):
        settings = " ".join(f"{key} {quoted(value)}" for key, value in properties.items())
        lines.append(f"add_test({quoted(name)} {' '.join(map(quoted, command))})")
        lines.append(f"set_tests_properties({quoted(name)} PROPERTIES {settings})")
    (bundle / "CTestTestfile.cmake").write_text("\n".join(lines) + "\n")


def contents(build: Path) -> dict[Path, Path]:
    """Where each of the bundle's files comes from."""
    files = {
        file.relative_to(SOURCE): file
        for entry in SOURCE_ENTRIES.split()
        for file in files_under(SOURCE / entry)
    }
    for manager in "system", "user":
        files |= {
            unit.relative_to(build): unit for unit in files_under(build / "systemd" / manager)
        }
    for file in [*files_under(build / "bin"), *files_under(build / "lib")]:
        if LEFT_OUT.search(file.name):
            continue
        files[file.relative_to(build)] = file
        if is_elf(file):
            files.update({Path("lib", each.name): each for each in carried_libraries(file)})
    return files


def main() -> int:
    build, bundle = (Path(argument).resolve() for argument in sys.argv[1:])
    if bundle.exists() and not (bundle / "CTestTestfile.cmake").exists():
        sys.exit(f"{bundle} exists and is not a bundle; remove it first")
    bundle.mkdir(exist_ok=True)
    write_tests(build, bundle)
    files = contents(build)
    for old in list(bundle.rglob("*")):
        name = old.relative_to(bundle)
        if not old.is_dir() and name not in files and name != Path("CTestTestfile.cmake"):
            old.unlink()
    for name, source in files.items():
        place(source, bundle / name)

    sizes = {name: (bundle / name).lstat().st_size / 2**20 for name in files}
    total = sum(sizes.values())
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:4]
    print(f"{bundle.name}/ holds {total:.1f} MiB:", *(f"{n} {sizes[n]:.1f}" for n in largest))
    if total > LIMIT_MIB:
        sys.exit(f"that is over the limit of {LIMIT_MIB} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
