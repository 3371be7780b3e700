"""256 streams on three replicas, while daemons and clients are killed, stopped and reloaded. See `./dev soak`."""

import collections
import json
import os
import random
import signal
import time
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness import CLIENT, free_ports, wait_until, words, write
from site_kit import count_of, dataset_tables, replace, running, secret, write_tokens

SECONDS = float(os.environ.get("SHARDFEED_SOAK_MINUTES", "1")) * 60
JOBS, RANKS, WORKERS, BATCH = 8, 16, 2, 8
SAMPLES = 2048 if SECONDS <= 60 else 8192  # Those outgrow the cache.
STEPS = SAMPLES // (RANKS * BATCH)
MEMORY = 512 * 2**20
TICK = 0.25  # Each trainer takes a batch this often.
BUFFERED = 120  # More batches than a client and its pipe hold.


POOLED_THREADS = 12 + 4 * os.cpu_count()  # Two executors of up to twice the cores each, and a few for timers and calls.


def thread_names(daemon):
    names = collections.Counter()
    for path in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        with suppress(OSError):
            names[(path / "comm").read_text().strip()] += 1
    return names


class Trainer:
    """One stream, which is started again from its last state if it is killed."""

    def __init__(self, soak, job, rank, worker):
        self.soak, self.job, self.rank, self.worker = soak, job, rank, worker
        self.taken, self.state = 0, None
        self.log = soak.lab.folder / f"client-{job}-{rank}-{worker}.log"
        self.start()

    def start(self):
        place = {"rank": self.rank, "world_size": RANKS, "worker_id": self.worker, "num_workers": WORKERS}
        origin = {"resume": self.state, "skip_steps": WORKERS - 1 - self.worker} if self.state else {}
        command = words(
            CLIENT, "pull", "default", server=self.soak.address, json=True, job=f"job-{self.job}", seed=self.job,
            batch_size=BATCH, epochs=10**6, transport=["auto", "grpc"][self.job % 2], connect_timeout=60,
            **place, **origin, **self.soak.access,
        )  # fmt: skip
        with self.log.open("a") as log:
            self.process = self.soak.lab.start(command, stderr=log, pipesize=4096)
        os.set_blocking(self.process.stdout.fileno(), False)
        self.unread = b""

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.soak.lab.processes.remove(self.process)

    def take(self):
        if b"\n" not in self.unread:
            try:
                more = os.read(self.process.stdout.fileno(), 512)
            except BlockingIOError:
                return
            assert more, self.log.read_text()
            self.unread += more
        if b"\n" not in self.unread:
            return
        line, self.unread = self.unread.split(b"\n", 1)
        batch = json.loads(line)
        epoch, step = divmod(self.worker + self.taken * WORKERS, STEPS)
        ids = self.soak.orders[self.job][epoch][step * RANKS * BATCH + self.rank :: RANKS][:BATCH]
        assert (batch["epoch"], batch["step"], batch["ids"]) == (epoch, step, ids), self.log
        assert batch["fields"]["x"]["crc32"] == zlib.crc32(self.soak.values[ids]), self.log
        self.taken, self.state = self.taken + 1, batch["state"]


class Soak:
    def __init__(self, lab, authority, rng):
        self.lab, self.random = lab, random.Random(1)
        self.values = rng.integers(0, 256, (SAMPLES, 128), dtype="uint8").repeat(256, axis=1)
        self.data = write(lab.folder / "data.h5", {"chunks": (4, 32768), "compression": "gzip"}, x=self.values)
        self.tables = dataset_tables(default=self.data) + 'shuffle_bytes = "16M"\n'
        self.config = replace(lab.folder / "c.toml", self.tables)
        reference = lab.serve(config=self.config)
        epochs = int((SECONDS + 400) / TICK * WORKERS / STEPS) + 1
        whole = {"values": False, "batch_size": SAMPLES, "epochs": epochs, "slice": "x=0:1"}
        self.orders = [[batch.ids for batch in reference.pull(seed=job, **whole)] for job in range(JOBS)]
        reference.stop()

        tokens = write_tokens(lab.folder / "tokens.toml", admin="*")
        self.settings = {"memory": MEMORY, "tokens": tokens, "client_timeout_seconds": 9, **authority.issue("server")}
        self.access = {"token": secret("admin"), "tls_ca": authority.path}
        self.daemons = [self.serve(f"127.0.0.1:{port}") for port in free_ports(3)]
        self.address = ",".join(daemon.address for daemon in self.daemons)
        self.trainers, self.due, self.peak = [], [], 0
        self.events = collections.Counter()
        self.is_disturbed = False

    def serve(self, address):
        daemon = self.lab.serve(config=self.config, listen=address, **self.settings)
        daemon.access = self.access
        return daemon

    def later(self, least, most, action):
        self.due.append((time.monotonic() + self.random.uniform(least, most), action))

    def mend(self, action):
        action()
        self.is_disturbed = False

    def end_daemon(self, how):
        place = self.random.choice([1, 2])  # The first lives on, so that its leaks would add up.
        daemon = self.daemons[place]
        self.peak = max(self.peak, daemon.peak_memory())
        assert daemon.stop(how) == (0 if how == signal.SIGTERM else -how)
        self.later(0, 8, lambda: self.mend(lambda: self.daemons.__setitem__(place, self.serve(daemon.address))))

    def disturb(self):
        kinds = ["client killed", "client stopped", "SIGHUP", "configuration changed"]
        kind = self.random.choice(
            kinds + ([] if self.is_disturbed else ["daemon killed", "daemon ended", "daemon stopped"])
        )
        self.events[kind] += 1
        self.is_disturbed |= kind.startswith("daemon")
        trainer, daemon = self.random.choice(self.trainers), self.random.choice(self.daemons).process
        if kind == "client killed":
            trainer.kill()
            trainer.start()
        elif kind == "client stopped":
            process = trainer.process
            process.send_signal(signal.SIGSTOP)
            self.later(1, 15, lambda: process.send_signal(signal.SIGCONT))
        elif kind == "SIGHUP":
            daemon.send_signal(signal.SIGHUP)
        elif kind == "configuration changed":
            extra = dataset_tables(**{f"extra{self.events[kind]}": self.data})
            replace(self.config, self.tables + self.random.choice([extra, "nonsense"]))
            self.later(2, 2, lambda: replace(self.config, self.tables))
        elif kind == "daemon stopped":
            daemon.send_signal(signal.SIGSTOP)
            self.later(1, 15, lambda: self.mend(lambda: daemon.send_signal(signal.SIGCONT)))
        else:
            self.end_daemon(signal.SIGKILL if kind == "daemon killed" else signal.SIGTERM)

    def tick(self):
        end = time.monotonic() + TICK
        for trainer in self.trainers:
            trainer.take()
        for entry in [entry for entry in self.due if entry[0] <= time.monotonic()]:
            self.due.remove(entry)
            if "nonsense" in self.config.read_text():  # No daemon could start with it.
                replace(self.config, self.tables)
            entry[1]()
        time.sleep(max(0, end - time.monotonic()))

    def holdings(self):
        """Its descriptors and its own threads. gRPC names its pools' threads, and keeps some that it has started."""
        names = thread_names(self.daemons[0])
        return count_of(self.daemons[0], "fd"), names["shardfeed-serve"]


@pytest.mark.unsanitized
def test_no_batch_is_wrong_lost_or_repeated_and_nothing_leaks(lab, authority, rng):
    soak = Soak(lab, authority, rng)
    survivor = soak.daemons[0]
    unused = soak.holdings()
    survivor.pull(values=False, steps=1)
    wait_until(lambda: soak.holdings()[0] <= unused[0] + 1, "it holds only the data file")
    at_first = unused[0] + 1, soak.holdings()[1]
    threads_at_first = thread_names(survivor)
    soak.trainers = [Trainer(soak, *place) for place in np.ndindex(JOBS, RANKS, WORKERS)]
    wait_until(lambda: soak.tick() or all(trainer.taken for trainer in soak.trainers), "all have begun")

    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        if soak.random.random() < TICK / 1.5:
            soak.disturb()
        soak.tick()

    def is_whole():
        soak.tick()
        return not soak.due and len({stream for daemon in soak.daemons for stream in running(daemon)}) == 256

    wait_until(is_whole, "all have a daemon again")
    marks = {trainer: trainer.taken for trainer in soak.trainers}

    def all_go_on(count):
        behind = [trainer for trainer, mark in marks.items() if trainer.taken < mark + count]
        for trainer in behind * 10:
            trainer.take()
        return not behind

    for count in range(20, BUFFERED + 1, 20):  # In stages, so that a slow machine is not taken for a stall.
        wait_until(partial(all_go_on, count), "each stream has gone on past what it had buffered")
    taken = [trainer.taken for trainer in soak.trainers]
    for trainer in soak.trainers:
        trainer.kill()
    wait_until(lambda: all(each.admin("GetStatus")["reserved_bytes"] == "0" for each in soak.daemons), "memory is free")
    try:
        wait_until(lambda: soak.holdings()[0] <= at_first[0] and soak.holdings()[1] == at_first[1], "all is returned")
        wait_until(lambda: thread_names(survivor).total() <= at_first[1] + POOLED_THREADS, "gRPC's pools have shrunk")
    finally:
        print(f"\nthreads {threads_at_first}, then {thread_names(survivor)}; holding {soak.holdings()}")
    peak = max(soak.peak, *(daemon.peak_memory() for daemon in soak.daemons))
    print(f"\n{sum(taken):,} batches checked, at least {min(taken):,} a stream; {dict(soak.events)}")
    print(
        f"peak {peak / 2**20:.0f} MiB of {MEMORY // 2**20}; descriptors and threads {at_first}, then {soak.holdings()}"
    )
    assert peak <= MEMORY + 100 * 2**20
