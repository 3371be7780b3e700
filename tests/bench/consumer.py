"""The stand-in for a trainer that every loader feeds. It needs only numpy."""

import argparse
import itertools
import json
import math
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import machine

Batch = Mapping[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--seconds", type=float, default=0, help="the least to time")
    made.add_argument("--whole-steps", type=int, default=1, help="time a multiple of this many steps")
    made.add_argument("--warm-steps", type=int, default=1, help="take this many before the timing")
    made.add_argument("--most-warm-seconds", type=float, default=math.inf, help="but stop those after this long")
    made.add_argument("--step-seconds", type=float, default=0, help="sleep this long in each step, as for a GPU")
    made.add_argument("--on-cue", action="store_true", help="print a line and wait for one, before and after")
    made.add_argument("--daemon", type=int, help="a process whose time for each batch to report")
    return made


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return (batch for _ in itertools.count() for batch in loader)


def touch(batch: Batch) -> tuple[int, int]:
    """Reads from each page, and returns the samples and the bytes."""
    samples = size = 0
    for tensor in batch.values():
        if hasattr(tensor, "numpy"):
            values = tensor.numpy()
            values.reshape(-1)[:: 4096 // values.itemsize].tobytes()
            samples, size = samples or len(values), size + values.nbytes
        elif not samples and isinstance(tensor, list) and tensor and isinstance(tensor[0], str):
            samples, size = len(tensor), size + sum(map(len, tensor))
    return samples, size


def consume(batches: Iterator[Batch], args: argparse.Namespace) -> None:
    """Prints what results.Run holds."""
    if args.on_cue:
        print(flush=True)
        sys.stdin.readline()
    warm_until = time.perf_counter() + args.most_warm_seconds
    for _ in range(args.warm_steps):
        touch(next(batches))
        if args.step_seconds:  # Or the timing would begin with nothing read ahead.
            time.sleep(args.step_seconds)
        if time.perf_counter() > warm_until:
            break
    steps = samples = size = 0
    getting = waiting = 0.0
    served = machine.seconds_of(args.daemon) if args.daemon else 0
    busy, start = machine.busy_seconds(), time.perf_counter()
    while not steps or time.perf_counter() - start < args.seconds or steps % args.whole_steps:
        if args.step_seconds:
            began, used = time.perf_counter(), time.thread_time()
            batch = next(batches)
            used = time.thread_time() - used
            getting, waiting = getting + used, waiting + time.perf_counter() - began - used
        else:
            batch = next(batches)
        more_samples, more_bytes = touch(batch)
        steps, samples, size = steps + 1, samples + more_samples, size + more_bytes
        if args.step_seconds:
            time.sleep(max(0, began + args.step_seconds - time.perf_counter()))
    elapsed = time.perf_counter() - start
    run = {"samples_per_second": samples / elapsed, "cpu_seconds_per_gb": (machine.busy_seconds() - busy) * 1e9 / size}
    if args.step_seconds:
        run |= {"seconds_to_get_a_batch": getting / steps, "share_waited": waiting / elapsed}
    if args.daemon:
        run["daemon_seconds_for_a_batch"] = (machine.seconds_of(args.daemon) - served) / steps
    print(json.dumps(run), flush=True)
    if args.on_cue:
        sys.stdin.readline()
