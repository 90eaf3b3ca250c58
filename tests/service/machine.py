"""A freshly booted machine with gpureduce installed, made of a private systemd and namespaces.

The shipped units run as they are, except that their programs' paths are replaced. The machine's
/etc, /run and /var are plain folders under `Machine.root`. Clients therefore run outside, as any
uid, and a test reads and writes the machine's files directly. boot.sh does the isolating.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from daemons import BACKEND, BIN, PATIENCE, clean_environment

UNITS = Path(os.environ.get("GPUREDUCE_UNITS", BIN.parent / "systemd"))
SERVICE_UID = 61100  # of the user gpureduce, and also the gid of its group


class User(NamedTuple):
    uid: int
    groups: tuple[int, ...] = ()


ROOT = User(0)
MEMBER = User(61101, (SERVICE_UID,))
STRANGER = User(61102)

# The sockets of the plain unit, of the template's instance 0, and of MEMBER's user unit.
SOCKETS = {
    "system": "run/gpureduce.sock",
    "template": "run/gpureduce-0.sock",
    "user": f"run/user/{MEMBER.uid}/gpureduce.sock",
}

USER_MANAGER = f"""[Service]
Type=notify
User=member
Delegate=yes
RuntimeDirectory=user/{MEMBER.uid}
Environment=XDG_RUNTIME_DIR=/run/user/{MEMBER.uid} XDG_CONFIG_HOME=/etc
Environment=XDG_STATE_HOME=/etc
Environment=LD_LIBRARY_PATH=/run/test/systemd SYSTEMD_UNIT_PATH=/run/test/units/user
Environment=SYSTEMD_GENERATOR_PATH=/run/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/none
ExecStart=/run/test/systemd/systemd --user --log-target=console
"""


def own_cgroup() -> Path:
    """The machine's cgroup goes below this one, so that it stays within the test's limits."""
    own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.M)
    mounts = Path("/proc/self/mountinfo").read_text()
    for root, point in re.findall(r"^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup2 ", mounts, re.M):
        if own and Path(own[1]).is_relative_to(root):
            return Path(point) / Path(own[1]).relative_to(root)
    pytest.skip("this process is in no mounted cgroup2 tree")


def nvidia_devices() -> tuple[str, dict[str, int]]:
    """Gives the machine's /proc/devices, and the number of each node that its driver needs.

    For the CUDA back end they are the host's. Otherwise a driver is made up, with a major number
    that Linux reserves for local use.
    """
    drivers = Path("/proc/devices").read_text()
    if BACKEND == "cuda":
        nodes = [node for node in Path("/dev").glob("nvidia*") if node.is_char_device()]
        return drivers, {node.name: node.stat().st_rdev for node in nodes}
    drivers = drivers.replace("Character devices:\n", "Character devices:\n 60 nvidia\n")
    return drivers, {"nvidia0": os.makedev(60, 0), "nvidiactl": os.makedev(60, 255)}


class Machine:
    """Call install(), change its files if you wish, call boot(), and in any case close()."""

    def __init__(self, kit: Path) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="gpureduce-"))
        self.root.chmod(0o755)
        self.cleanup = contextlib.ExitStack()
        self.cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.kit = kit

    # ---- Setting it up ----

    def write(self, path: str, text: str) -> None:
        """Appends to a file of the machine."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as stream:
            stream.write(text)

    def override(self, *lines: str) -> None:
        """Adds lines to the [Service] section of all three services, as `systemctl edit` would."""
        for unit in "system/gpureduce", "system/gpureduce@", "user/gpureduce":
            text = "\n".join(["[Service]", *lines, ""])
            self.write(f"run/test/units/{unit}.service.d/override.conf", text)

    def configure(self, **variables: str) -> None:
        """Adds settings to the environment file, which all three services read."""
        for name, value in variables.items():
            self.write("etc/gpureduce/gpureduced.env", f"{name}={value}\n")

    def install(self) -> None:
        self._install_system()
        self._install_programs()
        self._install_driver()
        self._install_units()
        if BACKEND != "cuda":
            self.configure(GPUREDUCE_BACKEND=BACKEND, GPUREDUCE_THREADS="2")

    def _install_system(self) -> None:
        for name, uid in ("root", 0), ("gpureduce", SERVICE_UID), ("member", MEMBER.uid):
            self.write("etc/passwd", f"{name}:x:{uid}:{uid}::/:/bin/false\n")
            self.write("etc/group", f"{name}:x:{uid}:\n")
        self.write("etc/os-release", "ID=test\n")
        self.write("etc/machine-id", os.urandom(16).hex() + "\n")
        shutil.copy("/etc/ld.so.cache", self.root / "etc")  # which finds the GPU's driver
        (self.root / "var/tmp").mkdir(parents=True)
        shutil.copytree(self.kit, self.root / "run/test/systemd")
        self.write("run/test/log", "")

    def _install_programs(self) -> None:
        folder = self.root / "run/test/bin"
        folder.mkdir()
        for file in BIN / "gpureduced", BIN / "gpureduce", BIN.parent / "lib/libgpureduce.so.0":
            shutil.copy(file, folder)

    def _install_driver(self) -> None:
        """NVIDIA's two helpers are replaced by one that makes the nodes, as they do with mknod."""
        drivers, self.nodes = nvidia_devices()
        self.write("proc/devices", drivers)
        script = "#!/bin/sh\n" + "".join(
            f"[ -e /dev/{name} ] || mknod -m 666 /dev/{name} c {os.major(dev)} {os.minor(dev)}\n"
            for name, dev in self.nodes.items()
        )
        for helper in "nvidia-modprobe", "nvidia-smi":
            self.write(f"run/test/bin/{helper}", script)

    def _install_units(self) -> None:
        for manager in "system", "user":
            folder = f"run/test/units/{manager}"
            for unit in (UNITS / manager).iterdir():
                text = re.sub(
                    r"(?m)^(ExecStart\w*=[-+]*)/\S*/", r"\1/run/test/bin/", unit.read_text()
                )
                self.write(f"{folder}/{unit.name}", text)
            for target in "sysinit", "basic", "sockets", "shutdown", "default":
                self.write(f"{folder}/{target}.target", "[Unit]\nDefaultDependencies=no\n")
            self.write(f"{folder}/default.target", "Wants=gpureduce.socket\n")
        self.write("run/test/units/system/default.target", "Wants=gpureduce@0.socket\n")
        self.write("run/test/units/system/member.service", USER_MANAGER)
        # The host may need these to find its driver and its GPU.
        passed_on = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")}
        passed_on |= {k: v for k, v in os.environ.items() if k == "CUDA_VISIBLE_DEVICES"}
        self.override(
            "StandardOutput=append:/run/test/log",
            # This limit, unlike 0, also keeps a core dump from the host's handler of crashes.
            "LimitCORE=1",
            *(f'Environment="{name}={value}"' for name, value in passed_on.items()),
        )

    # ---- Its life ----

    def boot(self) -> None:
        """Returns once the system's sockets listen. Skips the test if the host forbids that."""
        self.cgroup = own_cgroup() / self.root.name
        # The machine's users must reach its files, whatever the umask was.
        for file in self.root.rglob("*"):
            file.chmod(0o755 if file.is_dir() or file.parent.name in ("bin", "systemd") else 0o644)
        (self.root / "run/test/log").chmod(0o666)
        self._start_keeper()
        isolated = self.root / "run/test/isolated"
        self.wait_for(lambda: isolated.exists() or self.keeper.poll() is not None)
        if self.keeper.returncode is not None:
            pytest.skip(f"this host cannot isolate a systemd: {self.log()}")
        self.wait_for((self.root / "run/systemd/private").exists)
        self.pid = self.wait_for(lambda: self._processes(self.cgroup / "init.scope", "systemd"))[0]
        self.systemctl("start", "default.target")

    def _start_keeper(self) -> None:
        """Starts boot.sh, and a process that copies systemd's console into the log."""
        # A failed boot removes the folder, so the log is kept open.
        self.log_file = self.cleanup.enter_context((self.root / "run/test/log").open())
        screen, console = os.openpty()
        os.fchown(console, MEMBER.uid, -1)  # The user's systemd logs there too.
        script = Path(__file__).resolve().with_name("boot.sh")
        with (self.root / "run/test/log").open("a") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            self.cleanup.enter_context(subprocess.Popen(["cat"], stdin=screen, **options))
            os.close(screen)
            self.cleanup.callback(os.close, console)
            command = ["bash", script, self.root, self.cgroup, os.ttyname(console)]
            self.keeper = subprocess.Popen(command, stdin=subprocess.PIPE, **options)
            self.cleanup.callback(self.keeper.communicate, timeout=PATIENCE)

    def log_in(self) -> None:
        """Starts MEMBER's own systemd, which listens on the socket of the user unit."""
        # The user unit has no helpers: the driver runs nvidia-modprobe itself, which is setuid.
        self.enter("/run/test/bin/nvidia-modprobe")
        self.enter("install", "-d", "-o", "member", "-g", "member", "/etc/gpureduce/names")
        self.systemctl("start", "member.service")
        self.systemctl("start", "default.target", kind="user")

    def close(self) -> None:
        self.cleanup.close()

    # ---- Using it ----

    def socket(self, kind: str = "system") -> Path:
        return self.root / SOCKETS[kind]

    def log(self) -> str:
        """What systemd and the daemons have said."""
        self.log_file.seek(0)
        return self.log_file.read()

    def wait_for(self, condition):
        """Gives the first true result of `condition`."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert self.keeper.poll() is None or condition(), f"systemd has exited:\n{self.log()}"
            assert time.monotonic() < deadline, f"the condition never held:\n{self.log()}"
            time.sleep(0.005)
        return result

    def enter(self, *command: str, uid: int = 0) -> str:
        """Runs a command inside the machine, and gives what it printed."""
        nsenter = ["nsenter", f"--target={self.pid}", "--mount", "--pid", "--cgroup"]
        nsenter += [f"--setuid={uid}", f"--setgid={uid}"]
        done = subprocess.run(
            [*nsenter, *command],
            env={"PATH": os.defpath + ":/sbin"},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert done.returncode == 0, f"{command}: {done.stderr}\n{self.log()}"
        return done.stdout.strip()

    def systemctl(self, *words: str, kind: str = "system") -> str:
        """Talks to the systemd that runs the units of that kind."""
        command = ["env", "LD_LIBRARY_PATH=/run/test/systemd"]
        command += [f"XDG_RUNTIME_DIR=/run/user/{MEMBER.uid}", "/run/test/systemd/systemctl"]
        if kind == "user":
            return self.enter(*command, "--user", *words, uid=MEMBER.uid)
        return self.enter(*command, *words)

    def service(self, kind: str) -> str:
        return "gpureduce@0.service" if kind == "template" else "gpureduce.service"

    def show(self, name: str, kind: str = "system") -> str:
        """Gives a property of a service, such as NRestarts."""
        return self.systemctl("show", "--value", "-p", name, self.service(kind), kind=kind)

    def start_client(self, *words, kind: str = "system", user: User = MEMBER) -> subprocess.Popen:
        """Starts the gpureduce command, with pipes of text for all three of its streams."""
        folder = self.root / "run/test/bin"
        return subprocess.Popen(
            [folder / "gpureduce", "--socket", self.socket(kind), *map(str, words)],
            env=clean_environment(LD_LIBRARY_PATH=str(folder)),
            user=user.uid,
            group=user.uid,
            extra_groups=user.groups,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def finish_client(self, client: subprocess.Popen, stdin: str = "", status: int = 0) -> str:
        """Checks the exit status. Gives the output, or the error message if `status` is not 0."""
        try:
            printed, said = client.communicate(stdin, PATIENCE)
        finally:
            client.kill()
        assert client.returncode == status, f"{said}\n{self.log()}"
        return (said if status else printed).strip()

    def gpureduce(self, *words, stdin: str = "", status: int = 0, **options) -> str:
        """Runs the gpureduce command. `options` are those of start_client()."""
        return self.finish_client(self.start_client(*words, **options), stdin, status)

    @staticmethod
    def _processes(cgroup: Path, program: str) -> list[int]:
        """Gives the pids, as the test sees them, of the cgroup's processes that run `program`."""
        found = []
        with contextlib.suppress(OSError):  # The cgroup or a process may go at any moment.
            for pid in (cgroup / "cgroup.procs").read_text().split():
                if Path(f"/proc/{pid}/comm").read_text().strip() == program:
                    found.append(int(pid))
        return found

    def daemon_pid(self, kind: str = "system") -> int:
        """Waits until the service has a daemon. This runs no program, so it is quick."""
        parent = {
            "system": "",
            "template": "system-gpureduce.slice",
            "user": "member.service/app.slice",
        }
        cgroup = self.cgroup / "system.slice" / parent[kind] / self.service(kind)
        return self.wait_for(lambda: self._processes(cgroup, "gpureduced"))[0]

    def kill_daemon(self, kind: str = "system", number: int = signal.SIGKILL) -> int:
        """Sends the signal and returns at once, with the daemon's pid."""
        pid = self.daemon_pid(kind)
        os.kill(pid, number)
        return pid

    def wait_for_exit(self, pid: int) -> None:
        self.wait_for(lambda: not Path(f"/proc/{pid}").exists())
