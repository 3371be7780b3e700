import torch
from transformers import LlamaConfig, LlamaForCausalLM, TrainingArguments

import shardfeed
from common import EPOCHS, args, finish, loaders, network, note_batch, record
from shardfeed.transformers import Trainer

# On several ranks with no GPU, old Trainers load their optimizer to "cpu:0", which old versions of torch don't know.
torch.serialization.register_package(0, lambda _: None, lambda storage, place: storage if place == "cpu:0" else None)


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

# A language model's loss is over tokens, and the last step leaves some ranks only fillers.
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
torch.manual_seed(0)
llama = LlamaForCausalLM(LlamaConfig(vocab_size=30, initializer_range=1.0, **sizes))


def as_text(batch):
    tokens = (batch["x"].abs() * 10).long() % 30
    return {"input_ids": tokens, "labels": tokens.masked_fill((tokens > 15) & (torch.arange(4) > 1), -100)}


with shardfeed.serve(args.data, shared=True) as server:
    text = shardfeed.torch.Loader(server=server, max_samples=13, batch_size=2, transform=as_text)
    loss = Trainer(llama, settings, eval_dataset=text).evaluate()["eval_loss"]
    torch.testing.assert_close(loss, llama(**as_text(text.dataset[:])).loss.item(), rtol=1e-5, atol=0)
