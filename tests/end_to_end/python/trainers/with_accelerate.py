import torch
from torch.utils.data import DataLoader

import shardfeed
from common import EPOCHS, args, finish, loaders, network, note_batch, record
from shardfeed.accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
model, optimizer, loader, validation = accelerator.prepare(model, optimizer, *loaders())
if args.resume:
    accelerator.load_state(args.resume)

if accelerator.num_processes > 1:
    try:
        next(iter(accelerator.prepare(DataLoader(shardfeed.torch.IterableDataset(), batch_size=None))))
        raise AssertionError("a prepared DataLoader would lose samples")
    except shardfeed.InvalidArgumentError as error:
        assert "leave this DataLoader out of prepare()" in str(error)  # noqa: PT017

epoch = None
while epoch != EPOCHS - 1:
    for batch in loader:
        epoch = batch.epoch
        note_batch(batch["place"], batch["sample_ids"], batch["valid_mask"])
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"]))
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            accelerator.save_state(args.out / "checkpoint")
    assert accelerator.sync_gradients
    losses, ids = [], []
    with torch.no_grad():
        for batch in validation:
            own = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"], reduction="none")
            losses += accelerator.gather_for_metrics(own).tolist()
            ids += accelerator.gather_for_metrics(batch.ids.tolist())
    assert ids == list(range(203, 203 + len(losses)))
    record("validation", loss=sum(losses) / len(losses), samples=len(losses))
finish(accelerator.unwrap_model(model))
accelerator.end_training()
