"""The MPI example, built with mpicc as a user would build it.

Each host is a daemon of its own, which only that host's ranks are told of. The ranks all run on
this machine, so nothing here tests MPI's own network.
"""

import contextlib
import json
import shutil
import subprocess

import pytest
from daemons import BIN, PATIENCE, ROOT, clean_environment, serving

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["mpicc", "mpiexec"])), reason="MPI is not installed"
)

BATCHES = 10  # of each rank
# Without these, Open MPI refuses to run as root, or to run more ranks than there are cores.
PERMISSIONS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    program, lib = tmp_path_factory.mktemp("mpi") / "mpi_totals", BIN.parent / "lib"
    command = ["mpicc", "-Wall", "-Wextra", "-Werror", ROOT / "client/examples/mpi_totals.c"]
    command += [f"-I{ROOT / part}/include" for part in ("client", "proto")]
    command += [f"-L{lib}", f"-Wl,-rpath,{lib}", "-lgpureduce", "-o", program]
    subprocess.run(command, check=True)
    return program


def mpiexec(program, ranks_by_socket):
    command = []
    for path, ranks in ranks_by_socket.items():
        command += [":", "-n", str(ranks), "env", f"GPUREDUCE_SOCKET={path}", program]
    return subprocess.run(
        ["mpiexec", *command[1:]],
        env=clean_environment(**PERMISSIONS),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


def counter(daemon, name, **labels):
    command = [BIN / "gpureduce", "--socket", daemon.path, "stats", "--json"]
    stats = json.loads(subprocess.check_output(command, timeout=PATIENCE))
    (value,) = [one["value"] for one in stats if (one["name"], one["labels"]) == (name, labels)]
    return value


@pytest.mark.parametrize("ranks", [[1], [3, 2]], ids=["one-host", "two-hosts"])
def test_each_host_adds_its_own_ranks_and_the_totals_are_right(example, ranks):
    with contextlib.ExitStack() as stack:
        hosts = {stack.enter_context(serving()): count for count in ranks}
        done = mpiexec(example, {daemon.path: count for daemon, count in hosts.items()})
        assert done.returncode == 0, done.stdout + done.stderr
        wanted = (
            f"ranks: {sum(ranks)}, daemons: {len(ranks)}, records: {sum(ranks)}00000: all right"
        )
        assert wanted in done.stdout.splitlines()
        for daemon, count in hosts.items():
            assert counter(daemon, "gpureduce_jobs_total", operation="scatter") == count * BATCHES
            assert counter(daemon, "gpureduce_names") == 0


def test_a_host_without_a_daemon_fails_the_run(example):
    with serving() as daemon:
        done = mpiexec(example, {daemon.path: 1, daemon.path.with_name("absent.sock"): 1})
    assert done.returncode != 0
    assert "absent.sock" in done.stderr and "all right" not in done.stdout
