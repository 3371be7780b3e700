"""Against transformers, with tokenizers from the Hub."""

import os

import huggingface_hub
import pytest
import transformers

from texts import SENTENCES, conversations, documents, plain_ids, rows_of, write_lines

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = [
    "openai-community/gpt2",
    SMOL,
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
]


def reference(name):
    try:
        huggingface_hub.hf_hub_download(name, "tokenizer.json")
    except OSError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} can't be downloaded: {error}")
    # AutoTokenizer rebuilds SmolLM2's as GPT-2's, and loses the rule for digits that the model was trained with.
    kind = transformers.PreTrainedTokenizerFast if name == SMOL else transformers.AutoTokenizer
    return kind.from_pretrained(name)


@pytest.mark.parametrize("name", MODELS)
def test_ids_equal_those_of_transformers(lab, name):
    theirs, texts = reference(name), [*SENTENCES, "", " ", *documents(60)]
    daemon = lab.serve(write_lines(lab.folder / "a.jsonl", text=texts), tokenizer=name)
    assert rows_of(daemon.everything(tokenize="text"), "text") == plain_ids(theirs, texts)
    assert rows_of(daemon.everything(tokenize="text", special_tokens="text"), "text") == theirs(texts).input_ids
    cut = daemon.everything(tokenize="text", special_tokens="text", pad="truncate=12")
    assert rows_of(cut, "text") == theirs(texts, truncation=True, max_length=12).input_ids
    assert "warning" not in daemon.log


def test_chat_ids_and_masks_equal_those_of_apply_chat_template(lab):
    theirs, chats = reference(SMOL), conversations(60)
    daemon = lab.serve(write_lines(lab.folder / "a.jsonl", messages=chats), tokenizer=SMOL)
    batch = daemon.everything(chat="messages")
    assert rows_of(batch, "messages") == [theirs.apply_chat_template(chat)["input_ids"] for chat in chats]

    # Its template marks nothing, so transformers gives masks only with a copy that does.
    marked = (
        "{% if messages[0].role != 'system' %}"
        + theirs.apply_chat_template(chats[0][-2:], tokenize=False).split("<|im_start|>user")[0]
        + "{% endif %}{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}{% if m.role == 'assistant' %}"
        "{% generation %}{{ m.content + '<|im_end|>\\n' }}{% endgeneration %}"
        "{% else %}{{ m.content + '<|im_end|>\\n' }}{% endif %}{% endfor %}"
    )
    expected = [
        theirs.apply_chat_template(each, chat_template=marked, return_assistant_tokens_mask=True) for each in chats
    ]
    assert rows_of(batch, "messages") == [each["input_ids"] for each in expected]
    assert rows_of(batch, "messages_assistant_mask", "messages") == [each["assistant_masks"] for each in expected]


def test_a_model_that_was_fetched_once_starts_without_the_hub(lab):
    theirs, data = reference(MODELS[0]), write_lines(lab.folder / "a.jsonl", text=SENTENCES)
    lab.serve(data, tokenizer=MODELS[0]).stop()
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(lab.folder / "none")}
    daemon = lab.serve(data, tokenizer=MODELS[0], env=offline)
    assert rows_of(daemon.everything(tokenize="text"), "text") == plain_ids(theirs, SENTENCES)
    assert MODELS[2] in lab.refusal(data, tokenizer=MODELS[2], env=offline)
