"""Times `shardfeed pull` over gRPC beside a tuned DataLoader, in turns, and prints medians. `./dev bench` runs this."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import daemon
import indexing
from workloads import WORKLOADS, ensure

MIB = 1 << 20
MOST_DECODES = 1.2
MEMORY_ALLOWANCE = 100 * MIB


@dataclass
class Run:
    samples_per_second: float
    decodes_per_chunk: float | None
    memory: int
    peak_memory: int


def check_values(running: daemon.Daemon, name: str, data: Path, flags: list[object]) -> None:
    """Compares a few batches with what h5py reads."""
    files = [h5py.File(path) for path in sorted(data.glob("*.h5"))]
    in_a_file = int(running.dataset()["schema"]["samples"]) // len(files)
    for batch in map(json.loads, running.pull(*flags, "--steps", 2, "--json").splitlines()):
        for field, served in batch["fields"].items():
            if field.endswith("_lengths"):
                continue
            expected = np.zeros(served["shape"], served["dtype"])
            for place, sample in enumerate(batch["ids"]):
                file = files[sample // in_a_file]
                values = file[f"{sample}:{field}"][()] if name == "records" else file[field][sample % in_a_file]
                expected.reshape(len(expected), -1)[place, : np.size(values)] = np.ravel(values)
            if zlib.crc32(expected.tobytes()) != served["crc32"]:
                raise SystemExit(f"{name}: {field} differs from what h5py reads")


def time_shardfeed(programs: Path, name: str, data: Path, seconds: float) -> Run:
    """Times whole epochs from a daemon with an empty block cache, the client's start included."""
    serve = [data, "--cache-dir", data.parent / "cache"]
    flags: list[object] = ["--batch-size", WORKLOADS[name].batch_size]
    with daemon.ready(programs, daemon.start(programs, *serve)) as running:
        dataset = running.dataset()
        memory = int(dataset["decodedbytes"]) // 3 if WORKLOADS[name].is_compressed else 256 * MIB
        flags += ["--shuffle-bytes", memory // 3]
        check_values(running, name, data, flags)
        start = time.perf_counter()
        running.pull(*flags, "--seed", 1)
        epochs = max(2, math.ceil(seconds / (time.perf_counter() - start)))
    with daemon.ready(programs, daemon.start(programs, *serve, "--memory", memory)) as running:
        start = time.perf_counter()
        running.pull(*flags, "--epochs", epochs)
        rate = int(dataset["schema"]["samples"]) * epochs / (time.perf_counter() - start)
        chunks, decoded = (int(running.dataset()[key]) for key in ("chunks", "chunksdecoded"))
        return Run(rate, decoded / (chunks * epochs) if chunks else None, memory, running.peak_memory())


def time_peer(name: str, data: Path, workers: int, seconds: float) -> float:
    flags = ["--batch-size", WORKLOADS[name].batch_size, "--workers", workers, "--seconds", seconds]
    command = [sys.executable, Path(__file__).with_name("peer.py"), name, data, *flags]
    return float(subprocess.check_output([str(word) for word in command]))


def spread(rates: list[float]) -> str:
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def compare(args: argparse.Namespace, name: str) -> tuple[str, list[str]]:
    """A row of the table, and the targets that it misses."""
    workload = WORKLOADS[name]
    random = np.random.default_rng(list(name.encode()))
    data = ensure(args.folder / f"{name}-{args.scale}", lambda folder: workload.write(folder, random, args.scale))
    ours: list[Run] = []
    peers: dict[int, list[float]] = {0: [], 2: []}
    for round_number in range(args.rounds):
        print(f"{name}: round {round_number + 1} of {args.rounds}", file=sys.stderr)
        ours.append(time_shardfeed(args.programs, name, data, args.seconds))
        for workers, rates in peers.items():
            rates.append(time_peer(name, data, workers, args.seconds))
    rates = [run.samples_per_second for run in ours]
    ratio = statistics.median(rates) / max(map(statistics.median, peers.values()))
    decodes = max(run.decodes_per_chunk or 0 for run in ours)
    memory, peak = ours[0].memory, max(run.peak_memory for run in ours)
    targets = {
        f"{workload.target}x the DataLoader": ratio >= workload.target,
        f"at most {MOST_DECODES} decodes a chunk": decodes <= MOST_DECODES,
        "memory within --memory plus 100 MiB": peak <= memory + MEMORY_ALLOWANCE,
    }
    cells = [f"`{name}`", spread(rates), spread(peers[0]), spread(peers[2]), f"{ratio:.1f}x"]
    cells += [f"{decodes:.2f}" if decodes else "-", f"{memory / MIB:.0f}", f"{peak / MIB:.0f}"]
    return f"| {' | '.join(cells)} |", [f"{name}: {target}" for target, is_met in targets.items() if not is_met]


def report_indexing(args: argparse.Namespace) -> list[str]:
    """Prints a table, and returns the targets that it misses."""
    counts = [int(count * args.scale) for count in (1e5, 1e6)]
    rounds = [[indexing.measure(args.programs, args.folder, count) for count in counts] for _ in range(args.rounds)]
    few, many = (sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True))
    print("\n| Objects | First start, s | With a cached index, s | Daemon's peak, MiB | Helper's peak, MiB |")
    print("|---" * 5 + "|")
    for run in (few, many):
        memory = f"{run.daemon_bytes / MIB:.0f} | {run.helper_bytes / MIB:.0f}"
        print(f"| {run.objects:,} | {run.seconds:.1f} | {run.cached_seconds:.2f} | {memory} |")
    growth = {
        "time": many.seconds / few.seconds,
        "memory": (many.daemon_bytes + many.helper_bytes) / (few.daemon_bytes + few.helper_bytes),
    }
    print("\nTen times the objects take", " and ".join(f"{times:.1f}x the {what}" for what, times in growth.items()))
    return [f"indexing: {what} grows no faster than the count" for what, times in growth.items() if times > 10]


def main() -> None:
    parts = [*WORKLOADS, "indexing"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of shardfeed and shardfeed-server")
    parser.add_argument("--folder", type=Path, required=True, help="where the workloads are kept")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6, help="for each timing")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data; the targets are for 1")
    args = parser.parse_args()
    results = [compare(args, name) for name in WORKLOADS if name in args.only]
    missed = [target for _, targets in results for target in targets]
    if results:
        print("\nSamples a second: the median, and the range of the rounds. The ratio is to the quicker DataLoader.\n")
        print("| Workload | shardfeed | DataLoader, no workers | DataLoader, 2 workers | Ratio", end="")
        print(" | Decodes a chunk | `--memory`, MiB | Peak resident, MiB |\n" + "|---" * 8 + "|")
        print(*(row for row, _ in results), sep="\n")
    if "indexing" in args.only:
        missed += report_indexing(args)
    if missed:
        sys.exit("\nMissed: " + "; ".join(missed))
    print("\nAll targets are met.")


if __name__ == "__main__":
    main()
