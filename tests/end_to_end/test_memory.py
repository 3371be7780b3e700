"""The budget, and decoding each chunk once."""

import re
import select

import numpy as np
import pytest

from harness import CLIENT, PATIENCE, valid_ids, words, write

MIB = 2**20


@pytest.fixture
def tiles(tmp_path, rng):
    """64 MiB in 2,048 gzip chunks, of which a row lies in four."""
    values = np.tile(rng.integers(0, 4, (16384, 64), dtype="uint8"), 64)
    return write(tmp_path / "tiles.h5", {"chunks": (32, 1024), "compression": "gzip", "compression_opts": 1}, x=values)


def decodes_per_chunk(daemon):
    dataset = daemon.dataset()
    return int(dataset["chunks_decoded"]) / int(dataset["chunks"])


def test_chunks_are_decoded_once_an_epoch_in_a_third_of_their_size(lab, tiles):
    daemon = lab.serve(tiles, memory="21M")
    assert daemon.command("pull", "default", shuffle_bytes="7M", epochs=3).stderr == ""
    assert 2 <= decodes_per_chunk(daemon) <= 3 * 1.05
    assert int(daemon.admin("GetStatus")["cached_bytes"]) <= 21 * MIB


def test_streams_that_want_a_chunk_at_once_share_one_decoding(lab, tiles):
    daemon = lab.serve(tiles, memory="400M")
    pull = words(CLIENT, "pull", "default", server=daemon.address, world_size=4)
    clients = [lab.start(pull + words(rank=rank, seed=seed, job=seed)) for rank in range(4) for seed in (1, 2)]
    assert [client.wait(PATIENCE) for client in clients] == [0] * 8
    assert decodes_per_chunk(daemon) == 1


@pytest.mark.parametrize(("memory", "ranks", "workers"), [("48M", 4, 1), ("76M", 4, 1), ("100M", 2, 3)])
def test_ranks_in_step_decode_once_however_much_their_clients_buffer(lab, rng, memory, ranks, workers):
    values = np.tile(rng.integers(0, 4, (16384, 64), dtype="uint8"), 256)  # 256 MiB, in eight pools.
    daemon = lab.serve(
        write(lab.folder / "a.h5", {"chunks": (8, 16384), "compression": "lzf"}, x=values), memory=memory
    )
    job = {"world_size": ranks, "num_workers": workers, "batch_size": 8, "shuffle_bytes": "32M"}
    job["values"] = True  # A line then outgrows its pipe, so the ranks keep to the test's pace.
    clients = []
    for rank, worker in np.ndindex(ranks, workers):
        # By gRPC a client buffers whole pools, so that rank starts last: the daemon can't wait for ranks yet to come.
        transport = "grpc" if rank == ranks - 1 else "auto"
        clients.append(daemon.start_pull(rank=rank, worker_id=worker, transport=transport, **job))
        assert select.select([clients[-1].stdout], [], [], PATIENCE)[0]
    lines = 0
    while step := [line for client in clients if (line := client.stdout.readline())]:
        lines += len(step)
    assert lines == 16384 // 8
    assert decodes_per_chunk(daemon) <= 1.2


def test_jobs_in_other_epochs_need_pools_of_their_own(lab, tiles):
    daemon = lab.serve(tiles, memory="100M")
    daemon.start_pull(epochs=1, batch_size=1).stdout.readline()
    assert daemon.pull(steps=1)
    assert "other streams have reserved" in daemon.refusal(epoch=1)


def test_a_passer_by_does_not_cost_a_job_its_pool(lab, tiles):
    daemon = lab.serve(tiles, memory="11M")
    trainer = daemon.start_pull(shuffle_bytes="8M", batch_size=4)
    assert all(trainer.stdout.readline() for _ in range(100))
    assert daemon.pull(shuffle_bytes="8M", steps=1, batch_size=4)
    trainer.communicate(timeout=PATIENCE)
    assert decodes_per_chunk(daemon) <= 1.3


@pytest.mark.unsanitized
def test_resident_memory_keeps_to_the_budget(lab, rng):
    values = np.tile(rng.integers(0, 4, (4096, 64), dtype="uint8"), 256)
    for number in range(4):
        write(lab.folder / "big" / f"{number}.h5", {"chunks": (16 + 9 * number, 4096), "compression": "lzf"}, x=values)
    daemon = lab.serve(lab.folder / "big", memory="60M")
    assert daemon.command("pull", "default", shuffle_bytes="20M", epochs=3).returncode == 0
    assert 40 * MIB < daemon.peak_memory() <= 160 * MIB


def test_a_pool_or_batch_that_does_not_fit_is_refused_with_the_figures(lab, tiles):
    daemon = lab.serve(tiles, memory="20M")
    pool = daemon.refusal()
    assert re.search(r"64\.\d MiB for the decoded chunks of a shuffle pool.* 20.0 MiB; lower --shuffle-bytes", pool)
    batch = daemon.refusal(batch_size=4000, shuffle_bytes="8M")
    assert re.search(r"MiB for batches of 4,000 samples.* lower --batch-size", batch)
    assert "1.0 KiB" in lab.serve(tiles, memory="1K").refusal(batch_size=1, shuffle="none")
    assert daemon.pull(shuffle_bytes="8M", steps=1)


@pytest.mark.parametrize("options", [{}, {"chunks": (64, 512)}, {"chunks": (1, 4096), "compression": "gzip"}])
def test_rows_that_can_be_read_alone_need_no_room_for_a_pool(lab, options):
    values = np.repeat(np.arange(4096, dtype="uint16")[:, None], 4096, axis=1)
    batches = lab.serve(write(lab.folder / "a.h5", options, x=values), memory="2M").pull(slice="x=::2048")
    assert sorted(valid_ids(batches)) == list(range(4096))
    assert all(batch["x"][:, 1].tolist() == batch.ids for batch in batches)


def test_thrashing_is_reported_in_the_log_the_status_and_to_the_client(lab, tiles):
    daemon = lab.serve(tiles, memory="4M")
    result = daemon.command("pull", "default", shuffle="global", steps=100, job="j")
    assert result.returncode == 0
    for text in (result.stderr, daemon.log, daemon.job("j")["warnings"][0]):
        assert re.search(r"decoded 3\.\d times an epoch.*--shuffle block", text)


def test_poor_mixing_is_reported_with_the_size_that_mends_it(lab, tiles):
    daemon = lab.serve(tiles)
    warning = daemon.command("pull", "default", shuffle_bytes="1M", steps=1).stderr
    size = re.search(r"mixes poorly.* set shuffle_bytes to (\w+)", warning)[1]
    assert daemon.command("pull", "default", shuffle_bytes=size, steps=1).stderr == ""


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "large",
    [
        {"batch_size": 3000, "shuffle_bytes": "16M"},
        {"batch_size": 3000, "shuffle_bytes": "16M", "transport": "grpc"},
        {"ids": ",".join(map(str, range(6000)))},
    ],
)
def test_what_the_cache_gives_up_for_batches_is_not_kept_beside_them(lab, large):
    rows = np.zeros((10240, 32768), "uint8")
    daemon = lab.serve(write(lab.folder / "a.h5", {"chunks": (4, 32768), "compression": "gzip"}, x=rows), memory="300M")
    daemon.pull(batch_size=64, shuffle_bytes="16M", values=False)
    assert daemon.peak_memory() > 280 * MIB
    daemon.wait_until_idle()
    daemon.pull(values=False, **large)
    assert daemon.peak_memory() <= 400 * MIB
