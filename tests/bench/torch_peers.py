"""Feeds the consumer from a DataLoader with h5py: as tutorials do it, or tuned as well as we know how."""

import argparse
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import consumer
from consumer import Batch
from workloads import Data


class Samples:
    """Each worker opens the files when it first needs them, and reads a sample at a time."""

    def __init__(self, data: Data) -> None:
        self.data = data

    @cached_property
    def files(self) -> list[Any]:
        files = [h5py.File(path) for path in self.data.paths]
        return files if self.data.is_ragged else [dict(file) for file in files]

    def __len__(self) -> int:
        return self.data.samples

    def __getitem__(self, index: int) -> Batch:
        return self.data.read(self.files[index // self.data.in_a_file], index)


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


class FilledBatches(Samples):
    """For rows that can be read alone: each batch is filled in place, through a memory map where that works."""

    @cached_property
    def files(self) -> list[dict[str, Any]]:
        def opened(path: Path, array: h5py.Dataset) -> Any:
            return (
                array
                if array.chunks
                else np.asarray(np.memmap(path, array.dtype, "r", array.id.get_offset(), array.shape))
            )

        return [{name: opened(path, array) for name, array in h5py.File(path).items()} for path in self.data.paths]

    def __getitems__(self, indexes: list[int]) -> Batch:
        batch, files = {}, self.files
        places = [divmod(index, self.data.in_a_file) for index in indexes]
        for name, first in files[0].items():
            values = np.empty((len(indexes), *first.shape[1:]), first.dtype)
            for place, (file, row) in enumerate(places):
                values[place] = files[file][name][row]
            batch[name] = torch.from_numpy(values)
        return batch


class PaddedRecords(Samples):
    """For seqp's files: h5py's low-level calls read each array straight into the batch."""

    def __getitems__(self, indexes: list[int]) -> Batch:
        batch, everything = {}, h5py.h5s.ALL
        for field in ("src", "tgt"):
            arrays = [
                h5py.h5d.open(self.files[index // self.data.in_a_file].id, f"{index}:{field}".encode())
                for index in indexes
            ]
            lengths = [array.get_storage_size() // 4 for array in arrays]
            values = np.zeros((len(indexes), max(lengths)), np.int32)
            for row, array, length in zip(values, arrays, lengths, strict=True):
                array.read(everything, everything, row[:length], h5py.h5t.NATIVE_INT32)
            batch[field] = torch.from_numpy(values)
        return batch


def as_it_is(batch: Any) -> Any:
    return batch


def padded(samples: list[Batch]) -> Batch:
    pad = torch.nn.utils.rnn.pad_sequence
    return {name: pad([torch.from_numpy(each[name]) for each in samples], batch_first=True) for name in samples[0]}


def with_workers(count: int) -> dict[str, Any]:
    return {"num_workers": count, "persistent_workers": count > 0}


def endless_batches(way: str, data: Data, workers: int, pin_memory: bool = False) -> Iterator[Batch]:
    options: dict[str, Any] = with_workers(workers) | {"pin_memory": pin_memory}
    if way == "tuned" and data.name == "tokens":
        files = DataLoader(ShuffledFiles(data.paths, data.batch_size), None, collate_fn=as_it_is, **options)
        return (batch for batches in consumer.endless(files) for batch in batches)
    samples: Any = (Samples if way == "usual" else PaddedRecords if data.is_ragged else FilledBatches)(data)
    collate = as_it_is if way == "tuned" else padded if data.is_ragged else None
    return consumer.endless(DataLoader(samples, data.batch_size, shuffle=True, collate_fn=collate, **options))


def parser(description: str | None, ways: list[str]) -> argparse.ArgumentParser:
    made = consumer.parser(description)
    made.add_argument("folder", type=Path)
    made.add_argument("--way", choices=ways, required=True)
    made.add_argument("--workers", type=int, required=True)
    return made


def main() -> None:
    args = parser(__doc__, ["usual", "tuned"]).parse_args()
    torch.set_num_threads(1)
    consumer.consume(endless_batches(args.way, Data(args.folder), args.workers), args)


if __name__ == "__main__":
    main()
