"""The adapters' corners, in this process. test_training.py has them on several ranks."""

import h5py
import lightning
import numpy as np
import pytest
import torch
import transformers

import shardfeed
from shardfeed.lightning import ExactResume
from shardfeed.torch import IterableDataset, Loader
from shardfeed.transformers import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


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
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    module = Recorder()
    lightning.Trainer(accelerator="cpu", max_epochs=3, callbacks=callbacks, **quiet, **options).fit(
        module, loader, ckpt_path=resume
    )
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


@pytest.fixture
def sentences(lab, rng):
    with h5py.File(lab.folder / "sentences.h5", "w") as file:
        tokens = file.create_dataset("input_ids", 20, h5py.vlen_dtype("int64"))
        for i in range(20):
            tokens[i] = rng.integers(1, 30, 2 + i % 7)
        file["label"] = rng.integers(0, 2, 20)
    return {"server": lab.serve(lab.folder / "sentences.h5").address, "batch_size": 4}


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
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to="none", disable_tqdm=True, **settings)
    return Trainer(model, arguments, train_dataset=train, eval_dataset=evaluation)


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
