"""Pre-trains a small Llama on two sources of raw text, mixed by tokens.

    torchrun --nproc-per-node 2 client/examples/pretrain.py --web 'web/*.parquet' --code 'code/*.parquet' --out run

Both need a column `text`. Started again, on any number of ranks that divides --rows, it goes on from its checkpoint.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import transformers

import shardfeed.torch


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--web", type=Path, required=True, help="files, a folder or a glob")
    parser.add_argument("--code", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the checkpoint")
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a name on the Hub, or a folder")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=20)
    parser.add_argument("--rows", type=int, default=6, help="in a step, on all ranks together")
    parser.add_argument("--length", type=int, default=128, help="of a row")
    return parser.parse_args()


def write_whole(path: Path, content: object) -> None:
    """Whoever reads it, or is killed meanwhile, never meets half of it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content.encode()) if isinstance(content, str) else torch.save(content, file)
    os.replace(file.name, path)


def train(loader: shardfeed.torch.Loader, vocabulary: int, args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=vocabulary, **sizes))
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    parts = {"network": network, "optimizer": optimizer, "loader": loader}
    checkpoint, step = args.out / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    model = torch.nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network

    while step < args.steps:
        for batch in loader:
            # With a cache, or with an attention mask, the documents of a row would attend to each other.
            inputs = {name: batch[name].long() for name in ("input_ids", "position_ids", "labels")}
            loss = model(**inputs, use_cache=False, num_items_in_batch=max(1, batch.step_tokens["labels"])).loss
            optimizer.zero_grad()
            (loss * loader.world_size).backward()  # It is this rank's part of the mean, and DDP divides again.
            optimizer.step()
            step += 1
            if dist.is_initialized():
                dist.all_reduce(loss := loss.detach())
            if loader.rank == 0:
                if step % args.save_every == 0:
                    write_whole(checkpoint, {"step": step, **{name: part.state_dict() for name, part in parts.items()}})
                print(f"step {step}: loss {loss.item():.5f}", flush=True)
            if step == args.steps:
                break


def main() -> None:
    args = parse()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    ranks = dist.get_world_size() if dist.is_initialized() else 1
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.tokenizer)
    args.out.mkdir(parents=True, exist_ok=True)
    config = args.out / "shardfeed.toml"
    sources = {"web": args.web, "code": args.code}
    tables = (f"[dataset.{name}]\nfiles = {json.dumps(str(path.absolute()))}\n" for name, path in sources.items())
    write_whole(config, "".join(tables))

    with shardfeed.serve(config=config, tokenizer=args.tokenizer, shared=True) as server:
        loader = shardfeed.torch.Loader(
            server=server,
            mix={"web": 3, "code": 1},
            mix_by="tokens",
            fields=["text"],
            tokenize="text",
            rename={"text": "input_ids"},
            pack=args.length,
            end_token=tokenizer.eos_token_id,
            overlong="split",
            labels=True,
            batch_size=args.rows // ranks,
        )
        train(loader, len(tokenizer), args)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
