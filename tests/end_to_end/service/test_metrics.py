"""Metrics, the alerts on them, and the sentence in the status."""

import json
import re
import subprocess

import pytest
import yaml

from harness import CLIENT, ROOT, need_program, succeed, wait_until, words, write
from site_kit import get, metrics, read_batches

RULES = ROOT / "deploy/prometheus/alerts.yml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}


def test_the_metrics_count_what_happened_and_cover_the_alerts(lab, shards, authority):
    daemon = lab.serve(shards, metrics="127.0.0.1:0", **authority.issue("server"))
    daemon.access = {"tls_ca": authority.path}
    names = set(metrics(daemon))
    for seed in range(3):
        daemon.pull(batch_size=100, job=f"job-{seed}", seed=seed, fields="x")
    daemon.pull(ids="1,2", fields="x")
    daemon.refusal("none")
    daemon.refusal(cast="x=int8")
    now = metrics(daemon)
    assert set(now) == names  # Clients add no series.

    def of_dataset(name):
        return now[f'shardfeed_{name}{{dataset="default"}}']

    assert of_dataset("samples_total") == 3002
    assert of_dataset("sent_bytes_total") == 3002 * 256
    assert of_dataset("chunks_decoded_total") == int(daemon.dataset()["chunks"])
    assert of_dataset("stream_failures_total") == now['shardfeed_refusals_total{code="NOT_FOUND"}'] == 1
    assert 0 < of_dataset("trainer_wait_seconds_total") <= of_dataset("trainer_seconds_total")
    assert now["shardfeed_cache_hits_total"] > now["shardfeed_cache_misses_total"]
    assert now['shardfeed_storage_read_seconds_bucket{storage="local",le="+Inf"}'] > 0
    assert 256_000 <= now["shardfeed_memory_cached_bytes"] < now["process_resident_memory_bytes"]

    page = get(daemon, "/metrics", **daemon.access)[1]
    subprocess.run([need_program("promtool"), "check", "metrics"], input=page, text=True, check=True)
    for name, rule in ALERTS.items():
        assert f"`{name}`" in (ROOT / "docs/operations.md").read_text()
        for metric in re.findall(r"\b(?:shardfeed|process)_\w+", rule["expr"]):
            assert f"# TYPE {metric} " in page


# Each alert's series, with values that are healthy and values that are not.
CASES = {
    "ShardfeedDown": {'up{job="shardfeed"}': ("1+0x30", "0+0x30")},
    "ShardfeedDatasetFailed": {"shardfeed_dataset_failed": ("0+0x30", "1+0x30")},
    "ShardfeedReloadRefused": {"shardfeed_last_reload_successful": ("1+0x30", "0+0x30")},
    "ShardfeedCertificateExpiring": {"shardfeed_certificate_expiry_timestamp_seconds": ("9999999+0x30", "9999+0x30")},
    "ShardfeedTrainersWaiting": {
        "shardfeed_trainer_wait_seconds_total": ("0+6x30", "0+30x30"),
        "shardfeed_trainer_seconds_total": ("0+60x30", "0+60x30"),
    },
    "ShardfeedDecodingRepeatedly": {"shardfeed_decodes_per_chunk": ("1+0x30", "4+0x30")},
    "ShardfeedStreamsFailing": {"shardfeed_stream_failures_total": ("5+0x30", "5+1x30")},
    "ShardfeedStoreFailing": {
        "shardfeed_remote_retries_total": ("0+1x30", "0+50x30"),
        "shardfeed_remote_requests_total": ("0+100x30", "0+100x30"),
    },
    "ShardfeedNearlyFull": {
        "shardfeed_open_requests": ("50+0x30", "95+0x30"),
        "shardfeed_open_requests_limit": ("100+0x30",) * 2,
    },
}


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    assert sorted(CASES) == sorted(ALERTS)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values[fires]} for series, values in case.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1}] * fires,
                }
            ],
        }
        for name, case in CASES.items()
        for fires in (0, 1)
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    succeed(need_program("promtool"), "check", "rules", RULES)
    succeed(need_program("promtool"), "test", "rules", tmp_path / "tests.yml")


def await_limit(daemon, pattern):
    wait_until(
        lambda: re.search(f"  verdict: {pattern}", daemon.command("status").stdout), f"the status says {pattern}"
    )


def test_the_status_says_when_the_trainers_or_their_missing_ranks_are_the_limit(lab, bulky):
    daemon = lab.serve(bulky)
    for rank, pattern in enumerate(["the trainers may be waiting for the 1 rank", "the trainers set the pace"]):
        read_batches(daemon.start_pull(job="j", rank=rank, world_size=2, batch_size=1, epochs=10**6), 1)
        await_limit(daemon, pattern)


@pytest.mark.parametrize(
    ("shuffle", "pattern"),
    [
        ("none", "the daemon, whose cores are busy; give it more"),
        ("global", "chunks that are decoded .* times an epoch; use"),
    ],
)
def test_the_status_says_what_a_waiting_trainer_lacks(lab, rng, shuffle, pattern):
    values = rng.integers(0, 16, (512, 65536), dtype="uint8")
    path = write(
        lab.folder / "slow.h5", {"chunks": (16, 65536), "compression": "gzip", "compression_opts": 1}, x=values
    )
    daemon = lab.serve(path, memory="12M", threads=1)
    lab.start(words(CLIENT, "pull", "default", server=daemon.address, shuffle=shuffle, epochs=10**6))
    await_limit(daemon, f"rank 0 waits for {pattern}")
