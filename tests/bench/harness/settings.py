"""What one run was asked to do, and where it finds the programs that it measures."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]


class BenchError(Exception):
    """A case cannot give a figure. The run reports it and goes on."""


class SkippedError(BenchError):
    """This host lacks something that a case needs, which is no failure."""


def find_bin() -> Path:
    """$GPUREDUCE_BIN, else the programs of the bundle or of the build folder around this file."""
    if named := os.environ.get("GPUREDUCE_BIN"):
        return Path(named).resolve()
    for root in BENCH.parents[1:3]:
        for folder in (root / "bin", root / "build" / "bin"):
            if (folder / "gpureduced").exists():
                return folder
    return BENCH.parents[1] / "build" / "bin"


@dataclass
class Settings:
    bin: Path
    patterns: list[str] = field(default_factory=list)
    libraries: dict[str, Path] = field(default_factory=dict)
    graphs: list[Path] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    backend: str = "cuda"
    daemon_flags: list[str] = field(default_factory=list)
    quick: bool = False
    peers: bool = True
    once: bool = False
    max_bytes: int = 4 << 30
    case_seconds: float = 30

    @property
    def lib(self) -> Path:
        return self.bin.parent / "lib"

    def wants(self, case: str) -> bool:
        return not self.patterns or any(fnmatchcase(case, pattern) for pattern in self.patterns)
