"""Runs on three replicas that are killed and reloaded, while files are added and chunks damaged. See `./dev soak`."""

import collections
import os
import random
import signal
import time
from pathlib import Path

import h5py
import numpy as np

from growing import damage
from harness import Batch, free_ports, wait_until, write

SECONDS = float(os.environ.get("SHARDFEED_SOAK_MINUTES", "0.5")) * 60
RANKS, ROWS, CHUNK, MOST_FILES = 3, 48, 4, 40


class Run:
    """Its ranks take their steps together, and start again from their state if they are killed."""

    def __init__(self, soak, name, new_files):
        self.soak, self.name, self.new_files = soak, name, new_files
        self.state, self.epoch, self.seen, self.sizes = None, 0, [], []
        self.start()

    def start(self):
        self.launches = getattr(self, "launches", 0) + 1
        options = {"server": self.soak.address, "job": f"{self.name}-{self.launches}", "world_size": RANKS}
        options |= {"new_files": self.new_files, "resume": self.state, "epochs": 10**6, "batch_size": 8}
        options |= {"max_bad_samples": 10**4, "values": True, "slice": "x=0:2", "transport": "grpc", "pipesize": 4096}
        with (self.soak.lab.folder / f"{self.name}.log").open("a") as log:
            self.ranks = [self.soak.daemons[0].start_pull(rank=r, stderr=log, **options) for r in range(RANKS)]

    def restart(self):
        for process in self.ranks:
            process.kill()
            process.communicate()
            self.soak.lab.processes.remove(process)
        self.start()

    def step(self):
        lines = [process.stdout.readline() for process in self.ranks]
        assert all(lines), (self.soak.lab.folder / f"{self.name}.log").read_text()[-2000:]
        batches = [*map(Batch, lines)]
        (self.state,) = {batch.state for batch in batches}
        if batches[0].epoch != self.epoch:
            self.end_epoch()
            assert batches[0].epoch == self.epoch
        for batch in batches:
            assert batch["x"][: batch.valid].tolist() == [[n, n] for n in batch["n"][: batch.valid]]
            self.seen += batch["n"][: batch.valid].tolist()

    def end_epoch(self):
        files = {n // ROWS for n in self.seen}
        assert files == set(range(len(files)))
        assert len(self.seen) == len(set(self.seen))
        assert set(range(len(files) * ROWS)) - set(self.seen) <= self.soak.damaged
        self.epoch, self.seen, self.sizes = self.epoch + 1, [], [*self.sizes, len(files)]


class Soak:
    def __init__(self, lab, rng):
        self.lab, self.rng, self.random = lab, rng, random.Random(1)
        self.paths, self.damaged, self.events = [], set(), collections.Counter()
        self.add_file()
        self.daemons = [self.serve(f"127.0.0.1:{port}") for port in free_ports(3)]
        self.address = ",".join(daemon.address for daemon in self.daemons)

    def serve(self, address):
        cache = self.lab.folder / f"cache-{self.lab.started}"
        return self.lab.serve(self.lab.folder / "data", listen=address, cache_dir=cache)

    def add_file(self):
        """Its middle chunks lie outside the ends that a fingerprint covers. Its name sorts anywhere."""
        if len(self.paths) == MOST_FILES:
            return
        n = len(self.paths) * ROWS + np.arange(ROWS)
        x = self.rng.integers(0, 2**31, (ROWS, 2048), "int32")
        x[:, :2] = n[:, None]
        draft = write(self.lab.folder / "data" / "drafts" / "a.h5", {"chunks": (CHUNK, 2048), "compression": 1}, x=x)
        with h5py.File(draft, "a") as file:
            file["n"] = n
        self.paths.append(draft.rename(self.lab.folder / "data" / f"{self.rng.bytes(4).hex()}.h5"))

    def damage_chunk(self):
        """The daemons stand still, or they might see the file's time change and change back."""
        file, chunk = self.random.randrange(len(self.paths)), self.random.randrange(4, 8)
        for daemon in self.daemons:
            daemon.process.send_signal(signal.SIGSTOP)
            threads = Path(f"/proc/{daemon.process.pid}/task")
            wait_until(lambda at=threads: all(") T " in each.read_text() for each in at.glob("*/stat")), "it stands")
        damage(self.paths[file], "x", chunk)
        for daemon in self.daemons:
            daemon.process.send_signal(signal.SIGCONT)
        self.damaged |= {file * ROWS + chunk * CHUNK + row for row in range(CHUNK)}

    def reload_daemon(self):
        self.random.choice(self.daemons).process.send_signal(signal.SIGHUP)

    def replace_daemon(self):
        place = self.random.randrange(3)
        self.daemons[place].stop(signal.SIGKILL)
        self.daemons[place] = self.serve(self.daemons[place].address)


def test_no_epoch_mixes_versions_and_every_sound_sample_comes_once(lab, rng):
    soak = Soak(lab, rng)
    steady, *growing = runs = [Run(soak, "a", "never"), Run(soak, "b", "next-epoch"), Run(soak, "c", "next-epoch")]
    kinds = [soak.add_file, soak.damage_chunk, soak.reload_daemon, soak.replace_daemon, steady.restart]
    kinds.append(growing[0].restart)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end or len(soak.events) < 5 or any(len(set(run.sizes)) < 2 for run in growing):
        for run in runs * soak.random.randint(1, 12):
            run.step()
        disturb = soak.random.choice(kinds)
        soak.events[disturb.__name__] += 1
        disturb()
    print(f"\n{sum(run.epoch for run in runs):,} epochs of up to {len(soak.paths)} files; {dict(soak.events)}")
    assert set(steady.sizes) == {1}
