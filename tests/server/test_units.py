"""The systemd units, as they would be installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from daemons import DAEMON

BUILT = Path(os.environ["GPUREDUCE_UNITS"])

pytestmark = pytest.mark.skipif(
    not shutil.which("systemd-analyze") or not (BUILT / "system").is_dir(),
    reason="this needs systemd and a build folder",
)


def analyze(folder, kind, *arguments):
    """Runs systemd-analyze on copies of the units that start the daemon just built."""
    for unit in (BUILT / kind).iterdir():
        text = re.sub(r"(?m)^ExecStart=/\S*/gpureduced", f"ExecStart={DAEMON}", unit.read_text())
        (folder / unit.name.replace("@", "@1")).write_text(text)
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(folder)}
    command = ["systemd-analyze", f"--{kind}", "--man=no", *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("kind", "name"), [("system", "gpureduce"), ("system", "gpureduce@1"), ("user", "gpureduce")]
)
def test_the_units_verify(folder, kind, name):
    units = [f"./{name}.socket", f"./{name}.service"]
    result = analyze(folder, kind, "verify", "--recursive-errors=no", *units)
    assert (result.returncode, "gpureduce" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize("name", ["gpureduce", "gpureduce@1"])
def test_the_service_is_hardened(folder, name):
    result = analyze(folder, "system", "security", "--offline=true", f"./{name}.service")
    score = re.search(r"Overall exposure level for \S+ ([0-9.]+)", result.stdout)
    assert score, result.stderr
    assert float(score[1]) <= 2.0, result.stdout
