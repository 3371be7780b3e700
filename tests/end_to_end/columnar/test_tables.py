"""Parquet and Arrow datasets as people publish them."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from harness import SERVER, assert_same, error_line, succeed, valid_ids


def save(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = columns if isinstance(columns, pa.Table) else pa.table(columns)
    if path.suffix == ".parquet":
        pq.write_table(table, path, **options)
        return path
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, options.get("row_group_size"))
    return path


@pytest.fixture(params=["parquet", "arrow"])
def part(request, lab):
    """Saves a file of the dataset in the folder `data`, in each format."""
    return lambda name, columns, **options: save(lab.folder / "data" / f"{name}.{request.param}", columns, **options)


def attributes_of(daemon, field):
    (found,) = [each for each in daemon.dataset()["schema"]["fields"] if each["name"] == field]
    return {each["name"]: each["strings"] for each in found.get("attributes", [])}


def texts(batch, name):
    return [value.decode() for value in batch[name]]


def test_ranks_see_each_row_once_decode_it_once_and_resume(lab, part):
    for number, (first, end) in enumerate([(0, 2500), (2500, 2500), (2500, 6001)]):
        ids = range(first, end)
        columns = {"id": pa.array(ids, pa.int64()), "text": pa.array([f"row {i} " * 9 for i in ids], pa.string())}
        folder = part(number, columns, row_group_size=40).parent
    daemon = lab.serve(folder)
    order = {"world_size": 3, "batch_size": 50, "shuffle_bytes": "256K", "seed": 5}
    ranks = [daemon.pull(rank=rank, **order) for rank in range(3)]
    assert len({len(batches) for batches in ranks}) == 1
    assert sorted(sample for batches in ranks for sample in valid_ids(batches)) == list(range(6001))
    for batch in ranks[0]:
        assert (batch["id"].tolist(), texts(batch, "text")) == (batch.ids, [f"row {i} " * 9 for i in batch.ids])
    assert daemon.dataset()["chunks_decoded"] == daemon.dataset()["chunks"] == str(2 * (63 + 88))
    daemon.stop()
    assert lab.serve(folder).pull(rank=1, world_size=3, batch_size=50, resume=ranks[0][9].state) == ranks[1][10:]


def test_a_saved_dataset_has_its_classes_and_arrays_and_not_its_notes(lab, part):
    array = {"ARROW:extension:name": "datasets.features.features.Array2DExtensionType"}
    grid = pa.list_(pa.list_(pa.int16()))
    features = {"label": {"names": ["dog", "cat"], "_type": "ClassLabel"}, "image": {"_type": "Image"}}
    features["tags"] = {"feature": {"names": ["O", "B"], "_type": "ClassLabel"}, "_type": "List"}
    schema = pa.schema(
        [
            ("label", pa.int64()),
            ("tags", pa.list_(pa.int8())),
            ("image", pa.struct({"bytes": pa.binary(), "path": pa.string()})),
            pa.field("grid", grid, metadata={**array, "ARROW:extension:metadata": '[[2, 3], "int16"]'}),
            pa.field("steps", grid, metadata={**array, "ARROW:extension:metadata": '[[null, 2], "int16"]'}),
        ],
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    grids = np.arange(12, dtype="int16").reshape(2, 2, 3)
    images = [{"bytes": b"\0jpeg", "path": "a.jpg"}, {"bytes": b"", "path": "b.jpg"}]
    table = pa.table([[1, 0], [[0], [1, 1]], images, grids.tolist(), [[[1, 2]], [[3, 4], [5, 6]]]], schema=schema)
    path = part("data-00000-of-00001", table)
    save(path.with_name("cache-0123456789abcdef.arrow"), table)
    for name in ("dataset_info.json", "state.json"):
        path.with_name(name).write_text('{"citation": ""}')
    daemon = lab.serve(path.parent)
    batch = daemon.everything()
    assert batch["image/bytes"].tolist() == [b"\0jpeg", b""]
    assert_same(batch["grid"], grids)
    assert (batch["steps"].tolist(), batch["steps_lengths"].tolist()) == ([[[1, 2], [0, 0]], [[3, 4], [5, 6]]], [1, 2])
    assert attributes_of(daemon, "label") == {"labels": ["dog", "cat"]}
    assert attributes_of(daemon, "tags") == {"labels": ["O", "B"]}
    path.unlink()
    assert "no file in this folder" in lab.refusal(path.parent)


def test_classes_and_units_must_agree_among_files(lab, part):
    for name, classes, unit in [("a", ["x", "y"], "ms"), ("b", ["y", "x"], "us")]:
        features = {"info": {"features": {"label": {"names": classes, "_type": "ClassLabel"}}}}
        table = pa.table({"id": [1], "label": [0], "at": pa.array([7], pa.timestamp(unit, "UTC"))})
        path = part(name, table.replace_schema_metadata({"huggingface": json.dumps(features)}))
    assert attributes_of(lab.serve(path), "at") == {"type": ["timestamp"], "unit": ["us"], "timezone": ["UTC"]}
    daemon = lab.serve(path.parent)
    assert daemon.everything(fields="id")["id"].tolist() == [1, 1]
    assert "'y' and 'x' but" in daemon.refusal(fields="label")
    assert re.search(r"\(timestamp, us, UTC\) but .* \(timestamp, ms, UTC\)", daemon.refusal(fields="at"))
    assert "'label'" in daemon.refusal()


def test_folders_named_key_and_value_become_fields(lab, part):
    part("lang=en/year=2020/zip=007/0", {"x": [1, 2]})
    part("lang=fr%2Fca/year=-3/zip=12/0", {"x": [3]})
    folder = part("lang=__HIVE_DEFAULT_PARTITION__/year=5/zip=1/0", {"x": [0]}).parents[3]
    (folder / "_SUCCESS").touch()
    batch = lab.serve(folder).everything(fields="x,year,zip")
    assert batch["x"].tolist() == [0, 1, 2, 3]
    assert_same(batch["year"], np.array([5, 2020, 2020, -3]))
    assert texts(batch, "zip") == ["1", "007", "007", "12"]
    config = '[dataset.default]\nfiles = "data"\nfields.lang.default = "?"\nfields.zip.dtype = "uint8"'
    batch = lab.serve(config=config).everything()
    assert (texts(batch, "lang"), batch["zip"].tolist()) == (["?", "en", "en", "fr/ca"], [1, 7, 7, 12])


def test_a_null_is_an_error_with_its_row_or_takes_the_default(lab, part):
    part("a", {"x": [1, 2], "rows": [[1], [2, 3]], "note": [None, None]})
    path = part("b", {"note": ["n", None, ""], "rows": [[4, None], None, []], "x": [3, 4, None]}, row_group_size=2)
    daemon = lab.serve(path.parent)
    assert daemon.pull(fields="x", ids="0,3")[0]["x"].tolist() == [1, 4]
    assert f"{path.name}: 'x' has a null in row 2; give the field a 'default'" in daemon.refusal(fields="x")
    assert "'rows' has a null in row 0" in daemon.refusal(fields="rows", min_length=1)
    config = '[dataset.default]\nfiles = "data"\n[dataset.default.fields]\n'
    batch = lab.serve(config=config + 'x.default = -1\nrows.default = 9\nnote.default = "-"').everything()
    assert (batch["x"].tolist(), texts(batch, "note")) == ([1, 2, 3, 4, -1], ["-", "-", "n", "-", ""])
    assert (batch["rows"][2].tolist(), batch["rows_lengths"].tolist()) == ([4, 9], [1, 2, 2, 0, 0])
    assert lab.serve(config=config + "rows.default = [7]").pull(ids="3")[0]["rows"].tolist() == [[7]]
    assert "'0.5', is not a value of int64" in lab.refusal(config=config + "x.default = 0.5")


def test_a_column_that_only_some_files_have_is_left_out_with_a_warning(lab, part):
    path = part("a", {"x": [1]})
    part("b", {"extra": [5], "x": [2]})
    daemon = lab.serve(path.parent)
    assert list(daemon.everything()) == ["x"]
    assert "can't serve 'extra'" in daemon.log
    assert f"{path.name}: it has no column 'extra'" in daemon.refusal(fields="extra")
    config = '[dataset.default]\nfiles = "data"\nfields.extra.default = 0'
    assert lab.serve(config=config).everything()["extra"].tolist() == [0, 5]


def test_lists_are_measured_once_and_batched_as_those_of_json_lines_are(lab, part, rng):
    rows = [rng.integers(0, 999, rng.integers(1, 90)).tolist() for _ in range(400)]
    path = part("a", {"tokens": rows}, row_group_size=64)
    (lab.folder / "a.jsonl").write_text("".join(json.dumps({"tokens": row}) + "\n" for row in rows))
    tables, lines = lab.serve(path), lab.serve(lab.folder / "a.jsonl", cache_dir="")
    tables.pull()
    assert not list(lab.cache.glob("*.table"))
    for options in [
        {"max_tokens": 500, "min_length": 5},
        {"pack": 32, "overlong": "split", "end_token": 1000},
        {"pack": 32, "overlong": "truncate"},
        {"pad": "length=89", "slice": "tokens=::2"},
        {"slice": "tokens=[0,-1]", "cast": "tokens=int16"},
        {"window": "length=3"},
    ]:
        served, expected = (each.pull(shuffle="global", **options) for each in (tables, lines))
        assert [batch.json["fields"] for batch in served] == [batch.json["fields"] for batch in expected]
    assert len(list(lab.cache.glob("*.table"))) == 1
    assert "its longest sample has 89" in tables.refusal(pad="length=88")
    assert tables.command("lengths", "default", "tokens").stdout == lines.command("lengths", "default", "tokens").stdout


def test_nested_lists_are_sliced_and_limited(lab, part):
    points = pa.array([[[1, 2, 3]], [[4, 5, 6], [7, 8, 9]]], pa.list_(pa.list_(pa.int32(), 3)))
    daemon = lab.serve(part("a", {"points": points, "rows": [[[1], [2, 3, 4]], [[5, 6]]]}))
    batch = daemon.everything(slice=["points=-1,::2", "rows=:1,1:"])
    assert batch["points"].tolist() == [[1, 3], [7, 9]]
    assert (batch["rows"].tolist(), batch["rows_lengths"].tolist()) == ([[[0]], [[6]]], [[0], [1]])
    assert daemon.everything(fields="points", min_length=2).ids == [1]
    assert "set truncate" in daemon.refusal(fields="rows", pad="length=3")
    assert daemon.everything(fields="rows", pad="length=2,truncate=2")["rows"][0].tolist() == [[1, 0], [2, 3]]
    assert "nested list" in daemon.refusal(window="length=2")


def test_dictionaries_that_grow_or_are_replaced_in_a_stream(lab):
    words = [["a", "b"], ["a", "b", "c"], ["z"]]
    batches = [pa.record_batch({"w": pa.array(each).dictionary_encode()}) for each in words]
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_stream(lab.folder / "a.arrow", batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
    assert texts(lab.serve(lab.folder / "a.arrow").everything(), "w") == list("ababcz")


@pytest.mark.unsanitized
@pytest.mark.parametrize("has_page_index", [False, True])
def test_a_large_row_group_is_cut_into_pages_if_it_has_an_index_of_them(lab, has_page_index):
    ids = np.arange(100_000)
    columns = {"id": ids, "text": [f"{i:08}" * 125 for i in ids], "rows": [[i] * (i % 4) for i in ids]}
    path = save(lab.folder / "a.parquet", columns, write_page_index=has_page_index)
    daemon = lab.serve(path, memory="96M")
    if not has_page_index:
        assert "raise --memory" in daemon.refusal(shuffle_bytes="24M")
        daemon = lab.serve(path, memory="200M")
    assert sorted(valid_ids(daemon.pull(shuffle_bytes="24M", batch_size=1000, values=False))) == list(ids)
    for batch in [*daemon.pull(shuffle_bytes="24M", steps=3), *daemon.pull(ids="0,99999,50000")]:
        assert (batch["id"].tolist(), texts(batch, "text")) == (batch.ids, [f"{i:08}" * 125 for i in batch.ids])
        assert batch["rows"].sum(axis=1).tolist() == [i * (i % 4) for i in batch.ids]


def test_no_damage_crashes_the_daemon_and_each_error_names_its_file(lab, part, rng):
    columns = {"n": range(60), "s": [f"{i % 7}" for i in range(60)], "rows": [[i] * (i % 3) for i in range(60)]}
    columns |= {"chat": [[{"role": "a", "n": i}] for i in range(60)], "d": pa.array(columns["s"]).dictionary_encode()}
    path = part("sound", columns, row_group_size=30, compression="none")
    sound, config = path.read_bytes(), f'[dataset.sound]\nfiles = "{path}"\n'
    for number in range(250):
        damaged = bytearray(sound[: rng.integers(len(sound))] if number % 25 == 24 else sound)
        for place in rng.integers(len(damaged), size=1 + number % 5):
            damaged[place] = rng.choice([0, 0x7F, 0xFF, rng.integers(256)])
        path.with_stem(f"d{number}").write_bytes(damaged)
        config += f'[dataset.d{number}]\nfiles = "{path.with_stem(f"d{number}")}"\n'
    daemon = lab.serve(config=config)
    results = {number: daemon.command("pull", f"d{number}") for number in range(250)}
    errors = {number: error_line(result) for number, result in results.items() if result.returncode != 0}
    assert len(errors) > 60
    unnamed = [error for number, error in errors.items() if f"d{number}{path.suffix}" not in error]
    assert [error for error in unnamed if not re.search("it has no samples|it needs", error)] == []
    assert len(daemon.everything("sound").ids) == 60


def test_a_page_that_fails_its_checksum_is_named(lab):
    columns = {"x": np.arange(200), "y": np.arange(200)}
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True, "row_group_size": 100}
    path = save(lab.folder / "a.parquet", columns, **options)
    path.write_bytes(path.read_bytes().replace(np.int64(150).tobytes(), np.int64(151).tobytes(), 1))
    daemon = lab.serve(path)
    assert "a.parquet: 'x': the part with rows 100 to 199 is damaged" in daemon.refusal()
    assert daemon.everything(fields="y")["y"].tolist() == list(range(200))


def test_files_go_by_their_first_bytes_and_other_kinds_are_named(lab):
    table = pa.table({"x": [1]})
    feather.write_feather(table, lab.folder / "no-ending")
    assert lab.serve(lab.folder / "no-ending").everything()["x"].tolist() == [1]
    renamed = save(lab.folder / "a.parquet", table).rename(lab.folder / "a.csv")
    assert lab.serve(renamed).everything()["x"].tolist() == [1]
    assert "it is in the format 'parquet', not 'csv'" in lab.refusal(renamed, format="csv")
    stream = save(lab.folder / "joined.arrow", table)
    stream.write_bytes(stream.read_bytes() * 2)
    assert "more was written after the end" in lab.refusal(stream)
    for name, start, words in [("a.feather", b"FEA1", "first version"), ("b.parquet", b"PARE", "encrypted")]:
        (lab.folder / name).write_bytes(start + bytes(99))
        assert words in lab.refusal(lab.folder / name)
    (lab.folder / "orc").mkdir()
    (lab.folder / "orc" / "part-0.orc").write_bytes(b"ORC")
    assert "'part-0.orc' is an ORC file" in lab.refusal(lab.folder / "orc")


def test_inspect_lists_the_columns_and_writes_a_configuration(lab):
    path = save(lab.folder / "a.parquet", {"x": [[1.5], []], "meta": [{"k": "a"}] * 2}, compression="zstd")
    config = lab.inspect(path)
    assert re.search(r"x +variable-length float64 +\[2\] +\[2\] +zstd", config)
    assert sorted(lab.serve(config=config).everything()) == ["meta/k", "x", "x_lengths"]


@pytest.mark.unsanitized
def test_arrow_shares_no_openssl_or_simdjson_with_the_rest_of_the_daemon(lab):
    """Each holds its own, of another version. The loader tells where it binds every symbol."""
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(2, 2, 3))  # Arrow parses its JSON.
    assert lab.serve(save(lab.folder / "a.parquet", {"t": tensors})).everything()["t"].shape == (2, 2, 3)
    succeed(
        SERVER, "--version", env={"LD_BIND_NOW": "1", "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{lab.folder}/ld"}
    )
    log = "".join(path.read_text() for path in lab.folder.glob("ld.*"))
    bindings = re.findall(r"binding file (\S+) .* to (\S+) .*symbol `(.*)'", log)

    def is_arrow(path):
        return Path(path).name.startswith(("libarrow.", "libparquet."))

    crossing = {symbol for user, owner, symbol in bindings if is_arrow(user) != is_arrow(owner)}
    assert any("parquet" in symbol for symbol in crossing)
    assert [s for s in crossing if re.search("simdjson|^(EVP|OSSL|OPENSSL|CRYPTO|BIO|X509|ERR|RAND)_", s)] == []
