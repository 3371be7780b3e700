""".npy and raw files."""

import numpy as np
import pytest

from harness import assert_same, valid_ids

TYPES = ["?", "i1", "<u2", ">u2", ">i4", "<i8", "<f2", ">f4", ">f8", "<c8", ">c16"]


@pytest.mark.parametrize("order", "CF")
def test_every_type_in_either_order(lab, tmp_path, rng, order):
    arrays = {f"x{i}": rng.integers(0, 100, (50, 3, 4)).astype(dtype, order=order) for i, dtype in enumerate(TYPES)}
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", values)
    config = "[dataset.default]\n" + "".join(f'fields.{name}.files = "{name}.npy"\n' for name in arrays)
    daemon = lab.serve(config=config + '[dataset.last]\nfields.x = { files = "x4.npy", axis = -1 }')
    for shuffle in ("global", "block"):
        (batch,) = daemon.pull(batch_size=50, shuffle=shuffle)
        for name, values in arrays.items():
            assert_same(batch[name], values[batch.ids])
    assert_same(daemon.everything(fields="x4", slice="x4=1:, ::2")["x4"], arrays["x4"][:, 1:, ::2])
    assert_same(daemon.everything("last")["x"], np.moveaxis(arrays["x4"], -1, 0))


def test_a_large_array_in_fortran_order_feeds_several_ranks(lab, tmp_path, rng):
    values = np.asfortranarray(rng.random((3000, 300), "float32"))
    np.save(tmp_path / "X.NPY.npy", values)
    daemon = lab.serve((tmp_path / "X.NPY.npy").rename(tmp_path / "X.NPY"))
    batches = [
        batch for rank in range(3) for batch in daemon.pull(rank=rank, world_size=3, batch_size=256, shuffle_bytes="1M")
    ]
    assert sorted(valid_ids(batches)) == list(range(3000))
    for batch in batches:
        assert_same(batch["data"], values[batch.ids])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_members_and_strings(lab, tmp_path, version):
    inner = np.dtype([("é", "u1"), ("b", ">f8", (2,))], align=True)
    table = np.zeros(3, [("id", ">i2"), ("inner", inner), ("name", ">U4"), ("code", "S3")])
    table["id"], table["name"], table["code"] = [1, 2, 3], ["雪", "", "a😀bc"], [b"x", b"yz", b""]
    table["inner"]["b"] = [[1, 2], [3, 4], [5, 6]]
    with (tmp_path / "table.npy").open("wb") as file:
        np.lib.format.write_array(file, table, version)
    batch = lab.serve(tmp_path / "table.npy").everything()
    assert list(batch) == ["id", "inner/é", "inner/b", "name", "code"]
    assert_same(batch["id"], table["id"])
    assert_same(batch["inner/b"], table["inner"]["b"])
    assert [name.decode() for name in batch["name"]] == table["name"].tolist()
    assert batch["code"].tolist() == table["code"].tolist()


def test_a_sample_for_each_file_and_a_subset_from_another(lab, tmp_path):
    (tmp_path / "clips").mkdir()
    for length in (3, 1, 2):
        np.save(tmp_path / "clips" / f"{length}.npy", np.full(length, length))
    np.save(tmp_path / "chosen.npy", [2, 0])
    config = (
        '[dataset.default]\nfiles = "clips"\nlayout = "objects"\nsubsets.some = { file = "chosen.npy", list = "data" }'
    )
    assert lab.serve(config=config).everything(subset="some")["data"].tolist() == [[1, 0, 0], [3, 3, 3]]


def test_raw_tokens_in_windows(lab, tmp_path):
    tokens = np.arange(1000, dtype="uint16")
    tokens.tofile(tmp_path / "train.bin")
    (tmp_path / "headed").write_bytes(bytes(16) + tokens.astype(">u2").tobytes())
    config = '[dataset.headed]\nfiles = "headed"\ndtype = ">u2"\nskip_bytes = 16'
    daemon = lab.serve(tmp_path / "train.bin", dtype="uint16", config=config)
    assert_same(daemon.everything(window="length=100,stride=100")["data"], tokens.reshape(10, 100))
    assert_same(daemon.everything("headed")["data"], tokens)
    assert 'dtype = "uint16"' in lab.inspect(tmp_path / "train.bin", dtype="uint16")


def test_refusals(lab, tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([[1], [2, 3]], object))
    np.save(tmp_path / "whole.npy", np.arange(100))
    whole = (tmp_path / "whole.npy").read_bytes()
    (tmp_path / "short.npy").write_bytes(whole[:-1])
    (tmp_path / "twice.npy").write_bytes(whole * 2)
    (tmp_path / "garbled.npy").write_bytes(whole.replace(b"shape", b"shope"))
    (tmp_path / "odd.bin").write_bytes(bytes(7))
    for name, options, cause in [
        ("pickled.npy", {}, "pickled"),
        ("short.npy", {}, "truncated"),
        ("twice.npy", {}, "more was written"),
        ("garbled.npy", {}, "header"),
        ("whole.npy", {"dtype": "uint8"}, "--cast"),
        ("whole.npy", {"format": "raw", "dtype": "uint8"}, "remove 'format'"),
        ("odd.bin", {}, "--dtype"),
        ("odd.bin", {"dtype": "int32"}, "no whole number"),
    ]:
        error = lab.refusal(tmp_path / name, **options)
        assert name in error
        assert cause in error
