"""Feeds the consumer shuffled windows from a Zarr array. Each is read straight into its batch."""

from pathlib import Path

import numpy as np
import torch
import zarr
from torch.utils.data import DataLoader, Dataset
from zarr.core.buffer.cpu import NDBuffer

import consumer
from torch_peers import as_it_is, with_workers


class Windows(Dataset[consumer.Batch]):
    def __init__(self, path: Path, length: int) -> None:
        self.array, self.length = zarr.open_array(path, mode="r"), length

    def __len__(self) -> int:
        return int(self.array.shape[0]) - self.length + 1

    def __getitems__(self, indexes: list[int]) -> consumer.Batch:
        batch = np.empty((len(indexes), self.length, *self.array.shape[1:]), self.array.dtype)
        for first, window in zip(indexes, batch, strict=True):
            self.array.get_basic_selection(slice(first, first + self.length), out=NDBuffer.from_numpy_array(window))
        return {"x": torch.from_numpy(batch)}


def main() -> None:
    parser = consumer.parser(__doc__)
    parser.add_argument("array", type=Path)
    for flag in ("--workers", "--window", "--batch-size"):
        parser.add_argument(flag, type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    windows = Windows(args.array, args.window)
    loader = DataLoader(windows, args.batch_size, shuffle=True, collate_fn=as_it_is, **with_workers(args.workers))
    consumer.consume(consumer.endless(loader), args)


if __name__ == "__main__":
    main()
