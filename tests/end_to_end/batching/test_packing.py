"""Packed rows."""

import itertools
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import write

END = 7


def segments_of(batch, name="src"):
    """Checks the tensors against each other. Gives the id, offset and tokens of each segment that is no filler."""
    rows, numbers, positions, bounds = (batch[key] for key in (name, "segment_ids", "position_ids", "cu_seqlens"))
    assert (bounds.dtype, bounds[0], bounds[-1]) == (np.int32, 0, numbers.size)
    assert set(range(0, numbers.size, numbers.shape[1])) <= set(bounds.tolist())
    found = []
    for start, end in itertools.pairwise(bounds):
        assert positions.ravel()[start:end].tolist() == list(range(end - start))
        (number,) = set(numbers.ravel()[start:end].tolist())
        if number:
            assert number == (numbers.ravel()[start - 1] + 1 if start % numbers.shape[1] else 1)
            found.append(rows.reshape(numbers.size, *rows.shape[2:])[start:end].tolist())
    assert len(found) == batch.valid
    return list(zip(batch.ids, batch["segment_offsets"].tolist(), found, strict=False))


def reassembled(batches):
    samples = {}
    for sample, offset, tokens in sorted(segment for batch in batches for segment in segments_of(batch)):
        assert len(samples.setdefault(sample, [])) == offset
        samples[sample] += tokens
    return samples


@pytest.mark.parametrize("end", [None, END])
@pytest.mark.parametrize("overlong", ["split", "truncate", "skip"])
def test_every_token_comes_once(daemon, corpus, kind, overlong, end):
    options = {
        "pack": 75,
        "fields": "src",
        "overlong": overlong,
        "end_token": end,
        "span_samples": 250,
        "pad": "value=-1",
    }
    ranks = [daemon.pull(kind, rank=rank, world_size=3, batch_size=4, **options) for rank in range(3)]
    ending = [] if end is None else [end]
    room = None if overlong == "split" else 75 - len(ending)
    expected = {
        i: row[:room].tolist() + ending for i, row in enumerate(corpus.src) if overlong != "skip" or len(row) <= room
    }
    assert reassembled([batch for rank in ranks for batch in rank]) == expected
    for step in zip(*ranks, strict=True):
        tokens = sum((batch["segment_ids"] > 0).sum() for batch in step)
        assert {(batch["src"].shape, batch.json["fields"]["src"]["step_tokens"]) for batch in step} == {
            (step[0]["src"].shape, tokens)
        }
    first = ranks[0][0]
    assert first["src"].shape == (4, 75)
    assert (first["src"][first["segment_ids"] == 0] == -1).all()


def test_a_state_resumes_on_another_world_size_and_batch_size(daemon):
    options = {"pack": 160, "fields": "src,label", "span_samples": 100}
    rows = [row for batch in daemon.pull("offsets", batch_size=1, **options) for row in batch["src"].tolist()]
    state = daemon.pull("offsets", world_size=2, batch_size=5, steps=2, **options)[-1].state
    for rank in range(3):
        batches = daemon.pull("offsets", rank=rank, world_size=3, batch_size=2, tail="uneven", resume=state, **options)
        assert [row for batch in batches for row in batch["src"].tolist()] == rows[20 + rank :: 3]
        assert all(batch["label"].tolist() == [sample % 7 for sample in batch.ids] for batch in batches)


def test_fields_of_equal_lengths_are_packed_side_by_side(lab):
    with h5py.File(lab.folder / "a.h5", "w") as file:
        for number, length in enumerate([3, 0, 9, 4]):
            file[f"s{number}/ids"] = np.arange(length) + 10 * number
            file[f"s{number}/frames"] = np.arange(2.0 * length).reshape(length, 2)
    daemon = lab.serve(config='[dataset.default]\nfiles = "a.h5"\nobjects = "s*"\nfields = ["ids", "frames"]')
    (batch,) = daemon.pull(pack=5, overlong="split", end_token=END, pad="frames:value=0.5", rename="cu_seqlens=bounds")
    batch["cu_seqlens"] = batch.pop("bounds")
    assert batch["frames"].shape == (4, 5, 2)
    assert (2, 5, [25, 26, 27, 28, END]) in segments_of(batch, "ids")
    assert (2, 5, [[10, 11], [12, 13], [14, 15], [16, 17], [0.5, 0.5]]) in segments_of(batch, "frames")
    assert sorted(daemon.pull(pack=9)[0].ids) == [0, 2, 3]


def test_a_long_document_is_read_once_for_all_its_segments(lab):
    rows = [list(range(2_000_000)), [5, 6], list(range(700))]
    (lab.folder / "a.jsonl").write_text("\n".join(json.dumps({"src": row}) for row in rows))
    daemon = lab.serve(lab.folder / "a.jsonl", memory="256M")
    assert reassembled(daemon.pull(pack=512, batch_size=256, overlong="split")) == dict(enumerate(rows))
    read = int(Path(f"/proc/{daemon.process.pid}/io").read_text().split()[1])
    assert read < 5 * (lab.folder / "a.jsonl").stat().st_size


def test_mistakes_are_named(lab, daemon):
    for options, words in [
        ({"pack": 100, "fields": "src"}, "sample 5 has 150 tokens"),
        ({"pack": 150, "fields": "src", "end_token": 1}, "room for 149"),
        ({"pack": 200}, "side by side"),
        ({"pack": 200, "fields": "tgt", "end_token": 2**15}, "can't be one of its tokens"),
        ({"pack": 200, "fields": "src", "mask": "src"}, "segment_ids"),
        ({"pack": 200, "fields": "src,label", "rename": "label=segment_ids"}, "two fields named"),
        ({"pack": 2**20, "fields": "src", "batch_size": 2**12}, "2^31"),
        ({"end_token": 1}, "add --pack"),
    ]:
        assert words in daemon.refusal("offsets", **options)
    assert "none of its fields is ragged" in lab.serve(write(lab.folder / "a.h5", x=np.eye(3))).refusal(pack=9)
