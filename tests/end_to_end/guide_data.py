"""What each guide expects to find in its folder. A folder with a model's name stands in for that model on the Hub."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
import transformers
from PIL import Image

from harness import BUILD, need_program, succeed, write
from test_recipes import era5
from tokens.texts import conversations, documents, train, train_pieces, write_lines


def pretraining(folder, rng):
    train(folder / "openai-community/gpt2")
    (folder / "web").mkdir()
    pq.write_table(pa.table({"text": documents(500)}), folder / "web/0.parquet")
    plain = write_lines(folder / "code/0.jsonl", text=documents(300, 1))
    plain.with_suffix(".jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))


def chat(folder, rng):
    model = folder / "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = train(model)
    tokenizer.backend_tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save_pretrained(model)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(model)
    first = [{"role": "user", "content": "Name a prime."}, {"role": "assistant", "content": "Seven."}]
    write_lines(folder / "chats/0.jsonl", messages=[first, *conversations(50)])


def translation(folder, rng):
    train_pieces(folder / "pieces.model")
    for language in ("en", "de"):
        lines = [" ".join(text.split()) + "\n" for text in documents(300, language)]
        (folder / f"train.{language}").write_text("".join(lines))


def pictures(folder, rng):
    for number in range(20):
        path = folder / "photos" / ("cat" if number < 15 else "dog") / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (240, 320, 3), "uint8")).save(path)


science = era5


def cpp(folder, rng):
    succeed("cmake", "--install", BUILD, "--prefix", folder / ".local")


def service(folder, rng):
    need_program("grpcurl")
    write(folder / "data/a.h5", x=rng.integers(0, 9, (1000, 4)))
