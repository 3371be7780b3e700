"""Fine-tunes a chat model on the assistant's turns of raw conversations, with Hugging Face's Trainer.

    torchrun --nproc-per-node 2 client/examples/finetune_chat.py 'chats/*.jsonl' --out run

The files need a field `messages`, with a list of {"role", "content"}. Started again, on any number of ranks that
divides --rows, it goes on from its last checkpoint.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

import shardfeed.torch
from shardfeed.transformers import Trainer


class Printer(transformers.TrainerCallback):  # type: ignore[misc]
    def on_log(self, _: Any, state: Any, *__: Any, logs: dict[str, float], **___: Any) -> None:
        if state.is_world_process_zero and "loss" in logs:
            print(f"step {state.global_step}: loss {logs['loss']:.5f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="files, a folder or a glob")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the checkpoints")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the Hub, or a folder")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=20)
    parser.add_argument("--rows", type=int, default=6, help="in a step, on all ranks together")
    parser.add_argument("--length", type=int, default=512, help="of a row")
    parser.add_argument("--rate", type=float, default=2e-5)
    args = parser.parse_args()

    arguments = transformers.TrainingArguments(
        args.out,
        max_steps=args.steps,  # With it, no epoch is tokenised just to count its steps.
        save_steps=args.save_every,
        learning_rate=args.rate,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
        disable_tqdm=True,
        report_to="none",
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    # The Trainer writes this file last, so a checkpoint without it was cut short.
    saved = [path.parent for path in args.out.glob("checkpoint-*/trainer_state.json") if path.stat().st_size]
    latest = max(saved, key=lambda folder: int(folder.name.rpartition("-")[2]), default=None)
    with shardfeed.serve(args.data, tokenizer=args.model, shared=True) as server:
        loader = shardfeed.torch.Loader(
            server=server,
            fields=["messages"],
            chat="messages",
            rename={"messages": "input_ids"},
            pack=args.length,
            overlong="truncate",
            labels=True,
            batch_size=args.rows // arguments.world_size,
        )
        trainer = Trainer(model, arguments, train_dataset=loader, callbacks=[Printer()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(latest and str(latest))


if __name__ == "__main__":
    main()
