"""Feeds the consumer from a copy of the files in another library's format. Making the copy is not timed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch.utils.data import DataLoader

import consumer
from torch_peers import as_it_is, padded, parser, with_workers
from workloads import Data, ensure


def all_samples(data: Data) -> Iterator[dict[str, Any]]:
    for number, path in enumerate(data.paths):
        with h5py.File(path) as file:
            arrays = file if data.is_ragged else {name: array[()] for name, array in file.items()}
            yield from (data.read(arrays, number * data.in_a_file + row) for row in range(data.in_a_file))


def write_features(data: Data, folder: Path) -> None:
    import datasets
    import pyarrow

    def feature(values: Any) -> Any:
        number = datasets.Value(str(values.dtype))
        if values.ndim == 3:
            return datasets.Array3D(values.shape, str(values.dtype))
        return datasets.List(number, -1 if data.is_ragged else len(values)) if values.ndim else number

    def join(rows: list[Any]) -> Any:
        if data.is_ragged:
            return rows
        values = np.stack(rows)
        # The library would make an object of each number.
        return pyarrow.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim == 2 else values

    samples = list(all_samples(data))
    features = datasets.Features({name: feature(values) for name, values in samples[0].items()})
    columns = {name: join([sample[name] for sample in samples]) for name in features}
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns, features).save_to_disk(folder)


class FeatureBatches:
    """Takes whole batches as numpy's arrays of the stored types, which is the quickest of the library's own formats."""

    def __init__(self, data: Data, folder: Path) -> None:
        import datasets

        self.table, self.is_ragged = datasets.load_from_disk(folder).with_format("numpy", dtype=None), data.is_ragged

    def __len__(self) -> int:
        return len(self.table)

    def __getitems__(self, indexes: list[int]) -> consumer.Batch:
        def pad(rows: Any) -> Any:
            return with_padding(np.concatenate(rows), np.array([len(row) for row in rows]))

        rows = self.table[indexes]
        return {name: torch.from_numpy(pad(values) if self.is_ragged else values) for name, values in rows.items()}


def with_padding(flat: Any, lengths: Any) -> Any:
    values = np.zeros((len(lengths), lengths.max()), flat.dtype)
    values[np.arange(lengths.max()) < lengths[:, None]] = flat
    return values


def write_bytes(data: Data, folder: Path) -> None:
    import datasets

    columns: dict[str, list[Any]] = {}
    for sample in all_samples(data):
        for name, values in sample.items():
            columns.setdefault(name, []).append(values.tobytes())
    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns).save_to_disk(folder)


class ByteBatches:
    """Goes around the library's formats: every value is stored as bytes, and read from Arrow's own buffers."""

    def __init__(self, data: Data, folder: Path) -> None:
        import datasets

        self.table, self.is_ragged = datasets.load_from_disk(folder).with_format("arrow"), data.is_ragged
        with h5py.File(data.paths[0]) as file:
            self.first = data.read(file, 0)

    def __len__(self) -> int:
        return len(self.table)

    def __getitems__(self, indexes: list[int]) -> consumer.Batch:
        batch, rows = {}, self.table[indexes]
        for name, first in self.first.items():
            _, offsets, stored = rows[name].combine_chunks().buffers()
            ends = np.frombuffer(offsets, np.int32, len(indexes) + 1) // first.itemsize
            values = np.frombuffer(stored, first.dtype, ends[-1])
            shaped = with_padding(values, np.diff(ends)) if self.is_ragged else values.reshape(-1, *first.shape)
            batch[name] = torch.from_numpy(shaped)
        return batch


def write_mosaic(data: Data, folder: Path) -> None:
    from streaming import MDSWriter

    def encoding(values: Any) -> str:
        shape = "" if data.is_ragged else ":" + ",".join(map(str, values.shape))
        return f"ndarray:{values.dtype}{shape}" if values.ndim else str(values.dtype)

    columns = {name: encoding(values) for name, values in next(all_samples(data)).items()}
    with MDSWriter(out=str(folder), columns=columns, exist_ok=True) as writer:
        for sample in all_samples(data):
            writer.write(sample)


def main() -> None:
    writers = {"hugging_face": write_features, "arrow": write_bytes, "mosaic": write_mosaic}
    args = parser(__doc__, list(writers)).parse_args()
    torch.set_num_threads(1)
    data, options = Data(args.folder), with_workers(args.workers)
    copy = ensure(data.copy_for(args.way), lambda folder: writers[args.way](data, folder))
    samples: Any
    collate: Any
    if args.way == "mosaic":
        # StreamingDataset is no quicker at its best, and several times slower by default.
        from streaming import LocalDataset

        samples, collate = LocalDataset(str(copy)), padded if data.is_ragged else None
    else:
        samples, collate = (ByteBatches if args.way == "arrow" else FeatureBatches)(data, copy), as_it_is
    loader = DataLoader(samples, data.batch_size, shuffle=True, collate_fn=collate, **options)
    consumer.consume(consumer.endless(loader), args)


if __name__ == "__main__":
    main()
