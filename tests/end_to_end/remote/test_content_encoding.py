"""Objects that were uploaded with Content-Encoding: gzip."""

import gzip
import struct

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from harness import succeed, write

X = np.arange(50_000)
EPOCH = {"batch_size": 5000, "seed": 1}
CASES = {
    **{ending: f'files = "{{at}}/*.{ending}"' for ending in ("npy", "h5", "parquet", "arrow", "csv", "tar", "idx")},
    "one": 'files = "{at}/a.npy"',
    "raw": 'files = "{at}/a.raw"\ndtype = "int64"',
    "folder": 'files = "{at}/sounds"\nformat = "files"',
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    np.save(folder / "a.npy", X)
    X.tofile(folder / "a.raw")
    write(folder / "a.h5", x=X)
    pq.write_table(pa.table({"x": X}), folder / "a.parquet")
    pyarrow.feather.write_feather(pa.table({"x": X}), folder / "a.arrow")
    (folder / "a.csv").write_text("x\n" + "\n".join(map(str, X)))
    X.tofile(folder / "a.bin")
    (folder / "a.idx").write_bytes(b"MMIDIDX\0\0" + struct.pack("<QBQ2i2q", 1, 5, 2, 25_000, 25_000, 0, 200_000))
    (folder / "sounds").mkdir()
    for number in range(5):
        (folder / "sounds" / f"{number}.wav").write_bytes(X[: 1000 * number].tobytes())
    succeed("tar", "-C", folder, "-cf", folder / "a.tar", "sounds")
    return folder


def config(place):
    return "".join(f"[dataset.{name}]\n{keys.replace('{at}', str(place))}\n" for name, keys in CASES.items())


def values(daemon, name):
    return [batch.json["fields"] for batch in daemon.pull(name, **EPOCH)]


@pytest.mark.parametrize("store", ["nginx", "minio", "gcs"])
def test_every_format_gives_what_was_uploaded(lab, request, files, store):
    place, local = request.getfixturevalue(store).publish(files, "gzip"), lab.serve(config=config(files))
    for start in ("first", "second"):
        daemon = lab.serve(config=config(place.url), env=place.env)
        assert daemon.everything("one")["data"].tolist() == X.tolist()
        for name in CASES:
            assert values(daemon, name) == values(local, name), (start, name)
    assert daemon.remote()["bytes_fetched"] < 50_000


def test_an_encoding_that_is_not_supported_is_named(lab, gcs):
    gcs.put("bucket", "a.bin", b"1234", "br")
    assert "Content-Encoding" in lab.refusal("gs://bucket/*", dtype="uint8", env={"STORAGE_EMULATOR_HOST": gcs.url})


def test_compressed_bytes_that_are_the_data_stay_as_they_are(lab, minio):
    (folder := lab.folder / "set").mkdir()
    (folder / "a.bin").write_bytes(packed := gzip.compress(b"inner"))
    place = minio.publish(folder)
    raw = f'[dataset.default]\nfiles = "{place.url}/*"\ndtype = "uint8"\nskip_bytes = 0'
    assert lab.serve(config=raw, env=place.env).everything()["data"].tobytes() == packed
    assert lab.serve(place.url, format="files", env=place.env).everything()["data"].tolist() == [packed]
    minio.s3.put_object(Bucket=place.url.split("/")[2], Key="in/b.bin", Body=packed, ContentEncoding="gzip")
    assert (
        "b.bin: it is stored with a Content-Encoding" in lab.serve(place.url, format="files", env=place.env).refusal()
    )
