"""How well token budgets and packing fill their batches, and how soon they resume."""

import argparse
import json
import statistics
import time
from pathlib import Path

import h5py
import numpy as np

import daemon
from results import Report
from workloads import Data, ensure

BUDGET = ("--max-tokens", 4096)


def write_sequences(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(3.2, 0.6, count), 2, 250).astype(np.int32)
    with h5py.File(folder / "sequences.h5", "w") as file:
        file.update(lengths=lengths, tokens=random.integers(0, 30522, lengths.sum(), np.uint16))
    (folder / "c.toml").write_text('[dataset.default]\nfiles = "sequences.h5"\nfields.tokens.lengths = "lengths"\n')


def places_in(running: daemon.Daemon, field: str, *flags: object) -> list[int]:
    """For each batch of an epoch, with padding."""
    batches = map(json.loads, running.pull(*flags, "--json").splitlines())
    return [int(np.prod(batch["fields"][field]["shape"])) for batch in batches]


def report_filling(args: argparse.Namespace, out: Report) -> None:
    data = Data.ensure(args.folder, "records", args.scale).folder
    with daemon.serving(args.programs, data, "--cache-dir", args.folder / "cache") as running:
        tokens = {
            field: sum(places_in(running, field, "--pad", "flat", "--batch-size", 4096)) for field in ("src", "tgt")
        }
        steps = len(places_in(running, "src", *BUDGET))
        size = round(int(running.dataset()["schema"]["samples"]) / steps)
        ways = {"A budget of 4,096": BUDGET, f"Random batches of {size}": ("--batch-size", size)}
        padding = {
            way: [sum(places_in(running, field, *flags)) / count - 1 for field, count in tokens.items()]
            for way, flags in ways.items()
        }
        full = tokens["src"] / sum(places_in(running, "src", "--pack", 512, "--fields", "src"))
    rows = [[way, *(f"{share:.1%}" for share in shares)] for way, shares in padding.items()]
    out.table("Padding on `records`, over the tokens.", ["Batches", "`src`, which is sorted", "`tgt`"], rows)
    out.at_most("A budget of 4,096", "padding", 0.02, next(iter(padding.values()))[0], "{:.1%}")
    out.at_least("Packed rows of 512", "full", 0.995, full, "{:.2%}")


def report_resuming(args: argparse.Namespace, out: Report) -> None:
    count = int(1e7 * args.scale)
    data = ensure(args.folder / f"sequences-{count}", lambda folder: write_sequences(folder, count))

    def serving() -> daemon.Serving:
        return daemon.serving(args.programs, "--config", data / "c.toml", "--cache-dir", args.folder / "cache")

    def first_batch(*flags: object) -> float:
        with serving() as running:
            start = time.perf_counter()
            running.pull(*BUDGET, "--steps", 1, *flags)
            return time.perf_counter() - start

    with serving() as running:
        start = time.perf_counter()
        steps = running.count_steps(*BUDGET)
        counting = time.perf_counter() - start
        state = json.loads(running.pull(*BUDGET, "--skip-steps", steps * 99 // 100, "--steps", 1, "--json"))["state"]
    rounds = [(first_batch(), first_batch("--resume", state)) for _ in range(max(5, args.rounds))]
    at_start, resumed = map(statistics.median, zip(*rounds, strict=True))
    heads = ["At the start", "Resumed at 99%", "Ratio", "Counting the epoch's steps"]
    row = [f"{1000 * at_start:.0f} ms", f"{1000 * resumed:.0f} ms", f"{resumed / at_start:.2f}x", f"{counting:.1f} s"]
    out.table(f"Until the first batch of {count:,} sequences.", heads, [row])
    out.at_most("A budget, resumed at 99%", "the time at the start", 2, resumed / at_start)


def report(args: argparse.Namespace, out: Report) -> None:
    report_filling(args, out)
    report_resuming(args, out)
