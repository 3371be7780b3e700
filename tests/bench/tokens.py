"""Raw web text to packed tokens, beside Hugging Face's streaming mode and Zephon."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import daemon
import shardfeed
from parquet import write_web
from results import Report, Run, rate, run_script, script, spread
from tokens_peer import END, GPT2, ROW, ROWS
from workloads import ensure_workload

PACKED: dict[str, Any] = {"fields": ["text"], "tokenize": "text", "pack": ROW, "end_token": END, "overlong": "split"}


def serving(args: argparse.Namespace, *arguments: object) -> daemon.Serving:
    flags = ["--tokenizer", GPT2, "--cache-dir", args.folder / "cache", "--memory", "2G"]
    return daemon.serving(args.programs, *arguments, *flags)


def count_steps(args: argparse.Namespace, data: Path) -> int:
    with serving(args, data) as running, shardfeed.Loader(server=running.address, batch_size=ROWS, **PACKED) as loader:
        return len(loader)


def report_rates(args: argparse.Namespace, data: Path, steps: int, out: Report) -> None:
    def ours() -> Run:
        """A whole epoch of a new daemon, so that nothing is tokenised outside the timing but the first span."""
        with serving(args, data) as running:
            options = {"server": running.address, "batch_size": ROWS, **PACKED}
            return run_script("trainer.py", json.dumps(options), "--whole-steps", steps)

    def peer(way: str, python: object = sys.executable) -> Run:
        timing = ["--seconds", max(8, args.seconds)]
        return run_script("tokens_peer.py", data, "--way", way, *timing, python=python)

    contenders: dict[str, Callable[[], Run]] = {
        "shardfeed": ours,
        "Hugging Face, streaming": partial(peer, "streaming"),
        "Zephon": partial(peer, "zephon", args.peers / "zephon/bin/python"),
    }
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(args.rounds):
        for name, contender in contenders.items():
            runs[name].append(Run(contender().samples_per_second * ROW))
    out.runs["web_tokens"] = runs
    out.table("Packed tokens a second.", ["", "`web`"], [[name, spread(each)] for name, each in runs.items()])
    for name in list(contenders)[1:]:
        out.at_least("`web`, tokenised", name, 15, rate(runs["shardfeed"]) / rate(runs[name]))


def report_libraries(args: argparse.Namespace, data: Path, out: Report) -> None:
    """How much of the ratio is the library's version."""
    command = script("tokens_library.py", next(data.glob("*.parquet")), GPT2)
    theirs, ours = (
        json.loads(subprocess.check_output([*command, *more]))
        for more in ([], [args.programs.parent / "lib/shardfeed/tokens/packages"])
    )
    rows = [
        [each["version"], f"{each['rate']:,.0f}", f"{each['rate'] / theirs['rate']:.1f}x"] for each in (theirs, ours)
    ]
    out.table("The library alone, on one core.", ["`tokenizers`", "Tokens a second", ""], rows)


def report_starts(args: argparse.Namespace, data: Path, steps: int, out: Report) -> None:
    late = {"batch_size": ROWS, "skip_steps": steps * 99 // 100, **PACKED}
    with serving(args, data) as running, shardfeed.Loader(server=running.address, **late) as loader:
        state = next(iter(loader)).state
    for case, resume in ("from the start", None), ("resumed at 99%", state):
        seconds = []
        for _ in range(args.rounds):
            began = time.perf_counter()
            with (
                serving(args, data) as running,
                shardfeed.Loader(server=running.address, batch_size=ROWS, resume=resume, **PACKED) as loader,
            ):
                next(iter(loader))
                seconds.append(time.perf_counter() - began)
        out.at_most("`web`, tokenised", f"to the first batch, {case}", 3, float(np.median(seconds)), "{:.1f} s")


def write_short(web: Path, folder: Path, random: np.random.Generator, scale: float) -> None:
    """Each paragraph is a document, so they are far shorter than those of `web`."""
    texts = pq.read_table(web / "part-0.parquet")["text"].to_pylist()
    table = pa.table({"text": [line for text in texts for line in text.splitlines()]})
    pq.write_table(table, folder / "part-0.parquet", row_group_size=10_000)


def report_shares(args: argparse.Namespace, data: Path, out: Report) -> None:
    sources = {"web": data, "short": ensure_workload(args.folder, "web_short", args.scale, partial(write_short, data))}
    config = args.folder / "web_tokens.toml"
    config.write_text("".join(f'dataset.{name}.files = "{path.absolute()}"\n' for name, path in sources.items()))
    options: dict[str, Any] = {
        "mix": {"web": 3, "short": 1},
        "mix_by": "tokens",
        "tokenize": "text",
        "max_tokens": 1 << 17,
    }
    with serving(args, "--config", config) as running, shardfeed.Loader(server=running.address, **options) as loader:
        tokens = sum(np.bincount(batch.sources, batch["text_lengths"], 2) for batch in loader)
    off = 100 * abs(float(np.asarray(tokens)[1] / np.sum(tokens)) - 0.75)
    out.at_most("`web=3,short=1`, by tokens", "off its share", 1, off, "{:.2f} points")


def report(args: argparse.Namespace, out: Report) -> None:
    os.environ.update(HF_HOME=str(args.folder / "hugging-face"), HF_HUB_OFFLINE="0", HF_HUB_DISABLE_TELEMETRY="1")
    data = ensure_workload(args.folder, "web", args.scale, write_web)
    steps = count_steps(args, data)
    report_rates(args, data, steps, out)
    report_libraries(args, data, out)
    report_starts(args, data, steps, out)
    report_shares(args, data, out)
