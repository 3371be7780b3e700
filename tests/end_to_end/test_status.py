"""What an admin sees, with a stock grpcurl and with the shardfeed command."""

import base64
import itertools
import json
import os
import pty
import re
import signal

import h5py
import numpy as np
import pytest

from harness import CLIENT, ROOT, SERVER, run, snake_case_keys, wait_until, words, write


def test_grpcurl_finds_the_services_and_their_health(lab, shards):
    daemon = lab.serve(shards)
    assert {"shardfeed.v1.Admin", "shardfeed.v1.Feed", "grpc.health.v1.Health"} <= set(
        daemon.grpcurl("list").stdout.split()
    )
    for service in ("", "shardfeed.v1.Feed"):
        health = daemon.grpcurl("grpc.health.v1.Health/Check", request={"service": service})
        assert json.loads(health.stdout) == {"status": "SERVING"}


def test_datasets_come_with_schemas_and_attributes(lab, shards):
    with h5py.File(shards / "part-1.h5", "a") as file:
        file.attrs["title"] = "première"
        file["x"].attrs["mean"] = [0.5, 1.5]
        file["x"].attrs["count"] = np.uint8(3)
    daemon = lab.serve(shards, name="train")
    dataset = daemon.dataset("train")
    assert (dataset["state"], dataset["files"], dataset["layout"]) == ("STATE_READY", "5", "rows")
    x_attributes = [{"name": "count", "integers": ["3"]}, {"name": "mean", "shape": ["2"], "floats": [0.5, 1.5]}]
    assert dataset["schema"] == {
        "samples": "1000",
        "fields": [
            {"name": "x", "dtype": "int32", "shape": ["64"], "attributes": x_attributes},
            {"name": "y", "dtype": "uint8"},
        ],
        "attributes": [{"name": "title", "strings": ["première"]}],
    }
    assert re.search(r"train: 1,000 samples in 5 files.*\n +x +int32 +\[64\]", daemon.command("datasets").stdout)


def test_grpcurl_alone_can_stream(lab, shards):
    daemon = lab.serve(shards)
    request = {
        "dataset": "default",
        "batch_size": 600,
        "shuffle": "SHUFFLE_NONE",
        "view": {"fields": ["y"]},
        "job": "j",
    }
    output = daemon.grpcurl("shardfeed.v1.Feed/Stream", request=request).stdout
    start, *frames = json.loads("[" + output.replace("}\n{", "},{") + "]", object_hook=snake_case_keys)
    assert start["start"]["batches"] == "2"
    assert [len(frame["ids"]) for frame in frames] == [600, 400]
    assert list(base64.b64decode(frames[1]["data"])[:400]) == [i % 7 for i in range(600, 1000)]
    assert daemon.job("j")["streams"][0]["state"] == "STATE_FINISHED"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"dataset": "other"}, "NotFound"),
        ({"view": {"fields": ["z"]}}, "NotFound"),
        ({"rank": 1}, "InvalidArgument"),
        ({"batch_size": 0}, "InvalidArgument"),
        ({"state": "sf1-AAAA"}, "InvalidArgument"),
        ({"tail": 9}, "InvalidArgument"),
        ({"view": {"field_views": {"x": {"cast": "int7"}}}}, "InvalidArgument"),
        ({"batch_size": 1000}, "ResourceExhausted"),
    ],
)
def test_refusals_have_fitting_codes(lab, shards, change, code):
    result = lab.serve(shards, memory="500K").grpcurl(
        "shardfeed.v1.Feed/Stream", request={"dataset": "default", **change}
    )
    assert f"Code: {code}\n" in result.stderr


def test_the_status_shows_each_stream_and_who_is_missing_or_behind(lab, shards):
    daemon = lab.serve(shards)
    job = {"job": "train", "world_size": 5, "batch_size": 10}
    daemon.pull(rank=0, **job)
    behind, ahead, killed = (daemon.start_pull(rank=rank, epochs=10**6, **job) for rank in (1, 2, 3))
    for client, lines in [(behind, 1), (ahead, 3000), (killed, 6000)]:
        assert all(client.stdout.readline() for _ in range(lines))
    wait_until(lambda: int(daemon.job("train")["streams"][3]["samples"]) >= 60_000, "rank 3 has reported")
    killed.kill()

    def settled():
        status = daemon.job("train")
        streams = status["streams"]
        is_idle = all(
            stream["waiting_on"] == "WAITING_ON_TRAINER" and int(stream["samples"]) for stream in streams[1:3]
        )
        return (
            status if is_idle and int(streams[2]["epoch"]) >= 149 and streams[3]["state"] == "STATE_CANCELLED" else None
        )

    status = wait_until(settled, "the ranks have reported")
    assert (status["dataset"], status["missing_ranks"], status["furthest_behind_rank"]) == ("default", [4], 1)
    assert [(s["rank"], s["world_size"], s["worker_id"]) for s in status["streams"]] == [(r, 5, "0") for r in range(4)]
    finished = status["streams"][0]
    assert (finished["state"], finished["epoch"], finished["step"], finished["total_steps"]) == (
        "STATE_FINISHED",
        "0",
        "20",
        "20",
    )
    assert finished["peer"].startswith("127.0.0.1:")
    assert finished["bytes_per_second"] > 250 * finished["samples_per_second"] > 0

    table = daemon.command("status").stdout
    assert re.search(r"0/5 +0/1 +127.0.0.1:\d+ +shared memory +0 +20/20 .* finished", table)
    assert re.search(r"1/5 .* waiting on the trainer", table)
    assert "not connected: rank 4\n" in table
    assert "furthest behind: rank 1\n" in table


def test_a_trainer_that_outruns_decoding_waits_on_storage(lab, rng):
    values = rng.integers(0, 9, (64, 2**18), dtype="uint8")
    daemon = lab.serve(write(lab.folder / "a.h5", {"chunks": (8, 2**18), "compression": "gzip"}, x=values), memory="8M")
    lab.start(
        words(CLIENT, "pull", "default", server=daemon.address, job="j", shuffle="global", batch_size=1, epochs=10**6)
    )

    def starved():
        streams = (daemon.job("j") or {}).get("streams", [])
        return any(int(stream["samples"]) and stream["waiting_on"] == "WAITING_ON_STORAGE" for stream in streams)

    wait_until(starved, "the stream waits on storage")


def test_watch_prints_again(lab, shards):
    daemon = lab.serve(shards)
    watcher = lab.start(words(CLIENT, "status", server=daemon.address, watch=True))
    assert any("no streams" in line for line in watcher.stdout)
    daemon.pull(job="later")
    assert any("job 'later'" in line for line in watcher.stdout)
    watcher.terminate()
    assert watcher.wait() == -signal.SIGTERM


def test_pull_shows_a_bar_on_a_terminal_only(lab, shards):
    daemon = lab.serve(shards)
    plain = daemon.command("pull", "default")
    assert plain.stderr == ""
    assert plain.stdout.startswith("32 batches, 1,000 samples")
    ours, theirs = pty.openpty()
    lab.start(words(CLIENT, "pull", "default", server=daemon.address), stderr=theirs).wait()
    assert re.search(rb"\[#*-*\] +\d+%  epoch 0, step \d+/32", os.read(ours, 4096))
    os.close(ours)
    os.close(theirs)


def test_names_from_clients_stay_plain_text(lab, shards):
    daemon = lab.serve(shards)
    daemon.pull(job="a\x1b[2J\nb")
    assert r"job 'a\x1b[2J\x0ab'" in daemon.command("status").stdout


@pytest.mark.parametrize(
    "command",
    [
        [CLIENT],
        *([CLIENT, name] for name in ("datasets", "status", "pull", "lengths")),
        [SERVER],
        [SERVER, "inspect"],
        [SERVER, "check"],
    ],
    ids=lambda command: " ".join([command[0].name, *command[1:]]),
)
def test_help_and_version(command):
    shown, version = run(*command, "--help"), run(*command, "--version")
    assert (shown.returncode, version.returncode) == (0, 0)
    assert "Usage:" in shown.stdout
    assert re.fullmatch(rf"{command[0].name} \d+\.\d+\.\d+\n", version.stdout)


def test_everything_in_the_protocol_has_a_comment():
    declared = 0
    for path in (ROOT / "proto").rglob("*.proto"):
        lines = [line.strip() for line in path.read_text().splitlines()]
        for before, line in itertools.pairwise(lines):
            if re.match(r"(message|enum|service|rpc) |[^/].* = \d+;", line):
                declared += 1
                assert before.startswith("//"), f"{path.name}: {line}"
    assert declared > 100
