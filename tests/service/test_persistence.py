"""Persistent names under a running systemd, whose descriptor store keeps their memory."""

import os
import random
import re
import shutil
import time

import numpy as np
import pytest
from daemons import BACKEND, BIN, ROOT
from injector import TRIGGER_ROWS
from machine import SERVICE_UID, SOCKETS
from writers import Crowd

import gpureduce

STATE_FOLDERS = {"system": "var/lib/gpureduce", "template": "var/lib/gpureduce-0"}


@pytest.mark.parametrize("kind", SOCKETS)
def test_memory_outlasts_a_kill_and_a_restart_and_files_outlast_a_stop(installed, kind):
    installed.boot()
    if kind == "user":
        installed.log_in()
    machine, service = installed, installed.service(kind)
    machine.gpureduce("put", "kept", "-", "--persist", stdin="1 2 3", kind=kind)
    machine.gpureduce("put", "lost", "--zeros", 2, kind=kind)

    def assert_comes_back(words):
        assert machine.gpureduce("get", "kept", kind=kind).split() == ["1", "2", "3"]
        assert len(machine.gpureduce("ls", kind=kind).splitlines()) == 2
        assert re.findall("still in memory:|loaded", machine.log())[-1] == words

    machine.wait_for_exit(machine.kill_daemon(kind))
    assert_comes_back("still in memory:")
    machine.systemctl("restart", service, kind=kind)
    assert_comes_back("still in memory:")
    machine.systemctl("stop", service, kind=kind)
    assert_comes_back("loaded")
    if kind in STATE_FOLDERS:
        (file,) = (machine.root / STATE_FOLDERS[kind]).iterdir()
        assert (file.stat().st_uid, file.stat().st_mode & 0o777) == (SERVICE_UID, 0o600)

    machine.gpureduce("rm", "kept", kind=kind)
    machine.wait_for(lambda: machine.show("NFileDescriptorStore", kind) == "2")


def test_a_restart_keeps_the_memory_of_a_name_that_cannot_be_saved(installed):
    machine = installed
    machine.configure(GPUREDUCE_MAX_STATE_BYTES="1")
    machine.boot()
    machine.gpureduce("put", "kept", "-", "--persist", stdin="7")
    machine.systemctl("restart", "gpureduce.service")
    assert machine.gpureduce("get", "kept") == "7" and "still in memory:" in machine.log()
    assert not list((machine.root / STATE_FOLDERS["system"]).iterdir())


def test_an_upgrade_restarts_the_daemons_that_would_lose_no_name(installed):
    installed.write("run/test/postinst", (ROOT / "cmake/debian/postinst").read_text())
    installed.write("run/test/bin/deb-systemd-invoke", '#!/bin/sh\nexec systemctl "$@"\n')
    for helper in "systemd-sysusers", "deb-systemd-helper":
        installed.write(f"run/test/bin/{helper}", "#!/bin/sh\n")
    shutil.copy(shutil.which("awk"), installed.root / "run/test/bin")  # It is a link through /etc.
    installed.boot()
    installed.gpureduce("put", "kept", "--zeros", 1, "--persist")
    installed.gpureduce("put", "transient", "--zeros", 1, kind="template")
    before = [installed.daemon_pid(kind) for kind in STATE_FOLDERS]
    folders = "/run/test/bin:/run/test/systemd"
    environment = f"PATH={folders}:{os.defpath}", f"LD_LIBRARY_PATH={folders}"
    said = installed.enter("env", *environment, "sh", "/run/test/postinst", "configure")
    assert said.endswith("systemctl restart gpureduce@0.service") and "\n" not in said
    assert installed.daemon_pid() != before[0] and installed.daemon_pid("template") == before[1]
    assert installed.gpureduce("get", "kept") == "0"


def test_clients_lose_nothing_to_kills_at_random_moments(installed):
    """GPUREDUCE_TEST_KILLS sets how many."""
    installed.configure(GPUREDUCE_SAVE_SECONDS="1")
    installed.override("RestartSec=10ms")
    installed.boot()
    kills, moments = int(os.environ.get("GPUREDUCE_TEST_KILLS", "10")), random.Random(1)
    crowd = Crowd(installed.socket(), rows=4096)
    with crowd.working():
        for done in range(kills):
            crowd.await_steps()
            print(f"every client has been answered after {done} kills")
            time.sleep(moments.random() / 50)
            installed.wait_for_exit(installed.kill_daemon())
    undone = [int(count) for count in re.findall(r"writes undone: (\d+)", installed.log())]
    assert len(undone) == kills and "loaded" not in installed.log()
    print(f"{kills} kills cut {sum(undone)} writes short")


def test_clients_lose_nothing_to_a_device_fault(installed):
    """On a GPU a kernel makes an illegal access, which ends the context."""
    shutil.copy(BIN / "gpureduced-faulty", installed.root / "run/test/bin/gpureduced")
    installed.override("Environment=GR_TEST_ILLEGAL_ACCESS=1")
    installed.boot()
    crowd = Crowd(installed.socket(), rows=4096)
    with crowd.working(), gpureduce.Client(installed.socket()) as client:
        total = client.put("total", np.ones(1, np.float32), persist=True)
        x, index = client.empty(TRIGGER_ROWS), client.empty(TRIGGER_ROWS, np.int32)
        x[:] = 1
        crowd.await_steps()
        with pytest.raises(gpureduce.DeviceFault, match="illegal" if BACKEND == "cuda" else "fail"):
            client.scatter(x, index, accumulate=True, out=total)
        installed.wait_for(lambda: "writes undone" in installed.log())
        assert list(client.get(total)) == [1]
    assert installed.show("NRestarts") == "1" and "loaded" not in installed.log()
