"""Zarr stores and numpy's archives, as their own libraries write them."""

import json
import shutil

import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs

from harness import assert_same
from zarr_values import assert_equals_zarr

pytestmark = pytest.mark.filterwarnings("ignore")
TYPES = ["bool", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", "<c8", "S5", "<U3", "<M8[s]", "<m8[ms]", "str"]


def choose(rng, choices):
    return choices[rng.integers(len(choices))]


def random_values(rng, shape, kind):
    numbers = rng.integers(0, 100, shape)
    if kind == "str":
        return np.array([f"é{number}" * (number % 4) for number in numbers.ravel()], object).reshape(shape)
    return (numbers % 2 if kind == "bool" else numbers).astype(kind)


def version_2_options(rng, kind):
    compressors = [None, numcodecs.Zstd(), numcodecs.GZip(), numcodecs.Zlib(), numcodecs.LZ4(), numcodecs.BZ2()]
    compressors += [numcodecs.Blosc(choose(rng, ["lz4", "zstd", "zlib", "blosclz"]), shuffle=int(rng.integers(3)))]
    options = {"compressors": choose(rng, compressors), "order": choose(rng, "CF")}
    options["chunk_key_encoding"] = {"name": "v2", "separator": choose(rng, "./")}
    if kind in ("<u2", "<i8"):
        filters = [numcodecs.Delta(kind), numcodecs.Shuffle(2), numcodecs.AsType("<i4", kind), numcodecs.Fletcher32()]
        options["filters"] = [choose(rng, filters)]
    if kind == "<f8":
        filters = [numcodecs.FixedScaleOffset(10, 4, kind, "<i2"), numcodecs.Quantize(1, kind), numcodecs.BitRound(5)]
        options["filters"] = [choose(rng, filters)]
    return options


def version_3_options(rng, kind, chunks):
    compressors = [codecs.ZstdCodec(), codecs.GzipCodec(), codecs.BloscCodec(), codecs.Crc32cCodec()]
    options = {"compressors": [choose(rng, compressors) for _ in range(rng.integers(3))]}
    options["chunk_key_encoding"] = {"name": choose(rng, ["default", "v2"]), "separator": choose(rng, "./")}
    if rng.random() < 0.3:
        options["filters"] = [codecs.TransposeCodec(order=rng.permutation(len(chunks)).tolist())]
    if rng.random() < 0.4:
        shape = tuple(size * int(rng.integers(1, 4)) for size in chunks)
        options["shards"] = {"shape": shape, "index_location": choose(rng, ["start", "end"])}
    if kind.startswith(">"):
        options["serializer"] = codecs.BytesCodec(endian="big")
    return options


def write_random_store(rng, store, version, rows):
    """Some of each array's chunks are left unwritten."""
    root = zarr.open_group(store, mode="w", zarr_format=version)
    for number, kind in enumerate(TYPES):
        shape = (rows, *rng.integers(1, 7, rng.integers(3)).tolist())
        chunks = tuple(int(rng.integers(1, size + 2)) for size in shape)
        options = version_2_options(rng, kind) if version == 2 else version_3_options(rng, kind, chunks)
        if kind in ("i1", ">f4", "<u2"):
            options["fill_value"] = np.nan if kind == ">f4" else 7
        path = choose(rng, ["", "g/", "g/h/"]) + f"a{number}"
        array = root.create_array(path, shape=shape, chunks=chunks, dtype=str if kind == "str" else kind, **options)
        first = 0 if kind == "str" and version == 2 else int(rng.integers(rows // 2))
        array[first:] = random_values(rng, shape, kind)[first:]
    return {path: node[...] for path, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_a_random_store_equals_zarr_pythons(lab, rng, version, seed):
    path = lab.folder / "random.zarr"
    arrays = write_random_store(rng, path, version, rows=19)
    if seed % 2:
        zarr.consolidate_metadata(path)
    if seed % 3 == 2:
        path = shutil.make_archive(path, "zip", *((path.parent, path.name) if seed == 2 else (path,)))
    daemon = lab.serve(path, fields=",".join(arrays))
    slices = [f"{name}=::2" for name, values in arrays.items() if values.ndim > 1]
    for batch in daemon.pull(batch_size=7, seed=seed):
        for name, values in arrays.items():
            assert_equals_zarr(batch[name], values[batch.ids])
    batch = daemon.everything(slice=slices)
    for name, values in arrays.items():
        assert_equals_zarr(batch[name], values[:, ::2] if values.ndim > 1 else values)


@pytest.fixture(params=[2, 3])
def store(lab, request):
    root = zarr.open_group(lab.folder / "a.zarr", mode="w", zarr_format=request.param)
    root.create_array("x", data=np.arange(1, 81).reshape(20, 4), chunks=(5, 4))
    return lab.folder / "a.zarr"


def chunks_of(store):
    return sorted(path for path in (store / "x").rglob("[0-9]*") if path.is_file())


def test_every_layout(lab):
    root = zarr.open_group(lab.folder / "a.zarr", mode="w")
    for number in range(3):
        root.create_array(f"data/demo_{number}/x", data=np.arange(2 + number) + 10 * number, chunks=(2,))
    root["flat"], root["ends"] = np.arange(5), np.array([0, 2, 5])
    daemon = lab.serve(
        config="""
        dataset.objects = { files = "a.zarr", objects = "data/*" }
        dataset.windows = { files = "a.zarr", objects = "data/*", window.length = 3 }
        dataset.offsets = { files = "a.zarr", fields.flat.offsets = "ends" }
        dataset.alone = { files = "a.zarr/flat" }
        """
    )
    assert daemon.everything("objects")["x_lengths"].tolist() == [2, 3, 4]
    assert daemon.everything("windows")["x"].tolist() == [[10, 11, 12], [20, 21, 22], [21, 22, 23]]
    assert daemon.everything("offsets")["flat"].tolist() == [[0, 1, 0], [2, 3, 4]]
    assert daemon.everything("alone")["data"].tolist() == [0, 1, 2, 3, 4]


def test_any_attribute_that_python_writes_is_read(lab, store):
    zarr.open_group(store).attrs.update(seed=2**100, half="\ud800", odd=[float("nan"), -float("inf"), 1e300])
    assert len(lab.serve(store).everything().ids) == 20


@pytest.mark.parametrize(
    ("kind", "stored"), [("<u2", "i1"), ("<i8", "<i2"), ("<f4", "<f8"), ("<f8", "<f4"), ("<f4", "<f4")]
)
def test_differences_are_summed_as_numcodecs_does(lab, rng, kind, stored):
    values, filters = (100 * rng.random(50)).astype(kind), [numcodecs.Delta(kind, stored)]
    array = zarr.create_array(lab.folder / "a.zarr", data=values, filters=filters, zarr_format=2)
    assert_same(lab.serve(lab.folder / "a.zarr").everything()["data"], array[:])


def test_a_slice_may_be_empty(lab, store):
    assert lab.serve(store).everything(slice="x=0:0")["x"].shape == (20, 0)


def test_a_folder_of_stores_is_one_dataset(lab, store):
    for name in ("1.zarr", "2.zarr"):
        shutil.copytree(store, lab.folder / "all" / name)
    for given in (lab.folder / "all", lab.folder / "all" / "*.zarr"):
        assert_same(lab.serve(given).everything()["x"], np.tile(np.arange(1, 81).reshape(20, 4), (2, 1)))


def test_an_absent_chunk_is_the_fill_value_and_a_bad_one_an_error(lab, store):
    chunks = chunks_of(store)
    chunks[1].unlink()
    assert lab.serve(store).everything()["x"][:, 0].tolist()[3:11] == [13, 17, 0, 0, 0, 0, 0, 41]
    chunks[1].symlink_to("not-fetched")
    assert str(chunks[1].relative_to(store)) in lab.serve(store).refusal()
    chunks[1].unlink()
    for damaged in (b"", chunks[2].read_bytes()[:-3]):
        chunks[2].write_bytes(damaged)
        assert str(chunks[2].relative_to(store)) in lab.serve(store).refusal()


def test_a_store_that_is_removed_does_not_read_as_fill_values(lab, store):
    daemon = lab.serve(store)
    shutil.rmtree(store / "x")
    assert "a.zarr" in daemon.refusal()


def test_a_state_is_refused_once_an_array_has_grown(lab, store):
    state = lab.serve(store).pull(batch_size=2)[1].state
    assert len(lab.serve(store).pull(batch_size=2, resume=state)) == 8
    zarr.open_array(store / "x").append(np.ones((5, 4), int))
    assert "other data" in lab.serve(store).refusal(batch_size=2, resume=state)


def test_what_is_not_supported_is_named(lab):
    root = zarr.open_group(lab.folder / "a.zarr", mode="w", zarr_format=2)
    root["x"], root["y"] = np.arange(3), np.arange(3)
    path = lab.folder / "a.zarr" / "x" / ".zarray"
    path.write_text(json.dumps({**json.loads(path.read_text()), "compressor": {"id": "zfpy"}}))
    assert "'zfpy' is not supported" in lab.refusal(lab.folder / "a.zarr")
    assert lab.serve(lab.folder / "a.zarr", fields="y").everything()["y"].tolist() == [0, 1, 2]
    path.write_text("{")
    assert "x/.zarray" in lab.refusal(lab.folder / "a.zarr")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_of_arrays_gives_a_field_for_each(lab, rng, save):
    arrays = {"x": np.asfortranarray(rng.random((30, 4))), "y": rng.integers(0, 9, 30).astype(">i2")}
    save(lab.folder / "a.npz", **arrays, scale=2.0)
    (batch,) = lab.serve(lab.folder / "a.npz").pull(batch_size=30)
    assert list(batch) == ["x", "y"]
    for name, values in arrays.items():
        assert_same(batch[name], values[batch.ids])
    save(lab.folder / "b.npz", x=np.array([[1], [2, 3]], object))
    assert "pickled" in lab.refusal(lab.folder / "b.npz")


def test_dates_are_integers_with_their_unit(lab):
    dates = np.array(["2020-01-01", "NaT"], "M8[s]")
    np.save(lab.folder / "a.npy", dates)
    daemon = lab.serve(lab.folder / "a.npy")
    assert_same(daemon.everything()["data"], dates.astype("int64"))
    assert np.isnan(daemon.everything(unpack="data")["data"]).tolist() == [False, True]
    assert {"name": "unit", "strings": ["s"]} in daemon.dataset()["schema"]["fields"][0]["attributes"]
    np.save(lab.folder / "b.npy", dates.astype("M8[ms]"))
    assert "'ms'" in lab.refusal(lab.folder / "a.npy", lab.folder / "b.npy")
