"""Balancing very many samples: the start, and the rate beside that of the plain order."""

import argparse
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import daemon
from results import MIB, Report, Run, rate, run_script, spread
from workloads import ensure_workload

SAMPLES, FILES, MEMORY, ALLOWANCE = 10**8, 100, 256 * MIB, 150 * MIB


def write_classes(folder: Path, random: np.random.Generator, scale: float) -> None:
    """Ten classes, mixed in the files, each half as common as the one before."""
    count, shares = int(SAMPLES * scale) // FILES, 0.5 ** np.arange(10)
    for number in range(FILES):
        label = random.choice(10, count, p=shares / shares.sum()).astype("int8")
        table = pa.table({"label": label, "value": random.random(count, "float32")})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=50_000)


def report(args: argparse.Namespace, out: Report) -> None:
    data, cache = ensure_workload(args.folder, "classes", args.scale, write_classes), args.folder / "classes-cache"
    shutil.rmtree(cache, ignore_errors=True)
    runs: dict[str, list[Run]] = {"Plain": [], "Balanced": []}
    starts, peak = [], 0
    for _ in range(max(2, args.rounds)):
        began = time.perf_counter()
        with daemon.serving(args.programs, data, "--cache-dir", cache, "--memory", MEMORY) as running:
            with running.watching_own_memory() as sizes:
                running.pull("--steps", 1, "--balance", "label", "--shuffle-bytes", MEMORY // 4)
            starts.append(time.perf_counter() - began)
            peak = max(peak, *sizes)
            for name, balance in ("Plain", None), ("Balanced", "label"):
                options = {"server": running.address, "batch_size": 1024, "shuffle_bytes": MEMORY // 4}
                keywords = json.dumps({**options, "balance": balance})
                runs[name].append(run_script("trainer.py", keywords, "--seconds", args.seconds, "--warm-steps", 500))
    out.runs["classes"] = runs
    out.table("Samples a second, of 10^8.", ["", "`classes`"], [[name, spread(each)] for name, each in runs.items()])
    row = [f"{starts[0]:.1f} s", f"{starts[1]:.2f} s", f"{peak / MIB:,.0f} MiB"]
    out.table("To the first balanced batch.", ["First start", "With cached weights", "Peak memory"], [row])
    out.at_least("`classes`", "of the plain rate", 0.8, rate(runs["Balanced"]) / rate(runs["Plain"]), "{:.0%}")
    out.at_most("`classes`", "of memory", (MEMORY + ALLOWANCE) / MIB, peak / MIB, "{:,.0f} MiB")
