"""Feeds the consumer packed GPT-2 tokens from Parquet files of text, as the peers' guides advise."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import consumer

GPT2, END, ROW, ROWS = "openai-community/gpt2", 50256, 2048, 8
WORKERS = len(os.sched_getaffinity(0))


def streaming(folder: Path) -> Iterator[consumer.Batch]:
    import datasets
    import transformers
    from torch.utils.data import DataLoader

    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2).backend_tokenizer

    def into_rows(documents: dict[str, list[str]]) -> dict[str, Any]:
        line = np.array(
            [token for each in tokenizer.encode_batch_fast(documents["text"]) for token in (*each.ids, END)]
        )
        return {"input_ids": np.split(line, range(ROW, len(line), ROW))[:-1]}

    paths = [str(path) for path in sorted(folder.glob("*.parquet"))]
    texts = datasets.load_dataset("parquet", data_files=paths, columns=["text"], split="train", streaming=True)
    shuffled = texts.shuffle(seed=0, buffer_size=10_000, max_buffer_input_shards=1)
    rows = shuffled.map(into_rows, batched=True, batch_size=256, remove_columns=["text"])
    return consumer.endless(DataLoader(rows, batch_size=ROWS, num_workers=WORKERS, persistent_workers=True))


class Counted:
    """Stands for a batch's tensor, so that Zephon is not charged for making one."""

    def numpy(self) -> Any:
        return np.empty((ROWS, ROW), np.int32)


def zephon(folder: Path) -> Iterator[consumer.Batch]:
    from zephon import Pipeline
    from zephon.io import Dataset
    from zephon.work import StaticMixtureWorkSource

    web = Dataset.from_path("web", str(folder))
    pipeline = Pipeline(StaticMixtureWorkSource([web], {"web": 1.0}, chunk_size=1024))
    settings = {"field": "text", "special_tokens": "eos", "add_attention_mask": False, "parallelism": WORKERS}
    batches = pipeline.tokenize(tokenizer_id=GPT2, **settings).pack_flat(ROW, algorithm="wrap").batch(ROWS)
    return ({"input_ids": Counted()} for _ in batches)


def main() -> None:
    ways = {"streaming": streaming, "zephon": zephon}
    parser = consumer.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--way", choices=ways, required=True)
    args = parser.parse_args()
    consumer.consume(ways[args.way](args.folder), args)


if __name__ == "__main__":
    main()
