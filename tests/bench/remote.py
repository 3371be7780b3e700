"""Reading through 30 ms of latency, and reading JSON Lines."""

import argparse
import json
import os
import shutil
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

import daemon
import parquet
import photos
import photos_peer
import slow_store
from results import MIB, Report, Run, rate, run_script, spread
from workloads import Data, ensure_workload, write_json_lines

RANKS = 2
INDEXING = ["Workload", "Time", "Requests", "Fetched"]


@dataclass
class Rounds:
    local: list[Run] = field(default_factory=list)
    remote: list[Run] = field(default_factory=list)
    peers: dict[str, list[Run]] = field(default_factory=dict)
    most_fetched: int = 0


class Bench:
    def __init__(self, args: argparse.Namespace, data: Path, url: str) -> None:
        self.args, self.data, self.url = args, data, url
        self.cache = args.folder / "remote-cache"
        self.names = sorted(path.name for path in data.iterdir())
        self.stored = sum(path.stat().st_size for path in data.iterdir())

    def serving(self, source: object, *flags: object) -> daemon.Serving:
        """With whatever index there is, and no data."""
        shutil.rmtree(self.cache / "data", ignore_errors=True)
        return daemon.serving(self.args.programs, source, "--cache-dir", self.cache, *flags)

    def index(self) -> tuple[list[str], int]:
        """Returns a row of the table, and the decoded size."""
        shutil.rmtree(self.cache, ignore_errors=True)
        start = time.perf_counter()
        with self.serving(self.url) as running:
            seconds, counts = time.perf_counter() - start, running.status()["remote"]
            fetched = f"{int(counts['bytesfetched']) / MIB:.1f} of {self.stored / MIB:.0f} MiB"
            return [f"{seconds:.2f} s", counts["requests"], fetched], int(running.dataset()["decodedbytes"])

    def time_ranks(self, source: object, batch_size: int, memory: int, *more: object) -> tuple[Run, int]:
        """One epoch. Also returns the bytes fetched."""
        flags = ["--batch-size", batch_size, "--shuffle-bytes", memory // 3, *more]
        with self.serving(source, "--memory", memory) as running, ThreadPoolExecutor() as threads:
            samples, start = int(running.dataset()["schema"]["samples"]), time.perf_counter()
            list(threads.map(lambda rank: running.pull(*flags, rank=rank, world_size=RANKS), range(RANKS)))
            return Run(samples / (time.perf_counter() - start)), int(running.status()["remote"]["bytesfetched"])

    def time_loader(self, source: object, batch_size: int) -> Run:
        with self.serving(source) as running:
            options = json.dumps({"server": running.address, "batch_size": batch_size})
            steps = -(-int(running.dataset()["schema"]["samples"]) // batch_size)
            return run_script("trainer.py", options, "--whole-steps", steps - 1)  # The rest of one epoch.

    def time_peer(self, method: str, folder: object, batch_size: int) -> Run:
        files = [f"{folder}{name}" for name in self.names]
        return run_script("remote_peer.py", method, *files, "--batch-size", batch_size, "--seconds", self.args.seconds)


def report_hdf5(args: argparse.Namespace, out: Report) -> None:
    rows, indexing = [], []
    for name in ("tokens", "images_gzip"):
        workload = Data.ensure(args.folder, name, args.scale)
        data, batch_size, rounds = workload.folder, workload.batch_size, Rounds()
        with slow_store.serving(data) as url:
            bench = Bench(args, data, url)
            row, decoded = bench.index()
            indexing.append([f"`{name}`", *row])
            for _ in range(args.rounds):
                rounds.local.append(bench.time_ranks(data, batch_size, decoded // 3)[0])
                run, fetched = bench.time_ranks(url, batch_size, decoded // 3)
                rounds.remote.append(run)
                rounds.most_fetched = max(rounds.most_fetched, fetched)
                for method in ("rows", "whole_files"):
                    rounds.peers.setdefault(method, []).append(bench.time_peer(method, url, batch_size))
        share, times_stored = rate(rounds.remote) / rate(rounds.local), rounds.most_fetched / bench.stored
        ratios = [rate(rounds.remote) / rate(runs) for runs in rounds.peers.values()]
        peers = [f"{spread(runs)}: {ratio:,.1f}x" for runs, ratio in zip(rounds.peers.values(), ratios, strict=True)]
        rows.append(
            [f"`{name}`", spread(rounds.local), spread(rounds.remote), f"{share:.0%}", f"{times_stored:.2f}x", *peers]
        )
        out.at_least(f"`{name}` at 30 ms", "of the local rate", 0.4, share, "{:.0%}")
        out.at_least(f"`{name}` at 30 ms", "h5py over fsspec, by index", 20, ratios[0], "{:,.0f}x")
        out.at_most(f"`{name}` at 30 ms", "the stored bytes", 1.1, times_stored, "{:.2f}x")
    heads = ["Workload", "Local", "Remote", "Share", "Fetched", "fsspec, by index", "fsspec, whole files"]
    out.table("Samples a second at 30 ms, in a first epoch with a cached index.", heads, rows)
    out.table("Indexing HDF5 at 30 ms.", INDEXING, indexing)


def web_bytes(folder: Path) -> int:
    footers = map(pq.read_metadata, folder.glob("*.parquet"))
    return sum(
        each.row_group(i).column(0).total_compressed_size for each in footers for i in range(each.num_row_groups)
    )


def photo_bytes(folder: Path) -> int:
    total = 0
    for path in folder.glob("*.tar"):
        with tarfile.open(path) as archive:
            total += sum(member.size for member in archive)
    return total


def report_published(args: argparse.Namespace, out: Report) -> None:
    crop = f"jpg:random_resized_crop={photos_peer.SIDE},flip"
    cases = [
        ("web", parquet.write_web, web_bytes, parquet.BATCH_SIZE, ["--fields", "text"]),
        ("photos", photos.write_photos, photo_bytes, photos_peer.BATCH, ["--fields", "jpg,cls", "--image", crop]),
    ]
    rows, indexing = [], []
    for name, write, wanted_bytes, batch_size, flags in cases:
        data, rounds = ensure_workload(args.folder, name, args.scale, write), Rounds()
        with slow_store.serving(data) as url:
            bench = Bench(args, data, url)
            row, decoded = bench.index()
            indexing.append([f"`{name}`", *row])
            memory = max(decoded // 3, 256 * MIB)
            for _ in range(args.rounds):
                rounds.local.append(bench.time_ranks(data, batch_size, memory, *flags)[0])
                run, fetched = bench.time_ranks(url, batch_size, memory, *flags)
                rounds.remote.append(run)
                rounds.most_fetched = max(rounds.most_fetched, fetched)
        share, times = rate(rounds.remote) / rate(rounds.local), rounds.most_fetched / wanted_bytes(data)
        rows.append([f"`{name}`", spread(rounds.local), spread(rounds.remote), f"{share:.0%}", f"{times:.2f}x"])
        out.at_least(f"`{name}` at 30 ms", "of the local rate", 0.6, share, "{:.0%}")
        out.at_most(f"`{name}` at 30 ms", "the bytes of its columns", 1.1, times, "{:.2f}x")
    heads = ["Workload", "Local", "Remote", "Share", "Fetched"]
    out.table("Samples a second of Parquet and tars at 30 ms, in a first epoch with a cached index.", heads, rows)
    out.table("Indexing Parquet and tars at 30 ms.", INDEXING, indexing)


def report_json_lines(args: argparse.Namespace, out: Report) -> None:
    batch_size, rounds = 128, Rounds()
    os.environ.update(
        HF_HOME=str(args.folder / "hugging-face"), HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
    )
    data = ensure_workload(args.folder, "json_lines", args.scale, write_json_lines)
    with slow_store.serving(data) as url:
        bench = Bench(args, data, url)
        out.table("Indexing text at 30 ms.", INDEXING, [["JSON Lines", *bench.index()[0]]])
        places = {"Local": (f"{data}/", rounds.local), "At 30 ms": (url, rounds.remote)}
        for _ in range(args.rounds):
            for place, (source, ours) in places.items():
                ours.append(bench.time_loader(source, batch_size))
                rounds.peers.setdefault(place, []).append(bench.time_peer("hugging_face", source, batch_size))
    ratios = {place: rate(ours) / rate(rounds.peers[place]) for place, (_, ours) in places.items()}
    rows = [
        [place, spread(places[place][1]), spread(rounds.peers[place]), f"{ratio:.1f}x"]
        for place, ratio in ratios.items()
    ]
    out.table(
        "Samples a second of JSON Lines, in Python.", ["Files", "Loader", "Hugging Face, streaming", "Ratio"], rows
    )
    for place, ratio in ratios.items():
        out.at_least(f"JSON Lines, {place.lower()}", "Hugging Face, streaming", 5, ratio)
