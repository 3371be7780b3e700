"""The manual as a corpus for the demo, with a tokenizer that needs no download: each word is a token."""

import base64
import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

PAGES = Path(__file__).resolve().parents[2] / "docs"
END = "<end>"


def count_words() -> Counter[str]:
    return Counter(word for page in PAGES.glob("*.md") for word in page.read_text("utf-8").split())


def write_tokenizer(path: Path) -> list[str]:
    """In Hugging Face's format. Returns the word of each id."""
    words = [END, *sorted(count_words())]
    model = {"type": "WordLevel", "vocab": {word: number for number, word in enumerate(words)}, "unk_token": END}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model}))
    return words


def rows_of(batch: dict[str, Any], words: list[str]) -> list[list[str]]:
    """The rows in a line of `shardfeed pull --json --values`, without their padding."""
    ids, segments = (
        np.frombuffer(base64.b64decode(field["base64"]), field["dtype"]).reshape(field["shape"])
        for field in (batch["fields"]["text"], batch["fields"]["segment_ids"])
    )
    return [[words[number] for number in row[used > 0]] for row, used in zip(ids, segments, strict=True)]
