"""The rates of each workload, as bars."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from results import Run, rate


def draw(results: dict[str, dict[str, list[Run]]], path: Path) -> None:
    names = list(dict.fromkeys(name for runs in results.values() for name in runs))
    names.sort(key=lambda name: (not name.startswith("shardfeed"), name.startswith("Limit")))
    figure = Figure(figsize=(2.5 + 2.1 * len(results), 1 + 0.27 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    short = EngFormatter(sep="")
    for panel, (workload, runs) in zip(panels, results.items(), strict=True):
        for name, each in runs.items():
            place, rates = names.index(name), [run.samples_per_second for run in each]
            colour = {"shardfeed": "#1769aa", "Limit": "#d9d9d9"}.get(name.split()[0].strip(",:"), "#e39b3c")
            panel.barh(place, rate(each), color=colour)
            panel.hlines(place, min(rates), max(rates), color="black", linewidth=0.8)
            panel.text(max(rates), place, " " + short(float(f"{rate(each):.3g}")), va="center", fontsize=8)
        panel.set(title=workload, xticks=[], xlim=(0, 1.25 * panel.get_xlim()[1]))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.supxlabel("Samples a second: the median, and the range of the rounds", fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})
