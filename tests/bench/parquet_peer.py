"""Feeds the consumer shuffled text from Parquet files, through Hugging Face's streaming mode."""

from pathlib import Path

import datasets
from torch.utils.data import DataLoader

import consumer


def main() -> None:
    parser = consumer.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    args = parser.parse_args()
    paths = [str(path) for path in sorted(args.folder.glob("*.parquet"))]
    rows = datasets.load_dataset("parquet", data_files=paths, columns=["text"], split="train", streaming=True)
    batches = rows.shuffle(seed=0, buffer_size=10_000, max_buffer_input_shards=1).batch(args.batch_size)
    loader = DataLoader(batches, batch_size=None, num_workers=args.workers, persistent_workers=args.workers > 0)
    consumer.consume(consumer.endless(loader), args)


if __name__ == "__main__":
    main()
