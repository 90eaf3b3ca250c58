"""What the metrics say, to whom, and whether Prometheus's own parser understands them."""

import math
import os
import re
import subprocess

import pytest
from daemons import BACKEND, BIN, PATIENCE, ROOT, clean_environment
from wire import needs_root, sum_job

LATENCY = "gpureduce_job_duration_seconds"


def printed(daemon, *options):
    command = [BIN / "gpureduce", "--socket", daemon.path, "stats", *options]
    return subprocess.check_output(command, text=True, timeout=PATIENCE)


def scrape(daemon):
    parser = pytest.importorskip("prometheus_client.parser")
    families = list(parser.text_string_to_metric_families(printed(daemon, "--prometheus")))
    assert "unknown" not in {family.type for family in families}
    return {family.name: family for family in families}


def named(stats, name):
    return [stat for stat in stats if stat["name"] == name]


def test_the_version_and_the_back_end_are_named(client, daemon):
    (info,) = scrape(daemon)["gpureduce_info"].samples
    hello = client.hello
    wanted = {"version": hello["software"], "backend": BACKEND, "device": hello["device"]}
    assert (info.labels, info.value) == (wanted, 1)


def test_a_fall_back_to_the_cpu_matches_the_manuals_alert(start):
    manual = (ROOT / "docs/service.md").read_text()
    ((name, label, unwanted),) = re.findall(r'expr: (\w+)\{(\w+)!="(\w+)"\}', manual)
    daemon = start("--backend", "auto", env=clean_environment(CUDA_VISIBLE_DEVICES=""))
    (sample,) = scrape(daemon)[name].samples
    assert (sample.labels[label], unwanted) == ("cpu", "cuda")


def test_the_latency_histogram_agrees_with_the_summary(start):
    daemon = start()
    client = daemon.connect()
    small, large = client.vector([1]), client.zeros(1 << 20)
    for source in [small] * 7 + [large] * 3:
        client.sum(source)
    client.read(small)

    families = scrape(daemon)
    assert (families[LATENCY].type, families["gpureduce_job_seconds"].type) == (
        "histogram",
        "summary",
    )
    for operation, jobs in ("reduce", 10), ("copy", 1):
        histogram, summary = (
            [one for one in families[name].samples if one.labels["operation"] == operation]
            for name in (LATENCY, "gpureduce_job_seconds")
        )
        *buckets, count, total = histogram
        *quantiles, _, summary_total = summary
        bounds = [float(bucket.labels["le"]) for bucket in buckets]
        counts = [bucket.value for bucket in buckets]
        assert bounds == [2**exponent / 1e9 for exponent in range(12, 35)] + [math.inf]
        assert counts == sorted(counts)
        assert (counts[-1], count.value, total.value) == (jobs, jobs, summary_total.value)
        for quantile in quantiles:
            share = float(quantile.labels["quantile"])
            enough = [count >= share * jobs for count in counts]
            assert enough == [bound > quantile.value for bound in bounds]
    assert "_bucket" not in printed(daemon)


def test_a_histogram_is_whole_while_jobs_end_between_pages(client):
    job = sum_job(client.vector([1]))
    client.read(job["x"])
    stats, page = [], {"cursor": 0}
    while not stats or page.get("cursor"):
        client.call("job", **job)
        page = client.call("stats", cursor=page["cursor"])
        stats += page["stats"]
    counts = {s["labels"]["operation"]: s["value"] for s in named(stats, LATENCY + "_count")}
    assert counts.keys() >= {"copy", "reduce"}
    for bound in "17.179869184", "+Inf":
        buckets = [s for s in named(stats, LATENCY + "_bucket") if s["labels"]["le"] == bound]
        assert {s["labels"]["operation"]: s["value"] for s in buckets} == counts


def device_bytes_by_uid(stats):
    usage = named(stats, "gpureduce_user_usage")
    assert len({str(stat["labels"]) for stat in usage}) == len(usage)
    usage = [stat for stat in usage if stat["labels"]["resource"] == "device_bytes"]
    return {int(stat["labels"]["uid"]): stat["value"] for stat in usage}


@needs_root
def test_only_administrators_see_each_uids_usage(start, folder):
    own = 61000
    os.chown(folder, own, own)
    # The daemon's user may be unable to reach the build folder, so the program is passed open.
    with (BIN / "gpureduced").open() as program:
        daemon = start("--socket-mode=0666", user=own, stdin=program, executable="/proc/self/fd/0")
    # The uids come in no order, and fill several pages. Names count after their client has gone.
    held = {uid: 4096 * (i + 1) for i, uid in enumerate([2**32 - 2, *range(61012, 61000, -1)])}
    for uid, size in held.items():
        client = daemon.connect(uid)
        client.put("table", [0] * (size // 8))
        client.close()
    for uid in 0, own:
        seen = device_bytes_by_uid(daemon.connect(uid).pages("stats", "stats"))
        assert seen == held | {0: 0, uid: 0}
    stats = daemon.connect(61005).pages("stats", "stats")
    assert device_bytes_by_uid(stats) == {61005: held[61005]}
    assert {stat.get("labels", {}).get("uid") for stat in stats} == {None, "61005"}


@needs_root
def test_a_uid_that_comes_between_pages_repeats_no_sample(daemon):
    client = daemon.connect()
    stats, page, uid = [], {"cursor": 0}, 62000
    while not stats or page.get("cursor"):
        daemon.connect(uid := uid - 1)
        page = client.call("stats", cursor=page["cursor"])
        stats += page["stats"]
    assert device_bytes_by_uid(stats).keys() >= {0, 61999}
