"""What is fetched, and what the disk cache keeps."""

import itertools
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import in_namespaces, wait_until, write

EPOCH = {"batch_size": 50, "seed": 2, "shuffle_bytes": "2M", "values": False}


@pytest.fixture
def proxy(proxies, nginx, noise):
    proxy = proxies(nginx.port)
    proxy.folder = f"{proxy.url}/{nginx.publish(noise).url.rpartition('/')[2]}/"
    return proxy


@pytest.fixture
def expected(lab, noise):
    return lab.serve(noise, cache_dir="").pull(**EPOCH)


def bytes_in(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def assert_no_byte_twice(requests):
    spans = sorted((seen.path, *seen.span) for seen in requests)
    for (path, _, end), (next_path, first, _) in itertools.pairwise(spans):
        assert path != next_path or end <= first


@pytest.mark.parametrize("shuffle", ["block", "global", "none"])
def test_ranks_together_fetch_each_byte_once_and_a_second_epoch_nothing(lab, proxy, shuffle):
    daemon = lab.serve(proxy.folder)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda rank: daemon.pull(rank=rank, world_size=4, shuffle=shuffle, **EPOCH), range(4)))
    if daemon.remote()["twins"] == 0:
        assert_no_byte_twice(proxy.ranges())
    assert len(proxy.ranges()) < 700  # Of 3,300 rows and chunks.
    proxy.seen.clear()
    daemon.pull(epoch=1, shuffle=shuffle, **EPOCH)
    assert 0 < daemon.remote()["disk_cache_bytes"] <= daemon.remote()["disk_cache_limit_bytes"]
    daemon.stop()
    lab.serve(proxy.folder).pull(epoch=2, shuffle=shuffle, **EPOCH)
    assert proxy.ranges() == []


def test_other_fields_and_skipped_samples_are_not_fetched(lab, proxy):
    daemon = lab.serve(proxy.folder)
    indexed = daemon.remote()["bytes_fetched"]
    daemon.pull(fields="y", skip_samples=2000, **EPOCH)
    assert 1e6 < daemon.remote()["bytes_fetched"] - indexed < 2.1e6


@pytest.mark.parametrize("kind", ["objects", "chunks"])
def test_indexing_takes_few_requests(lab, proxies, nginx, tmp_path, rng, kind):
    if kind == "objects":
        path = write(tmp_path / "data" / "a.h5", **{f"{i}:src": np.arange(i % 30 + 1) for i in range(10_000)})
    else:
        path = write(tmp_path / "data" / "a.h5", {"chunks": (1, 8192)}, x=rng.integers(0, 9, (2000, 8192), "int32"))
    proxy = proxies(nginx.port)
    daemon = lab.serve(f"{proxy.url}/{nginx.publish(path.parent).url.rpartition('/')[2]}/a.h5")
    if daemon.remote()["twins"] == 0:
        assert_no_byte_twice(proxy.ranges())
    assert len(proxy.seen) < (20 if kind == "objects" else 50)
    if kind == "chunks":
        assert daemon.remote()["bytes_fetched"] < path.stat().st_size / 20


@pytest.mark.parametrize("size", ["0", "1M", "5M"])
def test_a_small_cache_costs_only_speed(lab, proxy, expected, size):
    daemon = lab.serve(proxy.folder, cache_size=size)
    assert daemon.pull(**EPOCH) == expected
    assert daemon.pull(**EPOCH) == expected
    daemon.stop()  # It may still be swapping cells for ones that it fetched ahead.
    assert bytes_in(lab.cache / "data") <= int(size.strip("M")) * 2**20 + 8192


def test_a_full_disk_costs_only_speed(lab, proxy, expected):
    lab.cache.mkdir()
    mount = ["sh", "-c", f'mount -t tmpfs -o size=600k tmpfs {lab.cache} && exec "$@"', "sh"]
    daemon = lab.serve(proxy.folder, under=[*in_namespaces("mount"), *mount])
    assert daemon.pull(**EPOCH) == expected


def test_damage_to_the_cache_is_noticed(lab, proxy, expected, rng):
    daemon = lab.serve(proxy.folder)
    assert daemon.pull(**EPOCH) == expected
    for number, cell in enumerate(sorted((lab.cache / "data").iterdir())):
        damaged = bytearray(cell.read_bytes())
        for place in rng.integers(0, len(damaged), 20):
            damaged[place] ^= 1
        cell.write_bytes(damaged[: len(damaged) // 2] if number % 2 else damaged)
    assert daemon.pull(**EPOCH) == expected
    shutil.rmtree(lab.cache)
    assert daemon.pull(**EPOCH) == expected


def test_daemons_share_a_cache_and_survive_each_others_crashes(lab, proxy, expected):
    doomed, *others = (lab.serve(proxy.folder, cache_size="4M") for _ in range(3))
    before = len(proxy.seen)
    doomed.start_pull(**EPOCH, epochs=1000)
    with ThreadPoolExecutor() as threads:
        epochs = [threads.submit(daemon.pull, **EPOCH) for daemon in others]
        wait_until(lambda: len(proxy.seen) > before + 10, "all are fetching")
        doomed.stop(signal.SIGKILL)
        assert [epoch.result() for epoch in epochs] == [expected, expected]
    for daemon in others:
        daemon.stop()
    assert bytes_in(lab.cache / "data") <= 4 * 2**20 + 8192


def test_a_remote_file_leads_to_no_local_file_or_other_folder(lab, nginx, tmp_path):
    private = write(tmp_path / "private.h5", x=[1])
    write(tmp_path / "data" / "outside.h5", x=[2])
    for name, target in [("absolute", str(private)), ("above", "../outside.h5")]:
        with h5py.File(write(tmp_path / "data" / "inner" / f"{name}.h5"), "a") as file:
            file["x"] = h5py.ExternalLink(target, "x")
    url = nginx.publish(tmp_path / "data").url
    assert f"{url}/inner/private.h5: it does not exist" in lab.refusal(f"{url}/inner/absolute.h5")
    assert "allow_folders" in lab.refusal(f"{url}/inner/above.h5")
    config = f'[dataset.default]\nfiles = "{url}/inner/above.h5"\nallow_folders = "{url}"'
    assert lab.serve(config=config).everything()["x"].tolist() == [2]


def test_inspect_writes_a_configuration_for_urls(lab, proxy, expected):
    assert lab.serve(config=lab.inspect(proxy.folder)).pull(**EPOCH) == expected


def test_a_streams_sources_take_no_threads(lab, nginx):
    write(lab.folder / "one" / "a.h5", x=np.zeros((20_000, 100), "uint8"))
    config = f"[dataset.default]\nmix = {[f'd{i}' for i in range(40)]}\n"
    config += "".join(
        f'[dataset.d{i}]\nfiles = "{url}/a.h5"\n' for url in [nginx.publish(lab.folder / "one").url] for i in range(40)
    )
    daemon = lab.serve(config=config, threads=2)
    clients = [daemon.start_pull(rank=rank, world_size=8, values=True) for rank in range(8)]
    assert all(client.stdout.readline() for client in clients)
    most_fetches, most_for_streams, others = 64, 2 * 8, 40
    assert len(list(Path(f"/proc/{daemon.process.pid}/task").iterdir())) <= most_fetches + most_for_streams + others
