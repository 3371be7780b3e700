"""Processes that die, freeze or share a cache folder."""

import os
import resource
import signal
import socket

import numpy as np
import pytest

from harness import CLIENT, PATIENCE, Batch, error_line, run, valid_ids, wait_until, words, write


@pytest.fixture
def wide(tmp_path, rng):
    """32 MiB in gzip chunks of four rows, so that a client can't prefetch an epoch."""
    values = rng.integers(0, 4, (512, 65536), dtype="uint8")
    return write(tmp_path / "wide.h5", {"chunks": (4, 65536), "compression": "gzip", "compression_opts": 1}, x=values)


def read_batches(client, count):
    return [Batch(client.stdout.readline()) for _ in range(count)]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize(
    "place", [{}, {"rank": 1, "world_size": 3, "worker_id": 1, "num_workers": 2, "tail": "uneven"}]
)
def test_a_daemon_restart_loses_and_repeats_nothing(lab, wide, how, place):
    daemon = lab.serve(wide, listen=f"unix:{lab.folder}/s" if place else "127.0.0.1:0")
    job = {"batch_size": 3, "epochs": 80 if place else 14, "seed": 3, "epoch": 2, "shuffle_bytes": "8M", **place}
    expected = daemon.pull(values=False, **job)
    client = daemon.start_pull(job="j", **job)
    batches = []
    for _ in range(2):
        batches += read_batches(client, 700)
        assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
        daemon = lab.serve(wide, listen=daemon.address)
    batches += map(Batch, client.stdout)
    assert client.wait() == 0
    assert batches == expected
    assert "job 'j'" in daemon.command("status").stdout  # It did have to come back.


def test_a_daemon_that_comes_back_with_other_data_is_refused(lab, wide, shards):
    daemon = lab.serve(wide)
    client = daemon.start_pull(epochs=1000)
    read_batches(client, 1)
    daemon.stop(signal.SIGKILL)
    lab.serve(shards, listen=daemon.address)
    _, error = client.communicate(timeout=PATIENCE)
    assert client.returncode == 1
    assert "other data" in error


def test_a_client_gives_up_at_its_deadline_after_the_batches_that_it_has(lab, wide):
    daemon = lab.serve(wide)
    client = daemon.start_pull(epochs=1000, retry_timeout=0.5)
    read_batches(client, 1)
    daemon.stop(signal.SIGKILL)
    _, error = client.communicate(timeout=PATIENCE)
    assert client.returncode == 1
    assert f"lost the server at {daemon.address}" in error
    assert "which is sf1-" in error


def test_a_client_waits_for_a_daemon_that_starts_late_and_tries_each_address(lab, shards):
    client = lab.start(
        words(CLIENT, "pull", "default", server=f"unix:{lab.folder}/none,unix:{lab.folder}/s", connect_timeout=60)
    )
    lab.serve(shards, listen=f"unix:{lab.folder}/s")
    assert "1,000 samples" in client.communicate(timeout=PATIENCE)[0]


def test_a_killed_client_frees_its_memory(lab, wide):
    daemon = lab.serve(wide, memory="50M")
    client = daemon.start_pull(epochs=1000, job="first")
    read_batches(client, 1)
    assert "other streams have reserved" in daemon.refusal(seed=1)
    client.kill()
    wait_until(lambda: daemon.admin("GetStatus")["reserved_bytes"] == "0", "the memory is free")
    assert daemon.job("first")["streams"][0]["state"] == "STATE_CANCELLED"
    assert sorted(valid_ids(daemon.pull(values=False, seed=1))) == list(range(512))


def test_a_stopped_client_holds_up_nobody(lab, wide):
    daemon = lab.serve(wide, memory="16M")
    job = {"world_size": 2, "batch_size": 2, "epochs": 20, "shuffle_bytes": "4M", "job": "j"}
    stopped = daemon.start_pull(rank=0, **job)
    batches = read_batches(stopped, 1)
    stopped.send_signal(signal.SIGSTOP)
    before = int(daemon.dataset()["chunks_decoded"])
    other = daemon.pull(values=False, rank=1, **job)
    # Its stale pool must not crowd the other's out of the cache.
    assert int(daemon.dataset()["chunks_decoded"]) - before <= 1.2 * 128 * 20 + 3 * 128
    assert daemon.job("j")["furthest_behind_rank"] == 0

    stopped.send_signal(signal.SIGCONT)
    batches += map(Batch, stopped.stdout)
    assert sorted(valid_ids(batches + other)) == sorted(list(range(512)) * 20)


def test_sigterm_stops_a_daemon_whose_clients_are_stuck(lab, wide):
    daemon = lab.serve(wide, listen=f"unix:{lab.folder}/s")
    clients = [daemon.start_pull(epochs=1000) for _ in range(2)]
    for client in clients:
        read_batches(client, 1)
    clients[0].send_signal(signal.SIGSTOP)
    assert daemon.stop() == 0
    assert not (lab.folder / "s").exists()


def test_two_daemons_share_a_cache_folder_and_a_third_starts_no_helper(lab, shards):
    before = {path: path.stat().st_mtime_ns for path in [shards, *shards.iterdir()]}
    first, second = lab.launch(shards), lab.launch(shards)
    assert first.wait_until_ready().pull() == second.wait_until_ready().pull()
    third = lab.serve(shards)
    assert third.pull() == first.pull()
    assert third.helpers_started() == 0
    assert {path: path.stat().st_mtime_ns for path in [shards, *shards.iterdir()]} == before
    assert {path.suffix for path in lab.cache.iterdir()} <= {".index", ".chunks", ".manifest"}


def test_a_damaged_cache_costs_only_time(lab, shards, rng):
    expected = lab.serve(shards).pull()
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: b"",
    ):
        for path in lab.cache.iterdir():
            path.write_bytes(damage(path.read_bytes()))
        daemon = lab.serve(shards)
        assert daemon.pull() == expected
        assert daemon.helpers_started() > 0
    assert lab.serve(shards).helpers_started() == 0


def test_a_cache_that_cannot_be_written_costs_only_time(lab, shards):
    expected = lab.serve(shards).pull()
    # A file in the folder's place stops root too, as permissions would not.
    blocked = lab.serve(shards, cache_dir=shards / "part-1.h5" / "cache")
    assert blocked.pull() == expected
    assert blocked.log.count("--cache-dir") == 1

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    assert lab.serve(shards, cache_dir=lab.folder / "full", preexec_fn=fill_the_disk).pull() == expected
    assert list((lab.folder / "full").iterdir()) == []


def test_a_rewritten_file_is_indexed_again_even_with_its_old_time(lab):
    path = write(lab.folder / "a.h5", x=np.arange(10), y=np.zeros(10, int))
    before = path.stat()
    lab.serve(path)
    write(path, y=np.ones(10, int), x=np.arange(10) + 5)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert lab.serve(path).everything()["x"].tolist() == list(range(5, 15))


def test_more_files_than_descriptors(lab):
    for number in range(150):
        write(lab.folder / "many" / f"{number}.h5", x=[number])
    daemon = lab.serve(
        lab.folder / "many", threads=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    )
    assert all(batch["x"].tolist() == batch.ids for batch in daemon.pull(epochs=2))


def test_a_port_or_socket_in_use_is_refused(lab, shards):
    for listen in ("127.0.0.1:0", f"unix:{lab.folder}/s"):
        daemon = lab.serve(shards, listen=listen)
        error = lab.refusal(shards, listen=daemon.address)
        assert daemon.address in error
        assert "in use" in error
        assert daemon.pull()


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_no_server_at_the_address(listens):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if listens:
            holder.listen()
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        for command in (["pull", "default"], ["status"]):
            assert f"no server answers at {address}" in error_line(
                run(CLIENT, *command, server=address, connect_timeout=0.3)
            )
        assert address in error_line(run(CLIENT, "datasets", connect_timeout=0, env={"SHARDFEED_SERVER": address}))
