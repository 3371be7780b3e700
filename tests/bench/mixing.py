"""Whether the block shuffle trains as well as a full one: the Fashion-MNIST example, on images sorted by class."""

import argparse
import base64
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

import daemon
from results import Report
from workloads import ensure

EXAMPLES = Path(__file__).parents[2] / "client/examples"
TRAINING_IMAGES, IMAGE_BYTES, SEEDS = 55_000, 785, range(5)
# The rows of a chunk, and the images in a pool. The data is small, so the pools are scaled down with it.
CASES = {
    "Full shuffle": (200, 60_000),
    "Pools of 1,000 blocks": (5, 5_000),
    "Pools of 32 blocks": (200, 6_400),
    "Pools of 8 blocks": (200, 1_600),
}


def write_sorted(folder: Path) -> None:
    subprocess.run([sys.executable, EXAMPLES / "fashion_data.py", folder], check=True)
    parts = [h5py.File(path) for path in sorted(folder.glob("data/*.h5"))]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in ("image", "label")}
    order = np.arange(len(columns["label"]))
    order[:TRAINING_IMAGES] = np.argsort(columns["label"][:TRAINING_IMAGES], kind="stable")
    for rows in {rows for rows, _ in CASES.values()}:
        with h5py.File(folder / f"sorted-{rows}.h5", "w") as file:
            for name, values in columns.items():
                file.create_dataset(name, data=values[order], chunks=(rows, *values.shape[1:]), compression="gzip")


def accuracy(address: str, seed: int) -> float:
    command = [sys.executable, "-W", "ignore", str(EXAMPLES / "train_fashion.py"), f"--seed={seed}"]
    variables = {**os.environ, "SHARDFEED_SERVER": address, "OMP_NUM_THREADS": "1"}
    return float(re.findall(r"([\d.]+)%", subprocess.check_output(command, env=variables, text=True))[-1])


def classes_in_a_batch(running: daemon.Daemon) -> float:
    lines = running.pull("--json", "--values", "--fields=label", "--batch-size=256", "--max-samples", TRAINING_IMAGES)
    labels = (base64.b64decode(json.loads(line)["fields"]["label"]["base64"]) for line in lines.splitlines())
    return statistics.mean(len(set(each)) for each in labels)


def report(args: argparse.Namespace, out: Report) -> None:
    folder, rows = ensure(args.folder / "sorted_fashion", write_sorted), []
    for name, (chunk, pool) in CASES.items():
        config = folder / "shardfeed.toml"
        config.write_text(f'[dataset.default]\nfiles = ["sorted-{chunk}.h5"]\nshuffle_bytes = {pool * IMAGE_BYTES}')
        with daemon.serving(args.programs, "--config", config, "--cache-dir", args.folder / "cache") as running:
            classes, shares = classes_in_a_batch(running), [accuracy(running.address, seed) for seed in SEEDS]
        rows.append([name, f"{classes:.1f}", f"{statistics.mean(shares):.1f}% ({min(shares)} to {max(shares)})"])
    heads = ["", "Classes in a batch of 256", "Held-out accuracy"]
    out.table(f"The example after two epochs on sorted images, over {len(SEEDS)} seeds.", heads, rows)
