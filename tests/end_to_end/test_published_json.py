"""JSON and tables as they are published."""

import bz2
import json
import lzma
import math

import pytest

RECORDS = [{"text": f'a "],[" \\ {{{i}}} 雪', "n": i, "more": {"list": [i, [], {}]}} for i in range(6)]
TEXTS = [each["text"].encode() for each in RECORDS]


def serve(lab, name, content, **settings):
    (lab.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    keys = "".join(f"{key} = {value}\n" for key, value in settings.items())
    return lab.serve(config=f'[dataset.default]\nfiles = "{name}"\n{keys}')


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"indent": "\t", "ensure_ascii": False}], ids=str)
@pytest.mark.parametrize("document", [RECORDS, {"version": 1, "data": RECORDS, "after": "x"}], ids=["bare", "wrapped"])
def test_one_array_gives_its_records(lab, document, style):
    text = json.dumps(document, **style)
    for name, content in (
        ("a.json", text),
        ("b.json", "\ufeff" + text.replace("\n", "\r\n")),
        ("c.json.xz", lzma.compress(text.encode())),
    ):
        batch = serve(lab, name, content).everything(fields="text,n")
        assert (batch["text"].tolist(), batch["n"].tolist()) == (TEXTS, list(range(6)))


def test_a_document_that_could_be_read_in_several_ways_is_refused_until_told(lab):
    path = lab.folder / "a.json"
    path.write_text(json.dumps({"train": RECORDS[:4], "test": RECORDS[4:]}))
    assert "records" in lab.refusal(path)
    assert serve(lab, "a.json", path.read_text(), records='"test"').everything()["n"].tolist() == [4, 5]
    path.write_text(json.dumps({"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}}))
    assert "orient" in lab.refusal(path)
    for damaged in (json.dumps(RECORDS)[:-1], json.dumps(RECORDS) + "x", json.dumps(RECORDS).replace("}}, {", "}} {")):
        path.write_text(damaged)
        assert "a.json" in lab.refusal(path)
    path.write_text(json.dumps(RECORDS)[:-1] + ",]")
    assert "a comma follows" in lab.refusal(path)


def test_a_lone_surrogate_becomes_the_replacement_character(lab):
    texts = ["cut \ud83d", "\ude00 rest", "whole 😀", "not one \\ud83d"]
    daemon = serve(lab, "a.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    assert [each.decode() for each in daemon.everything()["text"]] == ["cut \ufffd", "\ufffd rest", *texts[2:]]


def test_nulls_in_lists_are_nan_or_the_default_and_never_zero_unsaid(lab):
    lines = '{"x": [1.5, null], "n": [1, null]}\n{"x": [2, 3], "n": [2, 3]}\n'
    daemon = serve(lab, "a.jsonl", lines)
    assert math.isnan(daemon.everything(fields="x")["x"][0, 1])
    assert "default" in daemon.refusal(fields="n")
    assert serve(lab, "a.jsonl", lines, fields="{ n = { default = -1 } }").everything()["n"].tolist() == [
        [1, -1],
        [2, 3],
    ]


def test_nan_in_a_table_is_a_number(lab):
    values = serve(lab, "a.csv", "x,y\n1.5,a\nNaN,b\n-inf,c\n").everything()["x"].tolist()
    assert (values[0], math.isnan(values[1]), values[2]) == (1.5, True, -math.inf)
    assert serve(lab, "b.csv", "x,y\nNaN,a\nNaN,b\n").everything()["x"].dtype == "float64"


@pytest.mark.parametrize(
    "cells",
    [
        ("1,5", "22,75"),
        ("1,234", "12,345.50"),
        ("$5", "$7.25"),
        ("5 €", "1.000,50 €"),
        ("EUR 1.50", "5 kr"),
        ("12.5%", "$5", "Free"),
    ],
)
def test_formatted_numbers_do_not_become_text_unsaid(lab, cells):
    daemon = serve(lab, "a.csv", "price,name\n" + "".join(f'"{cell}",x\n' for cell in cells))
    assert daemon.everything()["price"].tolist() == [cell.encode() for cell in cells]
    assert "'price'" in daemon.log
    assert "'name'" not in daemon.log


def test_source_row_can_count_the_files_own_lines(lab):
    lines = '{"n": 1}\n\n\n{"n": 2}\n{"n": 3}\n'
    assert serve(lab, "a.jsonl", lines).everything(sources=True)["source_row"].tolist() == [0, 1, 2]
    assert serve(lab, "a.jsonl", lines, source_row='"line"').everything(sources=True)["source_row"].tolist() == [
        1,
        4,
        5,
    ]


@pytest.mark.parametrize(("ending", "compress"), [("xz", lzma.compress), ("bz2", bz2.compress)])
def test_xz_and_bzip2_are_read_whole_or_refused(lab, ending, compress):
    lines = [json.dumps(each).encode() + b"\n" for each in RECORDS]
    packed = compress(b"".join(lines[:2])) + compress(b"".join(lines[2:]))  # As parallel compressors write.
    (lab.folder / "data").mkdir()
    (lab.folder / "data/a.jsonl").write_bytes(b"".join(lines))
    (path := lab.folder / f"data/b.jsonl.{ending}").write_bytes(packed)
    assert lab.serve(lab.folder / "data").everything()["text"].tolist() == TEXTS * 2
    for damaged in (packed[:-9], packed[:50] + bytes(4) + packed[54:]):
        path.write_bytes(damaged)
        assert path.name in lab.refusal(path)


def test_a_record_with_a_list_of_objects_is_never_replaced_by_that_list(lab):
    (lab.folder / "data").mkdir()
    records = [{"text": f"doc {i}", "entities": [{"text": "E1"}, {"text": "E2"}]} for i in range(3)]
    for number, record in enumerate(records):
        (lab.folder / f"data/{number}.json").write_text(json.dumps(record))
    daemon = lab.serve(lab.folder / "data")
    assert daemon.everything()["text"].tolist() == [b"doc 0", b"doc 1", b"doc 2"]
    assert daemon.command("pull", "default").stderr.count('records = "entities"') == 1
    assert 'records = "entities"' in lab.refusal(lab.folder / "data/0.json")

    (lab.folder / "data/0.json").write_text("".join(json.dumps(record) + "\n" for record in records))
    daemon = lab.serve(lab.folder / "data")
    assert len(daemon.everything().ids) == 5
    assert "warning" not in daemon.log
    (lab.folder / "data/1.json").write_text(json.dumps({"text": "doc", "items": [{"text": "E1"}]}))
    assert "laid out in another way" in lab.refusal(lab.folder / "data")


@pytest.mark.parametrize("document", [["a", "b"], {"q1": RECORDS[0], "q2": RECORDS[1]}, {"t": [1, 2], "y": [3, 4]}])
def test_a_document_that_makes_one_sample_is_warned_of_until_that_is_meant(lab, document):
    assert "makes one sample" in serve(lab, "a.json", json.dumps(document)).log
    assert "warning" not in serve(lab, "a.json", json.dumps(document), records='""').log


def test_records_may_lie_deeper(lab):
    document = json.dumps({"v": 1, "data": {"test": RECORDS[:1], "train": RECORDS}, "after": {"train": []}})
    assert serve(lab, "a.json", document, records='"data/train"').everything(fields="text")["text"].tolist() == TEXTS
