import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from common import EPOCHS, args, finish, loaders, network, note_batch, record
from shardfeed.lightning import ExactResume


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = network()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)

    def training_step(self, batch):
        note_batch(batch["place"], batch["sample_ids"], batch["valid_mask"])
        return torch.nn.functional.cross_entropy(self.network(batch["x"]), batch["label"])

    def on_validation_epoch_start(self):
        self.totals = torch.zeros(2, dtype=torch.float64)

    def validation_step(self, batch):
        losses = torch.nn.functional.cross_entropy(self.network(batch["x"]), batch["label"], reduction="none")
        self.totals += torch.tensor([losses[batch["valid_mask"]].sum(), batch["valid_mask"].sum()])

    def on_validation_epoch_end(self):
        loss, samples = self.trainer.strategy.reduce(self.totals, reduce_op="sum")
        if not self.trainer.sanity_checking:
            record("validation", loss=float(loss / samples), samples=int(samples))


class EveryBatch(ModelCheckpoint):
    """Also between two optimizer steps, as a checkpoint by time or on a signal is."""

    def on_train_batch_end(self, trainer, *_):
        trainer.save_checkpoint(args.out / "checkpoint")


model = Model()
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=args.devices,
    strategy="ddp",
    max_epochs=EPOCHS,
    accumulate_grad_batches=2,
    callbacks=[ExactResume(), EveryBatch(args.out, save_top_k=0)],
    logger=False,
    enable_model_summary=False,
)
loader, validation = loaders()
record("length", before_fit=len(loader))
trainer.fit(model, loader, validation, ckpt_path=args.resume)
finish(model.network)
