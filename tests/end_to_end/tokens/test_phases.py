"""Mixtures by tokens, and weights that change."""

import collections
import gzip
import json

import numpy as np
import pytest

import shardfeed
from harness import valid_ids
from texts import documents, write_lines

SIZE = 5000
PLAIN = {"batch_size": 256, "values": False, "fields": "text"}


@pytest.fixture
def daemon(lab, small):
    """The ids of `code` come first. A sample of `web` is about five times as long."""
    write_lines(lab.folder / "code.jsonl", text=documents(SIZE, most=1))
    write_lines(lab.folder / "web.jsonl", text=documents(SIZE, most=9))
    config = """dataset.code.files = "code.jsonl"
        dataset.web.files = "web.jsonl"
        [dataset.planned]
        mix = { web = 3, code = 1 }
        phases = [{ start = 4096, mix = { code = 1 } }]"""
    return lab.serve(config=config, tokenizer=small.folder)


def share_of_web(ids):
    return np.mean(np.array(ids) >= SIZE)


def test_weights_by_tokens_hold_for_tokens_and_the_status_shows_them(daemon):
    tokens = collections.Counter()
    batches = daemon.pull(mix="web=3,code=1", mix_by="tokens", tokenize="text", max_tokens=20_000, job="j")
    for batch in batches:
        for sample, length in zip(batch.ids, batch["text_lengths"], strict=True):
            tokens["web" if sample >= SIZE else "code"] += length
    assert tokens["web"] / tokens.total() == pytest.approx(0.75, abs=0.01)
    daemon.wait_until_idle()
    shown = {each["name"]: each for each in daemon.job("j")["sources"]}
    assert {name: int(each["tokens"]) for name, each in shown.items()} == tokens
    assert shown["web"]["passes"] == pytest.approx(2 * share_of_web(valid_ids(batches)), abs=0.001)


def test_a_phase_changes_the_weights_and_each_source_goes_on(daemon):
    ids = valid_ids(daemon.pull(mix="web=3,code=1", phase="4096:code=1", epoch_samples=8000, **PLAIN))
    assert (share_of_web(ids[:4096]), share_of_web(ids[4096:])) == (0.75, 0)
    assert len(set(ids)) == len(ids)
    assert (
        valid_ids(daemon.pull("planned", **PLAIN))[:4096] == valid_ids(daemon.pull(mix="web=3,code=1", **PLAIN))[:4096]
    )
    assert share_of_web(valid_ids(daemon.pull("planned", **PLAIN))[4096:]) == 0


def test_a_phase_may_start_by_tokens(daemon):
    options = {"mix": "web=1,code=1", "tokenize": "text", "batch_size": 1024}
    batches = daemon.pull(phase="200000tokens:code=1", **options)
    before = [batch["text_lengths"].sum() for batch in batches if share_of_web(batch.ids) > 0]
    assert sum(before[:-1]) < 204_000
    assert sum(before) > 196_000


def test_a_state_takes_a_further_phase_but_no_other_past(daemon):
    first = daemon.pull(mix="web=3,code=1", steps=5, **PLAIN)
    resumed = {"resume": first[-1].state, **PLAIN}
    whole = daemon.pull(mix="web=3,code=1", phase="2048:web=1,code=3", **PLAIN)
    assert whole[:5] == first
    assert daemon.pull(mix="web=3,code=1", phase="2048:web=1,code=3", **resumed) == whole[5:]
    assert "--phase" in daemon.refusal(mix="web=1,code=3", resume=first[-1].state)
    assert "phase" in daemon.refusal(mix="web=3,code=1", phase="1024:code=1", resume=first[-1].state)
    assert "phase" in daemon.refusal(mix="web=3,code=1", resume=whole[20].state)


@pytest.mark.parametrize("batching", [{"batch_size": 100}, {"tokenize": "text", "pack": 512, "span_samples": 300}])
def test_python_resumes_with_only_the_new_weights(daemon, batching):
    seen, state = [], {}
    for mix, steps in (
        ({"web": 3, "code": 1}, 7),
        ({"web": 1, "code": 9}, 22),
        ({"web": 1, "code": 9}, 3),
        ({"web": 1, "code": 0}, 9),
    ):
        with shardfeed.Loader(server=daemon.address, mix=mix, **batching) as loader:
            loader.load_state_dict(state)
            seen.append([each for _, batch in zip(range(steps), loader, strict=False) for each in batch.ids.tolist()])
            state = loader.state_dict()
    assert share_of_web(seen[0]) > 0.6
    assert share_of_web(seen[2]) < 0.2
    assert len(state["phases"]) == 3
    counts = collections.Counter(each for ids in seen for each in ids)
    code = [count for each, count in counts.items() if each < SIZE]
    assert max(code) == 1 or len(code) == SIZE  # None comes again before its source's pass has ended.


def test_bad_phases_are_named(daemon):
    mixed = {"mix": "web=3,code=1"}
    assert "'other'" in daemon.refusal(phase="5:other=1", **mixed)
    assert "START:A=1" in daemon.refusal(phase="5", **mixed)
    assert "--tokenize" in daemon.refusal(mix_by="tokens", **mixed)
    assert "no mixture" in daemon.refusal("web", phase="5:web=1")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_shares_hold_where_a_sources_files_have_samples_of_other_lengths(lab, compress):
    (lab.folder / "a").mkdir()
    for number, length in enumerate([10] * 9 + [100] * 7):
        lines = (json.dumps({"ids": [1] * length}) + "\n") * (30_000 // length)
        (lab.folder / f"a/{number}.jsonl{'' if compress is bytes else '.gz'}").write_bytes(compress(lines.encode()))
    write_lines(lab.folder / "b.jsonl", ids=[[2] * 20] * 24_000)
    daemon = lab.serve(config="dataset.a.files = 'a'\ndataset.b.files = 'b.jsonl'")
    batches = daemon.pull(mix="a=1,b=1", mix_by="tokens", pack=2048, batch_size=64)
    tokens = np.concatenate([batch["ids"][batch["segment_ids"] > 0] for batch in batches])
    assert np.mean(tokens == 1) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "first", [{"mix": ["web", "code"]}, {"mix": {"web": 1, "code": 1}, "phase": {1024: {"web": 1}}}]
)
def test_a_state_dict_carries_whatever_decided_the_weights_so_far(daemon, first):
    with shardfeed.Loader(server=daemon.address, batch_size=1024, steps=3, **first) as loader:
        assert len(list(loader)) == 3
        state = loader.state_dict()
    with shardfeed.Loader(server=daemon.address, batch_size=1024, mix={"web": 1, "code": 3}) as loader:
        loader.load_state_dict(state)
        assert share_of_web(next(iter(loader)).ids) == 0.25
