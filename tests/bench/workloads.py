"""Seeded synthetic files with the shapes, chunks and filters of public training sets."""

import json
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Random = np.random.Generator
Writer = Callable[[Path, Random, float], None]


def token_ids(random: Random, *shape: int) -> NDArray[np.int32]:
    """Log-uniform over BERT's vocabulary, which compresses about as text does."""
    return np.asarray(30522 ** random.random(shape), np.int32)


def write_tokens(folder: Path, random: Random, scale: float) -> None:
    """BERT's pretraining shards. h5py's own choice of chunks splits both rows and columns."""
    rows, places = max(1, int(16384 * scale)), np.arange(512)
    for shard in range(8):
        used = places < random.integers(256, 513, (rows, 1))
        second_sentence = used & (places > random.integers(8, 256, (rows, 1)))
        with h5py.File(folder / f"part-{shard}.h5", "w") as file:
            for name, values in (
                ("input_ids", token_ids(random, rows, 512) * used),
                ("input_mask", used.astype(np.int8)),
                ("segment_ids", second_sentence.astype(np.int8)),
                ("masked_lm_positions", np.sort(random.integers(1, 256, (rows, 76), dtype=np.int32))),
                ("masked_lm_ids", token_ids(random, rows, 76)),
                ("next_sentence_labels", random.integers(0, 2, rows, dtype=np.int8)),
            ):
                file.create_dataset(name, data=values, compression="gzip")


def pictures(random: Random, rows: int) -> NDArray[np.uint8]:
    """Patches of colour with noise, which shrink about as little as photographs."""
    patches = random.integers(0, 248, (rows, 6, 1, 6, 1, 3), dtype=np.uint8)
    return (patches + random.integers(0, 8, (rows, 6, 16, 6, 16, 3), dtype=np.uint8)).reshape(rows, 96, 96, 3)


def write_images_gzip(folder: Path, random: Random, scale: float) -> None:
    """One file with a chunk for each picture."""
    rows = max(1, int(12288 * scale))
    with h5py.File(folder / "train.h5", "w") as file:
        file.create_dataset("image", data=pictures(random, rows), chunks=(1, 96, 96, 3), compression="gzip")
        file["label"] = random.integers(0, 1000, rows)


def write_images(folder: Path, random: Random, scale: float) -> None:
    """Four files of uncompressed pictures."""
    rows = max(1, int(8192 * scale))
    for shard in range(4):
        with h5py.File(folder / f"part-{shard}.h5", "w") as file:
            file.update(image=pictures(random, rows), label=random.integers(0, 1000, rows))


def write_fields(folder: Path, random: Random, scale: float) -> None:
    """Weather grids of 4 MiB each, in a file for each of four years."""
    for year in range(2016, 2020):
        with h5py.File(folder / f"{year}.h5", "w") as file:
            file["fields"] = random.standard_normal((max(1, int(64 * scale)), 8, 256, 512), np.float32)


def write_records(folder: Path, random: Random, scale: float) -> None:
    """Sentence pairs as seqp stores them, with an array for each sentence."""
    rows = max(1, int(16384 * scale))
    for shard in range(4):
        indexes = range(shard * rows, (shard + 1) * rows)
        lengths = np.clip(random.lognormal(3.2, 0.6, rows), 2, 250).astype(int).tolist()
        with h5py.File(folder / f"part-{shard}.h5", "w") as file:
            for index, length in zip(indexes, lengths, strict=True):
                file[f"{index}:src"] = token_ids(random, length)
                file[f"{index}:tgt"] = token_ids(random, max(1, length + int(random.integers(-3, 4))))
            for name, text in (
                ("lengths", json.dumps(lengths)),
                ("fields", json.dumps(["src", "tgt"])),
                ("sequence_field", "src"),
                ("initial_index", str(indexes[0])),
                ("final_index", str(indexes[-1])),
            ):
                file.create_dataset(name, data=[text], dtype=h5py.string_dtype())


def write_json_lines(folder: Path, random: Random, scale: float) -> None:
    """Eight shards of short documents, each with its text, its tokens and a label."""
    words = ["".join(map(chr, random.integers(97, 123, random.integers(2, 9)))) for _ in range(30522)]
    for shard in range(8):
        with (folder / f"part-{shard}.jsonl").open("w") as file:
            for length in np.clip(random.lognormal(4.2, 0.6, max(1, int(32768 * scale))), 2, 512).astype(int):
                tokens = token_ids(random, length).tolist()
                text = " ".join(words[token] for token in tokens)
                print(json.dumps({"text": text, "tokens": tokens, "label": int(length % 5)}), file=file)


def write_objects(folder: Path, count: int) -> None:
    """One file of small arrays in one group."""
    values = np.arange(8, dtype=np.float32)
    space, number = h5py.h5s.create_simple(values.shape), h5py.h5t.NATIVE_FLOAT
    with h5py.File(folder / "objects.h5", "w") as file:
        for index in range(count):
            array = h5py.h5d.create(file.id, f"item_{index}".encode(), number, space)
            array.write(h5py.h5s.ALL, h5py.h5s.ALL, values)


def write_files(folder: Path, count: int) -> None:
    """Files of one row each."""
    with h5py.File(folder / "0.h5", "w") as file:
        file["x"] = np.zeros((1, 8), np.float32)
    for index in range(1, count):
        shutil.copyfile(folder / "0.h5", folder / f"{index}.h5")


# Each with its batch size.
WORKLOADS: dict[str, tuple[Writer, int]] = {
    "tokens": (write_tokens, 64),
    "images_gzip": (write_images_gzip, 128),
    "records": (write_records, 128),
    "images": (write_images, 128),
    "fields": (write_fields, 2),
}


def ensure(folder: Path, write: Callable[[Path], None]) -> Path:
    """Makes the folder with `write`, unless an earlier run finished doing so."""
    if not folder.exists():
        print(f"writing {folder}", file=sys.stderr)
        partial = folder.with_name(folder.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def ensure_workload(parent: Path, name: str, scale: float, write: Writer) -> Path:
    random = np.random.default_rng(list(name.encode()))
    return ensure(parent / f"{name}-{scale}", lambda folder: write(folder, random, scale))


class Data:
    """A workload's files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name.partition("-")[0]
        self.paths, self.batch_size = sorted(folder.glob("*.h5")), WORKLOADS[self.name][1]
        self.is_ragged = self.name == "records"
        with h5py.File(self.paths[0]) as file:
            self.is_compressed = not self.is_ragged and any(array.compression for array in file.values())
            self.in_a_file = len(json.loads(file["lengths"][0]) if self.is_ragged else next(iter(file.values())))
        self.samples = self.in_a_file * len(self.paths)
        self.steps = -(-self.samples // self.batch_size)

    @classmethod
    def ensure(cls, parent: Path, name: str, scale: float) -> "Data":
        return cls(ensure_workload(parent, name, scale, WORKLOADS[name][0]))

    @property
    def decoded_bytes(self) -> int:
        with h5py.File(self.paths[0]) as file:
            return len(self.paths) * sum(int(array.nbytes) for array in file.values())

    def copy_for(self, peer: str) -> Path:
        return self.folder.with_name(f"{self.folder.name}.{peer}")

    def read(self, file: Mapping[str, Any], index: int) -> dict[str, Any]:
        """A sample, from the file that holds it."""
        if self.is_ragged:
            return {field: file[f"{index}:{field}"][()] for field in ("src", "tgt")}
        return {field: array[index % self.in_a_file] for field, array in file.items()}
