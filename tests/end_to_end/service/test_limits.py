"""Limits, and sharing a daemon fairly."""

import os
import resource
import signal

import numpy as np
import pytest

from harness import PATIENCE, valid_ids, wait_until, write
from site_kit import await_log, count_of, dataset_tables, metrics, read_batches, replace


def limited(lab, data, limits, **options):
    return lab.serve(config=f"[limits]\n{limits}\n" + dataset_tables(default=data), **options)


def hold(daemon, **options):
    client = daemon.start_pull(epochs=10**6, **options)
    read_batches(client, 1)
    return client


def test_one_job_leaves_streams_for_others_and_each_limit_is_named(lab, shards):
    daemon = limited(lab, shards, "streams = 4\njobs = 2", metrics="127.0.0.1:0")
    greedy = [hold(daemon, job="greedy") for _ in range(3)]
    assert "limits.job_streams" in daemon.refusal(job="greedy")
    modest = hold(daemon, job="modest")
    assert "limits.streams" in daemon.refusal(job="modest")
    assert "limits.streams" in daemon.refusal(ids=1)
    greedy[0].kill()
    wait_until(lambda: metrics(daemon)["shardfeed_open_requests"] == 3, "its stream has ended")
    assert "limits.jobs" in daemon.refusal(job="third")
    modest.kill()
    wait_until(lambda: metrics(daemon)["shardfeed_open_requests"] == 2, "its stream has ended")
    assert len(valid_ids(daemon.pull(job="third"))) == 1000


def test_the_sizes_of_requests_and_batches_are_limited_and_the_limits_reload(lab, shards):
    config = replace(
        lab.folder / "c.toml", '[limits]\nfetch_ids = 3\nbatch_bytes = "4K"\n' + dataset_tables(default=shards)
    )
    daemon = lab.serve(config=config)
    assert daemon.pull(ids="1,2,3")[0].ids == [1, 2, 3]
    assert "limits.fetch_ids" in daemon.refusal(ids="1,2,3,4")
    assert len(daemon.pull(batch_size=10)) == 100
    assert "limits.batch_bytes" in daemon.refusal(batch_size=20)
    replace(config, dataset_tables(default=shards))
    await_log(daemon, "reloaded")
    assert len(daemon.pull(batch_size=20)) == 50
    result = daemon.grpcurl("shardfeed.v1.Feed/Describe", request={"dataset": "x" * 2**22})
    assert "larger than max" in result.stderr
    assert "it is 0" in lab.refusal(config="[limits]\njobs = 0\n" + dataset_tables(default=shards))


@pytest.mark.parametrize(("limit", "second"), [("groups", {"job": "other"}), ("joining_ranks", {"rank": 1})])
def test_the_rendezvous_is_limited(lab, shards, limit, second):
    daemon = limited(lab, shards, f"{limit} = 1")
    first = {"world_size": 3, "timeout_milliseconds": PATIENCE * 1000}
    calls = [
        lab.start(daemon.grpcurl_words("shardfeed.v1.Rendezvous/Join", request=first | each)) for each in ({}, second)
    ]
    refused = wait_until(lambda: next((call for call in calls if call.poll()), None), "one is refused")
    assert f"limits.{limit}" in refused.stderr.read()


def test_one_job_leaves_memory_for_others_on_a_shared_daemon(lab, bulky):
    daemon = lab.serve(bulky, memory="64M", insecure=True)
    job = {"batch_size": 16, "shuffle": "none", "transport": "grpc"}
    greedy = [hold(daemon, job="greedy", **job) for _ in range(5)]
    assert "limits.job_memory" in daemon.refusal(job="greedy", **job)
    assert len(daemon.pull(values=False, job="modest", **job)) == 6
    assert all(client.poll() is None for client in greedy)


def test_spare_slots_count_against_their_job(lab, bulky):
    daemon = lab.serve(bulky, memory="64M", insecure=True)
    job = {"batch_size": 2, "shuffle": "none"}
    for _ in range(20):
        hold(daemon, job="greedy", **job)
    assert int(daemon.admin("GetStatus")["reserved_bytes"]) <= 48 * 2**20
    assert len(daemon.pull(values=False, job="modest", **job)) == 48


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_a_client_that_falls_silent_is_dropped_and_can_come_back(lab, bulky, transport):
    daemon = lab.serve(bulky, client_timeout_seconds=3)
    job = {"batch_size": 2, "epochs": 20, "transport": transport}
    client = daemon.start_pull(**job)
    batches = read_batches(client, 1)
    client.send_signal(signal.SIGSTOP)
    wait_until(lambda: daemon.admin("GetStatus")["reserved_bytes"] == "0", "its memory is free")
    client.send_signal(signal.SIGCONT)
    assert batches + read_batches(client, 959) == daemon.pull(values=False, **job)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("ending", "count"), [("npy", 100_000), ("h5", 3000)])
def test_more_files_than_descriptors(lab, ending, count):
    folder = lab.folder / "many"
    folder.mkdir()
    marker = np.array([0x0123456789ABCDEF])
    sample = lab.folder / f"sample.{ending}"
    np.save(sample, marker) if ending == "npy" else write(sample, data=marker)
    before, after = sample.read_bytes().split(marker.tobytes())
    for number in range(count):
        (folder / f"{number}.{ending}").write_bytes(before + number.to_bytes(8, "little") + after)
    daemon = lab.serve(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)))
    clients = [daemon.start_pull(rank=rank, world_size=4, batch_size=500, values=True) for rank in range(4)]
    batches = [batch for client in clients for batch in read_batches(client, -(-count // 2000))]
    assert sorted(valid_ids(batches)) == list(range(count))
    assert all(batch["data"].tolist() == batch.ids for batch in batches)
    assert 300 < count_of(daemon, "fd") < 600


def test_threads_can_be_set(lab, shards):
    few, many = (lab.serve(shards, threads=threads) for threads in (1, 1 + 4 * os.cpu_count()))
    assert few.pull() == many.pull()
    assert count_of(many, "task") >= count_of(few, "task") + 8 * os.cpu_count()
    assert "--threads is 0" in lab.refusal(shards, threads=0)
