"""Weighted mixtures of datasets."""

import collections
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import h5py
import numpy as np
import pytest

from harness import assert_same, run, valid_ids, write
from test_packing import segments_of

ALL = "records,offsets,heap,jsonl"


def by_source(batches):
    ids = collections.defaultdict(list)
    for batch in batches:
        for source, sample in zip(batch.json["sources"], batch.ids[: batch.valid], strict=False):
            ids[source].append(sample)
    return ids


def test_by_default_an_epoch_has_each_sample_of_each_format_once(daemon, corpus):
    batches = daemon.pull(mix=ALL, batch_size=50, sources=True, epochs=2)
    assert sorted(valid_ids(batches[:48])) == sorted(valid_ids(batches[48:])) == list(range(2400))
    assert valid_ids(batches[:48]) != valid_ids(batches[48:])
    for batch in batches:
        corpus.check(batch)
        assert batch["src"].dtype == np.int64
        assert batch.json["sources"] == [sample // 600 for sample in batch.ids]
        assert batch["source_dataset"].tolist() == [
            sorted(ALL.encode().split(b","))[sample // 600] for sample in batch.ids
        ]
    assert daemon.pull(mix="jsonl,heap,offsets,records", batch_size=50, sources=True, epochs=2) == batches
    (fetched,) = daemon.pull(mix=ALL, ids="2399,0,605")
    assert set(fetched.json) == {"ids", "valid", "sources", "fields"}
    corpus.check(fetched)
    assert "give ids below 2400" in daemon.refusal(mix=ALL, ids="2400")


@pytest.mark.parametrize(
    ("settings", "share"),
    [("mix = { offsets = 3, jsonl = 1 }", 0.25), ('mix = ["offsets", "small"]\ntemperature = 2', 2 / 3)],
)
def test_each_source_gets_its_share_in_passes_of_its_own(lab, corpus, settings, share):
    (lab.folder / "small.jsonl").write_text('{"src": [1], "tgt": [2], "label": 3}\n' * 150)
    config = (
        f'{corpus.config}\n[dataset.small]\nfiles = "small.jsonl"\n[dataset.blend]\n{settings}\nepoch_samples = 3072'
    )
    daemon = lab.serve(config=config)
    batches = daemon.pull("blend", values=False, batch_size=1024, epochs=2)
    assert len(batches) == 6
    for stretches in range(1, 7):
        assert len(by_source(batches[:stretches])[0]) == pytest.approx(1024 * stretches * share, abs=1)
    for source, ids in by_source(batches).items():
        size = 150 if source == 1 and "small" in settings else 600
        first, second = ids[:size], ids[size : 2 * size]
        assert sorted(first) == sorted(second) == list(range(600 * source, 600 * source + size))
        assert first != second
    assert "source 'offsets': 600 samples" in daemon.command("datasets").stdout
    assert "in 2 sources" in run(*lab.server_words("check", config=config)).stdout
    assert len(valid_ids(daemon.pull("blend", values=False, epoch_samples=10))) == 10


@pytest.mark.parametrize(
    "batching",
    [{"batch_size": 1}, {"max_tokens": 160}, {"pack": 64, "overlong": "split", "batch_size": 1, "fields": "src"}],
)
def test_mixtures_resume_anywhere_however_they_are_batched(daemon, corpus, batching):
    options = {
        "mix": "offsets=5,jsonl=2,records=0.5",
        "epoch_samples": 1100,
        "shuffle_bytes": "40K",
        "min_length": 2,
        "epochs": 2,
        **batching,
    }
    whole = daemon.pull(**options)
    for batch in whole:
        if "pack" not in batching:
            corpus.check(batch)
            continue
        for sample, offset, tokens in segments_of(batch):
            assert tokens == corpus.src[sample % 600][offset : offset + 64].tolist()
    state = daemon.pull(world_size=3, steps=8, **options)[-1].state
    ranks = [daemon.pull(rank=rank, world_size=2, resume=state, **options) for rank in range(2)]
    assert [batch.ids for step in zip(*ranks, strict=True) for batch in step if batch.valid] == [
        batch.ids for batch in whole[24:]
    ]
    assert "another mixture" in daemon.refusal(resume=state, **options | {"mix": "offsets=5,jsonl=2,records=1"})


def test_fixed_rows_text_and_remote_files_mix(lab, rng):
    images = rng.integers(0, 256, (2, 40, 3, 5), dtype="uint8")
    write(
        lab.folder / "a.h5",
        {"compression": "gzip"},
        image=images[0],
        name=[b"a%d" % i for i in range(40)],
    )
    write(lab.folder / "b.h5", image=images[1], name=np.array([b"b%d" % i for i in range(40)], "S3"))
    np.arange(32, dtype="uint16").tofile(lab.folder / "t.bin")
    (lab.folder / "t.jsonl").write_text('{"data": [70000]}\n{"data": [1, 2]}')
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=lab.folder)
    ) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        daemon = lab.serve(config=f"""
            dataset.a.files = "http://127.0.0.1:{store.server_port}/a.h5"
            dataset.b.files = "b.h5"
            dataset.docs.files = "t.jsonl"
            dataset.raw = {{ files = "t.bin", dtype = "uint16", window = {{ length = 4, stride = 4 }} }}
        """)  # fmt: skip
        for batch in daemon.pull(mix="a=2,b=1", batch_size=7, epochs=3):
            assert_same(batch["image"], images.reshape(80, 3, 5)[batch.ids])
            assert batch["name"].tolist() == [b"%c%d" % (b"ab"[i // 40], i % 40) for i in batch.ids]
        store.shutdown()
    (batch,) = daemon.pull(mix="docs,raw", ids="3,0")
    assert (batch["data"].tolist(), batch["data_lengths"].tolist()) == ([[4, 5, 6, 7], [70000, 0, 0, 0]], [4, 1])
    assert sorted(valid_ids(daemon.pull(mix="docs,raw", pack=6))) == list(range(10))


def test_the_sources_divide_the_shuffles_memory(lab, rng):
    for name in "abc":
        write(
            lab.folder / f"{name}.h5",
            {"chunks": (8, 4096), "compression": "gzip"},
            x=rng.integers(0, 4, (4000, 4096), dtype="uint8"),
        )
    daemon = lab.serve(config="".join(f'dataset.{name}.files = "{name}.h5"\n' for name in "abc"), memory="30M")
    assert len(valid_ids(daemon.pull(values=False, mix="a,b,c", shuffle_bytes="12M"))) == 12_000
    assert all(int(daemon.dataset(name)["chunks_decoded"]) <= 550 for name in "abc")


def test_a_token_must_allow_every_source(lab, corpus):
    (lab.folder / "tokens.toml").write_text(
        '[token.a]\nsecret = "0123456789abcdef"\ndatasets = ["blend", "heap", "jsonl"]'
    )
    config = corpus.config + '[dataset.blend]\nmix = ["heap", "offsets"]\n[dataset.other]\nmix = ["heap", "jsonl"]'
    daemon = lab.serve(config=config, tokens=lab.folder / "tokens.toml")
    daemon.access = {"token": "0123456789abcdef"}
    assert daemon.pull(mix="heap,jsonl", steps=1)
    for request in ({"dataset": "blend"}, {"dataset": "blend", "ids": 1}, {"mix": "heap,offsets"}):
        assert "does not allow dataset 'offsets'" in daemon.refusal(**request)
    assert "does not allow dataset 'other'" in daemon.refusal("other")


def test_mistakes_are_named(lab, corpus):
    for name, labels in [("cats", {"a": 0, "b": 1}), ("dogs", {"b": 0, "a": 1})]:
        write(lab.folder / f"{name}.h5", label=np.zeros(3, h5py.enum_dtype(labels)), src=np.zeros((3, 2)))
    extra = (
        '[dataset.cats]\nfiles = "cats.h5"\n[dataset.dogs]\nfiles = "dogs.h5"\n[dataset.blend]\nmix = ["heap", "jsonl"]'
    )
    write(lab.folder / "bare.h5", label=np.zeros(3, "uint8"), src=np.zeros((3, 2)))
    daemon = lab.serve(config=corpus.config + extra + '\n[dataset.bare]\nfiles = "bare.h5"')
    for options, words in [
        ({"mix": "heap=1,jsonl"}, "only some"),
        ({"mix": "heap=1,jsonl=0"}, "above 0"),
        ({"mix": "heap=1,jsonl=nan"}, "above 0"),
        ({"mix": "heap=1,jsonl=2", "temperature": 2}, "keep one"),
        ({"mix": "heap,heap"}, "twice"),
        ({"mix": "heap,none"}, "no dataset 'none'"),
        ({"mix": "heap,blend"}, "mixture itself"),
        ({"mix": "heap,cats"}, "'src' is float64 [ragged] in 'cats' but int64 [ragged] in 'heap'"),
        ({"mix": "cats,dogs"}, "other labels"),
        ({"mix": "bare,cats,dogs"}, "other labels in 'cats' and 'dogs'"),
        ({"mix": "heap,jsonl", "fields": "label"}, "dataset 'heap': it has no field 'label'"),
        ({"mix": "heap,jsonl", "max_samples": 5}, "--epoch-samples"),
        ({"mix": "heap,jsonl", "lanes": 2}, "one lane"),
        ({"dataset": "heap", "mix": "heap,jsonl"}, "both"),
        ({"dataset": "heap", "temperature": 2}, "no mixture"),
    ]:
        assert words in daemon.refusal(**options)
    assert len(valid_ids(daemon.pull(mix="offsets,jsonl", subset="half"))) == 600
    assert "mixes 'none'" in lab.refusal(config=corpus.config + '[dataset.b]\nmix = ["heap", "none"]')
    assert "move the rest" in lab.refusal(config=corpus.config + '[dataset.b]\nmix = "heap"\nfiles = "x"')
