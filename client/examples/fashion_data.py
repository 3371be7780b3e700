"""Turns Debian's dataset-fashion-mnist into HDF5 files: FOLDER/data, FOLDER/test, and FOLDER/fashion.toml for both.

    fashion_data.py FOLDER [SHARE OF THE IMAGES]

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research).
"""

import gzip
import math
import sys
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

SOURCE = Path("/usr/share/datasets/fashion-mnist")
SHARD_ROWS = (21_000, 4_321, 17_500, 9, 17_170)
CONFIG = '[dataset.fashion]\nfiles = ["data"]\n\n[dataset.fashion-test]\nfiles = ["test"]\n'

Columns = dict[str, NDArray[np.uint8]]


def read_idx(path: Path) -> NDArray[np.uint8]:
    """An IDX file of bytes: the fourth byte counts the dimensions, whose sizes follow."""
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def write_shards(folder: Path, split: str, shard_rows: tuple[int, ...], share: float) -> Columns:
    columns = {
        "image": read_idx(SOURCE / f"{split}-images-idx3-ubyte.gz"),
        "label": read_idx(SOURCE / f"{split}-labels-idx1-ubyte.gz"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    first = 0
    for number, rows in enumerate(math.ceil(rows * share) for rows in shard_rows):
        with h5py.File(folder / f"part-{number}.h5", "w") as file:
            for name, values in columns.items():
                chunks = (min(rows, 128), *values.shape[1:])
                file.create_dataset(name, data=values[first : first + rows], chunks=chunks, compression="gzip")
        first += rows
    return {name: values[:first] for name, values in columns.items()}


def write(folder: Path, share: float = 1) -> Columns:
    """Returns the training set."""
    write_shards(folder / "test", "t10k", (10_000,), share)
    (folder / "fashion.toml").write_text(CONFIG)
    return write_shards(folder / "data", "train", SHARD_ROWS, share)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(float, sys.argv[2:3]))
