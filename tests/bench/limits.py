"""The physical limits of a workload, in samples a second."""

import math
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import h5py

from results import Run
from workloads import Data


def pieces_of(path: Path, array: h5py.Dataset) -> Iterator[str]:
    """Its chunks, or its rows unless they are single numbers."""
    if array.chunks:
        chunks: list[h5py.h5d.StoreInfo] = []
        array.id.chunk_iter(chunks.append)
        decoded = math.prod(array.chunks) * array.dtype.itemsize
        yield from (f"{chunk.byte_offset} {chunk.size} {decoded} {path}\n" for chunk in chunks)
    elif array.ndim > 1:
        start, size = array.id.get_offset(), array.nbytes // len(array)
        yield from (f"{start + row * size} {size} {size} {path}\n" for row in range(len(array)))


@cache
def table_of(data: Data) -> str:
    lines: list[str] = []
    for path in data.paths:
        with h5py.File(path) as file:
            lines += [line for array in file.values() for line in pieces_of(path, array)]
    return "".join(lines)


def measure(programs: Path, data: Data, limit: str, seconds: float) -> Run:
    table = table_of(data)
    command = [str(programs.parent / "tests" / "limits"), limit, str(seconds)]
    bytes_a_second = float(subprocess.check_output(command, input=table, text=True))
    return Run(bytes_a_second * data.samples / sum(int(line.split()[2]) for line in table.splitlines()))
