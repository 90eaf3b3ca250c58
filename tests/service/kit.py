"""Copies systemd, with the libraries that it needs, into one folder: kit.py FOLDER.

The private systemd always runs from such a kit. To test on a host without systemd, make a kit
elsewhere, take it along, and name it in GPUREDUCE_TEST_SYSTEMD.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

SYSTEMD = Path("/lib/systemd/systemd")
# The C library belongs with the host's own loader.
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")


def make(folder: Path) -> None:
    folder.mkdir(parents=True)
    # Since version 255, systemd starts each service through an executor that lies beside it.
    programs = [SYSTEMD, Path("/bin/systemctl"), *SYSTEMD.parent.glob("systemd-executor")]
    needed = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    libraries = {Path(path) for path in re.findall(r"=> (/\S+)", needed)}
    for file in [*programs, *libraries]:
        if not GLIBC.match(file.name):
            shutil.copy(file, folder)


if __name__ == "__main__":
    (target,) = sys.argv[1:]
    make(Path(target))
