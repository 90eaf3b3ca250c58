"""Lookups that the drawn jobs do not reach: sliced ones, and those in chains. Run it under
with-daemon. Tables hold small whole numbers wherever a result is compared with NumPy's."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpureduce

ROWS = 64


@pytest.fixture(scope="module")
def client():
    with gpureduce.Client(os.environ["GPUREDUCE_SOCKET"], timeout=60) as connected:
        yield connected


@pytest.fixture
def random():
    return np.random.default_rng(1)


def whole_table(random, width):
    return random.integers(-3, 4, (ROWS, width)).astype("f4")


def pooled(tables, ids, lengths, op="sum"):
    """Goes by how often each bag names each row, which needs no copy of the rows."""
    bags = np.repeat(np.arange(lengths.size), lengths.ravel())
    counts = np.bincount(bags * ROWS + ids, minlength=lengths.size * ROWS)
    parts = []
    for table, own in zip(tables, counts.reshape(len(tables), -1, ROWS), strict=True):
        part = own.astype("f4") @ table
        if op == "max":
            for bag in np.flatnonzero(own.any(1)):
                part[bag] = table[own[bag] > 0].max(0)
        parts.append(part)
    return np.hstack(parts)


@pytest.mark.parametrize("op", ["sum", "max"])
@pytest.mark.parametrize("bags", [1, 3, 5000])
def test_a_sliced_lookup_may_have_nearly_all_its_ids_in_one_bag(client, random, bags, op):
    tables = [whole_table(random, width) for width in (5, 260, 8) * (7 if bags < 10 else 1)]
    lengths = random.choice([0, 1, 300, 9000], (len(tables), bags), p=[0.6, 0.38, 0.018, 0.002])
    lengths[1, bags // 2] = 2_000_000
    ids = random.integers(ROWS, size=lengths.sum())
    on_device = [client.to_device(table) for table in tables]
    got = client.lookup(on_device, ids, lengths, op=op)
    assert_array_equal(got, pooled(tables, ids, lengths, op))

    ids[[1_500_000, -1]] = ROWS
    with pytest.raises(gpureduce.BadData, match="1500000"):
        client.lookup(on_device, ids, lengths, op=op)


def test_a_deterministic_lookup_has_the_same_bits_in_a_mailbox_and_in_a_launch(client, random):
    table = client.to_device(random.normal(size=(ROWS, 40)).astype("f4"))
    lengths = client.share([7, 0, 200, 1500])
    ids = client.share(random.integers(ROWS, size=lengths.sum()))
    alone = client.lookup(table, ids, lengths, deterministic=True)
    lookup = client.jobs.lookup(table, ids, lengths, deterministic=True)
    # No mailbox takes a chain that has a gather.
    assert_array_equal(client.prepare(client.jobs.gather(table, ids), lookup).run(), alone)


def test_a_lookup_that_differs_only_in_its_tables_reads_those(client, random):
    lengths = client.share(np.full((1, 5000), 4))
    ids, out = client.share(random.integers(ROWS, size=20000)), client.empty((5000, 4))
    tables = [whole_table(random, 4) for _ in range(3)]
    for table, on_device in [(table, client.to_device(table)) for table in tables]:
        client.lookup(on_device, ids, lengths, out=out)
        assert_array_equal(out, pooled([table], ids, lengths))


@pytest.mark.parametrize("length", [2, 600])
def test_the_lookups_after_one_that_fails_write_nothing(client, random, length):
    tables = [whole_table(random, width) for width in (16, 130)]
    on_device = [client.to_device(table) for table in tables]
    lengths = client.share(np.full((2, 20), length))
    ids = client.share(random.integers(ROWS, size=(5, lengths.sum())))
    outs = client.empty((5, 20, 146))
    wanted = [pooled(tables, each, lengths) for each in ids]
    jobs = (client.jobs.lookup(on_device, ids[i], lengths, out=outs[i]) for i in range(5))
    chain = client.prepare(*jobs)
    chain.run()
    assert_array_equal(outs, wanted)

    outs[:], ids[2, -1] = 0.5, ROWS
    with pytest.raises(gpureduce.BadData):
        chain.run()
    assert_array_equal(outs[:2], wanted[:2])
    assert (outs[3:] == 0.5).all()
