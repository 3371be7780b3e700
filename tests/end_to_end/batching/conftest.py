import json

import h5py
import numpy as np
import pytest

from harness import write

KINDS = ["records", "offsets", "heap", "jsonl"]


class Corpus:
    """The same sentence pairs in each kind of storage. A token says which sample it is of, and where in it."""

    def __init__(self, folder):
        rng = np.random.default_rng(8)
        lengths = np.clip(rng.lognormal(2.5, 0.8, 600), 1, 60).astype(int)
        lengths[[5, 300]] = 150, 99
        self.src = [1000 * (sample + 1) + np.arange(length) for sample, length in enumerate(lengths)]
        self.tgt = [-np.arange(1, 1 + max(1, length + rng.integers(-3, 4))) for length in lengths]
        self.label = np.arange(600) % 7
        pairs = list(zip(self.src, self.tgt, strict=True))
        write(
            folder / "records.h5",
            **{
                f"{i}:{name}": row
                for i, pair in enumerate(pairs)
                for name, row in zip(["src", "tgt"], pair, strict=True)
            },
        )
        flat = {"src": np.concatenate(self.src).astype("int32"), "tgt": np.concatenate(self.tgt).astype("int16")}
        counts = {"src_n": lengths, "tgt_n": [len(row) for row in self.tgt]}
        write(folder / "offsets.h5", {"chunks": (50,), "compression": "gzip"}, **flat, **counts, label=self.label)
        with h5py.File(folder / "heap.h5", "w") as file:
            for name, rows in [("src", self.src), ("tgt", self.tgt)]:
                file.create_dataset(name, data=rows, dtype=h5py.vlen_dtype("int64"))
        lines = [{"src": src.tolist(), "tgt": tgt.tolist(), "label": int(i % 7)} for i, (src, tgt) in enumerate(pairs)]
        (folder / "pairs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        self.config = f"""
            [dataset.records]
            files = "{folder}/records.h5"
            [dataset.offsets]
            files = "{folder}/offsets.h5"
            fields = {{ src.lengths = "src_n", tgt.lengths = "tgt_n", label = "label" }}
            subsets.half.fraction = 0.5
            [dataset.heap]
            files = "{folder}/heap.h5"
            [dataset.jsonl]
            files = "{folder}/pairs.jsonl"
            subsets.half.fraction = 0.5
        """

    def check(self, batch, most=None):
        """In a mixture of these datasets, sample i has the id i modulo 600."""
        for name in {"src", "tgt"} & set(batch):
            rows = [getattr(self, name)[sample % 600][:most].tolist() for sample in batch.ids]
            assert batch[f"{name}_lengths"].tolist() == [len(row) for row in rows]
            assert batch[name].tolist() == [row + [0] * (batch[name].shape[1] - len(row)) for row in rows]
        if "label" in batch:
            assert batch["label"].tolist() == [sample % 600 % 7 for sample in batch.ids]


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture
def daemon(lab, corpus):
    return lab.serve(config=corpus.config)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param
