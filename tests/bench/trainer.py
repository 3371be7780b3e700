"""Feeds the consumer from shardfeed's Python loader."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import torch

import consumer
import shardfeed.torch
from workloads import Data


def check(batches: Iterator[shardfeed.Batch], data: Data) -> None:
    """Compares a few batches with what h5py reads."""
    files = [h5py.File(path) for path in data.paths]
    for batch in islice(batches, 3):
        for place, sample in list(enumerate(batch.ids.tolist()))[::8]:
            for field, expected in data.read(files[sample // data.in_a_file], sample).items():
                served = batch[field][place].numpy().ravel()
                if not np.array_equal(served, np.pad(np.ravel(expected), (0, served.size - np.size(expected)))):
                    raise SystemExit(f"{data.name}: {field} of sample {sample} differs from what h5py reads")


def main() -> None:
    parser = consumer.parser(__doc__)
    parser.add_argument("options", type=json.loads, help="the loader's keywords")
    parser.add_argument("--ranks", type=int, default=1, help="take from this many in turn")
    parser.add_argument("--check", type=Path, help="the workload's folder, to check batches after the timing")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with ExitStack() as stack:
        ranks = [
            consumer.endless(
                stack.enter_context(shardfeed.torch.Loader(rank=rank, world_size=args.ranks, **args.options))
            )
            for rank in range(args.ranks)
        ]
        batches = ranks[0] if args.ranks == 1 else map(next, consumer.endless(ranks))
        consumer.consume(batches, args)
        if args.check:
            check(batches, Data(args.check))


if __name__ == "__main__":
    main()
