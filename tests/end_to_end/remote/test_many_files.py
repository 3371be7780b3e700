"""Tars and folders of small files in stores."""

import shutil

import numpy as np
import pytest

from harness import succeed

EPOCH = {"batch_size": 16, "seed": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("small")
    for name in ("cat", "dog é", "dog é/young"):
        (folder / name).mkdir()
        for i in range(40):
            (folder / name / f"{i} #.jpg").write_bytes(rng.bytes(i * 1000))
    return folder


@pytest.mark.parametrize("store", ["nginx", "minio", "gcs", "hub"])
def test_a_folder_is_listed_unread_and_each_file_is_fetched_once(lab, folder, store, request):
    place = request.getfixturevalue(store).publish(folder)
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{place.url}/"\n{place.settings}', env=place.env)
    before = daemon.remote()["bytes_fetched"]
    assert before < 100_000
    assert daemon.pull(epochs=2, **EPOCH) == lab.serve(folder).pull(epochs=2, **EPOCH)
    assert daemon.remote()["bytes_fetched"] - before == sum(path.stat().st_size for path in folder.rglob("*.jpg"))


@pytest.mark.parametrize("store", ["nginx", "minio", "gcs", "hub"])
def test_tars_give_what_local_ones_do(lab, folder, store, request):
    (tars := lab.folder / "tars").mkdir()
    succeed("tar", "-C", folder, "-cf", tars / "0.tar", "cat")
    succeed("tar", "-C", folder, "-czf", tars / "1.tar.gz", "dog é")
    place = request.getfixturevalue(store).publish(tars)
    daemon = lab.serve(config=f'[dataset.default]\nfiles = "{place.url}/"\n{place.settings}', env=place.env)
    assert daemon.pull(**EPOCH) == lab.serve(tars).pull(**EPOCH)


@pytest.mark.parametrize("store", ["nginx", "minio", "gcs", "hub"])
def test_a_table_names_files_beside_it(lab, folder, store, request):
    shutil.copytree(folder, own := lab.folder / "set")
    (own / "train.csv").write_text("name,age\n" + "".join(f"dog é/young/{i} #.jpg,{i}\n" for i in range(40)))
    place = request.getfixturevalue(store).publish(own)
    daemon = lab.serve(f"{place.url}/train.csv", format="files", env=place.env)
    assert daemon.pull(**EPOCH) == lab.serve(own / "train.csv", format="files").pull(**EPOCH)
    assert [len(each) for each in daemon.everything()["image"]] == [1000 * i for i in range(40)]
