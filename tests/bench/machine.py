"""What the whole machine uses, so that every process of a loader counts, and the kernel's work for it."""

import os
import platform
import re
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path


def busy_seconds() -> float:
    user, nice, system, _, _, interrupts, soft = map(int, Path("/proc/stat").read_text().split(maxsplit=8)[1:8])
    return (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK")


def seconds_of(process_id: int) -> float:
    """The processor time of all its threads."""
    user, system = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def evict(paths: list[Path]) -> None:
    """Takes files that nobody has mapped out of the page cache."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _memory(*kinds: str) -> int:
    text = Path("/proc/meminfo").read_text()
    return 1024 * sum(int(size) for size in re.findall(rf"^(?:{'|'.join(kinds)}): *(\d+)", text, re.MULTILINE))


class MemoryWatch:
    """The most private and shared memory in use, over that at the start. The page cache does not count."""

    def __init__(self) -> None:
        self.peak = 0
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=[_memory("AnonPages", "Shmem")])

    def __enter__(self) -> "MemoryWatch":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._has_ended.set()
        self._thread.join()

    def _watch(self, before: int) -> None:
        while not self._has_ended.wait(0.1):
            self.peak = max(self.peak, _memory("AnonPages", "Shmem") - before)


@cache
def with_loopback_only() -> list[str]:
    """What to put before a command to give it a network of its own; empty where that is not allowed."""
    words = ["unshare", "--net", "--map-root-user", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
    if subprocess.call([*words, "true"]) == 0:
        return words
    print("There are no network namespaces here, so peers that need one are left out.", file=sys.stderr)
    return []


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores ({model[1] if model else platform.machine()}), {_memory('MemTotal') / 2**30:.0f} GiB"
