"""How one stream, and eight ranks' streams, scale with the cores that the daemon and its clients may use."""

import argparse
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import daemon
from results import Report, Run, rate
from workloads import Data, ensure

WORKLOADS = ("tokens", "images_gzip", "images")
STREAMS = (1, 8)
WARM_STEPS = 10


def core_counts() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


@contextmanager
def confined_to(cores: int) -> Iterator[None]:
    """For the processes that are started within it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def enlarged(data: Data) -> Data:
    """Copies of compressed files, so that a budget that suits the machine holds only a third of their samples."""
    if not data.is_compressed:
        return data
    copies = max(4, core_counts()[-1] // 2)

    def write(folder: Path) -> None:
        for number in range(copies):
            for path in data.paths:
                shutil.copyfile(path, folder / f"{number}-{path.name}")

    return Data(ensure(data.folder.with_name(f"{data.folder.name}x{copies}"), write))


def samples_sent(address: str) -> float:
    with closing(HTTPConnection(address)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    return sum(map(float, re.findall(r"^shardfeed_samples_total\S* (\S+)", page, re.MULTILINE)))


def measure(args: argparse.Namespace, data: Data, streams: int, cores: int) -> Run:
    """By the daemon's count, once the ranks are under way."""
    flags = ["--memory", max(data.decoded_bytes // 3, 256 << 20), "--cache-dir", args.folder / "cache"]
    with ExitStack() as stack:
        with confined_to(cores):
            running = stack.enter_context(daemon.serving(args.programs, data.folder, *flags, "--metrics=127.0.0.1:0"))
            command = [args.programs / "shardfeed", "pull", "default", "--server", running.address, "--epochs=100000"]
            command += [f"--world-size={streams}", f"--batch-size={data.batch_size}", "--shuffle-bytes=16M"]
            ranks = [
                stack.enter_context(subprocess.Popen([*command, f"--rank={rank}"], stderr=subprocess.PIPE))
                for rank in range(streams)
            ]
        for rank in ranks:
            stack.callback(rank.kill)
        metrics = next(line for line in running.process.stderr or [] if "metrics on" in line).split("/")[2]
        while samples_sent(metrics) < WARM_STEPS * streams * data.batch_size and ranks[0].poll() is None:
            time.sleep(0.05)
        before, start = samples_sent(metrics), time.perf_counter()
        time.sleep(args.seconds)
        run = Run((samples_sent(metrics) - before) / (time.perf_counter() - start))
        for rank in ranks:
            if rank.poll() is not None:
                raise SystemExit(rank.communicate()[1].decode())
        return run


def report(args: argparse.Namespace, out: Report) -> None:
    heads = ["", *(f"{cores} core{'s' * (cores > 1)}" for cores in core_counts())]
    for name in WORKLOADS:
        data, rows = enlarged(Data.ensure(args.folder, name, args.scale)), []
        for streams in STREAMS:
            rounds = [[measure(args, data, streams, cores) for cores in core_counts()] for _ in range(args.rounds)]
            rates = [rate(runs) for runs in zip(*rounds, strict=True)]
            cells = (f"{each:,.0f} ({each / rates[0]:.1f}x)" for each in rates)
            rows.append([f"{streams} stream{'s' * (streams > 1)}", *cells])
        out.table(f"Samples a second of `{name}`, by the cores of the daemon and its clients.", heads, rows)
