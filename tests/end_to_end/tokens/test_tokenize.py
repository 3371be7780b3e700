"""Text becomes ids, and then everything works as on stored ones."""

import collections

import h5py
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import shardfeed.torch
from harness import Batch, valid_ids, wait_until, write
from texts import documents, plain_ids, rows_of, segments_of, train, train_pieces, write_lines

TEXTS = documents(600)
PACK = {"tokenize": "text", "pack": 64, "end_token": 1, "overlong": "split", "span_samples": 50}


@pytest.fixture
def daemon(lab, small):
    return lab.serve(write_lines(lab.folder / "a.jsonl", text=TEXTS), tokenizer=small.folder)


def tokenized(daemon):
    return int(daemon.admin("GetStatus")["texts_tokenized"])


@pytest.mark.parametrize("kind", ["parquet", "h5", "csv"])
def test_any_formats_text_is_tokenised(lab, small, kind):
    path = lab.folder / f"a.{kind}"
    if kind == "parquet":
        pq.write_table(pa.table({"text": TEXTS}), path, row_group_size=70)
    elif kind == "h5":
        write(path, {"dtype": h5py.string_dtype()}, text=TEXTS)
    else:
        path.write_bytes("".join(f'"{text}"\n' for text in ["text", *TEXTS]).encode())
    daemon = lab.serve(path, tokenizer=small.folder / "tokenizer.json")
    texts = [text.decode() for text in daemon.everything()["text"]]
    batch = daemon.everything(tokenize="text")
    assert batch["text"].dtype == "int32"
    assert rows_of(batch, "text") == plain_ids(small, texts)
    assert rows_of(daemon.everything(tokenize="text", special_tokens="text"), "text") == small(texts).input_ids


def test_parallel_text_gets_a_budget_with_a_tokenizer_for_each_side(lab, small):
    pieces = train_pieces(lab.folder / "pieces.model")
    sides = {name: [" ".join(text.split()) for text in documents(300, name)] for name in ("src", "tgt")}
    for name, lines in sides.items():
        (lab.folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
    daemon = lab.serve(
        config=f"""tokenizer.bpe.from = "{small.folder}"
        tokenizer.pieces.from = "pieces.model"
        dataset.default.fields = {{ src = {{ files = "src.txt" }}, tgt = {{ files = "tgt.txt" }} }}"""
    )
    batches = daemon.pull(tokenize="src=bpe,tgt=pieces", special_tokens="tgt", max_tokens=1000, span_samples=64)
    assert sorted(valid_ids(batches)) == list(range(300))
    for batch in batches:
        assert max(batch["src"].size, batch["tgt"].size) <= 1000
        assert rows_of(batch, "src") == plain_ids(small, [sides["src"][i] for i in batch.ids])
        assert rows_of(batch, "tgt") == pieces.encode([sides["tgt"][i] for i in batch.ids], add_bos=True, add_eos=True)


@pytest.mark.parametrize("batching", [{"pack": 64, "end_token": 1, "overlong": "split"}, {"max_tokens": 400}])
def test_raw_text_gives_the_batches_of_its_stored_ids(lab, daemon, small, batching):
    stored = lab.serve(write_lines(lab.folder / "b.jsonl", text=plain_ids(small, TEXTS)))
    options = {"shuffle": "global", "span_samples": 50, "rank": 1, "world_size": 3, "epochs": 2, **batching}
    raw, expected = daemon.pull(tokenize="text", **options), stored.pull(**options)
    assert [(each.ids, each.valid, each["text"].tolist()) for each in raw] == [
        (each.ids, each.valid, each["text"].tolist()) for each in expected
    ]


def test_only_the_spans_that_are_reached_are_tokenised_and_once_for_all_ranks(lab, daemon, small):
    # Spans are shared among open streams. An unread pipe keeps each rank open until the others have come.
    options = {"job": "three", "world_size": 3, "batch_size": 2, "values": True, "pipesize": 4096, **PACK}
    clients = [daemon.start_pull(rank=rank, **options) for rank in range(3)]
    wait_until(lambda: [each["state"] for each in daemon.streams("three")] == ["STATE_RUNNING"] * 3, "all ranks run")
    ranks = [[Batch(line) for line in client.stdout] for client in clients]
    assert len({len(batches) for batches in ranks}) == 1
    assert tokenized(daemon) == len(TEXTS)
    served = collections.Counter(
        each for rank in ranks for batch in rank for row in segments_of(batch, "text") for each in row
    )
    assert served == collections.Counter(each for ids in plain_ids(small, TEXTS) for each in [*ids, 1])

    fresh = lab.serve(lab.folder / "a.jsonl", tokenizer=small.folder, cache_dir=lab.folder / "other")
    (resumed,) = fresh.pull(resume=ranks[0][-3].state, batch_size=6, steps=1, **PACK)
    assert sorted(valid_ids([resumed])) == sorted(valid_ids([batches[-2] for batches in ranks]))
    assert 0 < tokenized(fresh) <= 100


@pytest.mark.parametrize("batching", [{"batch_size": 7}, {"max_tokens": 300}])
def test_length_filters_go_by_ids_and_keep_equal_steps(daemon, small, batching):
    options = {"tokenize": "text", "min_length": 20, "max_length": 60, "span_samples": 3, "world_size": 2, **batching}
    ranks = [daemon.pull(rank=rank, values=False, **options) for rank in range(2)]
    kept = [i for i, ids in enumerate(plain_ids(small, TEXTS)) if 20 <= len(ids) <= 60]
    assert len(ranks[0]) == len(ranks[1])
    assert sorted(valid_ids(ranks[0] + ranks[1])) == kept
    assert daemon.pull(rank=1, values=False, resume=ranks[0][9].state, **options) == ranks[1][10:]
    assert "state" in daemon.refusal(rank=1, resume=ranks[0][9].state, **{**options, "span_samples": 4})
    options.update(world_size=1, rank=0)
    with shardfeed.Loader(server=daemon.address, **options) as loader:
        assert sum(1 for _ in loader) == len(shardfeed.Loader(server=daemon.address, **options))
        assert loader.left_out == len(TEXTS) - len(kept)


def test_labels_leave_out_padding_and_first_tokens_and_learn_the_end(daemon, small):
    steps = list(
        zip(*(daemon.pull(rank=rank, world_size=2, batch_size=3, labels=True, **PACK) for rank in (0, 1)), strict=True)
    )
    for step in steps:
        for batch in step:
            ignored = (batch["position_ids"] == 0) | (batch["segment_ids"] == 0)
            assert batch["labels"].dtype == "int64"
            assert (batch["labels"][ignored] == -100).all()
            assert (batch["labels"][~ignored] == batch["text"][~ignored]).all()
            assert batch.json["fields"]["labels"]["step_tokens"] == sum((each["labels"] != -100).sum() for each in step)
    assert (steps[0][0]["labels"] == 1).any()
    padded = daemon.everything(tokenize="text", labels=True)
    width = padded["labels"].shape[1]
    assert padded["labels"].tolist() == [
        [-100, *ids[1:]] + [-100] * (width - len(ids)) for ids in plain_ids(small, TEXTS)
    ]


def test_the_packing_recipe_gives_each_document_the_logits_that_it_has_alone(daemon, small):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=len(small), initializer_range=0.5, **sizes)
    )
    options = {**PACK, "pack": 512, "labels": True, "rename": {"text": "input_ids"}, "batch_size": 2}
    with shardfeed.torch.Loader(server=daemon.address, **options) as loader, torch.no_grad():
        batch = next(iter(loader))
        inputs = {name: batch[name] for name in ("input_ids", "position_ids", "labels")}
        packed = model(**inputs, use_cache=False).logits  # As in docs/frameworks.md.
        alone = torch.cat([model(torch.tensor([ids])).logits[0] for ids in segments_of(batch, "input_ids")])
        assert len(batch.ids) > 4
        torch.testing.assert_close(packed[batch["segment_ids"] > 0], alone, atol=1e-3, rtol=1e-3)
        assert not torch.allclose(model(**inputs, use_cache=True).logits, packed, atol=0.1)


def test_a_state_and_replicas_hold_to_their_tokenizer(lab, daemon):
    train(lab.folder / "other", size=400)
    other = lab.serve(lab.folder / "a.jsonl", tokenizer=lab.folder / "other")
    assert "tokenizer" in other.refusal(resume=daemon.pull(steps=1, **PACK)[0].state, **PACK)
    assert "same tokenizers" in daemon.refusal(server=f"{daemon.address},{other.address}", **PACK)


def test_a_mixture_joins_raw_and_stored_tokens(lab, small):
    write_lines(lab.folder / "raw.jsonl", text=TEXTS[:100])
    write_lines(lab.folder / "stored.jsonl", text=plain_ids(small, TEXTS[100:200]))
    config = "dataset.raw.files = 'raw.jsonl'\ndataset.stored.files = 'stored.jsonl'"
    batches = lab.serve(config=config, tokenizer=small.folder).pull(mix="raw,stored", tokenize="text", max_tokens=900)
    assert sorted(valid_ids(batches)) == list(range(200))
    for batch in batches:
        assert rows_of(batch, "text") == plain_ids(small, [TEXTS[i] for i in batch.ids])


def test_the_designs_example_runs_from_serve(lab, small):
    pq.write_table(pa.table({"text": TEXTS, "score": range(600)}), lab.folder / "a.parquet")
    with shardfeed.serve(lab.folder / "*.parquet", tokenizer=small.folder, cache_dir=lab.cache) as server:
        loader = shardfeed.torch.Loader(
            server=server,
            fields=["text"],
            tokenize="text",
            pack=2048,
            end_token=1,
            overlong="split",
            labels=True,
            rename={"text": "input_ids"},
            batch_size=8,
        )
        batches = list(loader)
        assert batches[0]["input_ids"].shape == batches[0]["labels"].shape == (8, 2048)
        assert sum(batch.step_tokens["labels"] for batch in batches) == sum(map(len, plain_ids(small, TEXTS)))
        samples = shardfeed.torch.MapDataset(server=server, fields=["text"], tokenize="text")
        assert rows_of(samples[[17, 4]], "text") == plain_ids(small, [TEXTS[17], TEXTS[4]])


def test_bad_requests_and_tokenizers_are_named(lab, small):
    data = write_lines(lab.folder / "a.jsonl", text=TEXTS, n=range(600))
    assert "--tokenizer" in lab.serve(data).refusal(tokenize="text")
    daemon = lab.serve(data, tokenizer=small.folder)
    assert "choose from 'default'" in daemon.refusal(tokenize="text=other")
    assert "'n'" in daemon.refusal(tokenize="n")
    assert "--tokenize" in daemon.refusal(special_tokens="text")
    assert "--overlong" in daemon.refusal(tokenize="text", pack=16)
    assert "not a list of messages" in daemon.refusal(chat="text")
    for content, cause in [("{", "tokenizer.json"), ("words", "SentencePiece"), ("version https://git-lfs", "git lfs")]:
        (lab.folder / "bad").write_text(content)
        assert cause in lab.refusal(data, tokenizer=lab.folder / "bad")
    assert "absent.json" in lab.refusal(data, tokenizer=lab.folder / "absent.json")


def test_text_that_is_not_utf8_is_an_error_or_a_bad_sample(lab, small):
    path = write(lab.folder / "a.h5", {"dtype": h5py.string_dtype("ascii")}, text=[b"one", b"\xff\xfe", b"three"])
    daemon = lab.serve(path, tokenizer=small.folder)
    for batching in ({"batch_size": 3}, {"pack": 16}):
        assert "UTF-8" in daemon.refusal(tokenize="text", **batching)
        assert sorted(valid_ids(daemon.pull(tokenize="text", max_bad_samples=1, **batching))) == [0, 2]


@pytest.mark.parametrize("batching", [{"max_tokens": 12}, {"pack": 12}])
def test_a_sample_that_is_cut_to_fit_keeps_its_special_tokens(daemon, small, batching):
    expected = small(TEXTS, truncation=True, max_length=12).input_ids
    for batch in daemon.pull(tokenize="text", special_tokens="text", overlong="truncate", steps=5, **batching):
        rows = segments_of(batch, "text") if "pack" in batching else rows_of(batch, "text")
        assert rows == [expected[i] for i in batch.ids]
