"""Damaged chunks, pages, files and lines are passed over if the user allows it, and never unsaid."""

import json
import re
import urllib.request

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from growing import add_part, damage, numbers_in, numbers_of
from harness import run, valid_ids, write

LENIENT = {"max_bad_samples": 1000}


@pytest.fixture
def twins(lab):
    """Two datasets that differ in that samples 30 to 39 of the first are damaged."""
    add_part(lab.folder / "sound", 1)
    damage(add_part(lab.folder / "default", 1), "n", 3)
    return "".join(f"[dataset.{name}]\nfiles = '{name}'\n" for name in ("default", "sound"))


def is_bad(sample):
    return sample // 10 == 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"world_size": 3, "rank": 2},
        {"shuffle": "none"},
        {"weights": "label"},
        {"cast": "n=float32", "sources": True},
    ],
)
def test_bad_samples_go_to_the_end_of_their_batches_and_nothing_else_changes(lab, twins, options):
    daemon = lab.serve(config=twins)
    options = {"batch_size": 5, "epochs": 2, **options}
    for batch, planned in zip(daemon.pull(**LENIENT, **options), daemon.pull("sound", **options), strict=True):
        assert batch.ids == sorted(planned.ids, key=is_bad)
        assert batch.valid == sum(not is_bad(sample) for sample in planned.ids[: planned.valid])
        stand_in = 0 if is_bad(batch.ids[0]) else 1000 + batch.ids[0]
        assert batch["n"].tolist() == [stand_in if is_bad(sample) else 1000 + sample for sample in batch.ids]


def test_the_limit_counts_distinct_samples_in_each_epoch(lab, twins):
    daemon = lab.serve(config=twins)
    assert daemon.refusal().endswith("or pass over such samples with --max-bad-samples")
    assert "epoch 0 has over 9 bad samples; mend the files, or raise --max" in daemon.refusal(max_bad_samples=9)
    batches = daemon.pull(max_bad_samples=10, epochs=3, mix="default", epoch_samples=300)
    assert len(valid_ids(batches)) == 3 * 270


def test_each_is_counted_and_named_everywhere(lab, twins):
    daemon = lab.serve(config=twins, metrics="127.0.0.1:0")
    said = daemon.command("pull", "default", job="j", **LENIENT).stderr
    place = r"sample 3\d \(row 3\d of part-1.h5\): .*part-1.h5: 'n'"
    for text in said, daemon.log, daemon.command("status").stdout:
        assert re.search(place, text), text
        assert "10 bad samples" in text
    assert len(said.splitlines()) == 2
    with urllib.request.urlopen(re.search(r"http://\S+/metrics", daemon.log)[0]) as page:
        assert 'shardfeed_bad_samples_total{dataset="default"} 10' in page.read().decode()


def test_refused_casts_are_bad_samples_and_warnings_are_bounded(lab):
    daemon = lab.serve(write(lab.folder / "a.h5", n=np.arange(1000)))
    assert numbers_in(daemon.pull(cast="n=uint8", **LENIENT)) == list(range(256))
    lines = daemon.command("pull", "default", cast="n=uint8", **LENIENT).stderr.splitlines()
    assert len(lines) < 20
    assert "744 bad samples" in lines[-1]


def test_a_damaged_page_a_null_and_a_file_that_is_cut_short(lab):
    for number in range(3):
        values = [None if i == 7 else 1000 * number + i for i in range(100)]
        pq.write_table(pa.table({"n": values}), lab.folder / f"{number}.parquet", row_group_size=50)
    group = pq.read_metadata(lab.folder / "0.parquet").row_group(1).column(0)
    with (lab.folder / "0.parquet").open("r+b") as file:
        file.seek(group.data_page_offset)
        file.write(b"\xff" * 20)
    daemon = lab.serve(lab.folder / "*.parquet")
    (lab.folder / "2.parquet").write_bytes(b"PAR1")
    assert numbers_in(daemon.pull(**LENIENT)) == [n for n in [*range(50), *numbers_of(1)] if n % 1000 != 7]


@pytest.fixture
def sentences(lab):
    """Sample i has 2 + i % 5 tokens, all i + 1, so that a cast to int8 refuses those from 127 on."""
    with h5py.File(lab.folder / "a.h5", "w") as file:
        tokens = file.create_dataset("tokens", 160, h5py.vlen_dtype("int32"))
        for i in range(160):
            tokens[i] = [i + 1] * (2 + i % 5)
        file["text"] = [f"t{i}" for i in range(160)]
    return lab.serve(lab.folder / "a.h5")


def test_a_budgets_batches_and_step_tokens_stay_as_planned(sentences):
    options = {"max_tokens": 6, "mask": "tokens"}
    batches = sentences.pull(cast="tokens=int8", **LENIENT, **options)
    for batch, planned in zip(batches, sentences.pull(**options), strict=True):
        assert batch.ids[: batch.valid] == [sample for sample in planned.ids if sample < 127]
        assert batch.json["fields"]["tokens"]["step_tokens"] == planned.json["fields"]["tokens"]["step_tokens"]
        assert (batch.state, batch["tokens"].size <= 6) == (planned.state, True)
        if batch.valid == 0:
            assert (batch["tokens"].any(), set(batch["text"])) == (False, {b""})
    assert any(batch.valid == 0 for batch in batches)


@pytest.mark.parametrize("options", [{"pack": 16, "end_token": 0}, {"pack": 4, "overlong": "split"}])
def test_a_bad_packed_segment_becomes_padding_where_it_lies(sentences, options):
    options = {"batch_size": 2, "pad": "value=-1", "fields": "tokens", **options}
    batches = sentences.pull(cast="tokens=int8", **LENIENT, **options)
    for batch, planned in zip(batches, sentences.pull(**options), strict=True):
        segments, owners = planned["segment_ids"], iter(planned.ids)
        is_kept = np.zeros_like(segments, bool)
        for row, numbers in enumerate(segments):
            for number in range(1, numbers.max() + 1):
                is_kept[row, numbers == number] = next(owners) < 127
        assert batch["tokens"].tolist() == np.where(is_kept, planned["tokens"], -1).tolist()
        assert (batch["segment_ids"] > 0).tolist() == is_kept.tolist()
        assert batch["position_ids"][is_kept].tolist() == planned["position_ids"][is_kept].tolist()
        assert batch.ids[: batch.valid] == [sample for sample in planned.ids if sample < 127]


@pytest.mark.parametrize("options", [{"max_tokens": 20}, {"pack": 16, "batch_size": 2}, {"min_length": 1}])
def test_samples_whose_lengths_are_damaged_are_left_out_of_the_order(lab, options):
    path = lab.folder / "a.parquet"
    pq.write_table(pa.table({"tokens": [None if i == 3 else [i] * (1 + i % 5) for i in range(20_000)]}), path, 50)
    assert "has a null in row 3" in lab.serve(path).refusal(**options)
    state = lab.serve(path).pull(steps=1, max_bad_samples=1, **options)[0].state
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(150).column(0).data_page_offset)
        file.write(b"\xff" * 20)
    daemon = lab.serve(path)
    assert daemon.refusal(max_bad_samples=50, **options).endswith("set --max-bad-samples to 51 or more")
    batches = daemon.pull(values=False, max_bad_samples=51, **options)
    assert sorted(valid_ids(batches)) == [i for i in range(20_000) if i != 3 and i // 50 != 150]
    assert "leaves out 51 bad samples of unknown length" in daemon.log
    assert daemon.pull(values=False, resume=batches[-9].state, max_bad_samples=99, **options) == batches[-8:]
    assert "other lengths are damaged" in daemon.refusal(resume=state, max_bad_samples=99, **options)
    assert "a.parquet: 'tokens'" in daemon.command("lengths", "default", "tokens").stderr


BAD_LINES = {
    "a.jsonl": (
        "",
        lambda n: json.dumps({"n": n, "s": "é"}),
        ['{"n": 1.5, "other": 1, "s": "cu', "\0\0", '{"n": 1, "n": 2}', "7", '{"n": "\udcff"}'],
    ),
    "a.csv": ("n,s\n", lambda n: f'{n},"é\n"' if n % 9 else f"{n},é", ["1.5", "1,2,3", 'x,"a" b', "n,s", '3,"open']),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_bad_lines_are_left_out_when_the_file_is_indexed(lab, name):
    header, row, bad = BAD_LINES[name]
    lines = [line for n in range(50) for line in [row(n), *(bad[n // 10 : n // 10 + 1] if n % 10 == 9 else [])]]
    (lab.folder / name).write_text(header + "\n".join(lines), errors="surrogateescape")
    assert lab.refusal(lab.folder / name).endswith('or set bad_lines = "skip"')
    config = f"[dataset.default]\nfiles = '{name}'\nbad_lines = 'skip'"
    for _ in ("indexed", "from the cache"):
        daemon = lab.serve(config=config)
        batch = daemon.everything()
        assert (list(batch), batch["n"].dtype, batch["n"].tolist()) == (["n", "s"], "int64", list(range(50)))
        assert daemon.dataset()["lines_left_out"] == "5"
    first = (header + "\n".join(lines[:10])).count("\n") + 2
    for text in daemon.log, daemon.command("pull", "default").stderr:
        assert re.search(rf"leaves out 5 bad lines, such as \S+{name}:{first}: ", text), text


def test_lines_are_not_left_out_where_that_would_hide_a_mistake(lab):
    (lab.folder / "a.txt").write_bytes(b"one\n\xff\nthree\nfour\n")
    (lab.folder / "b.txt").write_bytes(b"eins\nzwei\n\xff\nvier\n")
    table = "[dataset.default]\nbad_lines = 'skip'\n"
    assert "out of step" in lab.refusal(config=table + "fields.a = { files = 'a.txt' }\nfields.b = { files = 'b.txt' }")
    assert "most of the file's lines are bad" in lab.refusal(config=table + "files = 'a.txt'\nformat = 'jsonl'")


def test_a_deep_check_lists_what_is_bad(lab, twins):
    (lab.folder / "a.jsonl").write_text('{"n": 1}\n{"n"\n{"n": 3}\n')
    config = twins + "[dataset.text]\nfiles = 'a.jsonl'\nbad_lines = 'skip'"
    assert run(*lab.server_words("check", config=config)).returncode == 0
    assert run(*lab.server_words("check", lab.folder / "sound", deep=True)).returncode == 0
    result = run(*lab.server_words("check", config=config, deep=True))
    assert result.returncode == 1
    assert "dataset 'default': 10 bad samples from sample 30 (row 30 of part-1.h5): " in result.stdout
    assert "a.jsonl:2: it is not one whole JSON value" in result.stdout
    assert "dataset 'sound': read 100 samples, with 0 bad samples and 0 bad lines" in result.stdout


@pytest.mark.parametrize(
    ("name", "text"), [("a.jsonl", "123\n" + '{"n": 1}\n' * 4), ("a.csv", 'n,t\n5,"a\n77,b\nc",extra\n' + "1,x\n" * 4)]
)
def test_a_bad_first_line_and_all_lines_of_a_bad_record_are_left_out(lab, name, text):
    (lab.folder / name).write_text(text)
    daemon = lab.serve(config=f"[dataset.default]\nfiles = '{name}'\nbad_lines = 'skip'")
    assert daemon.everything()["n"].tolist() == [1] * 4
