"""Seeded synthetic files with the shapes, chunks and filters of public training sets."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True)
class Workload:
    write: Writer
    batch_size: int
    is_compressed: bool
    target: float = 0  # For `pull` over gRPC, in times the tuned DataLoader.


WORKLOADS = {
    "tokens": Workload(write_tokens, 64, is_compressed=True, target=2.0),
    "images_gzip": Workload(write_images_gzip, 128, is_compressed=True, target=1.7),
    "records": Workload(write_records, 128, is_compressed=False, target=15.0),
    "images": Workload(write_images, 128, is_compressed=False),
    "fields": Workload(write_fields, 2, is_compressed=False),
}


def ensure(folder: Path, write: Callable[[Path], None]) -> Path:
    """Makes the folder with `write`, unless an earlier run finished doing so."""
    if not folder.exists():
        print(f"writing {folder}", flush=True)
        partial = folder.with_name(folder.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def ensure_workload(parent: Path, name: str, scale: float, write: Writer | None = None) -> Path:
    random = np.random.default_rng(list(name.encode()))
    return ensure(parent / f"{name}-{scale}", lambda folder: (write or WORKLOADS[name].write)(folder, random, scale))
