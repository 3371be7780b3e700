"""Served values equal h5py's, on files that h5py wrote."""

import itertools
import struct
import zlib

import h5py
import hdf5plugin
import numpy as np
import pytest

from h5py_values import assert_equals_h5py, dataset_table, members
from harness import assert_same, write

WIDE_NUMBERS = ["i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
NUMBERS = ["?", "i1", "u1", *(order + kind for order in "<>" for kind in WIDE_NUMBERS)]
OTHERS = [
    np.dtype("S7"),
    np.dtype("V5"),
    h5py.string_dtype(),
    h5py.vlen_dtype("i2"),
    h5py.vlen_dtype("u1"),
    h5py.enum_dtype({"a": 0, "b": 1, "c": 700}, ">i2"),
    np.dtype([("a", ">f4"), ("b", "i2", (2, 3)), ("c", [("d", "u1"), ("e", "S3")])]),
    np.dtype([("text", h5py.string_dtype()), ("n", "i8"), ("more", h5py.string_dtype()), ("f", "f2")], align=True),
]
FAST_FILTERS = {
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "szip": {"compression": "szip", "compression_opts": ("nn", 8)},
    "zstd": dict(hdf5plugin.Zstd()),
    "lz4": dict(hdf5plugin.LZ4(nbytes=100)),
    "blosc": dict(hdf5plugin.Blosc("lz4", shuffle=hdf5plugin.Blosc.BITSHUFFLE)),
}


def random_values(rng, dtype, shape):
    values = np.zeros(shape, dtype)
    if dtype.names:
        for name in dtype.names:
            values[name] = random_values(rng, dtype[name].base, shape + dtype[name].shape)
    elif dtype.kind in "OS":
        number = h5py.check_vlen_dtype(dtype)
        for index in np.ndindex(shape):
            length = int(rng.choice([0, 1, 3, 9, 5000], p=[0.2, 0.3, 0.3, 0.19, 0.01]))
            is_row = number not in (None, str, bytes)
            values[index] = rng.integers(0, 99, length).astype(number) if is_row else ("é1" * length).encode()
    elif dtype.kind == "b" or h5py.check_enum_dtype(dtype):
        values[...] = rng.integers(0, 2, shape)
    else:  # Few distinct bytes, so that some chunks compress and others do not.
        pool = rng.integers(0, 256, rng.choice([2, 256]), dtype="u1")
        values = rng.choice(pool, values.nbytes).view(dtype).reshape(shape)
    return values


def write_random_array(rng, file, name):
    dtype = np.dtype(rng.choice(NUMBERS)) if rng.random() < 0.65 else OTHERS[rng.integers(len(OTHERS))]
    shape = tuple(int(size) for size in rng.integers(1, [40, 12, 5, 3][: rng.integers(1, 5)]))
    storage, options = rng.choice(["contiguous", "compact", "chunked"], p=[0.2, 0.1, 0.7]), {}
    if storage == "compact" and np.prod(shape) * max(16, dtype.itemsize * 2) < 60_000:
        options["dcpl"] = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        options["dcpl"].set_layout(h5py.h5d.COMPACT)
    if storage == "chunked":
        options["maxshape"] = tuple(None if rng.random() < 0.3 else size + int(rng.integers(0, 9)) for size in shape)
        options["chunks"] = tuple(int(rng.integers(1, size + 1)) for size in shape)
        if not dtype.hasobject:
            options |= {"shuffle": bool(rng.random() < 0.4), "fletcher32": bool(rng.random() < 0.3)}
        kind = rng.choice([None, *(["gzip", "lzf"] if dtype.hasobject else FAST_FILTERS)])
        if kind and (kind != "szip" or (dtype.kind in "iuf" and np.prod(options["chunks"]) >= 8)):
            options |= FAST_FILTERS[kind]
    if dtype.kind in "iuf" and not h5py.check_enum_dtype(dtype) and rng.random() < 0.5:
        options["fillvalue"] = 77
    array = file.create_dataset(name, shape, dtype, **options)
    for _ in range(rng.choice([0, 1, 3], p=[0.05, 0.45, 0.5])):
        if storage == "chunked" and rng.random() < 0.4:
            array.resize(tuple(int(rng.integers(1, (most or 30) + 1)) for most in options["maxshape"]))
        is_whole = rng.random() < 0.5
        bounds = [(0, size) if is_whole else sorted(rng.choice(size + 1, 2, replace=False)) for size in array.shape]
        values = random_values(rng, dtype, tuple(int(stop - start) for start, stop in bounds))
        array.write_direct(values, dest_sel=tuple(slice(*bound) for bound in bounds))


@pytest.mark.parametrize("seed", range(8))
def test_random_arrays_equal_h5pys(lab, rng, seed):
    path = lab.folder / "random.h5"
    libver = ["earliest", ("v108", "v108"), ("v110", "v110"), ("v110", "v110")][seed % 4]
    with h5py.File(path, "w", libver=libver, userblock_size=[0, 1024][seed % 3 == 0], track_order=seed % 2) as file:
        for number in range(50):
            write_random_array(rng, file, f"group{number % 3}/a{number}")
    with h5py.File(path) as file:
        arrays = [
            (array, member) for group in file.values() for array in group.values() for member in members(array.dtype)
        ]
        axes = [int(rng.integers(array.ndim)) if rng.random() < 0.3 else 0 for array, _ in arrays]
        config = "".join(
            dataset_table(f"d{i}", path, "/".join((array.name, *member)), whole=False, axis=axes[i])
            for i, (array, member) in enumerate(arrays)
        )
        daemon = lab.serve(config=config)
        for i, (array, member) in enumerate(arrays):
            shuffle = rng.choice(["none", "global", "block"])
            for batch in daemon.pull(f"d{i}", shuffle=shuffle, batch_size=rng.integers(5, 30), shuffle_bytes="2K"):
                assert_equals_h5py(batch, np.moveaxis(array[...], axes[i], 0)[batch.ids], array.dtype, member)


def test_common_filters_need_no_helper(lab):
    values = np.arange(4000, dtype="int32").reshape(200, 20) // 7
    with h5py.File(lab.folder / "a.h5", "w") as file:
        for name, options in FAST_FILTERS.items():
            array = file.create_dataset(name, data=values, chunks=(30, 8), fletcher32=True, **options)
            assert array.id.get_storage_size() < values.nbytes
    assert "helper" not in lab.inspect(lab.folder / "a.h5")
    daemon = lab.serve(lab.folder / "a.h5")
    batch = daemon.everything()
    for name in FAST_FILTERS:
        assert_same(batch[name], values)
    assert daemon.helpers_started() == 0


def test_other_filters_are_read_by_a_helper_and_a_missing_one_is_named(lab):
    values = np.arange(6000, dtype="int32").reshape(100, 6, 10) - 50
    path, plug_ins = lab.folder / "a.h5", {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    with h5py.File(path, "w") as file:
        file.create_dataset("scaled", data=values, chunks=(7, 4, 10), scaleoffset=0)
        file.create_dataset("bits", data=values, chunks=(16, 6, 5), **hdf5plugin.Bitshuffle())
        file.create_dataset("bzip", data=values, chunks=(9, 6, 10), **hdf5plugin.BZip2())
    assert lab.inspect(path, env=plug_ins).count("read by a helper") == 3
    daemon = lab.serve(path, env=plug_ins)
    for batch in daemon.pull(batch_size=9):
        for name in ("scaled", "bits", "bzip"):
            assert_same(batch[name], values[batch.ids])
    picked = daemon.everything(fields="scaled", slice="scaled=[5,0,5,2],1::4")["scaled"]
    assert_same(picked, values[:, [5, 0, 5, 2], 1::4])

    error = lab.refusal(path, env={"HDF5_PLUGIN_PATH": str(lab.folder)})
    assert "'bits'" in error
    assert "bitshuffle (filter 32008)" in error
    assert "HDF5_PLUGIN_PATH" in error


def test_unusual_numbers_widen_without_loss(lab):
    values = np.arange(-60, 60).reshape(30, 4)
    narrow, three_bytes, brain_float = h5py.h5t.STD_I16BE.copy(), h5py.h5t.STD_I32LE.copy(), h5py.h5t.IEEE_F32LE.copy()
    narrow.set_precision(9)
    narrow.set_offset(3)
    three_bytes.set_size(3)
    brain_float.set_fields(15, 7, 8, 0, 7)
    brain_float.set_precision(16)
    brain_float.set_size(2)
    packed = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    packed.set_chunk((8, 4))
    packed.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(lab.folder / "a.h5", "w") as file:
        space = h5py.h5s.create_simple(values.shape)
        for name, kind, properties in [(b"n", narrow, packed), (b"t", three_bytes, None), (b"b", brain_float, None)]:
            h5py.h5d.create(file.id, name, kind, space, dcpl=properties).write(h5py.h5s.ALL, h5py.h5s.ALL, values)
        bits = h5py.h5d.create(file.id, b"bits", h5py.h5t.STD_B16BE, space)
        bits.write(h5py.h5s.ALL, h5py.h5s.ALL, values.astype(">u2"), mtype=h5py.h5t.STD_B16BE)
    batch = lab.serve(lab.folder / "a.h5").everything()
    for name, dtype in [("n", "int16"), ("t", "int32"), ("b", "float32"), ("bits", "uint16")]:
        assert_same(batch[name], values.astype(dtype))


def test_strings_lose_their_padding_as_in_h5py(lab):
    stored = np.array([b"ab  ", b"a\0b\0", b"    ", b"abcd"], "S4")
    with h5py.File(lab.folder / "a.h5", "w") as file:
        for name, padding in [
            ("term", h5py.h5t.STR_NULLTERM),
            ("null", h5py.h5t.STR_NULLPAD),
            ("space", h5py.h5t.STR_SPACEPAD),
        ]:
            kind = h5py.h5t.C_S1.copy()
            kind.set_size(4)
            kind.set_strpad(padding)
            array = h5py.h5d.create(file.id, name.encode(), kind, h5py.h5s.create_simple((4,)))
            array.write(h5py.h5s.ALL, h5py.h5s.ALL, stored, mtype=kind)
        expected = {name: file[name][...].tolist() for name in file}
    assert len({tuple(texts) for texts in expected.values()}) == 3
    batch = lab.serve(lab.folder / "a.h5").everything()
    assert {name: batch[name].tolist() for name in expected} == expected


def test_chunks_that_skipped_a_filter_are_read_as_they_are(lab):
    values = np.arange(12, dtype="int16")
    with h5py.File(lab.folder / "a.h5", "w") as file:
        array = file.create_dataset("x", (12,), "int16", chunks=(4,), shuffle=True, compression="gzip")
        array[:4] = values[:4]
        array.id.write_direct_chunk((4,), zlib.compress(values[4:8].tobytes()), filter_mask=0b01)
        array.id.write_direct_chunk((8,), values[8:].tobytes(), filter_mask=0b11)
    assert_same(lab.serve(lab.folder / "a.h5").everything()["x"], values)


@pytest.mark.parametrize("chunks", [None, (4096,)], ids=["contiguous", "chunked"])
def test_counts_and_offsets_beyond_32_bits(lab, chunks):
    rows = 2**32 + 5000
    marks = {0: 1, 2**31: 2, 2**32 - 1: 3, 2**32: 4, rows - 1: 5}
    with h5py.File(lab.folder / "sparse.h5", "w") as file:
        array = file.create_dataset("x", (rows,), "int16", chunks=chunks, compression=chunks and "gzip")
        for row, value in marks.items():
            array[row] = value
    write(lab.folder / "tail.h5", x=np.array([6, 7], "int16"))
    daemon = lab.serve(lab.folder)
    (batch,) = daemon.pull(ids=",".join(map(str, [*marks, 12345, rows + 1])))
    assert batch["x"].tolist() == [*marks.values(), 0, 7]

    last = daemon.pull(shuffle="none", batch_size=1000, skip_steps=(rows + 1) // 1000)
    assert [(batch.ids[-1], batch["x"][-3:].tolist()) for batch in last] == [(rows + 1, [5, 6, 7])]
    for shuffle in ("global", "block"):
        batches = daemon.pull(shuffle=shuffle, shuffle_bytes="16M", batch_size=8, skip_steps=2**29, steps=3)
        assert len({sample for batch in batches for sample in batch.ids}) == 24
        assert daemon.pull(resume=batches[0].state, batch_size=8, steps=2) == batches[1:]


def test_json_lines_carry_zlibs_crc_of_little_endian_bytes(lab):
    write(lab.folder / "a.h5", x=np.array([[1, 2], [3, 4]], ">i4"), s=np.array([b"ab", b"cde"]))
    (batch,) = lab.serve(lab.folder / "a.h5").pull(values=False, shuffle="none")
    assert list(batch.json) == ["epoch", "step", "ids", "valid", "state", "fields"]
    assert batch.json["fields"] == {
        "s": {"dtype": "str", "shape": [2], "crc32": zlib.crc32(b"abcde")},
        "x": {"dtype": "int32", "shape": [2, 2], "crc32": zlib.crc32(struct.pack("<4i", 1, 2, 3, 4))},
    }


def test_a_batch_may_take_many_frames(lab, rng):
    images = rng.integers(0, 256, (3, 2_000_001), dtype="uint8")
    write(lab.folder / "wide.h5", x=images)
    write(lab.folder / "long.h5", x=np.arange(150_000, dtype="int32"))
    assert_same(lab.serve(lab.folder / "wide.h5").everything()["x"], images)
    batch = lab.serve(lab.folder / "long.h5").everything()
    assert batch.ids == batch["x"].tolist() == list(range(150_000))


def test_large_chunk_tables_stay_on_disk_and_survive_its_loss(lab):
    rows = 600_000  # More chunks than are kept in memory.
    values = np.arange(rows, dtype="int32")
    with h5py.File(lab.folder / "a.h5", "w") as file:
        array = file.create_dataset("x", (rows,), "int32", chunks=(1,))
        for start in range(0, rows, 5000):
            array[start : start + 5000] = values[start : start + 5000]
    daemon = lab.serve(lab.folder / "a.h5")
    (table,) = lab.cache.glob("*.chunks")
    damages = [lambda: None, lambda: table.write_bytes(bytes(table.stat().st_size)), table.unlink]
    for seed, damage in zip(itertools.count(), damages):
        damage()
        for batch in daemon.pull(shuffle="global", seed=seed, steps=5):
            assert batch["x"].tolist() == batch.ids
        assert daemon.helpers_started() == (2 if seed else 1)
