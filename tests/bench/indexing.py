"""The time and memory to index one file of many objects."""

import select
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import daemon
from workloads import ensure, write_objects


@dataclass
class Indexing:
    objects: int
    seconds: float
    cached_seconds: float
    daemon_bytes: int
    helper_bytes: int


def helpers_of(process_id: int) -> list[int]:
    """Found by their parent, since not every kernel lists a process's children."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == process_id:
                found.append(int(path.parent.name))
    return found


def measure(programs: Path, folder: Path, objects: int) -> Indexing:
    data = ensure(folder / f"objects-{objects}", lambda path: write_objects(path, objects))
    config, cache = folder / "objects.toml", folder / "objects-cache"
    config.write_text(f'[dataset.default]\nfiles = ["{data.name}"]\nobjects = "item_*"\n')
    shutil.rmtree(cache, ignore_errors=True)
    seconds, daemon_bytes, helper_bytes = [], 0, 0
    for _ in ("first", "cached"):
        start = time.perf_counter()
        process = daemon.start(programs, "--config", config, "--cache-dir", cache)
        assert process.stdout is not None
        while not select.select([process.stdout], [], [], 0.02)[0]:
            helper_bytes = max([helper_bytes, *map(daemon.peak_memory, helpers_of(process.pid))])
        with daemon.ready(programs, process) as running:
            seconds.append(time.perf_counter() - start)
            daemon_bytes = max(daemon_bytes, running.peak_memory())
            if int(running.dataset()["schema"]["samples"]) != objects:
                raise SystemExit("the daemon found the wrong number of objects")
    return Indexing(objects, seconds[0], seconds[1], daemon_bytes, helper_bytes)
