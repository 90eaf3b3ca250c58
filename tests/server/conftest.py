import contextlib

import pytest
from daemons import open_folder
from wire import Daemon, eventually


def serving(folder, *flags, **options):
    return contextlib.closing(Daemon(folder, *flags, **options))


@pytest.fixture
def folder():
    with open_folder() as path:
        yield path


@pytest.fixture
def start(folder):
    """Starts a daemon of the test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(serving(folder, *flags, **options))


@pytest.fixture(scope="module")
def module_daemon():
    with open_folder() as path, serving(path, "--socket-mode", "0666") as running:
        yield running


@pytest.fixture
def daemon(module_daemon):
    """A shared daemon. After each test it must still answer, and hold no more than before."""
    yield module_daemon
    owners = {client.uid for client in module_daemon.clients}
    for client in [module_daemon.connect(uid, hello=False) for uid in owners]:
        client.call("hello", version=1, features=["tables"])
        for entry in client.pages("list", "entries"):
            if "/" not in entry["name"]:
                client.call("remove", name=entry["name"])
    while module_daemon.clients:
        module_daemon.clients.pop().close()
    witness = module_daemon.connect()
    eventually(lambda: witness.live() == {"connections": 1, "descriptors": 1})
    assert witness.sum(witness.vector([20, 22])) == 42
    witness.close()


@pytest.fixture
def client(daemon):
    return daemon.connect()
