"""The adapters' corners, in this process. test_training.py has them on several ranks."""

import math

import accelerate
import h5py
import lightning
import numpy as np
import pytest
import torch
import transformers

import shardfeed
from shardfeed._support import is_before
from shardfeed.accelerate import Accelerator
from shardfeed.lightning import ExactResume
from shardfeed.torch import IterableDataset, Loader
from shardfeed.transformers import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

QUIET = {"accelerator": "cpu"} | dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def training_step(self, batch):
        self.seen.append(batch["sample_ids"].tolist())
        return self.weight.sum()


class Saver(lightning.Callback):
    def __init__(self, folder):
        self.folder = folder

    def on_train_batch_end(self, trainer, module, *_):
        trainer.save_checkpoint(self.folder / f"{len(module.seen)}.ckpt")


def fit(loader, callbacks, resume=None, **options):
    module = Recorder()
    lightning.Trainer(max_epochs=3, callbacks=callbacks, **QUIET, **options).fit(module, loader, ckpt_path=resume)
    return module.seen


def test_lightning_resumes_from_every_batch_whichever_callback_saves_first(daemon, tmp_path):
    options = {"accumulate_grad_batches": 2, "precision": "64-true"}
    keywords = {"batch_size": 200, "sample_ids": True}
    unbroken = fit(Loader(**keywords), [Saver(tmp_path), ExactResume()], **options)
    assert unbroken == [batch.ids for batch in daemon.pull(batch_size=200, epochs=3)]
    # An epoch's five batches make optimizer steps after the second, the fourth and the fifth.
    for saved, kept in enumerate([0, 2, 2, 4, 5, 5, 7, 7, 9, 10], 1):
        assert fit(Loader(**keywords), [ExactResume()], tmp_path / f"{saved}.ckpt", **options) == unbroken[kept:]


def test_lightning_refuses_what_it_could_not_resume(daemon):
    with pytest.raises(shardfeed.InvalidArgumentError, match="has steps="):
        fit(Loader(steps=3), [ExactResume()])
    with pytest.raises(shardfeed.MismatchError, match="equal lengths"):
        fit([Loader(), Loader(max_samples=100)], [ExactResume()])


def write_input_ids(file, rng, samples):
    tokens = file.create_dataset("input_ids", samples, h5py.vlen_dtype("int64"))
    for i in range(samples):
        tokens[i] = rng.integers(1, 30, 2 + i % 7)


@pytest.fixture
def sentences(lab, rng):
    with h5py.File(lab.folder / "sentences.h5", "w") as file:
        write_input_ids(file, rng, 20)
        file["label"] = rng.integers(0, 2, 20)
    return {"server": lab.serve(lab.folder / "sentences.h5").address, "batch_size": 4}


def training_arguments(folder, **settings):
    return transformers.TrainingArguments(folder, use_cpu=True, report_to="none", disable_tqdm=True, **settings)


def bert_trainer(folder, train, evaluation=None, **settings):
    sizes = {
        "vocab_size": 30,
        "hidden_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "intermediate_size": 8,
    }
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, initializer_range=1.0))
    return Trainer(model, training_arguments(folder, **settings), train_dataset=train, eval_dataset=evaluation)


def test_the_trainer_passes_the_attention_mask_and_warns_if_there_is_none(sentences, tmp_path):
    trainer = bert_trainer(tmp_path, None)
    alone = trainer.predict(Loader(**{**sentences, "batch_size": 1}, shuffle=False, mask=["input_ids"])).predictions
    padded = trainer.predict(Loader(**sentences, shuffle=False, mask=["input_ids"])).predictions
    np.testing.assert_allclose(padded, alone, atol=1e-4)
    with pytest.warns(shardfeed.ShardfeedWarning, match="no attention_mask"):
        trainer.predict(Loader(**sentences))


def test_evaluating_on_the_training_loader_leaves_its_position(sentences, tmp_path):
    def train(resume=None):
        loader = Loader(**sentences, mask=["input_ids"])
        trainer = bert_trainer(tmp_path, loader, loader, eval_strategy="steps", eval_steps=2, save_steps=2)
        trainer.train(resume)
        return trainer.model.classifier.weight.tolist()

    assert train() == train(str(tmp_path / "checkpoint-8"))


def test_the_trainer_refuses_what_it_would_get_wrong(sentences, tmp_path):
    for dataset, text in [(Loader(**sentences, epoch=5), "has epoch="), (IterableDataset(**sentences), "give it a")]:
        with pytest.raises(shardfeed.InvalidArgumentError, match=text):
            bert_trainer(tmp_path, dataset).train()


@pytest.fixture
def budget(lab, rng):
    """A loader's keywords, and each of three epochs' batches. The second epoch is the longest."""
    with h5py.File(lab.folder / "budget.h5", "w") as file:
        write_input_ids(file, rng, 24)
    daemon = lab.serve(lab.folder / "budget.h5")
    for seed in range(100):
        options = {"max_tokens": 18, "span_samples": 3, "seed": seed}
        batches = daemon.pull(values=False, epochs=3, **options)
        epochs = [[batch.ids for batch in batches if batch.epoch == epoch] for epoch in range(3)]
        if len(epochs[2]) < len(epochs[0]) < len(epochs[1]):
            return {"server": daemon.address, "sample_ids": True, **options}, epochs
    raise AssertionError("no seed gives such epochs")


def batches_kept(epochs, accumulated):
    """For each optimizer step, how many batches have been used by then."""
    ends, before = [], 0
    for epoch in epochs:
        ends += [before + min(end, len(epoch)) for end in range(accumulated, len(epoch) + accumulated, accumulated)]
        before += len(epoch)
    return ends


class Validated(Recorder):
    def validation_step(self, _):
        self.seen.append("validation")


def test_lightning_follows_a_budgets_epochs_and_resumes_within_them(budget, tmp_path):
    keywords, epochs = budget
    expected = [batch for epoch in epochs for batch in epoch]
    assert fit(Loader(**keywords), [Saver(tmp_path), ExactResume()], accumulate_grad_batches=2) == expected
    for saved in range(1, len(expected)):
        kept = max(end for end in [0, *batches_kept(epochs, 2)] if end <= saved)
        resumed = fit(Loader(**keywords), [ExactResume()], tmp_path / f"{saved}.ckpt", accumulate_grad_batches=2)
        assert resumed == expected[kept:], saved


@pytest.mark.parametrize("limit", [1.0, 0.9, 3])
def test_lightning_validates_at_the_end_of_each_of_a_budgets_epochs(budget, limit):
    keywords, epochs = budget
    module = Validated()
    options = {"limit_train_batches": limit, "num_sanity_val_steps": 0, **QUIET}
    lightning.Trainer(max_epochs=3, callbacks=[ExactResume()], **options).fit(module, Loader(**keywords), [0])
    taken = [epoch[: limit if limit == 3 else int(limit * len(epoch))] for epoch in epochs]
    assert module.seen == [each for epoch in taken for each in [*epoch, "validation"]]


def test_an_epoch_that_is_cut_to_anothers_length_is_warned_of(budget):
    keywords, epochs = budget
    with pytest.warns(shardfeed.ShardfeedWarning, match=f"epoch 1 was left early, after the {len(epochs[0])} steps"):
        fit(Loader(**keywords), [])


class Noting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, sample_ids):
        self.seen.append(sample_ids.tolist())
        return {"loss": self.weight.sum()}


def train_noting(folder, loader, resume=None, **settings):
    arguments = training_arguments(folder, gradient_accumulation_steps=2, **settings)
    trainer = Trainer(Noting(), arguments, train_dataset=loader)
    trainer.train(resume)
    assert trainer.state.global_step == trainer.state.max_steps
    return trainer.model.seen


def test_the_trainer_follows_a_budgets_epochs_and_resumes_within_them(budget, tmp_path):
    keywords, epochs = budget
    expected, ends = [batch for epoch in epochs for batch in epoch], batches_kept(epochs, 2)
    assert train_noting(tmp_path, Loader(**keywords), save_steps=1) == expected
    for step, kept in enumerate(ends, 1):
        resume = str(tmp_path / f"checkpoint-{step}")
        assert train_noting(tmp_path / "again", Loader(**keywords), resume) == expected[kept:], step
    assert train_noting(tmp_path, Loader(**keywords), max_steps=len(ends) - 1) == expected[: ends[-2]]
    half = len(epochs[0]) + 2 * math.ceil(math.ceil(len(epochs[1]) / 2) / 2)
    assert train_noting(tmp_path, Loader(**keywords), num_train_epochs=1.5) == expected[:half]


@pytest.mark.parametrize("framework", ["lightning", "transformers"])
def test_three_ranks_take_a_budgets_remaining_batches_in_turn(budget, tmp_path, framework):
    keywords, epochs = budget
    step = math.ceil(len(epochs[0]) / 2) + 2
    if framework == "lightning":
        fit(Loader(**keywords), [Saver(tmp_path), ExactResume()], accumulate_grad_batches=2)
    else:
        train_noting(tmp_path, Loader(**keywords), save_steps=step)
    for rank in range(3):
        loader = Loader(**keywords, rank=rank, world_size=3)
        if framework == "lightning":
            seen = fit(loader, [ExactResume()], tmp_path / f"{len(epochs[0]) + 4}.ckpt", accumulate_grad_batches=2)
        else:
            seen = train_noting(tmp_path / "again", loader, str(tmp_path / f"checkpoint-{step}"))
        for rest in (epochs[1][4:], epochs[2]):
            steps, own = math.ceil(len(rest) / 3), rest[rank::3]
            assert len(seen) >= steps
            assert seen[: len(own)] == own
            del seen[:steps]  # The last may be a filler.
        assert seen == []


def test_with_max_steps_the_trainer_counts_no_epoch_and_resumes_within_them(budget, tmp_path, monkeypatch):
    keywords, epochs = budget
    monkeypatch.setattr(Loader, "_steps_in", None)
    monkeypatch.setattr(Loader, "_steps_left", None)
    expected, ends = [batch for epoch in epochs for batch in epoch], batches_kept(epochs, 2)
    assert train_noting(tmp_path, Loader(**keywords), save_steps=1, max_steps=len(ends)) == expected
    for step, kept in enumerate(ends[:-1], 1):
        resume = str(tmp_path / f"checkpoint-{step}")
        assert train_noting(tmp_path / "again", Loader(**keywords), resume, max_steps=len(ends)) == expected[kept:]


def test_the_trainer_evaluates_a_budget_by_sample_and_refuses_to_predict(sentences, tmp_path):
    trainer = bert_trainer(tmp_path, None)
    trainer.compute_metrics = lambda result: {"rows": len(result.predictions), "sum": result.predictions.sum()}
    plain = trainer.evaluate(Loader(**sentences, mask=["input_ids"]))
    loader = Loader(server=sentences["server"], max_tokens=18, mask=["input_ids"])
    budgeted = trainer.evaluate(loader)
    for metric in ("eval_loss", "eval_rows", "eval_sum"):
        assert budgeted[metric] == pytest.approx(plain[metric], rel=1e-4)
    with pytest.raises(shardfeed.InvalidArgumentError, match="batch_size alone"):
        trainer.predict(loader)


def test_packed_rows_give_the_trainer_the_loss_of_their_samples_alone(budget, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=30, initializer_range=1.0, **sizes))
    server, losses = budget[0]["server"], []
    with Loader(server=server, batch_size=1) as alone, torch.no_grad():
        for tokens in (batch["input_ids"] for batch in alone):
            losses += [float(model(tokens, labels=tokens).loss)] * (tokens.numel() - 1)
    arguments = training_arguments(tmp_path, num_train_epochs=1)
    loader = Loader(server=server, pack=16, batch_size=12, labels=True)
    trainer = Trainer(model, arguments, train_dataset=loader)
    if is_before(transformers.__version__, "4.54"):
        with pytest.warns(shardfeed.ShardfeedWarning, match="attend to each other"):
            trainer.train()
        return
    for batching in ({"pack": 16, "batch_size": 5}, {"max_tokens": 18, "mask": ["input_ids"]}):
        metrics = trainer.evaluate(Loader(server=server, labels=True, **batching))
        assert metrics["eval_loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    result = trainer.train()
    assert result.global_step == 1
    assert result.training_loss == pytest.approx(np.mean(losses), rel=1e-4)


def test_a_look_at_the_trainers_loader_loses_nothing_and_its_checkpoints_keep_the_arguments(daemon, tmp_path):
    class Peeking(transformers.TrainerCallback):
        def on_epoch_begin(self, *_, train_dataloader, **__):
            next(iter(train_dataloader))

    def train(resume=None):
        loader, arguments = Loader(batch_size=200, sample_ids=True), training_arguments(tmp_path, save_steps=7)
        trainer = Trainer(Noting(), arguments, train_dataset=loader, callbacks=[Peeking()])
        trainer.train(resume)
        return trainer.model.seen

    expected = [batch.ids for batch in daemon.pull(batch_size=200, epochs=3)]
    assert train() == expected
    assert train(str(tmp_path / "checkpoint-7")) == expected[7:]
    saved = torch.load(tmp_path / "checkpoint-7/training_args.bin", weights_only=False)
    assert (saved.max_steps, saved.ignore_data_skip) == (-1, False)


def test_accelerate_keeps_a_datasets_resume_and_refuses_to_shard_one_that_is_wrapped(daemon):
    class Wrapping(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from IterableDataset(rank=0, world_size=2)

    def prepared(dataset, **options):
        return accelerate.Accelerator(cpu=True).prepare(torch.utils.data.DataLoader(dataset, None, **options))

    whole = daemon.pull(batch_size=200, epochs=4)
    resumed = prepared(IterableDataset(batch_size=200, sample_ids=True, resume=whole[11].state))
    assert [batch["sample_ids"].tolist() for _ in range(2) for batch in resumed] == [each.ids for each in whole[12:]]
    with pytest.raises(shardfeed.InvalidArgumentError, match="out of prepare"):
        next(iter(prepared(Wrapping())))


def test_accelerate_gathers_what_is_not_by_sample_as_it_is(daemon):
    accelerator = Accelerator(cpu=True)
    for batch in accelerator.prepare(Loader(batch_size=400)):
        loss, labels = accelerator.gather_for_metrics((torch.tensor([2.0]), batch["y"]))
        assert (loss.tolist(), labels.tolist()) == ([2.0], batch["y"].tolist())
        assert accelerator.gather_for_metrics({"n": 3}) == {"n": 3}


def test_lightnings_import_hides_only_its_own_launcher(monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "NODE_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    assert Loader().world_size == 1
    for name, value in {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert Loader().world_size == 2


def test_the_trainer_logs_its_epochs_and_leaves_its_arguments_as_they_were(daemon, tmp_path):
    arguments = training_arguments(tmp_path, gradient_accumulation_steps=2, num_train_epochs=2, logging_steps=1)
    trainer = Trainer(Noting(), arguments, train_dataset=Loader(batch_size=200, sample_ids=True))
    metrics = trainer.train().metrics
    assert [line["epoch"] for line in trainer.state.log_history] == pytest.approx([0.4, 0.8, 1, 1.4, 1.8, 2, 2])
    assert metrics["train_samples_per_second"] == pytest.approx(2000 / metrics["train_runtime"], rel=0.01)
    assert (arguments.max_steps, arguments.ignore_data_skip, trainer.state.num_train_epochs) == (-1, False, 2)


@pytest.mark.parametrize(
    ("module", "old", "new", "make"),
    [
        (shardfeed.transformers.transformers, "4.45.2", "6.0.0.dev0", lambda folder: bert_trainer(folder, None)),
        (lightning.pytorch, "2.1.4", "2.10.0", lambda _: ExactResume()),
        (accelerate, "0.34.2", "2.0.0", lambda _: Accelerator(cpu=True)),
    ],
)
def test_an_adapter_says_so_outside_its_versions(monkeypatch, tmp_path, module, old, new, make):
    make(tmp_path)
    monkeypatch.setattr(module, "__version__", old)
    with pytest.raises(shardfeed.UnsupportedError, match=f"{old}; install"):
        make(tmp_path)
    monkeypatch.setattr(module, "__version__", new)
    with pytest.warns(shardfeed.ShardfeedWarning, match=f"not been tried with .* {new}"):
        make(tmp_path)
