"""A daemon to measure."""

import json
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Daemon:
    programs: Path
    process: "subprocess.Popen[str]"
    address: str

    def pull(self, *flags: object, rank: int = 0, world_size: int = 1) -> str:
        command = [self.programs / "shardfeed", "pull", "default", "--server", self.address, "--transport", "grpc"]
        place = ["--rank", rank, "--world-size", world_size]
        return subprocess.check_output([str(word) for word in (*command, *place, *flags)], text=True)

    def count_steps(self, *flags: object) -> int:
        command = [self.programs / "shardfeed", "pull", "default", "--server", self.address, "--count-steps", *flags]
        said = subprocess.check_output([*map(str, command), "--steps=0"], stderr=subprocess.STDOUT, text=True)
        return int(said.partition("the epoch has ")[2].split()[0].replace(",", ""))

    def dataset(self) -> dict[str, Any]:
        dataset: dict[str, Any] = self.admin("ListDatasets")["datasets"][0]
        return dataset

    def status(self) -> dict[str, Any]:
        return self.admin("GetStatus")

    def admin(self, method: str) -> dict[str, Any]:
        """Its keys are in lower case with no underscores, since grpcurl's versions differ in style."""
        text = subprocess.check_output(["grpcurl", "-plaintext", self.address, f"shardfeed.v1.Admin/{method}"])
        answer: dict[str, Any] = json.loads(
            text, object_hook=lambda found: {key.replace("_", "").lower(): value for key, value in found.items()}
        )
        return answer

    def peak_memory(self) -> int:
        return peak_memory(self.process.pid)

    @contextmanager
    def watching_own_memory(self) -> Iterator[list[int]]:
        """Its resident bytes every few milliseconds, without the pages of mapped files."""
        sizes: list[int] = []
        done = threading.Event()

        def watch() -> None:
            while not (sizes and done.wait(0.005)):
                status = Path(f"/proc/{self.process.pid}/status").read_text()
                sizes.append(1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield sizes
        finally:
            done.set()
            watcher.join()


def peak_memory(process_id: int) -> int:
    """The most bytes that a process has had resident; 0 once it has ended."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process_id}/status").read_text())
    except OSError:
        return 0
    return 1024 * int(found[1]) if found else 0


def start(programs: Path, *arguments: object) -> "subprocess.Popen[str]":
    command = [str(word) for word in (programs / "shardfeed-server", *arguments, "--listen", "127.0.0.1:0")]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@contextmanager
def ready(programs: Path, process: "subprocess.Popen[str]") -> Iterator[Daemon]:
    """Waits for a started daemon, and stops it afterwards."""
    with process:
        try:
            assert process.stdout is not None
            if not (line := process.stdout.readline()):
                raise SystemExit(process.communicate()[1])
            yield Daemon(programs, process, line.split()[-1])
        finally:
            process.terminate()


Serving = AbstractContextManager[Daemon]


def serving(programs: Path, *arguments: object) -> Serving:
    return ready(programs, start(programs, *arguments))
