"""Tensors, and the two datasets inside a DataLoader."""

import copy
import ctypes
import gc
import itertools
import os
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler
from torchdata.stateful_dataloader import StatefulDataLoader

import shardfeed
from batches import checked, python, summary
from harness import CLIENT, ROOT, children_of, succeed, write
from shardfeed.torch import IterableDataset, Loader, MapDataset
from shardfeed.torch._device import TensorMover

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "error::shardfeed.ShardfeedWarning")


def test_tensors_keep_their_slots_and_text_is_a_list(daemon):
    rows = [(batch.ids[0], batch["x"][0, 2:]) for batch in Loader(batch_size=2)]
    assert all(torch.equal(row, int(sample) * torch.arange(3, 65, dtype=torch.int32)) for sample, row in rows)
    batch = next(iter(Loader(batch_size=2, shuffle=False, sources=True, cast={"y": torch.int64})))
    assert (batch["y"].dtype, batch["source_file"]) == (torch.int64, ["part-1.h5"] * 2)


def test_taking_a_batch_in_inference_mode_leaves_the_next_fit_for_training(daemon):
    batches = iter(Loader(batch_size=1))
    for _ in range(300):
        with torch.inference_mode():
            next(batches)
        assert not any(next(batches)["x"].is_inference() for _ in range(2))


@pytest.mark.parametrize("kind", [shardfeed.Loader, Loader])
def test_to_moves_the_tensors_and_keeps_the_rest(daemon, kind):
    batch = next(iter(kind(sources=True, transform=lambda batch: {**batch, "nested": {"y": [batch["y"]]}})))
    moved = batch.to("meta", non_blocking=True)
    assert (moved["x"].device.type, moved["nested"]["y"][0].device.type) == ("meta", "meta")
    assert list(moved["source_file"]) == list(batch["source_file"])
    assert summary([moved]) == summary([batch])


def test_a_dataloader_pins_a_batch_through_its_method(daemon, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: -tensor)  # Pinning itself needs a GPU.
    batch = next(iter(Loader()))
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert torch.equal(pinned["x"], -batch["x"])
    assert summary([pinned]) == summary([batch])


def test_device_moves_what_the_transform_returns_and_keeps_order_and_state(daemon):
    assert checked(Loader(device=torch.device("cpu"))) == summary(daemon.pull())
    loader = Loader(device="meta", transform=lambda batch: (batch["x"] + 1, batch.state))
    for values, state in loader:
        assert (values.device.type, loader.state_dict()) == ("meta", {"state": state})


def test_a_device_that_is_not_there_is_a_clear_error(daemon):
    for device, text in [("cuda:99", "check nvidia-smi"), ("gpu", "such as 'cuda'")]:
        with pytest.raises(shardfeed.InvalidArgumentError, match=text):
            next(iter(Loader(device=device)))
    for kind in (shardfeed.Loader, IterableDataset):
        with pytest.raises(TypeError, match=r"only shardfeed\.torch\.Loader"):
            kind(device="cuda")


@pytest.mark.skipif(not torch.cuda.device_count(), reason="there is no GPU")
def test_batches_reach_the_gpu(lab, rng):
    path = write(lab.folder / "images.h5", image=rng.integers(0, 255, (20_000, 28, 28), "uint8"))
    succeed(sys.executable, ROOT / "tests/gpu/check_loader.py", path, "cuda")


@pytest.mark.parametrize(
    ("workers", "start", "persistent"),
    [
        (0, None, False),
        (1, "fork", False),
        (3, "fork", True),
        (7, "fork", False),
        (2, "spawn", False),
        (2, "spawn", True),
        (2, "forkserver", False),
        (2, "forkserver", True),
    ],
)
def test_any_workers_give_the_same_batches_with_epochs_and_a_resume(daemon, monkeypatch, workers, start, persistent):
    options = {"batch_size": 40, "seed": 5}
    expected = summary(daemon.pull(epochs=2, rank=1, world_size=2, **options))
    dataset = IterableDataset(batch_size=40, server=daemon.address)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = DataLoader(
        dataset, None, num_workers=workers, multiprocessing_context=start, persistent_workers=persistent
    )
    dataset.load_state_dict({"state": expected[3][-1]})
    dataset.set_epoch(0)
    assert checked(loader) == expected[4:13]
    dataset.set_epoch(1)
    assert checked(loader) == expected[13:]
    assert len(loader) == 13
    if persistent or start in (None, "fork"):
        dataset.load_state_dict({"state": expected[23][-1]})
        assert checked(loader) == expected[24:]


@pytest.mark.parametrize("persistent", [False, True])
def test_a_resume_applies_to_one_pass_and_a_repeated_epoch_warns_once(daemon, capfd, persistent):
    expected = summary(daemon.pull(batch_size=100, seed=3))
    dataset = IterableDataset(batch_size=100, resume=expected[4][-1])

    def show_warnings(worker):
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_: os.write(2, f"{message}\n".encode())

    loader = DataLoader(dataset, None, num_workers=3, persistent_workers=persistent, worker_init_fn=show_warnings)
    torch.manual_seed(0)
    assert summary(loader) == expected[5:]
    assert "set_epoch" not in capfd.readouterr().err
    torch.manual_seed(0)
    assert summary(loader) == expected
    assert capfd.readouterr().err.count("epoch 0 is being repeated") == 1
    dataset.set_epoch(0)
    assert summary(loader) == expected
    assert "set_epoch" not in capfd.readouterr().err


def test_a_worker_that_starts_late_stays_in_the_pass_that_it_belongs_to(daemon):
    dataset, go = IterableDataset(batch_size=100), torch.multiprocessing.Event()
    batches = iter(DataLoader(dataset, None, num_workers=2, worker_init_fn=lambda worker: worker and go.wait(60)))
    first = next(batches)
    dataset.set_epoch(1)
    go.set()
    assert summary([first, *batches]) == summary(daemon.pull(batch_size=100))


def test_steps_count_over_all_workers_and_an_ended_epoch_is_empty(daemon):
    expected = daemon.pull(batch_size=100)
    dataset = IterableDataset(batch_size=100, skip_steps=2, steps=5)
    loader = DataLoader(dataset, None, num_workers=3)
    assert summary(loader) == summary(expected[2:7])
    dataset.load_state_dict({"state": expected[-1].state})
    dataset.set_epoch(0)
    assert list(loader) == []


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda dataset: pickle.loads(pickle.dumps(dataset))])
def test_a_copy_of_an_iterable_dataset_has_its_own_epoch(daemon, clone):
    gc.collect()  # Or what earlier tests left may close its descriptors meanwhile.
    before = os.listdir("/proc/self/fd")
    dataset = IterableDataset(epoch=3)
    other = clone(dataset)
    dataset.set_epoch(9)
    assert [next(iter(each)).epoch for each in (dataset, other)] == [9, 3]
    del dataset, other
    assert os.listdir("/proc/self/fd") == before


def test_workers_forked_while_the_parent_has_live_streams_work(daemon):
    expected = summary(daemon.pull(batch_size=10))
    batches, samples = iter(Loader(batch_size=10, transform=dict)), MapDataset()
    first = list(itertools.islice(batches, 5))
    assert samples[3]["y"] == 3
    assert checked(DataLoader(IterableDataset(batch_size=10), None, num_workers=3)) == expected
    assert torch.cat([batch["x"][:, 0] for batch in DataLoader(samples, 100, num_workers=2)]).tolist() == list(
        range(1000)
    )
    assert checked([*first, *batches]) == expected
    assert samples[4]["y"] == 4


def test_a_workers_error_keeps_its_class(daemon):
    with pytest.raises(shardfeed.NotFoundError, match="'x' and 'y'"):
        list(DataLoader(IterableDataset(fields="z"), None, num_workers=1))


@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "spawn")])
def test_a_map_dataset_serves_a_sampler(daemon, rng, workers, start):
    dataset, indexes = MapDataset(server=daemon.address, sample_ids=True), rng.integers(0, 1000, 300).tolist()
    assert dataset[-1]["x"][0] == 999
    batches = list(DataLoader(dataset, 64, sampler=indexes, num_workers=workers, multiprocessing_context=start))
    assert torch.cat([batch["sample_ids"] for batch in batches]).tolist() == indexes
    assert torch.cat([batch["x"][:, 1] for batch in batches]).tolist() == [2 * index for index in indexes]


def test_a_map_dataset_gives_whole_batches_for_lists_and_works_from_many_threads(daemon, rng):
    before = children_of(os.getpid())
    with MapDataset() as dataset, ThreadPoolExecutor(6) as pool:
        whole = list(DataLoader(dataset, None, sampler=BatchSampler(SequentialSampler(dataset), 400, drop_last=False)))
        assert [len(batch["y"]) for batch in whole] == [400, 400, 200]
        wanted = [rng.integers(0, 1000, rng.integers(1, 300)) for _ in range(200)]
        for indexes, batch in zip(wanted, list(pool.map(dataset.__getitem__, wanted)), strict=True):
            assert batch["x"][:, 0].tolist() == batch.ids.tolist() == indexes.tolist()
    assert children_of(os.getpid()) <= before


def test_ragged_samples_stack_and_flat_ones_are_refused(lab):
    path = write(
        lab.folder / "ragged.h5",
        {"dtype": h5py.vlen_dtype("int64")},
        t=np.array([np.arange(1, n) for n in (2, 4, 3)], object),
    )
    address = lab.serve(path).address
    (batch,) = DataLoader(MapDataset(server=address), 3)
    assert (batch["t"].tolist(), batch["t_lengths"].tolist()) == ([[1, 0, 0], [1, 2, 3], [1, 2, 0]], [1, 3, 2])
    with pytest.raises(ValueError, match="flat"):
        list(DataLoader(MapDataset(server=address, pad="flat"), 3))


@pytest.mark.parametrize("workers", [0, 3])
def test_a_stateful_dataloader_resumes_without_replaying(daemon, workers):
    def loader(**options):
        return StatefulDataLoader(IterableDataset(**options), None, num_workers=workers)

    first = loader(batch_size=100, epoch=3)
    taken = list(itertools.islice(first, 4))
    resumed, other = loader(batch_size=100), loader(batch_size=50)
    for each in (resumed, other):
        each.load_state_dict(first.state_dict())
    assert checked([*taken, *resumed]) == summary(daemon.pull(batch_size=100, epoch=3))
    if workers:
        first._iterator._shutdown_workers()  # Left to the garbage collector, that takes five seconds for each.
        return
    with pytest.raises(shardfeed.MismatchError, match="same world size and batch size"):
        list(other)


@pytest.mark.parametrize(("workers", "batch_size"), [(0, 77), (2, 77), (3, 77), (3, 500)])
def test_a_stateful_dataloader_saved_at_an_epochs_last_batch_goes_on_with_the_next(daemon, workers, batch_size):
    def loader():
        return StatefulDataLoader(IterableDataset(batch_size=batch_size), None, num_workers=workers)

    first = loader()
    early, *_, saved = (first.state_dict() for _ in first)
    for epoch, expected in [(1, daemon.pull(batch_size=batch_size, epoch=1)), (0, [])]:
        resumed = loader()
        resumed.load_state_dict(saved)
        resumed.dataset.set_epoch(epoch)
        assert checked(resumed) == summary(expected)
    if not workers:
        resumed.load_state_dict(early)
        resumed.dataset.set_epoch(1)
        with pytest.raises(shardfeed.MismatchError, match="steps of epoch 0 left"):
            list(resumed)


MESH = """
import torch.distributed as dist, pytest, shardfeed.torch
from torch.distributed.device_mesh import init_device_mesh

def place(layout):
    loader = shardfeed.torch.Loader(data_parallel=layout)
    return loader.rank, loader.world_size

dist.init_process_group("gloo")
rank, mesh = dist.get_rank(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
assert place(mesh) == place(mesh["dp"]) == place(mesh.get_group("dp")) == (rank // 2, 2)
assert place(init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "data"))) == (rank % 2, 2)
assert place(init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_replicate", "dp_shard"))) == (rank, 4)
with pytest.raises(shardfeed.InvalidArgumentError, match="may or may not take different data"):
    place(init_device_mesh("cpu", (2, 2)))
with pytest.raises(shardfeed.InvalidArgumentError, match="leave those out"):
    shardfeed.torch.Loader(data_parallel=mesh, rank=0)
print(*next(iter(shardfeed.torch.Loader(data_parallel=mesh))).ids)
dist.barrier()
dist.destroy_process_group()
"""


def test_a_mesh_or_a_group_gives_the_data_parallel_rank(daemon):
    own = {"SHARDFEED_SERVER": daemon.address, "GLOO_SOCKET_IFNAME": "lo"}
    said = succeed(CLIENT, "launch", "--ranks=4", "--", *python(MESH), env=own)
    for rank in range(4):
        (expected,) = daemon.pull(rank=rank // 2, world_size=2, steps=1)
        assert f"[rank {rank}] {' '.join(map(str, expected.ids))}\n" in said


def test_a_region_is_pinned_once_and_let_go_before_it_is_unmapped(daemon, monkeypatch):
    events = []

    def pin(address, size):
        events.append("pin")
        return lambda: events.append(len(ctypes.string_at(address, size)) == size)

    monkeypatch.setattr(TensorMover, "read_straight_from", lambda _, slots: setattr(slots, "pin", pin))
    for transform, expected in [(None, ["pin", True]), (dict, [])]:
        with Loader(device="cpu", transform=transform) as loader:
            assert [len(checked(loader)) for _ in range(2)] == [32, 32]
        assert events == expected
        events.clear()


def test_an_iterator_that_is_never_used_takes_neither_the_epoch_nor_the_resume(daemon):
    expected = summary(daemon.pull(batch_size=100, epoch=5))
    dataset = IterableDataset(batch_size=100, resume=expected[2][-1])
    iter(dataset)
    assert summary(dataset) == expected[3:]
    batches = iter(dataset)
    dataset.set_epoch(7)
    assert next(batches).epoch == 7


def test_a_loader_inside_several_workers_warns(daemon):
    class Wrapped(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(Loader())

    with pytest.raises(shardfeed.ShardfeedWarning, match="gets all of this loader's batches"):
        list(DataLoader(Wrapped(), None, num_workers=2))


def test_the_process_group_outranks_the_variables_and_reaches_a_spawned_worker(daemon, monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    dataset = IterableDataset(batch_size=100)
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        batches = checked(DataLoader(dataset, None, num_workers=1, multiprocessing_context="spawn"))
    finally:
        torch.distributed.destroy_process_group()
    assert batches == summary(daemon.pull(batch_size=100))
