"""A trainer that only touches its batches. As a program, it takes them from shardfeed's Python loader."""

import argparse
import itertools
import json
import time
from collections.abc import Iterator
from typing import Any

import torch

import shardfeed.torch

Batch = dict[str, Any]


def consume(batches: Iterator[Batch], seconds: float, steps_per_epoch: int = 1) -> None:
    """Goes on for that long and to an epoch's end, then prints the rate and the processor time to get a batch."""
    torch.set_num_threads(1)
    steps, samples, getting, start = 0, 0, 0.0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or steps % steps_per_epoch:
        getting -= time.process_time()
        batch = next(batches)
        getting += time.process_time()
        for tensor in filter(torch.is_tensor, batch.values()):
            values = tensor.numpy().reshape(-1)
            values[:: 4096 // values.itemsize].sum()  # Each page.
        steps, samples = steps + 1, samples + len(tensor)
    print(json.dumps({"samples_per_second": samples / elapsed, "cpu_seconds_per_batch": getting / steps}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", type=json.loads, help="the loader's keywords")
    parser.add_argument("--seconds", type=float, required=True)
    args = parser.parse_args()
    with shardfeed.torch.Loader(**args.options) as loader:
        consume((batch for _ in itertools.count() for batch in loader), args.seconds, len(loader))


if __name__ == "__main__":
    main()
