"""Parquet and Arrow files in stores."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

EPOCH = {"batch_size": 100, "seed": 3, "shuffle_bytes": "2M"}


@pytest.fixture(scope="module", params=["parquet", "arrow"])
def parts(request, tmp_path_factory):
    """16 MB that does not compress, half in each of two columns, in folders named KEY=VALUE."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("parts")
    columns = {name: [rng.bytes(2000) for _ in range(4000)] for name in ("x", "y")}
    table = pa.table({**columns, "lang": ["en", "fr"] * 2000, "year": [1] * 2000 + [2] * 2000})
    options = {"partitioning": ["lang", "year"], "partitioning_flavor": "hive", "max_rows_per_group": 500}
    ds.write_dataset(table, folder, format=request.param, **options)
    return folder


@pytest.mark.parametrize("store", ["nginx", "minio"])
def test_a_folder_of_parts_gives_what_a_local_one_does(lab, parts, store, request):
    place = request.getfixturevalue(store).publish(parts)
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{place.url}/"\n{place.settings}', env=place.env)
    assert daemon.remote()["bytes_fetched"] < 4 * 300_000
    expected = lab.serve(parts).pull(fields="x,lang,year", **EPOCH)
    assert daemon.pull(fields="x,lang,year", **EPOCH) == expected
    assert 7.5e6 < daemon.remote()["bytes_fetched"] < 9.5e6
