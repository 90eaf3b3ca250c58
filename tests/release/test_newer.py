"""Whatever today's client can ask for and a released daemon lacks must give `unsupported`.

What is newer is read from the public headers and the protocol page of both versions. The sweep
reaches most new operations, operators, types and flags by itself. Anything else needs a line in
USES, and a test here fails until it has one.
"""

import re
import socket
import sys
from collections import defaultdict

import msgpack
import pytest
from builds import PATIENCE, attempt, run

# Python statements that work with `client` and `np` on today's daemon. Each is listed under the
# names that it uses, which are enumerators or wire methods, with spaces between them.
USES = {
    "GPUREDUCE_MAKE_PLAN GPUREDUCE_PLAN plan": "client.plan([1, 0])",
    "probe": "client.empty(1 << 20)",
    "create_table": "client.create_table('users', width=2, keyed=True)",
    "save restore": "client.put('kept', [1], persist=True); client.save(); client.restore('kept')",
    "GPUREDUCE_GROUPBY": "client.groupby([7, 7], (np.ones(2), 'sum'))",
    "GPUREDUCE_ROUTE": "client.route([1, 0], 2)",
    "GPUREDUCE_DOT": "client.dot(np.ones((2, 2)), np.ones((2, 2)))",
    "GPUREDUCE_HISTOGRAMDD": "client.histogramdd(np.ones((2, 2)), [[0, 1], [0, 1]])",
}
# Uses that name nothing new, and the feature that each needs.
FEATURE_USES = {
    "head_weights": "client.scatter(np.ones((1, 2)), [0], weights=np.ones((1, 2)))",
    "pad_to": "client.offsets([1, 2], pad_to=4)",
    "softmax_forms": "client.softmax(np.ones((2, 2)), axis=1)",
}
# No client may ask for these.
INTERNAL = {"GPUREDUCE_GROW", "GPUREDUCE_KEEP_ROWS", "GPUREDUCE_UNDO_ROWS", "GPUREDUCE_UNSORT"}
# The library does without these where a daemon lacks them, so their uses work with any daemon.
DISPENSABLE = {"probe"}

# The first columns that the sweep prints.
KINDS = "operation", "operator", "per", "dtype", "flag"


def enumerators(build):
    """Gives {kind: {number: name}}. The number of a job's flag is its bit, counted from 1."""
    headers = build.source.glob("*/include/gpureduce/*.h")
    text = "".join(header.read_text() for header in headers)
    bits = re.findall(r"(GPUREDUCE_\w+) = 1U? << (\d+)", text)
    found = {"flag": {int(bit) + 1: name for name, bit in bits if int(bit) < 16}}
    for kind in KINDS[:-1]:
        (body,) = re.findall(rf"enum gpureduce_{kind} {{(.*?)}} gpureduce_", text, re.S)
        body = re.sub(r"/\*.*?\*/", "", body, flags=re.S)
        pairs = re.findall(r"(GPUREDUCE_\w+) = (\d+)", body)
        assert len(pairs) == body.count("GPUREDUCE_"), f"each {kind} needs its number written out"
        found[kind] = {int(number): name for name, number in pairs if name != "GPUREDUCE_NONE"}
    return found


def methods(build):
    page = (build.source / "docs/protocol.md").read_text()
    (section,) = re.findall(r"^## Methods\n(.*?)^## ", page, re.M | re.S)
    names = set(re.findall(r"^\| `(\w+)` \|", section, re.M))
    assert "hello" in names
    return names


def vocabulary(build):
    return methods(build).union(*(names.values() for names in enumerators(build).values()))


@pytest.fixture(scope="module")
def environments(mixes, tmp_path_factory):
    """Those in which today's client reaches today's daemon and the release's."""
    state = {"GPUREDUCE_STATE_DIR": str(tmp_path_factory.mktemp("state"))}
    with mixes["upgraded"].serving(**state) as new, mixes["old-daemon"].serving() as released:
        yield new, released


@pytest.fixture(scope="module")
def sweep(today, environments):
    """Gives {status from the release's daemon: [(enumerators of a job, what was said)]}."""
    known = enumerators(today)
    sockets = [env["GPUREDUCE_SOCKET"] for env in environments]
    limits = [str(max(known[kind])) for kind in KINDS]
    jobs = defaultdict(list)
    for line in run(today.binary / "bin/release-sweep", *sockets, *limits).splitlines():
        *numbers, status, message = line.split("\t")
        names = {known[kind].get(int(n)) for kind, n in zip(KINDS, numbers, strict=True)}
        jobs[status].append((names - {None}, message))
    return jobs


def test_released_enumerators_keep_their_numbers(old, today):
    known = enumerators(today)
    for kind, released in enumerators(old).items():
        assert released.items() <= known[kind].items()


def test_a_job_runs_or_is_unsupported(old, sweep):
    others = {status: jobs[0] for status, jobs in sweep.items()}
    assert others.pop("ok", None)
    others.pop("unsupported", None)
    assert not others
    released = vocabulary(old)
    assert not [names for names, _ in sweep["ok"] if names - released]


def test_every_enumerator_and_newer_method_is_tried(old, today, sweep):
    swept = {name for jobs in sweep.values() for names, _ in jobs for name in names}
    untried = vocabulary(today) - methods(old) - swept - INTERNAL - set(" ".join(USES).split())
    assert not untried, "the sweep does not reach these, so add them to USES"


def outcomes_of(use, environments):
    script = f"""import gpureduce, numpy as np
client = gpureduce.Client()
try:
    exec({use!r})
    print("ok")
except gpureduce.Unsupported:
    print("unsupported")"""
    return [run(sys.executable, "-c", script, env=env).strip() for env in environments]


@pytest.mark.parametrize("feature", FEATURE_USES)
def test_use_of_a_feature(old, environments, feature):
    offered = f"`{feature}`" in (old.source / "docs/protocol.md").read_text()
    outcomes = outcomes_of(FEATURE_USES[feature], environments)
    assert outcomes == ["ok", "ok" if offered else "unsupported"]


@pytest.mark.parametrize("names", USES)
def test_use(old, today, environments, names):
    used = set(names.split())
    assert used <= vocabulary(today)
    outcomes = outcomes_of(USES[names], environments)
    assert outcomes == ["ok", "ok" if used <= vocabulary(old) | DISPENSABLE else "unsupported"]


@pytest.mark.parametrize(
    "line", ["table t --width 2 --rows 1", "put t --zeros 1x2 --dtype int4", "put t - --dtype int8"]
)
def test_the_command_says_that_a_daemon_lacks_tables(old, mixes, environments, line):
    program = mixes["old-daemon"].bin / "gpureduce"
    status, said = attempt(program, *line.split(), env=environments[1], input="1 2\n3 4\n")
    lacks = "create_table" not in methods(old)
    assert (status, "needs the feature" in said) == (lacks, lacks)


@pytest.mark.parametrize("kind", ["--keyed", "--rows 3", "--rows 3 --dtype int8"])
def test_an_old_client_lists_its_arrays_and_cannot_open_a_table(old, mixes, environments, kind):
    if "create_table" in methods(old):
        pytest.skip("this release has tables")
    new, released = (mixes[mix].bin / "gpureduce" for mix in ("upgraded", "old-client"))
    env = environments[0]
    run(new, "table", "modern", "--width", "2", *kind.split(), env=env)
    run(released, "put", "plain", "--zeros", "1", env=env)
    listed = run(released, "ls", env=env).split()
    assert "plain" in listed and "modern" not in listed
    status, said = attempt(released, "get", "modern", env=env)
    assert status == 1 and "modern" in said and "is a table" in said


@pytest.fixture
def call(environments):
    """Sends a raw frame to the release's daemon, and gives the error of its reply."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.settimeout(PATIENCE)
        daemon.connect(environments[1]["GPUREDUCE_SOCKET"])

        def call(method, **arguments):
            daemon.send(msgpack.packb([0, 1, method, [arguments]]))
            return msgpack.unpackb(daemon.recv(1 << 16))[2]

        assert call("hello", version=1, features=["novel"]) is None
        yield call
        assert call("list") is None, "a refusal must leave the connection usable"


def test_an_unknown_method_or_field_is_unsupported(call):
    for error in call("novel"), call("list", novel=1), call("job", operation="copy", novel=True):
        assert error["status"] == "unsupported" and '"novel"' in error["message"]


@pytest.mark.parametrize("field", ["operation", "op", "per", "x"])
def test_an_unknown_word_is_refused_by_name(release, call, field):
    """Release 0.1 calls it `invalid`, so a client cannot pass that daemon's status on."""
    word = [None, 0, "novel", 0, 1] if field == "x" else "novel"
    error = call("job", **{"operation": "reduce", field: word})
    if release.version == "0.1":
        message = f'{field} names "novel", which does not exist'
        assert error == {"status": "invalid", "message": message}
    else:
        assert error["status"] == "unsupported" and '"novel"' in error["message"]
