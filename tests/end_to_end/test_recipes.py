"""Runs each recipe of docs/recipes.md, as written, on small files of that shape."""

import re
import shlex

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy
import xarray as xr
from anndata import AnnData

from harness import ROOT, Batch, assert_same, write

SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs" / "recipes.md").read_text(), re.M | re.S))


def bert(folder, rng):
    ids = rng.integers(1, 30522, (150, 512), dtype="int32") * (np.arange(512) < rng.integers(9, 512, (150, 1)))
    for number, part in enumerate(np.split(ids, [100])):
        labels = np.zeros(len(part), "int8")
        write(
            folder / "bert" / f"part-{number}.h5", {"compression": "gzip"}, input_ids=part, next_sentence_labels=labels
        )

    def check(batch):
        assert_same(batch["input_ids"], ids[batch.ids, :128].astype("int64"))
        assert_same(batch["input_ids_mask"], ids[batch.ids, :128] != 0)

    return "bert", check


def pcam(folder, rng):
    images, labels = (
        rng.integers(0, 256, (70, 96, 96, 3), dtype="uint8"),
        rng.integers(0, 2, (70, 1, 1, 1), dtype="uint8"),
    )
    write(folder / "camelyonpatch_level_2_split_train_x.h5", x=images)
    write(folder / "camelyonpatch_level_2_split_train_y.h5", y=labels)

    def check(batch):
        assert_same(batch["image"], images[batch.ids])
        assert_same(batch["label"], labels[batch.ids].ravel())

    return "camelyonpatch_level_2_split_train_x.h5", check


def robomimic(folder, rng):
    with h5py.File(folder / "lift.hdf5", "w") as file:
        for number in range(12):
            steps = np.arange(rng.integers(20, 30))
            file[f"data/demo_{number}/actions"] = np.stack([steps * 0 + number, steps], axis=1).astype("float64")
            file[f"data/demo_{number}/obs/robot0_eef_pos"] = np.stack([steps] * 3, axis=1).astype("float64")
        file["mask/train"] = np.array([f"demo_{number}" for number in range(2, 12)], "S")
        file["mask/valid"] = np.array(["demo_0", "demo_1"], "S")

    def check(batch):
        assert (batch["actions"].shape[1:], batch["position"].shape[1:]) == ((16, 2), (2, 3))
        assert_same(batch["position"][:, :, 0], batch["actions"][:, :2, 1])
        assert (batch["actions"][:, :, 0] == batch["actions"][:, :1, 0]).all()
        assert batch["actions"][:, 0, 0].min() >= 2
        assert_same(np.diff(batch["actions"][:, :, 1]) == 1, batch["window_mask"][:, 1:] & batch["window_mask"][:, :-1])

    return "lift.hdf5", check


def aloha(folder, rng):
    for number, width in enumerate([40, 55]):
        arrays = {"action": np.full((60, 14), number, "float32"), "observations/qpos": np.zeros((60, 14), "float32")}
        write(
            folder / "aloha" / f"episode_{number}.hdf5",
            **arrays,
            **{"observations/images/cam_high": np.full((60, width), 9, "uint8")},
        )

    def check(batch):
        assert batch["action"].shape[1:] == (50, 14)
        assert batch["image"].tolist() == [b"\x09" * (55 if action else 40) for action in batch["action"][:, 0, 0]]

    return "aloha", check


def fourcastnet(folder, rng):
    hours = rng.standard_normal((12, 21, 4, 8), dtype="float32")
    for year, part in zip((1979, 1980), np.split(hours, 2), strict=True):
        write(folder / "era5" / f"{year}.h5", fields=part)

    def check(batch):
        assert_same(batch["input"], hours[batch.ids][:, [0, 1, 2, 5]])
        assert_same(batch["target"], hours[np.array(batch.ids) + 1][:, [0, 1, 2, 5]])

    return "era5", check


def seqp(folder, rng):
    for language, shards in [("en", [range(30), range(30, 70)]), ("de", [range(70)])]:
        for number, indexes in enumerate(shards):
            records = {str(index): np.full(1 + index % 9, index + 2, "uint32") for index in indexes}
            write(
                folder / "wmt" / f"train.{language}.{number}.hdf5",
                lengths=np.array(["[]"], h5py.string_dtype()),
                **records,
            )

    def check(batch):
        assert batch["src"][:, -1].tolist() == batch["tgt"][:, 0].tolist() == [sample + 2 for sample in batch.ids]
        assert batch["src_positions"][:, -1].tolist() == [2 + sample % 9 for sample in batch.ids]

    return "wmt/train.en.*", check


def write_sparse(group, dense):
    group["data"], group["indices"] = dense[dense != 0], np.nonzero(dense)[1].astype("int32")
    group["indptr"] = np.concatenate([[0], np.cumsum((dense != 0).sum(axis=1))])


def anndata(folder, rng):
    counts = rng.poisson(0.2, (300, 50)).astype("float32")
    with h5py.File(folder / "pbmc.h5ad", "w") as file:
        write_sparse(file.create_group("X"), counts)
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": counts.shape})
        file["obs/_index"] = np.array([f"cell{number}" for number in range(300)], h5py.string_dtype())
        file["obs/cell_type/codes"] = (np.arange(300) % 3).astype("int8")
        file["obs/cell_type/categories"] = np.array(["B", "T", "NK"], h5py.string_dtype())
        file["var/_index"] = np.arange(50)

    def check(batch):
        assert_same(batch["counts"], counts[batch.ids])
        assert batch["cell_type"].tolist() == [sample % 3 for sample in batch.ids]

    return "pbmc.h5ad", check


def ten_x(folder, rng):
    counts = rng.poisson(0.2, (40, 90)).astype("int32")
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        write_sparse(file.create_group("matrix"), counts)
        file["matrix/shape"], file["matrix/barcodes"] = counts.shape[::-1], np.arange(40).astype("S")

    def check(batch):
        assert_same(batch["X"], counts[batch.ids].astype("float32"))
        assert list(map(int, batch["barcodes"])) == batch.ids

    return "filtered_feature_bc_matrix.h5", check


def standardized(values, reference, axes):
    return (values - reference.mean(axes, "float64", keepdims=True)) / reference.std(axes, "float64", keepdims=True)


def era5(folder, rng):
    times = pd.date_range("1978-12-31", periods=8, freq="6h").append(pd.date_range("2015-12-30", periods=16, freq="6h"))
    upper = {
        name: (("time", "level", "latitude", "longitude"), rng.random((24, 3, 4, 8), "float32"))
        for name in ("geopotential", "temperature")
    }
    surface = {"2m_temperature": (("time", "latitude", "longitude"), 280 + rng.random((24, 4, 8), "float32"))}
    data = xr.Dataset(surface | upper, {"time": times, "level": [50, 500, 850]})
    data.to_zarr(folder / "era5.zarr", zarr_format=2)
    x = np.concatenate([data["2m_temperature"].values[:, None], *(data[name][:, 1:] for name in upper)], axis=1)
    x = standardized(x, x[4:16], (0, 2, 3))

    def check(batch):
        rows = np.searchsorted((times - times[0]) / pd.Timedelta("1h"), batch["time"])
        assert rows.min() >= 16
        np.testing.assert_allclose(batch["x"], x[rows], atol=1e-5)

    return "era5.zarr", check


def well(folder, rng):
    pressure, velocity = rng.random((3, 7, 4, 6), "float32"), rng.random((3, 7, 4, 6, 2), "float32")
    arrays = {"t0_fields/pressure": pressure, "t1_fields/velocity": velocity, "dimensions/time": np.arange(7.0)}
    write(folder / "data" / "train" / "flow.hdf5", **arrays)
    x = np.concatenate([pressure[:, :, None], np.moveaxis(velocity, -1, 2)], axis=2)
    x = standardized(x, x, (0, 1, 3, 4))

    def check(batch):
        windows = np.stack([x[sample // 3, sample % 3 :][:5] for sample in batch.ids])
        np.testing.assert_allclose(np.concatenate([batch["input"], batch["target"]], axis=1), windows, atol=1e-5)

    return "data/train", check


def pandas_table(folder, rng):
    frame = pd.DataFrame(rng.random((70, 3)), columns=list("abc")).assign(label=rng.integers(0, 9, 70))
    frame.to_hdf(folder / "frame.h5", key="df", format="table", data_columns=["label"])

    def check(batch):
        assert_same(batch["features"], frame.iloc[batch.ids, :3].to_numpy("float32"))
        assert_same(batch["label"], frame.label[batch.ids])

    return "frame.h5", check


def atlas(folder, rng):
    counts = rng.poisson(0.2, (300, 50)).astype("float32")
    for number, part in enumerate(np.split(counts, 2)):
        obs = pd.DataFrame({"cell_type": pd.Categorical(["B", "NK", "T"] * 50)}, np.arange(150).astype(str))
        AnnData(scipy.sparse.csr_matrix(part), obs).write_zarr(folder / "atlas" / f"{number}.zarr")

    def check(batch):
        assert_same(batch["X"], counts[batch.ids])
        assert batch["obs/cell_type/codes"].tolist() == [sample % 3 for sample in batch.ids]

    return "atlas", check


# With the layout that `inspect` should find by itself.
RECIPES = {
    "BERT shards": (bert, "rows"),
    "PCam": (pcam, "rows"),
    "robomimic": (robomimic, "windows"),
    "ALOHA": (aloha, "rows"),
    "FourCastNet": (fourcastnet, "rows"),
    "ERA5 in Zarr": (era5, "rows"),
    "The Well": (well, "rows"),
    "A pandas table": (pandas_table, "rows"),
    "AnnData in Zarr": (atlas, "offsets"),
    "seqp": (seqp, "records"),
    "AnnData": (anndata, "offsets"),
    "10x Genomics": (ten_x, "offsets"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("title", SECTIONS)
def test_recipe(lab, rng, title):
    make, layout = RECIPES[title]
    path, check = make(lab.folder, rng)
    config, command = re.search(r"```toml\n(.*?)```.*```sh\nshardfeed (.*?)```", SECTIONS[title], re.S).groups()
    result = lab.serve(config=config).command(*shlex.split(command.replace("\\\n", " ")), values=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout
    for line in result.stdout.splitlines():
        check(Batch(line))

    suggested = lab.serve(config=lab.inspect(lab.folder / path))
    assert suggested.dataset()["layout"] == layout
    assert suggested.pull()


def test_single_cell_files_need_no_configuration(lab, rng):
    assert list(lab.serve(lab.folder / anndata(lab.folder, rng)[0]).everything()) == [
        "X",
        "obs/_index",
        "obs/cell_type/codes",
    ]
    assert list(lab.serve(lab.folder / ten_x(lab.folder, rng)[0]).everything()) == ["X", "barcodes"]
