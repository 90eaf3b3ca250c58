"""The shipped units, sandbox included, under a running systemd."""

import contextlib
import json
import os
import re
import signal
from pathlib import Path

import pytest
from daemons import BACKEND
from daemons import ROOT as SOURCE
from machine import MEMBER, ROOT, SERVICE_UID, SOCKETS, STRANGER, Machine, User

import gpureduce

UNREACHABLE = 3  # the command's exit status when no daemon serves it
NUMBERS = " ".join(map(str, range(1, 101)))

every_unit = pytest.mark.parametrize("kind", SOCKETS)
system_units = pytest.mark.parametrize("kind", ["system", "template"])


def boot(machine, kind):
    machine.boot()
    if kind == "user":
        machine.log_in()
    return machine


def assert_serves(machine, kind):
    assert machine.gpureduce("reduce", "sum", "-", stdin=NUMBERS, kind=kind) == "5050"


def has_waiting_client(client):
    """A client sleeps with a socket open only once it has connected and sent `hello`."""
    process = Path(f"/proc/{client.pid}")
    with contextlib.suppress(FileNotFoundError):  # It may close a descriptor at any moment.
        connected = any(os.readlink(fd).startswith("socket:") for fd in (process / "fd").iterdir())
        return connected and "State:\tS" in (process / "status").read_text()


@every_unit
def test_a_member_starts_the_daemon_and_a_stranger_does_not(installed, kind):
    machine = boot(installed, kind)
    said = machine.gpureduce("info", kind=kind, user=STRANGER, status=UNREACHABLE)
    assert "Permission denied" in said
    assert machine.show("ActiveState", kind) == "inactive"

    assert_serves(machine, kind)
    assert json.loads(machine.gpureduce("info", "--json", kind=kind))["backend"] == BACKEND
    assert machine.show("ActiveState", kind) == "active"
    assert BACKEND in machine.show("StatusText", kind)

    machine.systemctl("stop", machine.service(kind), kind=kind)
    assert [machine.show(name, kind) for name in ("Result", "NRestarts")] == ["success", "0"]
    assert machine.socket(kind).exists()


@system_units
def test_the_helpers_make_device_nodes_and_the_daemon_is_confined(installed, kind):
    installed.override("ExecStartPre=-+/bin/mknod /dev/not-nvidia c 61 0")
    machine = boot(installed, kind)
    dev = Path(f"/proc/{machine.pid}/root/dev")
    assert not list(dev.glob("nvidia*"))
    assert_serves(machine, kind)
    assert {node.name: node.stat().st_rdev for node in dev.glob("nvidia*")} == machine.nodes

    daemon = Path(f"/proc/{machine.daemon_pid(kind)}")
    status = dict(re.findall(r"^(\w+):\t(\w+)", (daemon / "status").read_text(), re.M))
    assert (status["Uid"], int(status["CapBnd"], 16)) == (str(SERVICE_UID), 0)
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert os.statvfs(daemon / "root/etc").f_flag & os.ST_RDONLY
    assert os.readlink(daemon / "ns/net") != os.readlink(f"/proc/{machine.pid}/ns/net")
    if (dev / "not-nvidia").exists():
        pytest.skip("systemd cannot enforce a device policy here, so the nodes prove nothing")


def test_an_instance_has_its_own_gpu_settings_and_names(installed):
    installed.configure(GPUREDUCE_MAX_PLANS="5000", GPUREDUCE_MAX_BUFFERS="20000")
    installed.write("etc/gpureduce/gpureduced-0.env", "GPUREDUCE_MAX_PLANS=6000\n")
    machine = boot(installed, "template")
    for kind, plans in ("system", 5000), ("template", 6000):
        stats = machine.gpureduce("stats", "--prometheus", kind=kind).splitlines()
        assert f'gpureduce_limit{{resource="plans",scope="daemon"}} {plans}' in stats
        assert 'gpureduce_limit{resource="buffers",scope="daemon"} 20000' in stats
    assert "--device\0000\0" in Path(f"/proc/{machine.daemon_pid('template')}/cmdline").read_text()
    machine.gpureduce("put", "table", "--zeros", 2, kind="template")
    assert machine.gpureduce("ls") == ""

    # The sandbox leaves uids as they are, so the daemon knows its administrators.
    name = f"{MEMBER.uid}/table"
    for user in ROOT, User(SERVICE_UID):
        assert machine.gpureduce("ls", "--all-users", kind="template", user=user).endswith(name)
        machine.gpureduce("get", name, kind="template", user=user, status=1)
    machine.gpureduce("rm", "--all-users", name, kind="template", user=User(SERVICE_UID))
    assert machine.gpureduce("ls", kind="template") == ""


def test_the_user_unit_starts_in_a_session_that_has_the_clients_variables(installed):
    machine = boot(installed, "user")
    for name in "GPUREDUCE_SOCKET", "GPUREDUCE_BIN", "GPUREDUCE_LIBRARY_DIR":
        machine.systemctl("set-environment", f"{name}=/somewhere", kind="user")
    assert_serves(machine, "user")


def test_a_mounted_folder_outlives_the_socket_and_a_mounted_file_does_not(installed):
    """The drop-in is the one that the manual gives for containers."""
    manual = (SOURCE / "docs/service.md").read_text()
    (drop_in,) = re.findall(r"```ini\n(\[Socket\]\n.*?)```", manual, re.S)
    installed.write("run/test/units/system/gpureduce.socket.d/override.conf", drop_in)
    machine = boot(installed, "system")
    machine.enter("mkdir", "/tmp/folder")
    machine.enter("touch", "/tmp/file")
    machine.enter("mount", "--bind", "-o", "ro", "/run/gpureduce", "/tmp/folder")
    machine.enter("mount", "--bind", "/run/gpureduce/gpureduce.sock", "/tmp/file")

    def answers(path):
        command = f"LD_LIBRARY_PATH=/run/test/bin /run/test/bin/gpureduce --socket {path} ls"
        return machine.enter("sh", "-c", f"{command}; echo $?") == "0"

    paths = "/run/gpureduce.sock", "/tmp/folder/gpureduce.sock", "/tmp/file"
    assert list(map(answers, paths)) == [True, True, True]
    machine.systemctl("restart", "gpureduce.socket")
    assert list(map(answers, paths)) == [True, True, False]


@every_unit
def test_the_first_call_after_a_sigkill_succeeds(installed, kind):
    machine = boot(installed, kind)
    assert_serves(machine, kind)
    # A stopped daemon stands for one that is slow to die. The client waits on the socket until
    # systemd sees the death, and drops it.
    machine.kill_daemon(kind, signal.SIGSTOP)
    client = machine.start_client("ls", "--json", kind=kind)
    machine.wait_for(lambda: has_waiting_client(client))
    machine.kill_daemon(kind)
    assert machine.finish_client(client) == "[]"
    assert machine.show("NRestarts", kind) == "1"


def test_old_and_new_clients_carry_on_through_many_kills(machine):
    """GPUREDUCE_TEST_KILLS sets how many."""
    with gpureduce.Client(socket=str(machine.socket())) as old:
        for _ in range(int(os.environ.get("GPUREDUCE_TEST_KILLS", "2"))):
            killed = machine.kill_daemon()
            assert_serves(machine, "system")
            assert machine.daemon_pid() != killed
            assert old.reduce([20, 22]) == 42


@every_unit
def test_the_watchdog_replaces_a_stuck_daemon(installed, kind):
    machine = boot(installed, kind)
    assert_serves(machine, kind)
    assert machine.show("WatchdogUSec", kind) == "1min"
    machine.override("WatchdogSec=1s")
    machine.systemctl("daemon-reload", kind=kind)
    machine.systemctl("restart", machine.service(kind), kind=kind)
    first = machine.show("WatchdogTimestampMonotonic", kind)
    machine.wait_for(lambda: machine.show("WatchdogTimestampMonotonic", kind) != first)

    machine.wait_for_exit(machine.kill_daemon(kind, signal.SIGSTOP))
    assert_serves(machine, kind)
    machine.wait_for(lambda: "Watchdog timeout" in machine.log())


@every_unit
def test_a_daemon_that_cannot_start_gives_an_error_until_it_is_mended(installed, kind):
    installed.configure(GPUREDUCE_MAX_PLANS="many")
    machine = boot(installed, kind)
    assert "was lost" in machine.gpureduce("ls", kind=kind, status=UNREACHABLE)
    assert 1 <= machine.log().count('GPUREDUCE_MAX_PLANS is "many"') <= 4
    machine.configure(GPUREDUCE_MAX_PLANS="5000")
    assert_serves(machine, kind)


def test_a_machine_leaves_the_host_as_it_was(systemd_kit):
    def host():
        files = "/etc/passwd", "/etc/group", "/proc/self/mountinfo", "/proc/self/cgroup"
        made = "/run/test", "/run/gpureduce-0.sock", "/var/cache/gpureduce", "/dev/nvidia0"
        return [Path(file).read_text() for file in files], list(map(os.path.exists, made))

    before = host()
    with contextlib.closing(Machine(systemd_kit)) as machine:
        machine.install()
        assert_serves(boot(machine, "template"), "template")
        pids = machine.pid, machine.daemon_pid("template")
        assert host() == before
    assert not machine.root.exists() and not machine.cgroup.exists()
    for pid in pids:
        with contextlib.suppress(FileNotFoundError):
            assert "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
