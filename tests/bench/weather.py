"""Shuffled windows from a blosc Zarr store, beside a tuned DataLoader over zarr-python."""

import argparse
import json
from functools import partial
from pathlib import Path

import numcodecs
import numpy as np
import zarr

import daemon
from results import Report, Run, run_script
from workloads import ensure_workload

STEPS, GRID, CHUNK_STEPS = 4000, (8, 64, 128), 8
WINDOW, BATCH_SIZE = 4, 16
PEER = "DataLoader over zarr-python"


def write_weather(folder: Path, random: np.random.Generator, scale: float) -> None:
    """Smooth fields with noise in their low bits, under version 2's default compressor."""
    steps = max(8, int(STEPS * scale) // CHUNK_STEPS) * CHUNK_STEPS
    root = zarr.open_group(folder / "weather.zarr", mode="w", zarr_format=2)
    x = root.create_array(
        "x", shape=(steps, *GRID), chunks=(CHUNK_STEPS, *GRID), dtype="float32", compressors=numcodecs.Blosc("lz4", 5)
    )
    for first in range(0, steps, CHUNK_STEPS):
        x[first : first + CHUNK_STEPS] = 280 + random.standard_normal((CHUNK_STEPS, *GRID)).cumsum(axis=-1)


def report(args: argparse.Namespace, out: Report) -> None:
    store = ensure_workload(args.folder, "weather", args.scale, write_weather) / "weather.zarr"
    x = zarr.open_array(store / "x", mode="r")
    steps = -(-(x.shape[0] - WINDOW + 1) // BATCH_SIZE)
    timing = ["--seconds", args.seconds, "--warm-steps", steps, "--whole-steps", steps]

    def ours(memory: int) -> Run:
        with daemon.serving(args.programs, store, "--cache-dir", args.folder / "cache", "--memory", memory) as running:
            options = {"server": running.address, "window": WINDOW, "batch_size": BATCH_SIZE}
            return run_script("trainer.py", json.dumps({**options, "shuffle_bytes": memory // 3}), *timing)

    def peer(workers: int) -> Run:
        shape = ["--window", WINDOW, "--batch-size", BATCH_SIZE]
        return run_script("weather_peer.py", store / "x", "--workers", workers, *shape, *timing)

    contenders = {"shardfeed": partial(ours, max(x.nbytes // 3, 256 << 20))}
    contenders |= {f"{PEER}, no workers": partial(peer, 0), f"{PEER}, 2 workers": partial(peer, 2)}
    out.race("weather", "Windows a second from Zarr.", contenders, args.rounds)
    out.beat("weather", PEER, 3)
