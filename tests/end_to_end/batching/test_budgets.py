"""Token budgets and length filters."""

import json
import signal

import numpy as np
import pytest

import shardfeed
from harness import Batch, valid_ids, wait_until, write

BUDGET = {"max_tokens": 200, "span_samples": 128, "seed": 3}


def in_turn(daemon, dataset, world_size, **options):
    ranks = [daemon.pull(dataset, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    return [list(step) for step in zip(*ranks, strict=True)]


def test_batches_keep_the_budget_and_are_the_same_on_any_world_size(daemon, corpus, kind):
    alone = daemon.pull(kind, shuffle_bytes="16K", **BUDGET)
    assert sorted(valid_ids(alone)) == list(range(600))
    for batch in alone:
        corpus.check(batch)
        assert max(batch["src"].size, batch["tgt"].size) <= 200
    assert sum(batch["src"].size for batch in alone) < 1.25 * sum(map(len, corpus.src))

    steps = in_turn(daemon, kind, 7, shuffle_bytes="16K", **BUDGET)
    dealt = [batch for step in steps for batch in step]
    assert [batch.ids for batch in dealt if batch.valid] == [batch.ids for batch in alone]
    assert len(dealt) - len(alone) == -len(alone) % 7
    for number, step in enumerate(steps):
        tokens = sum(batch["tgt_lengths"][: batch.valid].sum() for batch in step)
        assert {(batch.step, batch.state, batch.json["fields"]["tgt"]["step_tokens"]) for batch in step} == {
            (number, step[0].state, tokens)
        }
    assert (
        f"the epoch has {len(steps)} steps"
        in daemon.command("pull", kind, world_size=7, count_steps=True, shuffle_bytes="16K", **BUDGET).stderr
    )


@pytest.mark.parametrize("order", [{}, {"shuffle": "global"}, {"shuffle_bytes": "8K", "lanes": 3}])
def test_a_state_resumes_on_another_world_size_and_with_workers(daemon, order):
    whole = daemon.pull("offsets", epochs=2, **BUDGET, **order)
    state = in_turn(daemon, "offsets", 3, steps=7, **BUDGET, **order)[-1][0].state
    again = {"resume": state, "epochs": 2, "max_tokens": 200, "span_samples": 128}
    rest = in_turn(daemon, "offsets", 2, **again)
    assert [batch.ids for step in rest for batch in step if batch.valid] == [batch.ids for batch in whole[21:]]
    for worker in range(3):
        assert daemon.pull("offsets", world_size=2, worker_id=worker, num_workers=3, **again) == [
            step[0] for step in rest[worker::3]
        ]
    assert daemon.pull("offsets", cast="src=int64", rename="tgt=y", steps=1, **again)[0].ids == whole[21].ids
    for change in (
        {"max_tokens": 201},
        {"span_samples": None},
        {"fields": "tgt,src"},
        {"max_tokens": None, "span_samples": None},
    ):
        assert "another token budget" in daemon.refusal("offsets", **again | change)
    assert "other length filters" in daemon.refusal("offsets", min_length=2, **again)


def test_a_restart_loses_and_repeats_nothing(lab, daemon, corpus):
    job = {**BUDGET, "epochs": 60, "world_size": 2, "rank": 1, "num_workers": 2, "tail": "drop"}
    expected = daemon.pull("offsets", values=False, **job)
    client = daemon.start_pull("offsets", job="j", **job)
    batches = [Batch(client.stdout.readline()) for _ in range(40)]
    daemon.stop(signal.SIGKILL)
    daemon = lab.serve(config=corpus.config, listen=daemon.address)
    assert batches + list(map(Batch, client.stdout)) == expected
    assert client.wait() == 0
    wait_until(lambda: daemon.streams("j")[0]["state"] == "STATE_FINISHED", "it has finished")
    assert "--max-tokens 200" in daemon.command("status").stdout


def test_the_limits_on_samples_and_the_paddings_shape_count(daemon):
    batches = daemon.pull("jsonl", max_batch_size=14, batch_multiple=4, pad="multiple=8", **BUDGET)
    assert {len(batch.ids) for batch in batches} == {1, 2, 3, 4, 8, 12}
    assert all(batch["src"].size <= 200 and batch["src"].shape[1] % 8 == 0 for batch in batches)
    flat = daemon.pull("jsonl", pad="flat", fields="src", **BUDGET)
    assert max(len(batch["src"]) for batch in flat) in range(190, 201)
    assert sorted(valid_ids(batches)) == sorted(valid_ids(flat)) == list(range(600))


def test_a_sample_over_the_budget_is_named_skipped_or_cut(daemon, corpus, kind):
    assert "sample 5 has 150 tokens in 'src'" in daemon.refusal(kind, max_tokens=90)
    assert "sample 300 has" in daemon.refusal(kind, max_tokens=90, max_length=120)
    assert len(valid_ids(daemon.pull(kind, max_tokens=90, skip_samples=6, max_samples=200))) == 200
    assert sorted(valid_ids(daemon.pull(kind, max_tokens=90, overlong="skip"))) == [
        i for i in range(600) if i not in (5, 300)
    ]
    assert "leave out 2 samples" in daemon.command("pull", kind, max_tokens=90, overlong="skip", json=True).stderr
    cut = daemon.pull(kind, max_tokens=90, overlong="truncate")
    assert sorted(valid_ids(cut)) == list(range(600))
    for batch in cut:
        corpus.check(batch, 90)
        assert batch.json["fields"]["src"]["step_tokens"] == batch["src_lengths"].sum()


@pytest.mark.parametrize("batching", [{"batch_size": 16}, BUDGET])
def test_length_filters_apply_within_the_range(daemon, corpus, kind, batching):
    kept = [i for i in range(100, 400) if all(5 <= len(side[i]) <= 20 for side in (corpus.src, corpus.tgt))]
    options = {"min_length": 5, "max_length": 20, "skip_samples": 100, "max_samples": 300, **batching}
    steps = in_turn(daemon, kind, 2, job="j", **options)
    assert sorted(valid_ids([batch for step in steps for batch in step])) == kept
    assert int(daemon.job("j")["left_out"]) == 300 - len(kept)
    assert daemon.pull(kind, world_size=2, resume=steps[1][0].state, **options) == [step[0] for step in steps[2:]]


def test_a_chunk_is_decoded_once_for_all_ranks(lab, rng):
    lengths = rng.integers(100, 400, 20_000)
    tokens = rng.integers(0, 9, lengths.sum(), dtype="int32")
    path = write(lab.folder / "a.h5", {"chunks": (4096,), "compression": "gzip"}, tokens=tokens, n=lengths)
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{path}"\nfields.tokens.lengths = "n"', memory="18M")
    options = {"max_tokens": 8192, "span_samples": 1000, "shuffle_bytes": "4M", "world_size": 2, "pipesize": 4096}
    ranks = [daemon.start_pull(rank=rank, **options).stdout for rank in range(2)]
    assert len(valid_ids([Batch(line) for step in zip(*ranks, strict=True) for line in step])) == 20_000
    assert int(daemon.dataset()["chunks_decoded"]) <= 1.1 * int(daemon.dataset()["chunks"])


def test_a_filter_lowers_the_bounds_on_padding_and_memory(lab):
    rows = [[1] * 2_000_000, *([7] * (5 + i % 9) for i in range(200))]
    (lab.folder / "a.jsonl").write_text("\n".join(json.dumps({"x": row}) for row in rows))
    batches = lab.serve(lab.folder / "a.jsonl", memory="16M").pull(max_length=12, pad="length=12", batch_size=64)
    assert sorted(valid_ids(batches)) == [i for i, row in enumerate(rows) if len(row) <= 12]
    assert {batch["x"].shape[1] for batch in batches} == {12}


def test_an_uneven_rank_may_have_no_batch(daemon):
    options = {"max_tokens": 10**8, "world_size": 2, "rank": 1, "tail": "uneven"}
    assert daemon.pull("offsets", epochs=3, **options) == []
    with shardfeed.Loader("offsets", server=daemon.address, **options) as loader:
        assert list(loader) == list(loader) == []


def test_ranks_with_other_budgets_are_refused(daemon):
    daemon.start_pull("heap", job="j", world_size=2, epochs=10**6, **BUDGET).stdout.readline()
    assert "--max-tokens 300" in daemon.refusal("heap", job="j", world_size=2, rank=1, **BUDGET | {"max_tokens": 300})


def test_mistakes_are_named(daemon):
    for options, words in [
        ({"max_tokens": 200, "batch_size": 4}, "--batch-size"),
        ({"max_tokens": 0}, "--max-tokens is 0"),
        ({"max_tokens": 200, "fields": "label"}, "none of its fields is ragged"),
        ({"max_tokens": 200, "pack": 200}, "keep one"),
        ({"max_tokens": 200, "overlong": "split"}, "for packing"),
        ({"max_tokens": 200, "pad": "multiple=256"}, "padding alone"),
        ({"max_tokens": 10**6, "world_size": 2, "tail": "drop"}, "no step"),
        ({"batch_multiple": 2}, "add --max-tokens"),
        ({"min_length": 500}, "leave out all"),
        ({"min_length": 5, "max_length": 4}, "--min-length is above"),
    ]:
        assert words in daemon.refusal("offsets", **options)
    assert np.shape(daemon.pull("offsets", max_tokens=10**6, world_size=2, rank=1)[0].ids) == (600,)
