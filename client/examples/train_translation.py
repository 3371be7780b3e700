"""Trains a small translation model with a token budget, alone or on several ranks.

    torchrun --nproc-per-node 2 client/examples/train_translation.py build/pairs

It reads FOLDER/*.jsonl, with the lists of tokens src and tgt. If there are none it writes pairs in a made-up language,
which has other words and says them backwards.
"""

import argparse
import json
import os
import random
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import shardfeed.torch

PAD, START, FIRST_WORD = 0, 1, 2


def write_pairs(folder: Path, count: int, vocabulary: int) -> None:
    rng = random.Random(0)
    words = list(range(FIRST_WORD, vocabulary))
    translation = dict(zip(words, rng.sample(words, len(words)), strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "pairs.jsonl").open("w") as file:
        for _ in range(count):
            source = rng.choices(words, k=min(30, 1 + int(rng.lognormvariate(1.5, 0.6))))
            print(json.dumps({"src": source, "tgt": [translation[word] for word in reversed(source)]}), file=file)


class Translator(nn.Module):
    def __init__(self, vocabulary: int, width: int = 64, longest: int = 512) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(longest, width)
        self.transformer = nn.Transformer(width, 4, 1, 1, 2 * width, dropout=0, batch_first=True)
        self.out = nn.Linear(width, vocabulary)

    def forward(self, src: torch.Tensor, tgt: torch.Tensor) -> torch.Tensor:
        """The scores of each word of tgt, given those before it. src is padded on the left, and counted backwards."""
        before = nn.functional.pad(tgt[:, :-1], (1, 0), value=START)
        hidden = self.transformer(
            self.words(src) + self.places(torch.arange(src.shape[1]).flip(0)),
            self.words(before) + self.places(torch.arange(tgt.shape[1])),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(tgt.shape[1]),
            src_key_padding_mask=src == PAD,
            memory_key_padding_mask=src == PAD,
        )
        scores: torch.Tensor = self.out(hidden)
        return scores


def train(loader: shardfeed.torch.Loader, vocabulary: int, epochs: int) -> None:
    torch.manual_seed(0)
    network = Translator(vocabulary)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(epochs):
        total, tokens = torch.zeros(()), 0
        for batch in loader:
            scores = model(batch["src"], batch["tgt"]).transpose(1, 2)
            losses = nn.functional.cross_entropy(scores, batch["tgt"], ignore_index=PAD, reduction="none")
            loss = losses[: batch.valid].sum()  # A filler adds nothing, but still takes part in the all-reduce.
            optimizer.zero_grad()
            # The mean over all ranks' tokens, with no collective to count them. DDP divides by the world size.
            (loss * loader.world_size / batch.step_tokens["tgt"]).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            total, tokens = total + loss.detach(), tokens + batch.step_tokens["tgt"]
        if dist.is_initialized():
            dist.all_reduce(total)
        if loader.rank == 0:
            print(f"epoch {epoch}: {batch.steps_in_epoch} steps, loss {total / tokens:.3f} a token", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=512, help="in each rank's batch")
    parser.add_argument("--vocabulary", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=20_000, help="how many to make up")
    args = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    if os.environ.get("LOCAL_RANK", "0") == "0" and not any(args.folder.glob("*.jsonl")):
        write_pairs(args.folder, args.pairs, args.vocabulary)
    if dist.is_initialized():
        dist.barrier()
    with shardfeed.serve(args.folder, shared=True) as server:
        loader = shardfeed.torch.Loader(
            server=server, max_tokens=args.max_tokens, fields=["tgt", "src"], pad={"src": {"side": "left"}}
        )
        train(loader, args.vocabulary, args.epochs)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
