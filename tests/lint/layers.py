#!/usr/bin/env python3
"""Checks that the product's #include lines follow its layers.

Every folder of C or CUDA source is a layer. A file may include files of its own layer, and of any
layer below it. Within a layer, modules must not include each other in a circle. A module is the
files of one folder that differ only in their suffix, such as ring.c and ring.h.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Each layer, with the layers that are directly below it.
LAYERS: dict[str, list[str]] = {
    # The daemon.
    "server": ["server/process"],
    "server/process": ["server/rpc"],
    "server/rpc": ["server/persist"],
    "server/persist": ["server/schedule", "proto/file"],
    "server/schedule": ["server/store"],
    "server/store": ["server/backend/cuda", "server/backend/cpu"],
    "server/backend/cuda": ["server/backend", "kernels/cuda"],
    "server/backend/cpu": ["server/backend", "kernels/cpu"],
    "server/backend": ["server/base"],
    "server/base": ["proto/wire"],
    # The GPU kernels.
    "kernels/cuda": ["kernels/cuda/ops"],
    "kernels/cuda/ops": ["kernels/cuda/keys"],
    "kernels/cuda/keys": ["kernels/cuda/table"],
    "kernels/cuda/table": ["kernels/cuda/scatter"],
    "kernels/cuda/scatter": ["kernels/cuda/segment"],
    "kernels/cuda/segment": ["kernels/cuda/group"],
    "kernels/cuda/group": ["kernels/cuda/core"],
    "kernels/cuda/core": ["proto/job", "kernels/include/gpureduce"],
    # The CPU kernels.
    "kernels/cpu": ["kernels/cpu/ops"],
    "kernels/cpu/ops": ["kernels/cpu/table"],
    "kernels/cpu/table": ["kernels/cpu/group"],
    "kernels/cpu/group": ["kernels/cpu/core"],
    "kernels/cpu/core": ["proto/job"],
    # The command line.
    "client/cli": ["client/cli/commands"],
    "client/cli/commands": ["client/cli/args"],
    "client/cli/args": ["client/cli/io"],
    "client/cli/io": ["client/cli/formats"],
    "client/cli/formats": ["client/cli/base"],
    "client/cli/base": ["proto/wire", "proto/file", "client/include/gpureduce"],
    # The client library, and the examples of its use.
    "client/lib/api": ["client/lib/link"],
    "client/lib/link": ["proto/wire", "client/include/gpureduce"],
    "client/python/launcher": ["client/python/native", "kernels/cpu", "kernels/include/gpureduce"],
    "client/python/native": ["proto/job", "client/include/gpureduce"],
    "client/examples": ["client/include/gpureduce"],
    # What the daemon and its clients share.
    "proto/wire": ["proto/transport"],
    "proto/transport": ["proto/job"],
    "proto/file": ["proto/base"],
    "proto/job": ["proto/base"],
    "proto/base": ["proto/include/gpureduce"],
    # The public headers.
    "client/include/gpureduce": ["proto/include/gpureduce"],
    "kernels/include/gpureduce": ["proto/include/gpureduce"],
    "proto/include/gpureduce": [],
}

PRODUCT_FOLDERS = ("client", "kernels", "proto", "server")
INCLUDE_PATH = (".", "client/include", "kernels/include", "proto/include")
SOURCE_SUFFIXES = {".c", ".h", ".cpp", ".cu", ".cuh"}
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])(.+?)[>"]', re.MULTILINE)

Includes = dict[Path, list[Path]]


def included_files(root: Path, file: Path) -> Iterator[Path]:
    """The project's files that `file` includes. System headers are left out."""
    for bracket, name in INCLUDE.findall((root / file).read_text(encoding="utf-8")):
        folders = (file.parent, *INCLUDE_PATH) if bracket == '"' else INCLUDE_PATH
        for folder in folders:
            candidate = Path(os.path.normpath(Path(folder, name)))
            if (root / candidate).is_file():
                yield candidate
                break


def read_includes(root: Path) -> Includes:
    paths = (path for folder in PRODUCT_FOLDERS for path in (root / folder).rglob("*"))
    files = sorted(path.relative_to(root) for path in paths if path.suffix in SOURCE_SUFFIXES)
    return {file: list(included_files(root, file)) for file in files}


def visible_from(layer: str) -> set[str]:
    """The layer itself, and all the layers below it."""
    return {layer}.union(*map(visible_from, LAYERS[layer]))


def layer_errors(includes: Includes) -> Iterator[str]:
    for file, targets in includes.items():
        layer = str(file.parent)
        if layer not in LAYERS:
            yield f"{file}: {layer} is not a layer; move the file, or add its folder to LAYERS"
            continue
        visible = visible_from(layer)
        for target in targets:
            if str(target.parent) not in visible:
                yield f"{file}: includes {target}, but {target.parent} is not below {layer}"


def circle_errors(includes: Includes) -> Iterator[str]:
    uses: dict[Path, set[Path]] = {}
    for file, targets in includes.items():
        module = file.with_suffix("")
        uses.setdefault(module, set()).update({t.with_suffix("") for t in targets} - {module})
    while True:
        try:
            TopologicalSorter({module: sorted(used) for module, used in uses.items()}).prepare()
            return
        except CycleError as error:
            # The error lists each module before the one that includes it.
            circle = error.args[1][::-1]
            yield "these modules include each other: " + " -> ".join(map(str, circle))
            # Break this circle, so that the next round can find another.
            uses[circle[0]].remove(circle[1])


def check(root: Path) -> list[str]:
    includes = read_includes(root)
    return [*layer_errors(includes), *circle_errors(includes)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the project's top folder")
    errors = check(parser.parse_args().root)
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
