"""Datasets that gain files and damage."""

import os
import signal

import h5py
import numpy as np

from harness import wait_until, write


def add_part(folder, number, rows=100, name=None):
    """Its sample i has n = 1000 * number + i. It appears whole."""
    n = 1000 * number + np.arange(rows)
    draft = write(folder / "drafts" / "part.h5", {"chunks": (10,), "compression": "gzip"}, n=n, label=n % 3)
    return draft.rename(folder / (name or f"part-{number}.h5"))


def numbers_of(*parts):
    return [1000 * number + i for number in parts for i in range(100)]


def numbers_in(*streams):
    return sorted(int(n) for batches in streams for batch in batches for n in batch["n"][: batch.valid])


def reload(daemon, files, dataset="default"):
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: int(daemon.dataset(dataset)["files"]) == files, f"it serves {files} files")


def damage(path, array, *chunks):
    """As a disk does it, with no change to the file's size or time."""
    before = path.stat()
    with h5py.File(path) as file:
        places = [file[array].id.get_chunk_info(chunk) for chunk in chunks]
    with path.open("r+b") as file:
        for place in places:
            file.seek(place.byte_offset + 2)
            file.write(b"\xff" * (place.size - 2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return path
