"""Budgets, packing and mixtures through the Python loaders, and the example that trains with a budget."""

import os
import re
import sys

import pytest
import torch

import shardfeed
import shardfeed.torch
from harness import CLIENT, ROOT, children_of, succeed

BUDGET = {"max_tokens": 200, "span_samples": 128}


def ids_of(batches):
    return [list(batch.ids) for batch in batches]


@pytest.mark.parametrize("transform", [None, lambda batch: batch])
def test_each_pass_is_an_epoch_of_its_own_length(daemon, transform):
    options = {"rank": 1, "world_size": 2, **BUDGET}
    others = children_of(os.getpid())
    with shardfeed.Loader("heap", server=daemon.address, transform=transform, **options) as loader:
        lengths, relays = [], set()
        for epoch in range(6):
            expected = daemon.pull("heap", values=False, epoch=epoch, **options)
            lengths.append(len(loader))
            batches = []
            for batch in loader:
                batches.append(batch)
                assert len(loader) == len(expected) or batch.step + 1 == batch.steps_in_epoch
            relays |= children_of(os.getpid()) - others
            assert ids_of(batches) == ids_of(expected)
            assert lengths[-1] == len(batches) == batches[-1].steps_in_epoch
            assert batches[0].step_tokens == {
                name: expected[0].json["fields"][name]["step_tokens"] for name in ("src", "tgt")
            }
        assert len(set(lengths)) > 1
        assert len(relays) == 1
        assert loader.batch_size is None


def test_a_state_resumes_and_a_broken_pass_goes_on(daemon):
    options = {"server": daemon.address, "overlong": "skip", "max_tokens": 90}
    expected = ids_of(daemon.pull("jsonl", values=False, overlong="skip", max_tokens=90, epochs=2))
    with shardfeed.Loader("jsonl", **options) as first, shardfeed.Loader("jsonl", epochs=2, **options) as second:
        batches = iter(first)
        assert ids_of(next(batches) for _ in range(10)) == expected[:10]
        assert first.left_out == 2
        second.load_state_dict(first.state_dict())
        rest = []
        for batch in second:
            rest.append(list(batch.ids))
            if len(rest) % 50 == 0:
                second.close()
        assert rest == expected[10:]


def test_workers_give_the_packed_mixture_in_order(daemon):
    options = {"pack": 64, "overlong": "split", "end_token": 1, "batch_size": 3, "fields": "src", "epoch_samples": 500}
    expected = daemon.pull(mix="jsonl=0.25,heap=0.75", **options)
    dataset = shardfeed.torch.IterableDataset(server=daemon.address, mix={"heap": 3, "jsonl": 1}, **options)
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2))
    assert len(dataset) == len(expected)
    assert dataset.schema.sources == {"heap": 0, "jsonl": 600}
    assert [batch["src"].tolist() for batch in batches] == [batch["src"].tolist() for batch in expected]
    assert [batch.sources.tolist() for batch in batches] == [batch.json["sources"] for batch in expected]
    assert batches[0]["cu_seqlens"].dtype == torch.int32


def test_a_mixture_has_random_access_and_mistakes_are_named(daemon, corpus):
    with shardfeed.Dataset(server=daemon.address, mix=["offsets", "heap"]) as dataset:
        assert len(dataset) == 1200
        assert dataset[-1]["src"].tolist() == corpus.src[-1].tolist()
        assert dataset.lengths("tgt").tolist() == [len(row) for row in corpus.tgt] * 2
    with pytest.raises(shardfeed.InvalidArgumentError, match="max_batch_size"):
        shardfeed.Loader(max_tokens=5, batch_size=5)
    with pytest.raises(shardfeed.OutOfRangeError, match="sample 5"):
        next(iter(shardfeed.Loader("heap", server=daemon.address, max_tokens=90)))


@pytest.mark.unsanitized
def test_the_translation_example_learns_on_two_ranks(tmp_path):
    example = [sys.executable, ROOT / "client/examples/train_translation.py", tmp_path, "--pairs=4000", "--epochs=3"]
    output = succeed(CLIENT, "launch", "--ranks=2", "--output=rank0", "--", *example, env={"GLOO_SOCKET_IFNAME": "lo"})
    losses = [float(loss) for loss in re.findall(r"loss (\S+) a token", output)]
    assert len(losses) == 3, output
    assert losses[-1] < 0.6 * losses[0], output
