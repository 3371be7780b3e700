import torch
import torch.distributed as dist

from common import EPOCHS, args, finish, loaders, network, note_batch, record

loader, validation = loaders()
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(network())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
first_epoch = 0
if args.resume:
    saved = torch.load(args.resume)
    for part, state in zip((model, optimizer, loader), saved["states"], strict=True):
        part.load_state_dict(state)
    first_epoch = saved["epoch"]

if dist.get_rank() == 0:  # A loader runs no collective.
    assert loader.world_size == dist.get_world_size()
    next(iter(validation))

for epoch in range(first_epoch, EPOCHS):
    loader.set_epoch(epoch)
    for batch in loader:
        note_batch(batch["place"], batch["sample_ids"], batch["valid_mask"])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"]).backward()
        optimizer.step()
        if dist.get_rank() == 0 and batch.step % 2 == 1:
            states = [part.state_dict() for part in (model, optimizer, loader)]
            torch.save({"states": states, "epoch": epoch}, args.out / "checkpoint")
    totals = torch.zeros(2, dtype=torch.float64)
    with torch.no_grad():
        for batch in validation:
            losses = torch.nn.functional.cross_entropy(model(batch["x"]), batch["label"], reduction="none")
            totals += torch.tensor([losses[: batch.valid].sum(), batch.valid])
    dist.all_reduce(totals)
    record("validation", loss=float(totals[0] / totals[1]), samples=int(totals[1]))
finish(model.module)
dist.destroy_process_group()
