"""Every layout and format, from each kind of store, against the values that were written."""

import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
import zstandard

from harness import Lab, assert_same, valid_ids, write
from mock_gcs import Gcs
from mock_hub import Hub
from stores import Place

ROWS = np.arange(600 * 40, dtype="int32").reshape(600, 40)
WORDS = [f"wörd {i}" * (i % 5 + 1) for i in range(600)]
ENCODED = np.array([word.encode() for word in WORDS], object)
ODD_NAMES = ["a b", "a+b", "k=v", "größe-雪", "100%", "q&a", "it's", "x~y;z", "%41"]
MANY = 1100

# For each dataset: its keys, with {at} for the files' place, and what some of its fields hold.
CASES = {
    "folder": ('files = "{at}/rows/"', {"x": ROWS, "name": ENCODED}),
    "glob": ('files = "{at}/rows/part-*.h5"', {"x": ROWS}),
    "any_depth": ('files = "{at}/r*/**/part-*.h5"', {"x": ROWS}),
    "braces": ('files = "{at}/rows/part-{000..002}.h5"', {"x": ROWS}),
    "manifest": ('files_from = "{at}/manifest.txt"', {"x": ROWS[:400]}),
    "columns": ('files = "{at}/rows/part-000.h5"\nfields.x = { axis = 1 }', {"x": ROWS[:200].T}),
    "objects": ('files = "{at}/groups.h5"\nobjects = "demo_*"', {"x": ROWS.reshape(30, 20, 40)}),
    "windows": (
        'files = "{at}/groups.h5"\nobjects = "demo_*"\nwindow = { length = 5, stride = 5 }',
        {"x": ROWS.reshape(120, 5, 40)},
    ),
    "records": ('files = "{at}/records.h5"', {"src": ROWS}),
    "offsets": ('files = "{at}/flat.h5"\nfields.x = { offsets = "offsets" }', {"x": ROWS}),
    "heap": ('files = "{at}/flat.h5"\nfields = "rows"', {"rows": ROWS}),
    "linked": (
        'files = "{at}/linked.h5"',
        {"virtual": ROWS[:400], "link": ROWS[:400], "external": ROWS[:400], "by_helper": ROWS[:400]},
    ),
    "npy": (
        'fields.c = { files = "{at}/c.npy" }\nfields.f = { files = "{at}/fortran.npy" }',
        {"c": ROWS, "f": ROWS},
    ),
    "raw": ('files = "{at}/tokens.bin"\ndtype = "int32"\nwindow = { length = 40, stride = 40 }', {"data": ROWS}),
    "jsonl": ('files = "{at}/rows.jsonl"', {"x": ROWS.astype("int64"), "meta/name": ENCODED}),
    "jsonl_zstd": ('files = "{at}/packed.jsonl.zst"', {"x": ROWS.astype("int64")}),
    "csv_gzip": ('files = "{at}/table.csv.gz"', {"id": np.arange(600), "name": ENCODED}),
    "lines": ('files = "{at}/words.txt"', {"text": ENCODED}),
    "many": ('files = "{at}/many/"', {"data": np.arange(MANY + len(ODD_NAMES))}),
}


def write_hdf5(folder):
    for number in range(3):
        rows = slice(200 * number, 200 * number + 200)
        names = np.array(WORDS[rows], h5py.string_dtype())
        write(folder / "rows" / f"part-{number:03}.h5", {"compression": "gzip"}, x=ROWS[rows], name=names)
    (folder / "manifest.txt").write_text("# Two of three.\r\nrows/part-001.h5\r\n\r\nrows/part-000.h5")
    write(folder / "groups.h5", **{f"demo_{i}/x": rows for i, rows in enumerate(ROWS.reshape(30, 20, 40))})
    write(folder / "records.h5", **{f"{i}:src": row for i, row in enumerate(ROWS)})
    with h5py.File(write(folder / "flat.h5", x=ROWS.ravel(), offsets=np.arange(601) * 40), "a") as file:
        rows = file.create_dataset("rows", (600,), h5py.vlen_dtype("int32"))
        for i, row in enumerate(ROWS):
            rows[i] = row
    ROWS.tofile(folder / "tokens.bin")
    write(folder / "other" / "target.h5", x=ROWS[:400])
    with h5py.File(folder / "linked.h5", "w") as file:
        layout = h5py.VirtualLayout((400, 40), "int32")
        for number in range(2):
            layout[200 * number : 200 * number + 200] = h5py.VirtualSource(f"rows/part-00{number}.h5", "x", (200, 40))
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("other/target.h5", "x")
        file.create_dataset("external", (400, 40), "int32", external=[("tokens.bin", 0, 400 * 160)])
        file.create_dataset("by_helper", data=ROWS[:400], scaleoffset=0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    write_hdf5(folder)
    np.save(folder / "c.npy", ROWS)
    np.save(folder / "fortran.npy", np.asfortranarray(ROWS.astype(">i4")))
    records = "".join(
        json.dumps({"x": row, "meta": {"name": word}}) + "\n" for row, word in zip(ROWS.tolist(), WORDS, strict=True)
    )
    (folder / "rows.jsonl").write_text(records)
    (folder / "packed.jsonl.zst").write_bytes(zstandard.compress(records.encode()))
    table = "id,name\n" + "".join(f"{i},{word}\n" for i, word in enumerate(WORDS))
    (folder / "table.csv.gz").write_bytes(gzip.compress(table.encode()))
    (folder / "words.txt").write_text("\n".join(WORDS))
    (folder / "many").mkdir()
    for number, name in enumerate([""] * MANY + ODD_NAMES):
        np.save(folder / "many" / f"{number} {name}.npy", [number])
    return folder


def serve_cases(folder, place):
    lab = Lab(folder)
    config = "".join(
        f"[dataset.{name}]\n{place.settings}{keys.replace('{at}', place.url)}\n" for name, (keys, _) in CASES.items()
    )
    yield lab.serve(config=config, env=place.env)
    lab.close()
    shutil.rmtree(lab.cache)


@pytest.fixture(scope="module")
def local(files, tmp_path_factory):
    yield from serve_cases(tmp_path_factory.mktemp("local"), Place(str(files)))


@pytest.fixture(scope="module")
def on_nginx(files, nginx):
    return nginx.publish(files)


@pytest.fixture(scope="module")
def on_minio(files, minio):
    return minio.publish(files)


@pytest.fixture(scope="module", params=["local", "http", "https", "no ranges", "s3 by path", "s3 by host", "gs", "hf"])
def daemon(request, files, tmp_path_factory):
    get = request.getfixturevalue

    def mock(kind):
        request.addfinalizer((server := kind()).close)
        return server.publish(files)

    place = {
        "local": lambda: Place(str(files)),
        "http": lambda: get("on_nginx"),
        "https": lambda: get("nginx").with_tls(get("on_nginx")),
        "no ranges": lambda: Place(get("on_nginx").url.replace("/data-", "/no-ranges/data-")),
        "s3 by path": lambda: get("on_minio"),
        "s3 by host": lambda: get("minio").by_host_name(get("on_minio")),
        "gs": lambda: mock(Gcs),
        "hf": lambda: mock(Hub),
    }[request.param]()
    yield from serve_cases(tmp_path_factory.mktemp("store"), place)


@pytest.mark.parametrize("case", CASES)
def test_values_and_order(daemon, local, case):
    # The shuffled epoch comes first, while nothing is cached. Its states hold the fingerprint.
    options = {"world_size": 2, "batch_size": 16, "seed": 3, "shuffle_bytes": "16K"}
    ranks = [daemon.pull(case, rank=rank, **options) for rank in range(2)]
    assert ranks == [local.pull(case, rank=rank, **options) for rank in range(2)]
    batch = daemon.everything(case)
    assert sorted(valid_ids(ranks[0] + ranks[1])) == batch.ids
    for name, expected in CASES[case][1].items():
        assert_same(batch[name], expected)


def test_odd_names_are_as_they_were_written(daemon):
    names = daemon.everything("many", sources=True)["source_file"][MANY:]
    assert [name.decode() for name in names] == [f"{MANY + i} {name}.npy" for i, name in enumerate(ODD_NAMES)]


def test_after_warming_no_case_asks_for_data(on_minio, files, tmp_path):
    for daemon in serve_cases(tmp_path, on_minio):
        for case in CASES:
            assert daemon.command("warm", case).returncode == 0
        fetched = daemon.remote()["bytes_fetched"]
        for case in CASES:
            daemon.pull(case, values=False)
        assert daemon.remote()["bytes_fetched"] == fetched
