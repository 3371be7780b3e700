"""What the training scripts share: the data's shape, the model, and a record of each rank's doings."""

import argparse
import json
import os
import signal
from pathlib import Path

import torch
from torch import nn

import shardfeed.torch

EPOCHS = 3
TRAINING = {"max_samples": 203, "batch_size": 8, "seed": 11}
VALIDATION = {"skip_samples": 203, "batch_size": 6, "shuffle": "none"}

parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("out", type=Path)
parser.add_argument("--resume")
parser.add_argument("--kill-at", type=json.loads, help="[epoch, step]")
parser.add_argument("--devices", type=int, default=os.environ.get("WORLD_SIZE"))
args = parser.parse_args()


def augment(batch):
    noise = [torch.randn(4, generator=torch.Generator().manual_seed(int(seed))) for seed in batch.seeds]
    return {**batch, "x": batch["x"] + 0.1 * torch.stack(noise), "place": torch.tensor([batch.epoch, batch.step])}


def loaders():
    server = shardfeed.serve(args.data, shared=True)
    keys = {"server": server, "valid_mask": True, "sample_ids": True}
    return shardfeed.torch.Loader(transform=augment, **keys, **TRAINING), shardfeed.torch.Loader(**keys, **VALIDATION)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def record(kind, **values):
    with (args.out / f"rank-{os.environ.get('RANK') or os.environ.get('LOCAL_RANK', 0)}.jsonl").open("a") as file:
        print(json.dumps({"kind": kind, **values}), file=file)


def note_batch(place, sample_ids, valid_mask):
    if place.tolist() == args.kill_at:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        os.kill(os.getpid(), signal.SIGKILL)
    record("batch", epoch=int(place[0]), step=int(place[1]), ids=sample_ids[valid_mask].tolist())


def finish(model):
    record("weights", values={name: values.tolist() for name, values in model.state_dict().items()})
