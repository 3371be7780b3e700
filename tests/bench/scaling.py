"""How the start's time and memory grow with the files, the samples and the streams."""

import argparse
import select
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import daemon
import machine
import shardfeed
from results import MIB, Report
from workloads import Data, ensure, write_files, write_objects


@dataclass
class Start:
    seconds: float
    memory: int
    cached_seconds: float | None = None


def helpers_of(process_id: int) -> list[int]:
    """Found by their parent, since not every kernel lists a process's children."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == process_id:
                found.append(int(path.parent.name))
    return found


def index(args: argparse.Namespace, write: Callable[[Path, int], None], settings: str, count: int) -> Start:
    """Until the daemon is ready. The memory is its peak and its largest helper's."""
    data = ensure(args.folder / f"{write.__name__.removeprefix('write_')}-{count}", lambda path: write(path, count))
    config, cache = args.folder / "scaling.toml", args.folder / "scaling-cache"
    config.write_text(f'[dataset.default]\nfiles = ["{data.name}"]\n{settings}\n')
    shutil.rmtree(cache, ignore_errors=True)
    seconds, daemon_bytes, helper_bytes = [], 0, 0
    for _ in ("first", "cached"):
        start = time.perf_counter()
        process = daemon.start(args.programs, "--config", config, "--cache-dir", cache)
        assert process.stdout is not None
        while not select.select([process.stdout], [], [], 0.05)[0]:
            helper_bytes = max([helper_bytes, *map(daemon.peak_memory, helpers_of(process.pid))])
        with daemon.ready(args.programs, process) as running:
            seconds.append(time.perf_counter() - start)
            daemon_bytes = max(daemon_bytes, running.peak_memory())
            if int(running.dataset()["schema"]["samples"]) != count:
                raise SystemExit("the daemon found the wrong number of samples")
    return Start(seconds[0], daemon_bytes + helper_bytes, seconds[1])


def open_streams(args: argparse.Namespace, count: int) -> Start:
    """Until each rank has a batch, one after the other. The memory is the daemon's and the clients'."""
    data = Data.ensure(args.folder, "records", args.scale)
    with (
        machine.MemoryWatch() as watch,
        daemon.serving(args.programs, data.folder, "--cache-dir", args.folder / "cache") as running,
        ExitStack() as stack,
    ):
        start, passes = time.perf_counter(), []
        for rank in range(count):
            loader = shardfeed.Loader(server=running.address, rank=rank, world_size=count, batch_size=data.batch_size)
            passes.append(iter(stack.enter_context(loader)))
            next(passes[-1])
        seconds = time.perf_counter() - start
        time.sleep(0.5)  # For their queues to fill, and the watch to see it.
    return Start(seconds, watch.peak)


def report(args: argparse.Namespace, out: Report) -> None:
    cases: dict[str, tuple[Callable[[int], Start], int]] = {
        "files": (partial(index, args, write_files, ""), int(1000 * args.scale)),
        "samples": (partial(index, args, write_objects, 'objects = "item_*"'), int(100_000 * args.scale)),
        "streams": (partial(open_streams, args), 25),
    }
    rows = []
    for what, (measure, count) in cases.items():
        rounds = [(measure(count), measure(10 * count)) for _ in range(args.rounds)]
        few, many = (sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True))
        for run, number in (few, count), (many, 10 * count):
            cached = "" if run.cached_seconds is None else f"{run.cached_seconds:.2f} s"
            rows.append([f"{number:,} {what}", f"{run.seconds:.2f} s", cached, f"{run.memory / MIB:,.0f} MiB"])
        out.at_most(f"Ten times the {what}", "the time to start", 10, many.seconds / few.seconds)
        out.at_most(f"Ten times the {what}", "the memory", 10, many.memory / few.memory)
    out.table("Starting.", ["With", "First start", "With a cached index", "Peak memory"], rows)
