"""Times the usual ways to read remote HDF5 files, and JSON Lines, each in a DataLoader with two workers."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import fsspec
import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

import consumer
from consumer import Batch

WORKERS: dict[str, Any] = {"num_workers": 2, "persistent_workers": True}


class RemoteRows(Dataset[Batch]):
    """Reads each sample by its index. Blocks of 1 MiB do better here than fsspec's larger ones."""

    def __init__(self, urls: list[str]) -> None:
        self.urls = urls
        with fsspec.open(urls[0]) as stream, h5py.File(stream) as file:
            self.in_a_file = len(next(iter(file.values())))

    @cached_property
    def files(self) -> list[dict[str, Any]]:
        system = fsspec.filesystem("http", skip_instance_cache=True)
        return [dict(h5py.File(system.open(url, block_size=2**20, cache_type="blockcache"))) for url in self.urls]

    def __len__(self) -> int:
        return self.in_a_file * len(self.urls)

    def __getitem__(self, index: int) -> Batch:
        return {name: array[index % self.in_a_file] for name, array in self.files[index // self.in_a_file].items()}


class WholeFiles(IterableDataset[list[Batch]]):
    """Fetches and decodes one whole file at a time, and shuffles only within it."""

    def __init__(self, urls: list[str], batch_size: int) -> None:
        self.urls, self.batch_size = urls, batch_size

    def __iter__(self) -> Iterator[list[Batch]]:
        worker = get_worker_info()
        assert worker is not None
        system = fsspec.filesystem("http", skip_instance_cache=True)
        for url in self.urls[worker.id :: worker.num_workers]:
            with h5py.File(system.open(url, cache_type="all")) as file:
                order = np.random.permutation(len(next(iter(file.values()))))
                parts = {name: torch.split(torch.from_numpy(file[name][()][order]), self.batch_size) for name in file}
            yield [dict(zip(parts, tensors, strict=True)) for tensors in zip(*parts.values(), strict=True)]


def pad_records(records: list[dict[str, Any]]) -> Batch:
    tokens = np.zeros((len(records), max(len(record["tokens"]) for record in records)), np.int64)
    for row, record in zip(tokens, records, strict=True):
        row[: len(record["tokens"])] = record["tokens"]
    labels = torch.tensor([record["label"] for record in records])
    return {"text": [record["text"] for record in records], "tokens": torch.from_numpy(tokens), "label": labels}


def endless_batches(method: str, urls: list[str], batch_size: int) -> Iterator[Batch]:
    if method == "whole_files":
        files = DataLoader(WholeFiles(urls, batch_size), batch_size=None, **WORKERS)
        return (batch for batches in consumer.endless(files) for batch in batches)
    if method == "rows":
        # It reads sample by sample, so a small batch is no slower, and ends sooner.
        loader = DataLoader(RemoteRows(urls), 4, shuffle=True, **WORKERS)
    else:
        import datasets

        records = datasets.load_dataset("json", data_files=urls, split="train", streaming=True).shuffle(seed=0)
        loader = DataLoader(records, batch_size, collate_fn=pad_records, **WORKERS)
    return consumer.endless(loader)


def main() -> None:
    parser = consumer.parser(__doc__)
    parser.add_argument("method", choices=["rows", "whole_files", "hugging_face"])
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--batch-size", type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.method == "whole_files":  # Its batches come in bursts, so it is timed over whole epochs.
        args.warm_steps, args.whole_steps = 0, len(args.urls) * -(-RemoteRows(args.urls).in_a_file // args.batch_size)
    consumer.consume(endless_batches(args.method, args.urls, args.batch_size), args)


if __name__ == "__main__":
    main()
