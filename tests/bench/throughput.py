"""shardfeed, its peers and the physical limits on each workload, in turns."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import daemon
import limits
import machine
from results import MIB, Report, Run, median, rate, run_script, spread
from workloads import Data

SHARED, TCP, FITTING = "shardfeed, shared memory", "shardfeed, TCP", "shardfeed, all cached"
PULL, DATA_LOADER, TF_DATA = "shardfeed in C++, TCP", "DataLoader, tuned", "tf.data service"
INFLATE, READ, SOCKET = "Limit: inflate", "Limit: read", "Limit: socket"
WORKERS = {0: "no workers", 2: "2 workers"}
HUGGING_FACE, MOSAIC, ARROW = "Hugging Face", "MosaicML", "Arrow's buffers"

MOST_DECODES = 1.2
MEMORY_ALLOWANCE = 100 * MIB
PULL_TARGETS = {"tokens": 2.0, "images_gzip": 1.7, "records": 15.0}
# Ours, a peer whose quickest form counts, and the least ratio.
UNCOMPRESSED = [(SHARED, DATA_LOADER, 1.2), (SHARED, READ, 0.55), (TCP, SOCKET, 0.5), (TCP, TF_DATA, 1.5)]
TARGETS = {
    "tokens": [(SHARED, DATA_LOADER, 3.5), (SHARED, INFLATE, 0.7)],
    "images_gzip": [(SHARED, DATA_LOADER, 2.5), (SHARED, INFLATE, 0.9)],
    "records": [(SHARED, DATA_LOADER, 40.0), (SHARED, HUGGING_FACE, 5.0), (SHARED, ARROW, 3.0)],
    "images": UNCOMPRESSED,
    "fields": UNCOMPRESSED,
}


class Bench:
    """The ways to time one workload."""

    def __init__(self, args: argparse.Namespace, data: Data) -> None:
        self.args, self.data = args, data
        with self.serving() as running:
            self.decoded = int(running.dataset()["decodedbytes"])
        # So that the cache can't stand in for decoding.
        self.memory = self.decoded // 3 if data.is_compressed else 256 * MIB
        self.order = {"batch_size": data.batch_size, "shuffle_bytes": self.memory // 3}
        # Reading ahead gains nothing then, since as much is ready at the end as at the start.
        self.whole_epochs = ["--warm-steps", data.steps, "--whole-steps", data.steps]

    def serving(self, *flags: object) -> daemon.Serving:
        return daemon.serving(self.args.programs, self.data.folder, "--cache-dir", self.args.folder / "cache", *flags)

    def loader(self, *flags: object, memory: int | None = None, **options: object) -> Run:
        with machine.MemoryWatch() as watch, self.serving("--memory", memory or self.memory) as running:
            keywords = json.dumps({"server": running.address, **self.order, **options})
            timing = ["--seconds", self.args.seconds, *self.whole_epochs, *flags]
            return replace(
                run_script("trainer.py", keywords, *timing, "--check", self.data.folder), peak_memory=watch.peak
            )

    def released_loader(self, *flags: object) -> Run:
        """The first release's daemon and package."""
        programs, cache = self.args.peers / "release" / "bin", self.args.folder / "release-cache"
        with daemon.serving(programs, self.data.folder, "--cache-dir", cache, "--memory", self.memory) as running:
            keywords = json.dumps({"server": running.address, **self.order})
            timing = ["--seconds", self.args.seconds, *self.whole_epochs, *flags]
            return run_script("trainer.py", keywords, *timing, python=programs / "python")

    def pull(self) -> Run:
        """Whole epochs from an empty cache, the client's start included."""
        flags = ["--batch-size", self.data.batch_size, "--shuffle-bytes", self.order["shuffle_bytes"]]
        # Watching takes some time, so it is done in the run that only finds how many epochs to time.
        with self.serving("--memory", self.memory) as running, running.watching_own_memory() as sizes:
            start = time.perf_counter()
            running.pull(*flags, "--seed", 1)
            epochs = max(2, math.ceil(self.args.seconds / (time.perf_counter() - start)))
        with self.serving("--memory", self.memory) as running:
            start = time.perf_counter()
            running.pull(*flags, "--epochs", epochs)
            run = Run(self.data.samples * epochs / (time.perf_counter() - start), daemon_memory=max(sizes))
            chunks, decoded = (int(running.dataset()[key]) for key in ("chunks", "chunksdecoded"))
            run.decodes_per_chunk = decoded / (chunks * epochs) if chunks else None
            return run

    def peer(self, name: str, *flags: object, python: object = sys.executable, under: Sequence[str] = ()) -> Run:
        with machine.MemoryWatch() as watch:
            run = run_script(name, self.data.folder, "--seconds", self.args.seconds, *flags, python=python, under=under)
        return replace(run, peak_memory=watch.peak)

    def converted(self, way: str, *flags: object, python: object = sys.executable) -> Run:
        """The copy is made in a run of its own, so that it does not count in the memory."""
        if not self.data.copy_for(way).exists():
            run_script("converted_peers.py", self.data.folder, "--way", way, "--workers=0", python=python)
        return self.peer("converted_peers.py", "--way", way, *flags, python=python)

    def contenders(self) -> dict[str, Callable[[], Run]]:
        data, ways = self.data, dict[str, Callable[[], Run]]()
        ways[SHARED], ways[TCP], ways[PULL] = self.loader, partial(self.loader, transport="grpc"), self.pull
        if data.is_compressed:
            ways[FITTING] = partial(self.loader, memory=2 * self.decoded)
        pythons = {name: self.args.peers / name / "bin" / "python" for name in ("mosaic", "tensorflow")}
        # Those that map their files are timed once the pages are mapped, or after a while if that takes too long.
        warm = ["--warm-steps", 3 * data.steps, "--most-warm-seconds", self.args.seconds * 2]
        # On `tokens` its batches come a file at a time.
        tuned = self.whole_epochs if data.name == "tokens" else warm if data.name in ("images", "fields") else []
        peers: dict[str, Callable[..., Run]] = {
            DATA_LOADER: partial(self.peer, "torch_peers.py", "--way=tuned", *tuned),
            "DataLoader, usual": partial(self.peer, "torch_peers.py", "--way=usual"),
            HUGGING_FACE: partial(self.converted, "hugging_face", *warm),
            ARROW: partial(self.converted, "arrow", *warm),
        }
        if pythons["mosaic"].exists():
            peers[MOSAIC] = partial(self.converted, "mosaic", python=pythons["mosaic"])
        for name, peer in peers.items():
            ways |= {f"{name}, {words}": partial(peer, "--workers", count) for count, words in WORKERS.items()}
        # Its servers listen on every interface, and run what anybody sends them.
        if pythons["tensorflow"].exists() and (alone := machine.with_loopback_only()):
            ways[TF_DATA] = partial(
                self.peer, "tf_data_peer.py", "--warm-steps", 20, python=pythons["tensorflow"], under=alone
            )
        if not data.is_ragged:
            for name in [INFLATE] if data.is_compressed else [READ, SOCKET]:
                ways[name] = partial(limits.measure, self.args.programs, data, name.split()[-1], self.args.seconds)
        wanted = [name for name in ways if any(word in name for word in self.args.contenders or [""])]
        return {name: ways[name] for name in wanted}


def measure(bench: Bench) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    for number in range(bench.args.rounds):
        print(f"{bench.data.name}: round {number + 1} of {bench.args.rounds}", file=sys.stderr)
        for name, way in bench.contenders().items():
            runs.setdefault(name, []).append(way())
    return runs


def judge(bench: Bench, runs: dict[str, list[Run]], out: Report) -> None:
    name = bench.data.name
    for ours, peer, goal in TARGETS[name]:
        rates = [rate(each) for other, each in runs.items() if other.startswith(peer)]
        if ours in runs and rates:
            is_limit = peer.startswith("Limit")
            what = f"of the {peer.split()[-1]} limit" if is_limit else peer.partition(",")[0]
            case = f"`{name}`" + (", TCP" if ours == TCP else "")
            out.at_least(case, what, goal, rate(runs[ours]) / max(rates), "{:.0%}" if is_limit else "{:,.1f}x")
    if PULL not in runs:
        return
    case, pulls = f"`{name}`, C++ over TCP", runs[PULL]
    tuned = [rate(each) for other, each in runs.items() if other.startswith(DATA_LOADER)]
    if tuned and name in PULL_TARGETS:
        out.at_least(case, "the quicker DataLoader", PULL_TARGETS[name], rate(pulls) / max(tuned))
    if bench.data.is_compressed:
        out.at_most(case, "decodes a chunk", MOST_DECODES, max(run.decodes_per_chunk or 0 for run in pulls), "{:.2f}")
    most, peak = bench.memory + MEMORY_ALLOWANCE, max(run.daemon_memory or 0 for run in pulls)
    out.at_most(case, "in the daemon", most / MIB, peak / MIB, "{:.0f} MiB")


def report(benches: list[Bench], out: Report) -> None:
    results = {bench.data.name: measure(bench) for bench in benches}
    out.runs |= results
    for bench in benches:
        judge(bench, results[bench.data.name], out)
    seen = dict.fromkeys(name for runs in results.values() for name in runs)
    names = sorted(seen, key=lambda name: (not name.startswith("shardfeed"), name.startswith("Limit")))

    def table(title: str, cell: Callable[[list[Run]], str]) -> None:
        rows = [[name, *(cell(runs[name]) if name in runs else "" for runs in results.values())] for name in names]
        out.table(title, ["", *(f"`{name}`" for name in results)], [row for row in rows if any(row[1:])])

    def cost(runs: list[Run]) -> str:
        if runs[0].peak_memory is None:
            return ""
        return f"{median(runs, 'cpu_seconds_per_gb'):,.2f} s, {median(runs, 'peak_memory') / MIB:,.0f} MiB"

    table("Samples a second: the median, and the range of the rounds.", spread)
    table("Processor seconds for a GB of batches, and peak memory, of all processes together.", cost)
