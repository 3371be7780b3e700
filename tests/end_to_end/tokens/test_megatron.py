"""Megatron's and fairseq's pairs of .bin and .idx files."""

import itertools
import struct

import numpy as np
import pytest

from harness import valid_ids
from texts import rows_of

CODES = {"uint8": 1, "int32": 4, "int64": 5, "uint16": 8}


def write_pair(stem, sequences, dtype="uint16", documents=None, modes=False):
    """With `documents`, their bounds in sequences, it is Megatron's layout, and without fairseq's."""
    lengths = np.array([len(each) for each in sequences], "<i4")
    offsets = (np.cumsum(lengths, dtype="<i8") - lengths) * np.dtype(dtype).itemsize
    head = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, CODES[dtype], len(sequences))
    tail = b""
    if documents is not None:
        head += struct.pack("<Q", len(documents))
        tail = np.array(documents, "<i8").tobytes() + bytes(len(sequences) * modes)
    stem.parent.mkdir(exist_ok=True)
    stem.with_suffix(".idx").write_bytes(head + lengths.tobytes() + offsets.tobytes() + tail)
    np.concatenate(sequences).astype(dtype).tofile(stem.with_suffix(".bin"))


@pytest.fixture
def sequences(rng):
    return [rng.integers(0, 250, rng.integers(0, 30)).tolist() for _ in range(100)]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("layout", [{}, {"documents": [0, 50]}, {"documents": [0, 50], "modes": True}], ids=str)
def test_a_folder_of_pairs_gives_their_sequences(lab, sequences, dtype, layout):
    write_pair(lab.folder / "data/a", sequences[:50], dtype, **layout)
    write_pair(lab.folder / "data/b", sequences[50:], dtype, **layout)
    batch = lab.serve(lab.folder / "data").everything()
    assert batch["tokens"].dtype == dtype
    assert rows_of(batch, "tokens") == sequences


def test_documents_join_their_sequences_and_can_be_packed(lab, sequences):
    bounds = [0, 3, 4, 4, 60, 100]
    write_pair(lab.folder / "a", sequences, documents=bounds)
    daemon = lab.serve(config='dataset.default = { files = "a.idx", rows = "documents" }')
    joined = [[token for each in sequences[a:b] for token in each] for a, b in itertools.pairwise(bounds)]
    assert rows_of(daemon.everything(), "tokens") == joined
    assert set(valid_ids(daemon.pull(pack=64, overlong="split", end_token=0))) == set(range(5))


def test_either_file_names_the_pair(lab, sequences):
    write_pair(lab.folder / "a", sequences)
    for name in ("a.idx", "a.bin", "a.*"):
        assert rows_of(lab.serve(lab.folder / name).everything(), "tokens") == sequences


def test_a_pair_that_does_not_agree_is_refused(lab, sequences):
    write_pair(lab.folder / "a", sequences)
    index, tokens = lab.folder / "a.idx", lab.folder / "a.bin"
    assert "documents" in lab.refusal(config='dataset.default = { files = "a.idx", rows = "documents" }')
    sound = index.read_bytes()
    index.write_bytes(sound[:66] + b"\x7f" + sound[67:])
    assert "sequence 10" in lab.serve(index).refusal(shuffle="none")
    index.write_bytes(sound[:-3])
    assert "a.idx" in lab.refusal(index)
    index.write_bytes(sound)
    tokens.write_bytes(tokens.read_bytes()[:-2])
    assert "a.bin" in lab.refusal(index)
    tokens.unlink()
    assert "a.bin" in lab.refusal(index)
