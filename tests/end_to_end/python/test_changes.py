"""Loaders, datasets and the adapters while files come and change."""

import pickle

import lightning
import pytest
import torch
import transformers
from torch.utils.data import DataLoader

import shardfeed
from growing import add_part, damage, numbers_in, numbers_of
from shardfeed.lightning import ExactResume
from shardfeed.torch import IterableDataset, Loader
from shardfeed.transformers import Trainer
from test_adapters import QUIET, Recorder, Saver, training_arguments

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*keeps its version")


@pytest.fixture
def data(tmp_path):
    add_part(tmp_path / "data", 1)
    return tmp_path / "data"


@pytest.fixture
def server(data):
    with shardfeed.serve(data) as server:
        yield server


@pytest.fixture
def grow(data, server):
    def add(number, **options):
        add_part(data, number, **options)
        server.reload()

    return add


def test_a_loader_keeps_its_version_after_len_a_break_and_a_pickle(server, grow):
    loader = Loader(server=server, batch_size=10)
    assert len(loader) == 10
    grow(2)
    with pytest.warns(shardfeed.ShardfeedWarning, match='set new_files="next-epoch"'):
        assert numbers_in(loader) == numbers_of(1)
    next(iter(loader))
    assert numbers_in(loader) == numbers_in(pickle.loads(pickle.dumps(loader))) == numbers_of(1)
    assert (len(loader), len(loader.dataset)) == (10, 100)
    assert len(Loader(server=server, batch_size=10)) == 20


def test_len_and_random_access_follow_new_files_on_all_ranks(server, grow):
    loaders = [Loader(server=server, batch_size=10, rank=r, world_size=2, new_files="next-epoch") for r in range(2)]
    assert len(loaders[0]) == 5
    grow(2)
    assert numbers_in(*loaders) == numbers_of(1)
    early = list(loaders[0])
    grow(3)
    assert len(loaders[1]) == 10
    assert numbers_in(early, loaders[1]) == numbers_of(1, 2)
    assert ([*map(len, loaders)], int(loaders[0].dataset[-1]["n"])) == ([15, 15], 3099)


@pytest.mark.parametrize("new_files", ["never", "next-epoch"])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_agree_with_each_other_and_with_len(server, grow, new_files, persistent):
    dataset = IterableDataset(server=server, batch_size=10, new_files=new_files)
    loader = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=persistent)
    assert numbers_in(loader) == numbers_of(1)
    grow(2)
    dataset.set_epoch(1)
    parts = (1,) if new_files == "never" else (1, 2)
    assert len(loader) == 10 * len(parts)
    grow(3)
    assert numbers_in(loader) == numbers_of(*parts)


def test_random_access_keeps_one_version_across_ranks_and_copies(server, grow, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    first = shardfeed.Dataset(server=server)
    assert len(first) == 100
    grow(0)
    monkeypatch.setenv("RANK", "1")
    for dataset in first, pickle.loads(pickle.dumps(first)), shardfeed.Dataset(server=server):
        assert (len(dataset), dataset[0]["n"]) == (100, 1000)
    assert len(shardfeed.Dataset(server=server)) == 200


def test_a_loader_whose_files_have_changed_goes_on_only_if_told(server, grow):
    strict, lenient = (Loader(server=server, epochs=1, on_change=choice) for choice in (None, "next-epoch"))
    assert len(strict) == len(lenient) == 4
    grow(1, rows=50)
    with pytest.raises(shardfeed.MismatchError, match=r'on_change="next-epoch"$'):
        list(strict)
    with pytest.warns(shardfeed.ShardfeedWarning, match="goes on with the newest"):
        assert len(numbers_in(lenient)) == 50
    assert len(lenient) == 2


def test_reload_reports_a_failure_and_a_stopped_daemon(data):
    with shardfeed.serve(data) as server:
        (data / "part-2.h5").write_text("not yet")
        with pytest.raises(shardfeed.Error, match=r"part-2\.h5"):
            server.reload()
        assert len(shardfeed.Dataset(server=server)) == 100
    with pytest.raises(shardfeed.UnavailableError, match="has stopped"):
        server.reload()


class Numbers(Recorder):
    def training_step(self, batch):
        self.seen.append((self.current_epoch, batch["n"].reshape(len(batch["n"]), -1)[:, 0].tolist()))
        return self.weight.sum()


def fit(server, callbacks, resume=None, **options):
    """By epoch, the numbers that were trained on."""
    module, loader = Numbers(), Loader(server=server, batch_size=25, **options)
    lightning.Trainer(max_epochs=2, callbacks=[*callbacks, ExactResume()], **QUIET).fit(
        module, loader, ckpt_path=resume
    )
    return [sorted(n for at, numbers in module.seen if at == epoch for n in numbers) for epoch in range(2)]


@pytest.mark.filterwarnings("ignore:.*starts afresh")
def test_lightning_resumes_on_changed_data_or_settings(server, grow, tmp_path):
    fit(server, [Saver(tmp_path)])
    middle, end = tmp_path / "2.ckpt", tmp_path / "4.ckpt"
    grow(2)
    rest, second = fit(server, [], middle)
    assert (len(rest), second) == (50, numbers_of(1))
    assert fit(server, [], middle, new_files="next-epoch") == [rest, numbers_of(1, 2)]
    assert fit(server, [], end, on_change="next-epoch") == [[], numbers_of(1, 2)]
    with pytest.raises(shardfeed.MismatchError, match=r'repeat its window, or .* on_change="next-epoch"$'):
        fit(server, [], middle, window=2)
    grow(1, rows=50)
    assert fit(server, [], middle, on_change="next-epoch") == [[], numbers_of(1)[:50] + numbers_of(2)]


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, n):
        self.seen += n.tolist()
        return {"loss": self.weight.sum()}


def train(server, folder, resume=None, callbacks=(), steps=-1, **options):
    model, arguments = Counter(), training_arguments(folder, num_train_epochs=2, save_steps=2, max_steps=steps)
    loader = Loader(server=server, batch_size=25, **options)
    Trainer(model, arguments, train_dataset=loader, callbacks=list(callbacks)).train(resume)
    return model.seen


def test_the_trainer_resumes_on_changed_data(server, grow, tmp_path):
    unbroken, checkpoint = train(server, tmp_path), str(tmp_path / "checkpoint-2")
    grow(2)
    assert train(server, tmp_path / "again", checkpoint) == unbroken[50:]
    grow(1, rows=50)
    with pytest.raises(shardfeed.MismatchError, match=r'on_change="next-epoch"$'):
        train(server, tmp_path / "again", checkpoint)
    with pytest.warns(shardfeed.ShardfeedWarning, match="epoch 1 starts afresh"):
        seen = train(server, tmp_path / "again", checkpoint, on_change="next-epoch")
    assert sorted(seen) == numbers_of(1)[:50] + numbers_of(2)


def test_the_trainer_takes_up_new_files(server, grow, tmp_path):
    class Grower(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            if state.global_step == 2:
                grow(2)

    with pytest.raises(shardfeed.InvalidArgumentError, match="set max_steps"):
        train(server, tmp_path, new_files="next-epoch")
    seen = train(server, tmp_path, callbacks=[Grower()], steps=12, new_files="next-epoch")
    assert (sorted(seen[:100]), sorted(seen[100:])) == (numbers_of(1), numbers_of(1, 2))


def test_bad_samples_are_masked_and_the_error_names_the_keyword(data):
    damage(data / "part-1.h5", "n", 3)
    with shardfeed.serve(data) as server:
        with pytest.raises(shardfeed.DataLossError, match=r"with max_bad_samples$"):
            list(Loader(server=server))
        with pytest.warns(shardfeed.ShardfeedWarning, match="passed over"):
            batches = list(Loader(server=server, max_bad_samples=10, valid_mask=True))
    kept = torch.cat([batch["n"][batch["valid_mask"]] for batch in batches])
    assert sorted(kept.tolist()) == [n for n in numbers_of(1) if n // 10 != 103]


def test_each_draw_has_its_own_seed_on_any_world_size(server):
    def seeds(world_size):
        options = {"weights": "label", "where": "n < 1010", "epoch_samples": 90, "world_size": world_size}
        batches = [batch for rank in range(world_size) for batch in Loader(server=server, rank=rank, **options)]
        return {(int(n), int(seed)) for batch in batches for n, seed in zip(batch["n"], batch.seeds, strict=True)}

    assert len(seeds(1)) == 90
    assert seeds(1) == seeds(3)
    assert len(shardfeed.Dataset(server=server, where="label == 0")) == 33


def test_workers_that_are_the_first_to_ask_settle_the_version_of_random_access(server, grow):
    chosen = torch.utils.data.Subset(shardfeed.torch.MapDataset(server=server), [0, 1, 2, 3])
    for number in (0, 2):
        assert torch.cat([each["n"] for each in DataLoader(chosen, num_workers=2)]).tolist() == [1000, 1001, 1002, 1003]
        grow(number)
