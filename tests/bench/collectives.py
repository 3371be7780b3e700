"""The all-reduce of a transformer's gradients on two ranks, beside torch.distributed on Gloo."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import h5py

import daemon
from gradients import MODELS, write_sizes
from results import Report


def report(programs: Path, folder: Path, rounds: int, out: Report) -> None:
    with h5py.File(folder / "rendezvous.h5", "w") as file:
        file["x"] = [0]
    commands = {
        "shardfeed": [programs.parent / "tests" / "all_reduce"],
        "torch": [Path(sys.executable), Path(__file__).with_name("all_reduce_peer.py")],
    }
    rows, ways = [], {}
    with daemon.ready(
        programs, daemon.start(programs, folder / "rendezvous.h5", "--cache-dir", folder / "cache")
    ) as running:
        launch = [
            str(programs / "shardfeed"),
            "launch",
            "--ranks=2",
            "--output=rank0",
            f"--server={running.address}",
            "--",
        ]
        for model in MODELS:
            sizes = write_sizes(folder, model)
            times: dict[tuple[str, str], list[float]] = {}
            for _ in range(rounds):
                for who, command in commands.items():
                    words = [*launch, *map(str, command), str(sizes), "9"]
                    output = subprocess.check_output(words, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})
                    for way, seconds in json.loads(output.splitlines()[-1]).items():
                        times.setdefault((who, way), []).append(seconds)
            ways = {key: statistics.median(each) for key, each in times.items()}
            ratio = min(seconds for (who, _), seconds in ways.items() if who == "torch") / ways["shardfeed", "fused"]
            counts = [int(size) for size in sizes.read_text().split()]
            what = f"{model}: {len(counts)} arrays, {4 * sum(counts) / 2**20:.0f} MiB"
            rows.append([what, *(f"{1000 * seconds:.1f}" for seconds in ways.values()), f"{ratio:.2f}x"])
            out.at_least(f"All-reduce, {model}", "torch.distributed", 1, ratio, "{:.2f}x")
    heads = ["Gradients", *(f"{who}, {way}" for who, way in ways), "Ratio"]
    out.table("Milliseconds to average the gradients. The ratio is of torch's quickest to ours, fused.", heads, rows)
