"""Packs raw text, then serves Fashion-MNIST to four ranks, shows that each image came once, and trains on it.

`./dev demo` runs this.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
import zlib
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import fashion_data
import manual_text

RANKS = 4
BATCH_SIZE = 64
ROW_TOKENS = 64


def announce(*command: object) -> list[str]:
    words = [str(word) for word in command]
    print("\n$", *words, flush=True)
    return words


def start(stack: ExitStack, command: list[str]) -> IO[str]:
    """Returns the output of a process that ends with the stack."""
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(process.kill)
    assert process.stdout is not None
    return process.stdout


def serve(stack: ExitStack, args: argparse.Namespace, *arguments: object) -> str:
    """Returns the daemon's address."""
    own = ["--listen", "127.0.0.1:0", "--cache-dir", args.folder / "cache"]
    ready = start(stack, announce(args.programs / "shardfeed-server", *arguments, *own)).readline()
    if not ready.startswith("listening on "):
        sys.exit("the daemon did not start")
    print(ready, end="")
    return ready.split()[-1]


def show_text(args: argparse.Namespace) -> None:
    print("Tokenising the manual's lines as they stream, and packing them into rows")
    tokenizer = args.folder / "tokenizer.json"
    words = manual_text.write_tokenizer(tokenizer)
    with ExitStack() as stack:
        address = serve(stack, args, manual_text.PAGES / "*.md", "--format", "lines", "--tokenizer", tokenizer)
        packing = ["--tokenize", "text", "--pack", ROW_TOKENS, "--end-token", 0, "--overlong", "split"]
        pull = announce(
            args.programs / "shardfeed", "pull", "default", "--server", address, *packing, "--json", "--values"
        )
        batches = [json.loads(line) for line in start(stack, pull)]
    rows = [row for batch in batches for row in manual_text.rows_of(batch, words)]
    print("One row:", *max(rows, key=lambda row: (row.count(manual_text.END) == 3, len(row))))
    served = Counter(word for row in rows for word in row if word != manual_text.END)
    if served != manual_text.count_words():
        sys.exit("FAILED: the rows' words differ from the manual's")
    filled = sum(map(len, rows)) / (len(rows) * ROW_TOKENS)
    print(
        f"Each of its {served.total():,} words came exactly once, in {len(rows):,} rows that are {filled:.1%} full.\n"
    )


def verdict(ranks: list[list[dict[str, Any]]], columns: fashion_data.Columns) -> list[str]:
    """What is wrong with the batches that the ranks got."""
    batches = [batch for rank in ranks for batch in rank]
    seen = Counter(sample for batch in batches for sample in batch["ids"][: batch["valid"]])
    faults = []
    if seen != Counter(range(len(columns["label"]))):
        faults.append(f"{seen.total():,} samples came, of which {len(seen):,} were distinct")
    if len({len(rank) for rank in ranks}) != 1:
        faults.append(f"the ranks took {[len(rank) for rank in ranks]} steps")
    for name, values in columns.items():
        if any(batch["fields"][name]["crc32"] != zlib.crc32(values[batch["ids"]].tobytes()) for batch in batches):
            faults.append(f"some batches' {name} differs from the original")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True, help="the folder of shardfeed and shardfeed-server")
    parser.add_argument("--folder", type=Path, required=True, help="where to write the shards")
    parser.add_argument("--trainer", type=Path, help="train_fashion, to train with at the end")
    args = parser.parse_args()
    show_text(args)
    print(f"Writing Fashion-MNIST to {args.folder / 'data'} as gzip shards of {fashion_data.SHARD_ROWS} images")
    columns = fashion_data.write(args.folder)

    with ExitStack() as stack:
        address = serve(stack, args, "--config", args.folder / "fashion.toml")
        client = args.programs / "shardfeed"
        subprocess.run(announce(client, "datasets", "--server", address), check=True)

        pull = [client, "pull", "fashion", "--server", address, "--job", "demo", "--batch-size", BATCH_SIZE, "--json"]
        outputs = [start(stack, announce(*pull, "--world-size", RANKS, "--rank", rank)) for rank in range(RANKS)]
        # Each rank gets as far as its output is read, like a trainer in the middle of an epoch.
        lines = [[output.readline() for _ in range(10 + 25 * rank)] for rank, output in enumerate(outputs)]
        time.sleep(1)
        subprocess.run(announce(client, "status", "--server", address), check=True)
        ranks = [
            [json.loads(line) for line in [*read, *rest] if line] for read, rest in zip(lines, outputs, strict=True)
        ]
        subprocess.run(announce(client, "status", "--server", address), check=True)
        grpcurl = shutil.which("grpcurl") or shutil.which("grpcurl", path=args.programs.parent / "tools" / "bin")
        ask = ["-plaintext", address, "shardfeed.v1.Admin/GetStatus"]
        if grpcurl:
            status = subprocess.run(announce(grpcurl, *ask), check=True, capture_output=True, text=True).stdout
            print(*status.splitlines()[:28], "        ...", sep="\n")
        else:
            print("\nWith grpcurl installed, the same status is: grpcurl", *ask)

        if faults := verdict(ranks, columns):
            sys.exit("FAILED: " + "; ".join(faults))
        print(
            f"\nEach of the {len(columns['label']):,} images came exactly once, with its own bytes and label."
            f" Each of the {RANKS} ranks took {len(ranks[0])} steps."
        )
        if args.trainer:
            launch = [client, "launch", "--ranks", RANKS, "--server", address, "--output", "rank0"]
            sys.exit(subprocess.run(announce(*launch, "--", args.trainer), check=False).returncode)


if __name__ == "__main__":
    main()
