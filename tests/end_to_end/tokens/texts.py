"""Text to tokenise, and small tokenizers that are trained on it."""

import json
import random

import tokenizers
import transformers

import sentencepiece

SENTENCES = [
    "The quick brown fox didn't jump over 1,234 lazy dogs.",
    "Größere Straßen führen über die Brücke, naïve café.",
    "Съешь же ещё этих мягких французских булок.",
    "吾輩は猫である。名前はまだ無い。你好，世界！",  # noqa: RUF001
    "مرحبا بالعالم، नमस्ते दुनिया, สวัสดีชาวโลก, 안녕하세요",
    "def f(x):\n\tif x >= 0x1F:\n        return [x**2, 'a\\n']  # 3.14\r\n",
    "for (int i = 0; i < n; ++i) { sum += a[i] * b[i]; }",
    "  two  spaces, a tab\t, 🙂👩‍👩‍👧 and e\u0301 ﬁ ",
]
END = "<|end|>"
TURN = "<|{{ m.role }}|>\n{{ m.content }}<|end|>\n"
PROMPT = "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
TEMPLATE = "{% for m in messages %}" + TURN + "{% endfor %}" + PROMPT
MARKED_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>\n"
    "{% generation %}{{ m.content }}<|end|>\n{% endgeneration %}{% else %}" + TURN + "{% endif %}{% endfor %}" + PROMPT
)


def documents(count, seed=0, most=6):
    pick = random.Random(seed)
    return [" ".join(pick.choices(SENTENCES, k=pick.randint(1, most))) for _ in range(count)]


def conversations(count, seed=0):
    pick = random.Random(seed)
    roles = [["system"] * pick.randint(0, 1) + ["user", "assistant"] * pick.randint(1, 3) for _ in range(count)]
    return [[{"role": role, "content": pick.choice(SENTENCES)} for role in each] for each in roles]


def write_lines(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def train(folder, size=500):
    """Saves a model's folder, and returns transformers' tokenizer for it."""
    own = tokenizers.Tokenizer(tokenizers.models.BPE())
    own.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = ["<|pad|>", END, "<|start|>", "<|system|>", "<|user|>", "<|assistant|>"]
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, special_tokens=special, initial_alphabet=alphabet)
    own.train_from_iterator(SENTENCES, trainer)
    own.post_processor = tokenizers.processors.TemplateProcessing(
        single=f"<|start|> $A {END}", special_tokens=[(END, 1), ("<|start|>", 2)]
    )
    made = transformers.PreTrainedTokenizerFast(tokenizer_object=own, eos_token=END, chat_template=TEMPLATE)
    made.save_pretrained(folder)
    return made


def train_pieces(path):
    """The same for SentencePiece."""
    with path.open("wb") as file:
        settings = {"vocab_size": 200, "hard_vocab_limit": False, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(SENTENCES), model_writer=file, **settings)
    return sentencepiece.SentencePieceProcessor(str(path))


def plain_ids(tokenizer, texts):
    return tokenizer(texts, add_special_tokens=False).input_ids


def rows_of(batch, name, lengths=None):
    """A padded field, without its padding."""
    return [row[:size].tolist() for row, size in zip(batch[name], batch[f"{lengths or name}_lengths"], strict=True)]


def segments_of(batch, name):
    """A packed field, by segment."""
    pairs = zip(batch[name], batch["segment_ids"], strict=True)
    return [row[numbers == number].tolist() for row, numbers in pairs for number in range(1, numbers.max() + 1)]
