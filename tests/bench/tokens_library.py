"""Times `tokenizers` alone: tokens_library.py PARQUET MODEL [FOLDER_WITH_ANOTHER_VERSION]."""

import importlib
import json
import os
import sys
import time
from pathlib import Path

import huggingface_hub
import pyarrow.parquet as pq


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    texts = pq.read_table(sys.argv[1])["text"].to_pylist()[:3000]
    model = Path(huggingface_hub.hf_hub_download(sys.argv[2], "tokenizer.json")).read_text()
    sys.path[:0] = sys.argv[3:]
    library = importlib.import_module("tokenizers")
    tokenizer = library.Tokenizer.from_str(model)
    encode = tokenizer.compile().encode_batch if hasattr(tokenizer, "compile") else tokenizer.encode_batch_fast
    began = time.perf_counter()
    tokens = sum(map(len, encode(texts)))
    print(json.dumps({"version": library.__version__, "rate": tokens / (time.perf_counter() - began)}))


if __name__ == "__main__":
    main()
