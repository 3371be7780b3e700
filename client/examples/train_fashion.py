"""Trains a small network on Fashion-MNIST, alone or under torchrun, and goes on from its checkpoint if there is one.

    ./dev demo                                                   # leaves HDF5 shards in build/demo/data
    torchrun --nproc-per-node 2 client/examples/train_fashion.py build/demo/data

Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research).
"""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import shardfeed.torch

TRAINING_IMAGES = 55_000  # The rest are for validation.


def prepare(batch: shardfeed.Batch) -> shardfeed.Batch:
    batch["image"] = batch["image"].flatten(1) / 255
    return batch


def accuracy(model: nn.Module, loader: shardfeed.torch.Loader) -> float:
    right = torch.zeros((), dtype=torch.int64)
    with torch.no_grad():
        for batch in loader:
            right += (model(batch["image"]).argmax(1) == batch["label"])[: batch.valid].sum()
    if dist.is_initialized():
        dist.all_reduce(right)
    return int(right) / len(loader.dataset)


def train(server: shardfeed.Server | None, epochs: int, checkpoint: Path | None, seed: int) -> None:
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    optimizer = torch.optim.Adam(model.parameters())
    loader = shardfeed.torch.Loader(
        server=server, max_samples=TRAINING_IMAGES, batch_size=64, seed=seed, cast={"label": "int64"}, transform=prepare
    )
    validation = shardfeed.torch.Loader(server=server, skip_samples=TRAINING_IMAGES, batch_size=512, transform=prepare)

    first_epoch = 0
    if checkpoint is not None and checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        first_epoch = saved["epoch"]

    for epoch in range(first_epoch, epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            if checkpoint is not None and loader.rank == 0 and batch.step % 100 == 0:
                parts = {
                    "network": network.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "loader": loader.state_dict(),
                }
                torch.save({**parts, "epoch": epoch}, checkpoint.with_suffix(".partial"))
                checkpoint.with_suffix(".partial").replace(checkpoint)
        share = accuracy(network, validation)
        if loader.rank == 0:
            print(f"epoch {epoch}: {share:.1%} of {len(validation.dataset):,} held-out images are right", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", help="HDF5 files with the arrays image and label [SHARDFEED_SERVER's]")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    with shardfeed.serve(args.data, shared=True) if args.data else nullcontext() as server:
        train(server, args.epochs, args.checkpoint, args.seed)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
