"""Zarr in stores."""

import shutil

import numpy as np
import pytest
import zarr

pytestmark = pytest.mark.filterwarnings("ignore")
EPOCH = {"batch_size": 16, "seed": 3}


def write_store(folder, kind):
    root = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=2 if kind.startswith("2") else 3)
    shards = (40, 500) if "sharded" in kind else None
    x = root.create_array("x", shape=(120, 500), chunks=(10, 250), shards=shards, dtype="int32", fill_value=-1)
    x[:70] = np.random.default_rng(1).integers(0, 2**31, (70, 500))
    root["y"] = np.arange(120)
    if "consolidated" in kind:
        zarr.consolidate_metadata(folder / "a.zarr")
    if "zip" in kind:
        shutil.make_archive(folder / "a.zarr", "zip", folder / "a.zarr")
    return "a.zarr.zip" if "zip" in kind else "a.zarr"


@pytest.mark.parametrize("kind", ["2", "2 consolidated", "3", "3 sharded consolidated", "3 sharded zip"])
@pytest.mark.parametrize("store", ["nginx", "minio"])
def test_a_store_gives_what_a_local_one_does(lab, tmp_path, store, kind, request):
    name = write_store(tmp_path / "data", kind)
    place = request.getfixturevalue(store).publish(tmp_path / "data")
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{place.url}/{name}"\n{place.settings}', env=place.env)
    assert daemon.pull(**EPOCH) == lab.serve(tmp_path / "data" / name).pull(**EPOCH)


@pytest.mark.parametrize("kind", ["2", "3"])
def test_opening_looks_at_no_chunk_and_one_that_is_refused_is_an_error(lab, tmp_path, nginx, proxies, kind):
    write_store(tmp_path / "data", kind)
    place = nginx.publish(tmp_path / "data")
    proxy = proxies(nginx.port)
    daemon = lab.serve(f"{proxy.url}/{place.url.rpartition('/')[2]}/a.zarr")
    in_arrays = {seen.route.partition("/x/")[2] for seen in proxy.seen if "/x/" in seen.route}
    assert in_arrays <= {".zarray", ".zattrs", ".zgroup", "zarr.json"}
    assert in_arrays

    chunk = "x/3.1" if kind == "2" else "x/c/3/1"
    forward = proxy.behave
    proxy.behave = lambda exchange: exchange.answer(403) if exchange.seen.route.endswith(chunk) else forward(exchange)
    assert chunk in daemon.refusal(**EPOCH)
