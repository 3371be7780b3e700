"""How data/ was made. A state holds its files' checksums, so they are kept, and never made again."""

import gzip
import json
from pathlib import Path

import h5py
import numpy as np

DATA = Path(__file__).parent / "data"
LENGTHS = 1 + np.arange(300) * 7919 % 23
TOKENS = [(31 * sample + np.arange(length)).astype("int32") % 997 for sample, length in enumerate(LENGTHS)]
LABELS = np.arange(300) % 7
WORDS = [" ".join(f"w{token % 10}" for token in row[:6]) for row in TOKENS]


def write_arrays():
    for number, (first, rows, height) in enumerate([(0, 300, 8), (300, 7, 8), (307, 200, 30)]):
        ids = np.arange(first, first + rows)
        with h5py.File(DATA / f"chunked-{number}.h5", "w") as file:
            x = (ids[:, None] * np.arange(1, 17)).astype("int16")
            file.create_dataset("x", data=x, chunks=(height, 8), maxshape=(None, 16), compression="gzip")
            file["y"] = (ids % 7).astype("uint8")
            file["name"] = [f"n{sample}".encode() for sample in ids]
            file["picked"] = np.arange(2, rows, 3)
    with h5py.File(DATA / "plain.h5", "w") as file:
        file["x"] = np.arange(1200, dtype=">f4").reshape(300, 4)
        file["table"] = np.array([(i, -i) for i in range(300)], [("a", "i2"), ("b", "f4")])
        file.create_dataset("across", data=np.arange(900, dtype="u2").reshape(3, 300), chunks=(3, 20))
        file.attrs["unit"] = 5
    with h5py.File(DATA / "virtual.h5", "w") as file:
        layout = h5py.VirtualLayout((300, 4), ">f4")
        layout[:] = h5py.VirtualSource("plain.h5", "x", (300, 4))
        file.create_virtual_dataset("x", layout)
    rows = np.arange(2400, dtype="int16").reshape(300, 8)
    np.save(DATA / "rows.npy", rows)
    np.save(DATA / "fortran.npy", np.asfortranarray(rows))
    np.save(DATA / "structured.npy", np.array([(i, f"é{i}") for i in range(300)], [("a", "i2"), ("b", "U4")]))
    np.concatenate(TOKENS).astype("uint16").tofile(DATA / "tokens.bin")


def write_ragged():
    with h5py.File(DATA / "episodes.h5", "w", libver="v110") as file:
        for number in range(24):
            file[f"demo_{number}/actions"] = np.outer(TOKENS[number], [1, -1]).astype("int16")
    with h5py.File(DATA / "records.h5", "w") as file:
        for number in range(60):
            file[f"{number}:tokens"] = TOKENS[number]
    with h5py.File(DATA / "ragged.h5", "w") as file:
        file.create_dataset("flat", data=np.concatenate(TOKENS), chunks=(100,), compression="gzip")
        file.create_dataset("tokens", data=TOKENS, dtype=h5py.vlen_dtype("int32"))
        file["counts"], file["label"] = LENGTHS, LABELS
    with h5py.File(DATA / "cells.h5ad", "w") as file:
        file["X/data"] = np.arange(600, dtype="float32")
        file["X/indices"] = (np.arange(600) * 7 % 12).astype("int32")
        file["X/indptr"] = np.arange(0, 601, 2)
        file["X"].attrs["shape"] = 300, 12
        file["obs/kind"], file["var/_index"] = LABELS, [f"g{gene}".encode() for gene in range(12)]


def write_text():
    def lines(records):
        return "".join(json.dumps(record) + "\n" for record in records)

    docs = [
        {"tokens": TOKENS[i].tolist(), "text": WORDS[i], "meta": {"score": i / 8} if i % 5 else {}, "label": i % 7}
        for i in range(300)
    ]
    (DATA / "docs-0.jsonl").write_text(lines(docs[:120]))
    (DATA / "docs-1.jsonl.gz").write_bytes(gzip.compress(lines(docs[120:]).encode(), mtime=0))
    (DATA / "gaps.jsonl").write_text(lines({"tokens": TOKENS[i].tolist() if i % 4 else None} for i in range(101)))
    for name, mark in [("table.csv", ","), ("table.tsv", "\t")]:
        rows = [("id", "text", "share"), *((i, WORDS[i], i / 4) for i in range(300))]
        (DATA / name).write_text("".join(mark.join(map(str, row)) + "\n" for row in rows))
    (DATA / "src.txt").write_text("\n".join(WORDS))
    (DATA / "tgt.txt").write_text("\n".join(reversed(WORDS)))


if __name__ == "__main__":
    DATA.mkdir()
    write_arrays()
    write_ragged()
    write_text()
