"""JSON Lines, CSV, TSV and lines."""

import csv
import gzip
import io
import json
import shutil

import numpy as np
import pytest
import zstandard

from harness import valid_ids

TABLE = [
    ["id", "count", "score", "ok", "note"],
    ["007", 1, 0.5, "true", 'a "quoted", word'],
    ["12", -2, 1e-3, "False", "two\nlines"],
    ["9", 3, 4, "TRUE", "größe; 雪"],
]
COLUMNS = {
    "id": ["007", "12", "9"],
    "count": [1, -2, 3],
    "score": [0.5, 1e-3, 4.0],
    "ok": [True, False, True],
    "note": [row[4] for row in TABLE[1:]],
}


def as_csv(**options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **options}).writerows(TABLE)
    return text.getvalue()


CLEAN = {
    "csv": (as_csv(), COLUMNS),
    "tsv": (as_csv(delimiter="\t"), COLUMNS),
    "jsonl": (
        "".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in zip(*COLUMNS.values(), strict=True)),
        COLUMNS,
    ),
    "txt": ("first\n  größe 雪\n42\n", {"text": ["first", "  größe 雪", "42"]}),
}
SAVED = {
    "clean": str.encode,
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf16": lambda text: text.encode("utf-16"),
    "utf16_big": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "unended": lambda text: text[:-1].encode(),
    "blank": lambda text: ("\n" + text.replace("\n", "\n\n", 1) + " \n\n").encode(),
    "gzip": lambda text: gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode()),
    "zstd": lambda text: zstandard.compress(text.replace("\n", "\r\n").encode("utf-16")),
}


def plain(batch):
    """A batch's fields as lists."""
    return {
        name: [each.decode() for each in values] if values.dtype == object else values.tolist()
        for name, values in batch.items()
    }


@pytest.fixture
def files(lab):
    """Writes files, with '_' for the dot in their names, and returns a configuration with these settings."""

    def write(settings="", **texts):
        folder = lab.folder / f"data-{len(list(lab.folder.iterdir()))}"
        folder.mkdir()
        for name, text in texts.items():
            (folder / name.replace("_", ".")).write_bytes(text if isinstance(text, bytes) else text.encode())
        return f'[dataset.default]\nfiles = "{folder}"\n' + settings.replace("{at}", str(folder))

    return write


@pytest.fixture
def read(lab, files):
    return lambda *settings, **texts: plain(lab.serve(config=files(*settings, **texts)).everything())


@pytest.fixture
def refusal(lab, files):
    return lambda *settings, **texts: lab.refusal(config=files(*settings, **texts))


@pytest.mark.parametrize("extension", CLEAN)
def test_files_as_people_save_them(lab, extension):
    text, expected = CLEAN[extension]
    config = ""
    for way, save in SAVED.items():
        name = f"{way}.{extension}" + {"gzip": ".gz", "zstd": ".zst"}.get(way, "")
        (lab.folder / name.upper()).write_bytes(save(text))
        config += f'[dataset.{way}]\nfiles = "{name.upper()}"\n'
    for daemon in (lab.serve(config=config) for _ in ("indexing", "from the cache")):
        for way in SAVED:
            assert plain(daemon.everything(way)) == expected, way
    assert [values.dtype.name for values in daemon.everything("clean").values()][1:4] in (
        [],
        ["int64", "float64", "bool"],
    )


def test_dialects(read):
    for text in (as_csv(delimiter=";"), as_csv(delimiter="\t"), "sep=|\n" + as_csv(delimiter="|")):
        assert read(a_csv=text) == COLUMNS
    assert read(a_csv=as_csv(quoting=csv.QUOTE_ALL)) == COLUMNS
    assert read(a_csv="x;y\n1,5;2\n;\n") == {"x": [1.5], "y": [2]}
    assert read(a_csv='a, b\n1, "x, y"\n') == {"a": [1], "b": ["x, y"]}
    assert read('encoding = "windows-1252"', a_csv="a\n€é\n".encode("cp1252")) == {"a": ["€é"]}
    assert read('decimal = ","', a_csv="a;b\nx;1,234\n") == {"a": ["x"], "b": [1.234]}
    assert read(a_csv="a;b\n1,234;0.125\n1,5;1\n") == {"a": [1.234, 1.5], "b": [0.125, 1]}
    assert read('decimal = ","\nheader = false', a_csv="1,5\n2,5\n") == {"column_1": [1.5, 2.5]}
    assert read("header = false", a_tsv="Hello, world\n") == {"column_1": ["Hello, world"]}
    assert read(a_jsonl='{"": 1, "a": 2}') == {"unnamed": [1], "a": [2]}
    assert read("skip_lines = 1", a_csv="# Exported today\na,b\n1,2\n") == {"a": [1], "b": [2]}
    assert read("quotes = false", a_tsv='a\tb\n"Hi" I said\t2\n') == {"a": ['"Hi" I said'], "b": [2]}


def test_names_come_from_the_header_or_the_configuration(read):
    assert read('columns = ["x", "y"]', a_csv="1,2\n3,4\n") == {"x": [1, 3], "y": [2, 4]}
    assert read('columns = ["x", "y"]\nheader = true', a_csv="a,b\n3,4\n") == {"x": [3], "y": [4]}
    assert read("header = false", a_csv="1,2\n") == {"column_1": [1], "column_2": [2]}
    assert read("header = true", a_csv="0,1\n5,6\n") == {"0": [5], "1": [6]}
    assert read(a_csv=",a,\n0,x,\n") == {"column_1": [0], "a": ["x"]}
    assert read("header = true", a_csv="a,\nx,y\n") == {"a": ["x"], "column_2": ["y"]}
    assert read("skip_lines = 1", a_csv="My export,\n,\nsrc,tgt\neins,one\n") == {"src": ["eins"], "tgt": ["one"]}
    assert read(a_csv="km/h,b\n1,2\n", b_csv="b,km/h\n4,3\n", c_csv="b,km/h\n") == {"km/h": [1, 3], "b": [2, 4]}


def test_types_are_inferred_over_all_files_or_declared(lab, files):
    texts = {"a_csv": f"n,zip,big\n1,12,{2**63}\n", "b_csv": "n,zip,big\n2.5,007,1\n"}
    batch = lab.serve(config=files(**texts)).everything()
    assert plain(batch) == {"n": [1, 2.5], "zip": ["12", "007"], "big": [2**63, 1]}
    batch = lab.serve(config=files('fields.n.dtype = "str"\nfields.zip.dtype = "uint8"', **texts)).everything()
    assert plain(batch) == {"n": ["1", "2.5"], "zip": [12, 7]}
    assert batch["zip"].dtype == np.uint8


def test_a_bare_exponent_is_what_the_setting_or_its_neighbours_say(read):
    assert read('dtype = "str"', a_csv="x\n7\n12E3\n") == {"x": ["7", "12E3"]}
    assert read('dtype = "float64"', a_csv="x\n7\n12E3\n") == {"x": [7, 12_000]}
    served = read(a_csv="point,sign,word\n1e3,1e3,1e3\n0.5,1e-1,1f3\n")
    assert served == {"point": [1000, 0.5], "sign": [1000, 0.1], "word": ["1e3", "1f3"]}
    assert read(a_jsonl='{"x": 12E3}') == {"x": [12_000]}


def test_lists_and_nested_keys(lab, files, read):
    text = '{"ids": [1, 2, 3], "meta": {"lang": "de", "w": [0.5]}, "turns": [{"a": 1}]}\n'
    text += '{"turns": [], "meta": {"w": [1, 2], "lang": "\\u00e9\\n"}, "ids": []}\n'
    assert read(a_jsonl=text) == {
        "ids": [[1, 2, 3], [0, 0, 0]],
        "ids_lengths": [3, 0],
        "meta/lang": ["de", "é\n"],
        "meta/w": [[0.5, 0], [1, 2]],
        "meta/w_lengths": [1, 2],
        "turns": ['[{"a": 1}]', "[]"],
    }
    daemon = lab.serve(config=files('fields.lang = "meta.lang"\nfields.ids.dtype = "int16"', a_jsonl=text))
    batch = daemon.everything(pad="flat")
    assert plain(batch) == {"lang": ["de", "é\n"], "ids": [1, 2, 3], "ids_offsets": [0, 3, 3]}
    assert batch["ids"].dtype == np.int16


def test_missing_values_take_their_defaults(read):
    settings = 'fields.n.default = -1\nfields.s.default = "?"\nfields.v.default = [7]'
    served = read(settings, a_jsonl='{"n": 1, "s": null}\n{"s": "x"}\n', b_jsonl='{"v": [1, 2]}\n')
    assert served == {"n": [1, -1, -1], "s": ["?", "x", "?"], "v": [[7, 0], [7, 0], [1, 2]], "v_lengths": [1, 1, 2]}
    assert np.isnan(read("fields.x.default = nan", a_csv="x,y\n1,1\nNA,2\n,3\n")["x"]).tolist() == [False, True, True]


def test_parallel_files_are_aligned_fields(read, refusal):
    settings = 'format = "lines"\nfields.src.files = "{at}/t.de"\nfields.tgt.files = "{at}/t.en"\n'
    assert read(settings, t_de="eins\nzwei\n", t_en="one\r\ntwo") == {"src": ["eins", "zwei"], "tgt": ["one", "two"]}
    assert "has 1 row but 'src' has 2" in refusal(settings, t_de="eins\nzwei\n", t_en="one\n")
    gaps = {"t_de": "eins\n\ndrei\nvier\n", "t_en": "one\ntwo\n\nfour\n"}
    assert 'blank_lines = "keep"' in refusal(settings, **gaps)
    assert read(settings + 'blank_lines = "keep"', **gaps)["tgt"] == ["one", "two", "", "four"]
    tables = 'fields.a.files = "{at}/a.csv"\nfields.y.files = "{at}/y.csv"\n'
    assert "out of step" in refusal(tables, a_csv="a,b\n1,1\n,\n3,3\n4,4\n", y_csv="y,z\n1,1\n2,2\n,\n4,4\n")


FAULTS = {
    "missing number": ({"a_csv": "x,y\n1,2\n\n,3\n"}, "a.csv:4", "'default'"),
    "missing key": ({"a_jsonl": '{"x": 1}\n', "b_jsonl": '\n{"y": 1}\n'}, "b.jsonl:2", "'default'"),
    "missing column": ({"a_csv": "x,y\n1,2\n", "b_csv": "x\n1\n"}, "b.csv:2", "'default'"),
    "line after quoted newlines": ({"a_csv": 'x,y\n"a\nb",1\nc\n'}, "a.csv:4", "has 1 cell"),
    "a slip among numbers": ({"a_csv": "x\n" + "1\n" * 50 + "1O\n"}, "a.csv:52", "dtype"),
    "an id or an exponent": ({"a_csv": "x\n1203\n4521\n", "b_csv": "x\n77\n12E3\n5e10\n"}, "b.csv:3", "may be an id"),
    "mixed types": ({"a_jsonl": '{"x": 1}\n{"x": 2}\n{"x": "3"}\n'}, "a.jsonl:3", "dtype"),
    "numbers for names": ({"a_csv": "1,2\n3,4\n"}, "a.csv:1", "header"),
    "two delimiters": ({"a_csv": "a,b;c\n1,2;3\n"}, "a.csv:1", "'delimiter'"),
    "one name twice": ({"a_csv": "a,a\n1,2\n"}, "a.csv:1", "'columns'"),
    "joined files": ({"a_csv": "a,b\nx,y\na,b\n"}, "a.csv:3", "repeats the header"),
    "open quote": ({"a_csv": 'a,b\n1,"x\n2,y\n'}, "a.csv:2", "never closed"),
    "not UTF-8": ({"a_txt": b"fine\ncaf\xe9\n"}, "a.txt:2", "encoding"),
    "cut record": ({"a_jsonl": '{"x": 1}\n{"x": [2'}, "a.jsonl:2", "JSON"),
    "two records": ({"a_jsonl": '{"x": 1}{"x": 2}\n'}, "a.jsonl:1", "JSON"),
    "a cut JSON document": ({"a_json": '[{"x": 1}, {"x": 2}'}, "a.json:1", "cut short"),
    "deep nesting": ({"a_jsonl": '{"x": ' + "[" * 100_000 + "]" * 100_000 + "}"}, "a.jsonl:1", "128 deep"),
    "cut gzip": ({"a_txt_gz": gzip.compress(b"line\n" * 99)[:-9]}, "a.txt.gz", "cut short"),
    "cut zstd": ({"a_txt_zst": zstandard.compress(b"line\n" * 99)[:-2]}, "a.txt.zst", "cut short"),
    "packed and unpacked": ({"a_txt": "x", "a_txt_gz": gzip.compress(b"x")}, "a.txt.gz", "both"),
    "several formats": ({"a_csv": "x\n1", "b_jsonl": "1"}, "a.csv", "--format"),
    "thousands": ({"a_csv": "a;b\nx;999\ny;1.234\nz;12.500\n"}, "a.csv:3", "'decimal'"),
    "plain quotes": ({"a_tsv": 'id\ttext\n1\t"Well\n2\tplain\n3\tall"\n'}, "a.tsv:2", "quotes = true"),
    "a title": ({"a_csv": "My export\na;b\n1;2\n"}, "a.csv:1", "'skip_lines'"),
    "a padded title": ({"a_csv": "My export,\n,\nsrc,tgt\neins,one\n"}, "a.csv:3", "'skip_lines'"),
    "two header rows": ({"a_csv": "Text,,Meta\nsrc,tgt,by\neins,one,me\n"}, "a.csv:2", "'skip_lines'"),
    "a huge integer": ({"a_jsonl": f'{{"x": 1.5}}\n{{"x": 2.5}}\n{{"x": {10**20}}}'}, "a.jsonl:3", "'dtype'"),
    "an indented document": ({"a_json": '[\n  {"x": 1}\n  {"x": 2}\n]'}, "a.json:3", "comma is missing"),
    "a web page": ({"a_csv": "\n<!DOCTYPE html>\n<h1>Sign in</h1>\n"}, "a.csv", "web page"),
    "too many columns": ({"a_csv": ",".join(f"c{i}" for i in range(65_537))}, "a.csv:1", "65,536 columns"),
    "no rows": ({"a_csv": "x,y\n"}, "a.csv", "no row"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_errors_give_the_place_and_the_way_out(refusal, fault):
    texts, place, words = FAULTS[fault]
    error = refusal(**texts)
    assert place in error
    assert words in error


def test_errors_in_settings(refusal):
    assert "a.csv:3: 'x' is '300'" in refusal('dtype = "uint8"', a_csv="x\n1\n300\n")
    assert "choose from 'x'" in refusal('fields = "z"', a_jsonl='{"x": 1}')
    assert "one ASCII character" in refusal('delimiter = "::"', a_csv="x\n1\n")


def test_an_endless_line_is_refused(lab, tmp_path):
    with gzip.open(tmp_path / "a.txt.gz", "wb", 1) as file:
        file.writelines([b"x" * 2**20] * 130)
    assert "a.txt.gz:1: it is over 128" in lab.refusal(tmp_path / "a.txt.gz")


def test_one_compressed_file_feeds_many_ranks_and_resumes(lab, tmp_path):
    path = tmp_path / "big.jsonl.gz"
    path.write_bytes(
        gzip.compress("".join(f'{{"n": {i}, "s": "{"x" * (i % 200)}"}}\n' for i in range(20_000)).encode())
    )
    daemon = lab.serve(path)
    options = {"batch_size": 500, "shuffle_bytes": "256K"}
    before = [daemon.pull(rank=rank, world_size=4, steps=3, **options) for rank in range(4)]
    shutil.rmtree(lab.cache / "data")
    after = [daemon.pull(rank=rank, world_size=3, resume=before[0][-1].state, **options) for rank in range(3)]
    batches = [batch for rank in before + after for batch in rank]
    assert sorted(valid_ids(batches)) == list(range(20_000))
    for batch in batches:
        assert batch["n"].tolist() == batch.ids
        assert list(map(len, batch["s"])) == [i % 200 for i in batch.ids]
    assert sorted(each.name for each in tmp_path.glob("big*")) == [path.name]
    for options in ({"cache_size": "1M"}, {"cache_dir": ""}):
        error = lab.serve(path, **options).refusal()
        assert "its compressed files need" in error
        assert "no room" in error


def test_a_file_is_indexed_once_and_anew_when_it_or_its_settings_change(lab, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,b\nc,d\n")
    lab.serve(path).stop()
    (index,) = lab.cache.glob("*.index")
    written = index.stat().st_mtime_ns
    daemon = lab.serve(path, config='[dataset.bare]\nfiles = "a.csv"\nheader = false')
    assert index.stat().st_mtime_ns == written
    assert plain(daemon.everything("bare"))["column_1"] == ["a", "c"]
    path.write_text("a,b\nc,d\ne,f\n")
    assert "changed" in daemon.refusal()
    assert plain(lab.serve(path).everything())["a"] == ["c", "e"]


def test_a_state_notices_one_label_changed_in_the_middle(lab, tmp_path):
    rows = ["label"] + ["0"] * 200_000
    path = tmp_path / "a.csv"
    path.write_text("\n".join(rows))
    state = lab.serve(path).pull(steps=1)[0].state
    path.write_text("\n".join(rows))
    assert len(lab.serve(path).pull(resume=state, steps=1)) == 1
    rows[100_000] = "1"
    path.write_text("\n".join(rows))
    assert "fingerprint" in lab.serve(path).refusal(resume=state)


def test_inspect_leaves_out_what_it_can_not_serve(lab, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": [1], "m": {"k": "v"}, "rare": 1}\n{"x": [2], "m": {"k": "w"}}\n')
    config = lab.inspect(tmp_path / "a.jsonl")
    assert "a.jsonl:2: 'rare' has no value" in config
    assert plain(lab.serve(config=config).everything()) == {"x": [[1], [2]], "x_lengths": [1, 1], "m/k": ["v", "w"]}


def test_a_very_long_string_is_measured_and_checked_like_a_short_one(lab):
    texts = ["a" * shift + '😀é\n\\"' * 600_000 for shift in range(3)]
    lines = [json.dumps({"text": text, "n": i}, ensure_ascii=i > 0) for i, text in enumerate(texts)]
    (lab.folder / "a.jsonl").write_text("\n".join(lines))
    assert [text.decode() for text in lab.serve(lab.folder / "a.jsonl").everything()["text"]] == texts
    (lab.folder / "b.jsonl").write_text(lines[1].replace('", "n"', '\\ud83d", "n"'))
    assert lab.serve(lab.folder / "b.jsonl").everything()["text"][0].decode() == texts[1] + "\ufffd"
    (lab.folder / "b.jsonl").write_text(lines[1].replace('", "n"', '\\q", "n"'))
    assert "b.jsonl:1: it is not one whole JSON value (a string has a bad escape" in lab.refusal(lab.folder / "b.jsonl")
