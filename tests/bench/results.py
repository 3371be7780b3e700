"""What the benchmark measures on a workload, and its tables."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from workloads import WORKLOADS

MIB = 1 << 20
MOST_DECODES = 1.2
MEMORY_ALLOWANCE = 100 * MIB


@dataclass
class Run:
    samples_per_second: float
    decodes_per_chunk: float | None
    memory: int
    peak_memory: int


@dataclass
class Training:
    samples_per_second: float
    cpu_seconds_per_batch: float


def time_trainer(script: str, *arguments: object) -> Training:
    command = [sys.executable, "-W", "ignore", Path(__file__).with_name(script), *arguments]
    return Training(**json.loads(subprocess.check_output([str(word) for word in command])))


def rate(runs: Sequence[Run | Training]) -> float:
    return statistics.median(run.samples_per_second for run in runs)


def spread(runs: Sequence[Run | Training]) -> str:
    rates = [run.samples_per_second for run in runs]
    return f"{rate(runs):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


@dataclass
class Comparison:
    name: str
    pulls: list[Run] = field(default_factory=list)
    loaders: dict[str, list[Training]] = field(default_factory=lambda: {"auto": [], "grpc": []})  # By transport.
    peers: dict[int, list[Training]] = field(default_factory=lambda: {0: [], 2: []})  # By workers.

    @property
    def decodes(self) -> float:
        return max(run.decodes_per_chunk or 0 for run in self.pulls)

    @property
    def peak_memory(self) -> int:
        return max(run.peak_memory for run in self.pulls)

    def times_quicker_peer(self, runs: Sequence[Run | Training]) -> float:
        return rate(runs) / max(map(rate, self.peers.values()))

    def missed_targets(self) -> list[str]:
        target = WORKLOADS[self.name].target
        targets = {
            f"{target}x the DataLoader": self.times_quicker_peer(self.pulls) >= target,
            f"at most {MOST_DECODES} decodes a chunk": self.decodes <= MOST_DECODES,
            "memory within --memory plus 100 MiB": self.peak_memory <= self.pulls[0].memory + MEMORY_ALLOWANCE,
        }
        return [f"{self.name}: {what}" for what, is_met in targets.items() if not is_met]


def print_table(title: str, heads: list[str], rows: list[list[str]]) -> None:
    head, *lines = (f"| {' | '.join(cells)} |" for cells in (heads, *rows))
    print("", title, "", head, "|---" * len(heads) + "|", *lines, sep="\n")


def print_comparisons(results: list[Comparison]) -> None:
    peers = ["DataLoader, no workers", "DataLoader, 2 workers"]
    rates, costs, pulls = [], [], []
    for each in results:
        name, ours = f"`{each.name}`", each.loaders["auto"]
        trainers = [*each.loaders.values(), *each.peers.values()]
        rates.append(
            [name, *map(spread, trainers), *(f"{rate(ours) / rate(runs):.1f}x" for runs in each.peers.values())]
        )
        seconds = [statistics.median(run.cpu_seconds_per_batch for run in runs) for runs in trainers]
        costs.append([name, *(f"{1e6 * cost:,.0f}" for cost in seconds)])
        sizes = [f"{size / MIB:.0f} MiB" for size in (each.pulls[0].memory, each.peak_memory)]
        decodes = f"{each.decodes:.2f}" if each.decodes else ""
        pulls.append([name, spread(each.pulls), f"{each.times_quicker_peer(each.pulls):.1f}x", *sizes, decodes])
    heads = ["Workload", "Loader, shared memory", "Loader, gRPC", *peers]
    print_table(
        "Samples a second in Python: the median, and the range of the rounds. Ratios are for shared memory.",
        [*heads, "Ratio to no workers", "Ratio to 2"],
        rates,
    )
    print_table("Microseconds of the trainer's own processor time to get a batch.", heads, costs)
    heads = ["Workload", "Samples a second", "Ratio", "`--memory`", "Peak resident", "Decodes a chunk an epoch"]
    print_table("`shardfeed pull` over gRPC. The ratio is to the quicker DataLoader.", heads, pulls)
