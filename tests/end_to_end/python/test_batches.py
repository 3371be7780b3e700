"""What a batch holds, and for how long."""

import copy
import pickle
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import shardfeed
from batches import assert_right, checked, python, summary
from harness import assert_same, in_namespaces, succeed, wait_until, write
from shardfeed import Batch, Dataset, Loader

both_transports = pytest.mark.parametrize("transport", ["auto", "grpc"])


def mapping_of(array):
    """The device, inode and name of what an array's memory is mapped from."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= array.ctypes.data < end:
            return " ".join(line.split()[3:])


def test_arrays_are_views_of_the_daemons_own_slots(daemon):
    for batch in Loader(batch_size=100):
        assert "memfd:shardfeed" in mapping_of(batch["x"])
    loader = Loader()
    batches = iter(loader)
    inode = mapping_of(next(batches)["x"]).split()[1]
    assert f" {inode} " in Path(f"/proc/{daemon.process.pid}/maps").read_text()


@both_transports
def test_every_batch_can_be_kept(daemon, transport):
    assert checked(list(Loader(batch_size=3, transport=transport))) == summary(daemon.pull(batch_size=3))


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_the_status_counts_what_the_trainer_took_and_not_what_is_ready(daemon, transport):
    batches, taken = iter(shardfeed.Loader(batch_size=1, job="slow", transport=transport)), 0
    for count in (1, 2, 20):
        taken += len([next(batches) for _ in range(count)])
        wait_until(lambda least=taken: int(daemon.streams("slow")[0].get("samples", 0)) >= least, "it has reported")
        assert int(daemon.streams("slow")[0]["samples"]) == taken


def test_keeping_batches_does_not_stall_a_stream_with_two_slots(lab):
    rows = np.arange(20, dtype="uint8")[:, None].repeat(1 << 20, 1)
    daemon = lab.serve(write(lab.folder / "large.h5", x=rows), memory="3M")
    batches = list(Loader(server=daemon.address, batch_size=1, shuffle=False))
    assert_same(np.concatenate([batch["x"] for batch in batches]), rows)
    assert ["memfd" in mapping_of(batch["x"]) for batch in batches] == [True] + [False] * 19


@both_transports
def test_a_view_keeps_its_batch_after_the_loader_and_the_daemon_have_gone(daemon, transport):
    loader = Loader(batch_size=2, transport=transport)
    views = [(batch.ids[1], batch["x"][1:].T[::2]) for batch in loader if batch.step % 100 == 0]
    del loader
    daemon.stop(signal.SIGKILL)
    for sample, view in views:
        np.testing.assert_array_equal(view[:, 0], sample * np.arange(1, 65, 2))
    del views, view
    assert "memfd:shardfeed" not in Path("/proc/self/maps").read_text()


@both_transports
def test_writing_to_a_batch_changes_nothing_else(daemon, transport):
    loader, peer = Loader(batch_size=10, transport=transport), Loader(batch_size=10, transport=transport)
    for _ in range(2):
        for batch, same in zip(loader, peer, strict=True):
            assert_right(batch)
            batch["x"][:] = -1
            batch["y"][:] = 99
            assert_right(same)


def test_a_forked_child_has_its_own_copy_of_a_batch_and_its_own_stream(daemon):
    code = """
        import os, shardfeed
        def is_right(batch):
            return (batch["x"][:, 0] == batch.ids).all()

        batches = iter(shardfeed.Loader(batch_size=2))
        dropped, kept = next(batches), next(batches)
        wait, go = os.pipe()
        if (child := os.fork()) == 0:
            os.read(wait, 1)
            kept["x"][:] = -1
            print(is_right(dropped), [batch.step for batch in batches if is_right(batch)] == list(range(2, 500)))
            raise SystemExit
        del dropped
        steps = [next(batches).step for _ in range(200)]
        os.write(go, b"x")
        os.waitpid(child, 0)
        print(is_right(kept), steps + [batch.step for batch in batches if is_right(batch)] == list(range(2, 500)))
    """
    assert succeed(*python(code), env={"SHARDFEED_SERVER": daemon.address}).split() == ["True"] * 4


@both_transports
def test_batches_larger_than_a_small_dev_shm_work(lab, transport):
    path = write(lab.folder / "large.h5", x=np.arange(240, dtype="uint8")[:, None].repeat(1 << 20, 1))
    code = f"""
        import shardfeed
        with shardfeed.serve({str(path)!r}, memory="2G") as server:
            loader = shardfeed.Loader(server=server, batch_size=80, transport={transport!r})
            print([bool((batch["x"] == batch.ids[:, None].astype("uint8")).all()) for batch in loader])
    """
    small = ["sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"]
    assert succeed(*in_namespaces("mount"), *small, *python(code)) == "[True, True, True]\n"


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, Batch, Batch.copy, lambda b: b | {}, lambda b: pickle.loads(pickle.dumps(b))]
)
def test_a_copy_keeps_the_attributes(daemon, clone):
    batch = next(iter(Loader(seed=3, epoch=2)))
    other = clone(batch)
    assert checked([other]) == summary([batch])
    assert list(other.seeds) == list(batch.seeds)


def test_a_batch_from_a_plain_mapping_has_only_its_fields(daemon):
    (batch,) = Loader(max_samples=5, rank=1, world_size=2, valid_mask=True, sample_ids=True, sources=True)
    plain = Batch(dict(batch))
    assert plain["valid_mask"].tolist() == [True, True, False]
    assert plain["sample_ids"].tolist() == plain["source_row"].tolist() == batch.ids.tolist()
    assert plain["source_file"].tolist() == ["part-1.h5"] * 3
    with pytest.raises(AttributeError, match="valid_mask=True"):
        _ = plain.valid
    with pytest.raises(shardfeed.InvalidArgumentError, match="rename"):
        list(Loader(rename={"y": "valid_mask"}, valid_mask=True))


@pytest.fixture
def varied(lab, rng):
    with h5py.File(lab.folder / "varied.h5", "w") as file:
        file.attrs.update(title="Zoë", version=3, nothing=h5py.Empty("f4"), grid=np.eye(2), phase=1 + 2j, big=-(2**62))
        file["image"] = rng.integers(0, 255, (40, 6, 5), "uint8")
        file["image"].attrs.update(classes=["a", "b"], missing=np.nan)
        file["a, b"] = np.arange(40, dtype=">f2")
        file["wave"] = rng.random(40).astype("complex64")
        file["flag"] = rng.random(40) < 0.5
        file.create_dataset("text", data=[f"é{i}" * (i % 3) for i in range(39)] + [b"\xff"], dtype=h5py.string_dtype())
        tokens = file.create_dataset("tokens", 40, h5py.vlen_dtype("int32"))
        for i in range(40):
            tokens[i] = np.arange(2, 3 + i**2)
    config = '[dataset.default]\nfiles = ["varied.h5"]\nsubsets.val = { fraction = [0.0, 0.25] }\n'
    return lab.serve(config=config)


@both_transports
@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, {}),
        ({"fields": ["a, b", "flag"], "subset": "val"}, {"fields": r"a\, b,flag", "subset": "val"}),
        ({"slice": {"image": np.s_[1:-1:2, [4, 0]]}}, {"slice": "image=1:-1:2,[4,0]"}),
        (
            {"slice": {"image": np.s_[..., 3]}, "cast": {"image": np.float32}},
            {"slice": "image=...,3", "cast": "image=float32"},
        ),
        ({"cast": {"image": bytes}, "rename": {"image": "raw"}}, {"cast": "image=bytes", "rename": "image=raw"}),
        ({"pad": {"flat": True, "truncate": 9}}, {"pad": "flat,truncate=9"}),
        (
            {
                "pad": {"tokens": {"side": "left", "multiple": 8}},
                "mask": ["tokens"],
                "positions": "tokens",
                "padding_idx": {"tokens": 1},
            },
            {"pad": "tokens:side=left,multiple=8", "mask": "tokens", "positions": "tokens", "padding_idx": "tokens=1"},
        ),
        (
            {"fields": "image,flag", "window": {"length": 4, "pad_after": 2}, "field_window": {"flag": (1, 3)}},
            {"fields": "image,flag", "window": "length=4,pad_after=2", "field_window": "flag=1:3"},
        ),
    ],
)
def test_views_give_what_the_flags_do(varied, transport, keywords, flags):
    order = {"batch_size": 3, "shuffle": "none"}
    loader = Loader(server=varied.address, transport=transport, **order, **keywords)
    for batch, expected in zip(loader, varied.pull(**order, **flags), strict=True):
        assert list(batch) == list(expected) == list(loader.schema.fields)
        for name, values in batch.items():
            if loader.schema.fields[name].dtype == "str":
                values = np.frompyfunc(lambda text: text.encode(errors="surrogateescape"), 1, 1)(values)
            assert_same(values, expected[name])


def test_added_tensors_can_be_renamed_and_nothing_more(varied):
    view = {"server": varied.address, "fields": ["tokens"], "mask": ["tokens"]}
    loader = Loader(**view, rename={"tokens": "input_ids", "input_ids_mask": "attention_mask"})
    batch = next(iter(loader))
    assert list(batch) == list(loader.schema.fields) == ["input_ids", "input_ids_lengths", "attention_mask"]
    assert_same(batch["attention_mask"], next(iter(Loader(**view)))["tokens_mask"])
    for wrong in ({"cast": {"tokens_mask": "int8"}}, {"rename": {"tokens_positions": "p"}}):
        with pytest.raises(shardfeed.NotFoundError, match="has no field 'tokens_"):
            len(Loader(**view, **wrong))
    with pytest.raises(ValueError, match="two fields named 'tokens'"):
        len(Loader(**view, rename={"tokens_mask": "tokens"}))


def test_the_schema_has_shapes_and_attributes(varied):
    schema = Loader(server=varied.address).schema
    assert (schema.samples, schema.subsets) == (40, ("val",))
    assert (schema.fields["tokens"].dtype, schema.fields["tokens"].shape) == ("int32", (None,))
    assert (schema.fields["image"].shape, schema.fields["flag"].shape) == ((6, 5), ())
    assert schema.fields["image"].attributes["classes"].tolist() == ["a", "b"]
    assert np.isnan(schema.fields["image"].attributes["missing"])
    assert schema.attributes.pop("grid").tolist() == [[1, 0], [0, 1]]
    assert schema.attributes.pop("nothing").size == 0
    assert schema.attributes == {"title": "Zoë", "version": 3, "phase": 1 + 2j, "big": -(2**62)}


def test_an_index_counts_the_samples_of_the_subset_and_the_range(varied):
    view = {"server": varied.address, "subset": "val", "skip_samples": 2, "max_samples": 5}
    (expected,) = Loader(shuffle=False, **view)
    dataset = Dataset(**view)
    assert len(dataset) == 5
    assert dataset[[4, 0, -1]].ids.tolist() == expected.ids[[4, 0, 4]].tolist()
    assert_same(dataset[:]["tokens"], expected["tokens"])
    assert [sample["text"] for sample in dataset] == expected["text"].tolist()
    assert dataset.lengths("tokens").tolist() == (1 + expected.ids**2).tolist()
    with pytest.raises(IndexError, match="below 5"):
        dataset[[1, 5]]
    with pytest.raises(TypeError, match="whole numbers"):
        dataset[[True, False]]


def test_the_package_loads_neither_torch_nor_grpc(daemon):
    code = """
        import sys, shardfeed
        list(shardfeed.Loader())
        print({"torch", "grpc", "h5py"} & set(sys.modules), "grpc" in open("/proc/self/maps").read())
    """
    assert succeed(*python(code), env={"SHARDFEED_SERVER": daemon.address}) == "set() False\n"


def test_a_kept_batch_keeps_none_of_the_memory_that_its_long_sample_needed(lab):
    rows = [[i % 7] * (1_000_000 if i % 50 == 0 and i < 1500 else 2) for i in range(100_000)]
    (lab.folder / "a.jsonl").write_text("".join(f'{{"x": {row}}}\n' for row in rows))
    daemon = lab.serve(lab.folder / "a.jsonl", memory="64M")
    batches = list(Loader(server=daemon.address, batch_size=50, shuffle=False, steps=30, pad={"truncate": 2}))
    assert all("memfd" in mapping_of(batch["x"]) for batch in batches[:4])
    assert [row for batch in batches for row in batch["x"].tolist()] == [row[:2] for row in rows[:1500]]
