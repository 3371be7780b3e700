"""What the benchmark measures, and how it reports that."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

MIB = 1 << 20


@dataclass
class Run:
    samples_per_second: float
    cpu_seconds_per_gb: float | None = None  # Of the whole machine, for each GB of batches.
    peak_memory: int | None = None  # Of the whole machine.
    seconds_to_get_a_batch: float | None = None
    daemon_seconds_for_a_batch: float | None = None
    share_waited: float | None = None
    decodes_per_chunk: float | None = None
    daemon_memory: int | None = None


def script(name: str, *arguments: object, python: object = sys.executable) -> list[str]:
    return [str(word) for word in (python, "-W", "ignore", Path(__file__).with_name(name), *arguments)]


def run_script(name: str, *arguments: object, python: object = sys.executable, under: Sequence[str] = ()) -> Run:
    output = subprocess.check_output([*under, *script(name, *arguments, python=python)])
    return Run(**json.loads(output.splitlines()[-1]))


def median(runs: Sequence[Run], what: str) -> float:
    return float(statistics.median(getattr(run, what) for run in runs))


def rate(runs: Sequence[Run]) -> float:
    return median(runs, "samples_per_second")


def spread(runs: Sequence[Run]) -> str:
    rates = [run.samples_per_second for run in runs]
    return f"{rate(runs):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def markdown(title: str, heads: list[str], rows: list[list[str]]) -> str:
    head, *lines = (f"| {' | '.join(cells)} |" for cells in (heads, *rows))
    return "\n".join([title, "", head, "|---" * len(heads) + "|", *lines, ""])


@dataclass
class Target:
    case: str
    goal: str
    measured: str
    is_met: bool


@dataclass
class Report:
    setting: dict[str, Any]
    runs: dict[str, dict[str, list[Run]]] = field(default_factory=dict)  # By case and contender.
    tables: list[dict[str, Any]] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def table(self, title: str, heads: list[str], rows: list[list[str]]) -> None:
        self.tables.append({"title": title, "heads": heads, "rows": rows})
        print(markdown(title, heads, rows), flush=True)

    def at_least(self, case: str, what: str, goal: float, measured: float, form: str = "{:,.1f}x") -> None:
        shown = form.format(measured)
        if measured < goal and shown == form.format(goal):
            shown = f"just under {shown}"
        self.targets.append(Target(case, f"{form.format(goal)} {what}", shown, measured >= goal))

    def at_most(self, case: str, what: str, goal: float, measured: float, form: str = "{:,.1f}x") -> None:
        goal_text = f"at most {form.format(goal)} {what}"
        self.targets.append(Target(case, goal_text, form.format(measured), measured <= goal))

    def race(self, case: str, title: str, contenders: Mapping[str, Callable[[], Run]], rounds: int) -> None:
        """Runs them in turns."""
        runs: dict[str, list[Run]] = {name: [] for name in contenders}
        self.runs[case] = runs
        for _ in range(rounds):
            for name, contender in contenders.items():
                runs[name].append(contender())
        self.table(title, ["", f"`{case}`"], [[name, spread(each)] for name, each in runs.items()])

    def beat(self, case: str, peer: str, goal: float) -> None:
        """After a race, holds shardfeed against the quickest whose name starts with `peer`."""
        quickest = max(rate(each) for name, each in self.runs[case].items() if name.startswith(peer))
        self.at_least(f"`{case}`", peer, goal, rate(self.runs[case]["shardfeed"]) / quickest)

    def finish(self, folder: Path) -> None:
        rows = [[each.case, each.goal, each.measured, "" if each.is_met else "missed"] for each in self.targets]
        self.table("Targets.", ["Case", "Target", "Measured", ""], rows)
        (folder / "results.json").write_text(json.dumps(asdict(self), indent=1))
        (folder / "results.md").write_text("\n".join(markdown(**table) for table in self.tables))
