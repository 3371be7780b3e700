import torch
from transformers import TrainingArguments

from common import EPOCHS, args, finish, loaders, network, note_batch, record
from shardfeed.transformers import Trainer


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network = network()

    def forward(self, x, labels, place=None, sample_ids=None, valid_mask=None):
        if self.training:
            note_batch(place, sample_ids, valid_mask)
        logits = self.network(x)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def measure(evaluation):
    logits, labels = torch.tensor(evaluation.predictions), torch.tensor(evaluation.label_ids)
    loss = float(torch.nn.functional.cross_entropy(logits, labels))
    record("validation", loss=loss, samples=len(labels))
    return {"own_loss": loss}


settings = TrainingArguments(
    args.out,
    use_cpu=True,
    num_train_epochs=EPOCHS,
    learning_rate=0.05,
    gradient_accumulation_steps=2,
    eval_strategy="epoch",
    save_steps=1,
    save_total_limit=1,
    report_to="none",
)
loader, validation = loaders()
trainer = Trainer(Model(), settings, train_dataset=loader, eval_dataset=validation, compute_metrics=measure)
trainer.train(args.resume)
assert trainer.state.global_step == trainer.state.max_steps
trainer.compute_metrics = lambda evaluation: {}
predicted = trainer.predict(validation)
assert predicted.label_ids.tolist() == validation.dataset[:]["label"].tolist()
record("validation", loss=predicted.metrics["test_loss"], samples=len(predicted.predictions), extra=True)
finish(trainer.model.network)
