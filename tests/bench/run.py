"""Times shardfeed beside a tuned DataLoader, in turns, and prints medians. `./dev bench` runs this."""

import argparse
import json
import math
import sys
import time
import zlib
from pathlib import Path

import h5py
import numpy as np

import collectives
import daemon
import indexing
import remote
from results import MIB, Comparison, Run, Training, print_comparisons, print_table, time_trainer
from workloads import WORKLOADS, ensure_workload


def serving(programs: Path, data: Path, *flags: object) -> daemon.Serving:
    return daemon.serving(programs, data, "--cache-dir", data.parent / "cache", *flags)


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


def time_pull(programs: Path, name: str, data: Path, seconds: float) -> Run:
    """Times whole epochs from a daemon with an empty block cache, the client's start included."""
    flags: list[object] = ["--batch-size", WORKLOADS[name].batch_size]
    with serving(programs, data) as running:
        dataset = running.dataset()
        memory = int(dataset["decodedbytes"]) // 3 if WORKLOADS[name].is_compressed else 256 * MIB
        flags += ["--shuffle-bytes", memory // 3]
        check_values(running, name, data, flags)
        start = time.perf_counter()
        running.pull(*flags, "--seed", 1)
        epochs = max(2, math.ceil(seconds / (time.perf_counter() - start)))
    with serving(programs, data, "--memory", memory) as running:
        start = time.perf_counter()
        running.pull(*flags, "--epochs", epochs)
        rate = int(dataset["schema"]["samples"]) * epochs / (time.perf_counter() - start)
        chunks, decoded = (int(running.dataset()[key]) for key in ("chunks", "chunksdecoded"))
        return Run(rate, decoded / (chunks * epochs) if chunks else None, memory, running.peak_memory())


def time_loader(args: argparse.Namespace, name: str, data: Path, memory: int, transport: str) -> Training:
    with serving(args.programs, data, "--memory", memory) as running:
        options = {"batch_size": WORKLOADS[name].batch_size, "shuffle_bytes": memory // 3, "transport": transport}
        options.update(server=running.address, rank=0, world_size=1)
        return time_trainer("trainer.py", json.dumps(options), "--seconds", args.seconds)


def compare(args: argparse.Namespace, name: str) -> Comparison:
    workload = WORKLOADS[name]
    data = ensure_workload(args.folder, name, args.scale)
    result = Comparison(name)
    for round_number in range(args.rounds):
        print(f"{name}: round {round_number + 1} of {args.rounds}", file=sys.stderr)
        result.pulls.append(time_pull(args.programs, name, data, args.seconds))
        for transport, runs in result.loaders.items():
            runs.append(time_loader(args, name, data, result.pulls[0].memory, transport))
        for workers, runs in result.peers.items():
            flags = ["--batch-size", workload.batch_size, "--workers", workers, "--seconds", args.seconds]
            runs.append(time_trainer("peer.py", name, data, *flags))
    return result


def report_indexing(args: argparse.Namespace) -> list[str]:
    """Prints a table, and returns the targets that it misses."""
    counts = [int(count * args.scale) for count in (1e5, 1e6)]
    rounds = [[indexing.measure(args.programs, args.folder, count) for count in counts] for _ in range(args.rounds)]
    few, many = (sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True))
    rows = [
        [f"{run.objects:,}", f"{run.seconds:.1f} s", f"{run.cached_seconds:.2f} s"]
        + [f"{peak / MIB:.0f} MiB" for peak in (run.daemon_bytes, run.helper_bytes)]
        for run in (few, many)
    ]
    print_table("Indexing.", ["Objects", "First start", "With a cached index", "Daemon's peak", "Helper's peak"], rows)
    growth = {
        "time": many.seconds / few.seconds,
        "memory": (many.daemon_bytes + many.helper_bytes) / (few.daemon_bytes + few.helper_bytes),
    }
    print("\nTen times the objects take", " and ".join(f"{times:.1f}x the {what}" for what, times in growth.items()))
    return [f"indexing: {what} grows no faster than the count" for what, times in growth.items() if times > 10]


def main() -> None:
    parts = [*WORKLOADS, "remote", "json_lines", "indexing", "all_reduce"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of shardfeed and shardfeed-server")
    parser.add_argument("--folder", type=Path, required=True, help="where the workloads are kept")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6, help="for each timing")
    parser.add_argument("--scale", type=float, default=1.0, help="of the data; the targets are for 1")
    args = parser.parse_args()
    results = [compare(args, name) for name in WORKLOADS if name in args.only]
    missed = [target for result in results for target in result.missed_targets()]
    if results:
        print_comparisons(results)
    if {"remote", "json_lines"} & set(args.only):
        missed += remote.report(args)
    if "indexing" in args.only:
        missed += report_indexing(args)
    if "all_reduce" in args.only:
        missed += collectives.report(args.programs, args.folder, args.rounds)
    if missed:
        sys.exit("\nMissed: " + "; ".join(missed))
    print("\nAll targets are met.")


if __name__ == "__main__":
    main()
