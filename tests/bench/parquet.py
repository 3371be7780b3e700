"""Web text in Parquet beside Hugging Face's streaming mode, and the start of very many rows."""

import argparse
import gzip
import html
import json
import os
import re
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import daemon
from results import MIB, Report, Run, run_script
from workloads import ensure_workload

FILES, FILE_BYTES, BATCH_SIZE = 8, 32_000_000, 256
ALLOWANCE = 150 * MIB
PEER = "Hugging Face, streaming"


def prose() -> list[str]:
    """Paragraphs of English, from Debian's dict-gcide and python3.11-doc."""
    entries = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("ascii", "ignore")
    texts = re.sub(r"\[[^]]*\]|\\[^\\\n]*\\|[{}]", "", entries).split("\n\n")
    for page in sorted(Path("/usr/share/doc/python3.11/html").rglob("*.html")):
        texts += (html.unescape(re.sub("<.*?>", "", each)) for each in re.findall("(?s)<p>.*?</p>", page.read_text()))
    tidy = {" ".join(text.split()) for text in texts}
    return sorted(text for text in tidy if len(text) > 120 and len(re.findall("[^A-Za-z ]", text)) < len(text) / 8)


def write_web(folder: Path, random: np.random.Generator, scale: float) -> None:
    """As FineWeb is stored: snappy, in groups of 1,000 rows."""
    paragraphs = np.array(prose(), object)
    for number in range(FILES):
        documents: list[str] = []
        size = 0
        while size < FILE_BYTES * scale:
            documents.append("\n".join(random.choice(paragraphs, 1 + int(random.lognormal(2.1, 0.9)))))
            size += len(documents[-1])
        ids = [f"{number}/{row}" for row in range(len(documents))]
        table = pa.table({"text": documents, "id": ids, "score": random.random(len(ids))})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=1000, compression="snappy")


def report_web(args: argparse.Namespace, out: Report) -> None:
    os.environ.update(HF_HOME=str(args.folder / "hugging-face"), HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    data = ensure_workload(args.folder, "web", args.scale, write_web)
    steps = -(-sum(pq.read_metadata(path).num_rows for path in data.glob("*.parquet")) // BATCH_SIZE)
    timing = ["--seconds", args.seconds, "--warm-steps", steps, "--whole-steps", steps]

    def ours(memory: int) -> Run:
        with daemon.serving(args.programs, data, "--cache-dir", args.folder / "cache", "--memory", memory) as running:
            options = {"server": running.address, "fields": ["text"], "batch_size": BATCH_SIZE}
            return run_script("trainer.py", json.dumps({**options, "shuffle_bytes": memory // 3}), *timing)

    def peer(workers: int) -> Run:
        return run_script("parquet_peer.py", data, "--workers", workers, "--batch-size", BATCH_SIZE, *timing)

    decoded = int(FILES * FILE_BYTES * args.scale)
    contenders = {"shardfeed": partial(ours, decoded // 3), "shardfeed, all cached": partial(ours, 3 * decoded)}
    contenders |= {f"{PEER}, no workers": partial(peer, 0), f"{PEER}, 2 workers": partial(peer, 2)}
    out.race("web", "Documents a second from Parquet.", contenders, args.rounds)
    out.beat("web", PEER, 2.5)


def write_many_rows(rows: int, folder: Path, random: np.random.Generator, scale: float) -> None:
    count = max(1, int(rows * scale) // 4000)
    table = pa.table({"label": np.arange(count) // 1000, "text": pa.repeat("a", count)})
    pq.write_table(table, folder / "part-0.parquet", row_group_size=10_000)
    for number in range(1, 4000):
        shutil.copy(folder / "part-0.parquet", folder / f"part-{number}.parquet")


def report_starts(args: argparse.Namespace, out: Report) -> None:
    memory, table = 256 * MIB, []
    for power in (8, 9):
        data = ensure_workload(args.folder, f"rows_1e{power}", args.scale, partial(write_many_rows, 10**power))
        cache = args.folder / "parquet-cache"
        shutil.rmtree(cache, ignore_errors=True)
        seconds, peak = [], 0
        for _ in range(2):
            start = time.perf_counter()
            with daemon.serving(args.programs, data, "--cache-dir", cache, "--memory", memory) as running:
                running.pull("--steps", 1, "--shuffle-bytes", memory // 4)
                seconds.append(time.perf_counter() - start)
                peak = max(peak, running.peak_memory())
        case = f"10^{power} rows in 4,000 files"
        table.append([case, *(f"{each:.2f} s" for each in seconds), f"{peak / MIB:,.0f} MiB"])
        out.at_most(case, "to the first batch, once indexed", 2, seconds[1], "{:.1f} s")
        out.at_most(case, "of memory", (memory + ALLOWANCE) / MIB, peak / MIB, "{:,.0f} MiB")
    out.table("To the first batch from Parquet.", ["With", "First start", "With a cached index", "Peak memory"], table)
