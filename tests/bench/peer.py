"""Times PyTorch's DataLoader with h5py, tuned for each workload as well as we know how."""

import argparse
import itertools
import json
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from trainer import Batch, consume


class ShuffledFiles(IterableDataset[list[Batch]]):
    """For rows that share chunks: a worker decodes a whole file, shuffles within it, and hands over all its batches."""

    def __init__(self, paths: list[Path], batch_size: int) -> None:
        self.paths, self.batch_size = paths, batch_size

    def __iter__(self) -> Iterator[list[Batch]]:
        worker = get_worker_info()
        for path in self.paths if worker is None else self.paths[worker.id :: worker.num_workers]:
            with h5py.File(path) as file:
                order = np.random.permutation(len(file["input_ids"]))
                parts = {name: torch.split(torch.from_numpy(file[name][()][order]), self.batch_size) for name in file}
            yield [dict(zip(parts, tensors, strict=True)) for tensors in zip(*parts.values(), strict=True)]


class FilledBatches:
    """For rows that can be read alone: each batch is filled in place, through a memory map where that works."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        with h5py.File(paths[0]) as file:
            self.in_a_file = len(next(iter(file.values())))

    @cached_property
    def files(self) -> list[dict[str, Any]]:
        def opened(path: Path, array: h5py.Dataset) -> Any:
            return (
                array
                if array.chunks
                else np.asarray(np.memmap(path, array.dtype, "r", array.id.get_offset(), array.shape))
            )

        return [{name: opened(path, array) for name, array in h5py.File(path).items()} for path in self.paths]

    def __len__(self) -> int:
        return self.in_a_file * len(self.paths)

    def __getitems__(self, indexes: list[int]) -> Batch:
        batch, files = {}, self.files
        places = [divmod(index, self.in_a_file) for index in indexes]
        for name, first in files[0].items():
            values = np.empty((len(indexes), *first.shape[1:]), first.dtype)
            for place, (file, row) in enumerate(places):
                values[place] = files[file][name][row]
            batch[name] = torch.from_numpy(values)
        return batch


class PaddedRecords:
    """For seqp's files, where nothing is quicker than reading each array by name."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        with h5py.File(paths[0]) as file:
            self.in_a_file = len(json.loads(file["lengths"][0]))

    @cached_property
    def files(self) -> list[h5py.File]:
        return [h5py.File(path) for path in self.paths]

    def __len__(self) -> int:
        return self.in_a_file * len(self.paths)

    def __getitems__(self, indexes: list[int]) -> Batch:
        def padded(field: str) -> Any:
            rows = [torch.from_numpy(self.files[i // self.in_a_file][f"{i}:{field}"][()]) for i in indexes]
            return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)

        return {field: padded(field) for field in ("src", "tgt")}


def as_it_is(batch: Any) -> Any:
    return batch


def endless_batches(workload: str, paths: list[Path], batch_size: int, workers: int) -> Iterable[Batch]:
    options: dict[str, Any] = {"num_workers": workers, "persistent_workers": workers > 0, "collate_fn": as_it_is}
    if workload == "tokens":
        files = DataLoader(ShuffledFiles(paths, batch_size), batch_size=None, **options)
        return (batch for _ in itertools.count() for batches in files for batch in batches)
    samples: Any = PaddedRecords(paths) if workload == "records" else FilledBatches(paths)
    loader = DataLoader(samples, batch_size, shuffle=True, **options)
    return (batch for _ in itertools.count() for batch in loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    args = parser.parse_args()
    batches = iter(endless_batches(args.workload, sorted(args.folder.glob("*.h5")), args.batch_size, args.workers))
    next(batches)  # Starting the workers is not timed.
    consume(batches, args.seconds)


if __name__ == "__main__":
    main()
