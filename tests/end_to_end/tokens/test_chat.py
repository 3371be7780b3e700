"""Lists of messages, through a chat template."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import valid_ids
from texts import MARKED_TEMPLATE, conversations, rows_of, segments_of, write_lines

CHATS = conversations(80)


def serve(lab, small, data, template=None):
    config = f'dataset.default.files = "{data}"\ntokenizer.default.from = "{small.folder}"\n'
    if template is not None:
        (lab.folder / "chat.jinja").write_text(template)
        config += 'tokenizer.default.chat_template = "chat.jinja"'
    return lab.serve(config=config)


@pytest.fixture
def expected(small):
    options = {"chat_template": MARKED_TEMPLATE, "return_assistant_tokens_mask": True}
    return [small.apply_chat_template(chat, **options) for chat in CHATS]


@pytest.mark.parametrize("template", [None, MARKED_TEMPLATE], ids=["unmarked", "marked"])
@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
def test_ids_and_masks_equal_those_of_transformers(lab, small, expected, template, kind):
    path = write_lines(lab.folder / f"a.{kind}", messages=CHATS)
    if kind == "parquet":
        pq.write_table(pa.table({"messages": CHATS}), path)
    elif kind == "json":
        path.write_text(json.dumps([{"messages": chat} for chat in CHATS], indent=2))
    batch = serve(lab, small, path, template).everything(chat="messages")
    assert rows_of(batch, "messages") == [each["input_ids"] for each in expected]
    assert rows_of(batch, "messages_assistant_mask", "messages") == [each["assistant_masks"] for each in expected]


@pytest.mark.parametrize("overlong", ["split", "truncate"])
def test_packed_chat_learns_only_the_assistants_tokens(lab, small, expected, overlong):
    daemon = serve(lab, small, write_lines(lab.folder / "a.jsonl", messages=CHATS))
    batches = daemon.pull(chat="messages", pack=100, overlong=overlong, labels=True, batch_size=3, span_samples=30)
    assert set(valid_ids(batches)) == set(range(len(CHATS)))
    for batch in batches:
        assert batch.json["fields"]["labels"]["step_tokens"] == (batch["labels"] != -100).sum()
        segments = zip(batch.ids, batch["segment_offsets"], segments_of(batch, "labels"), strict=False)
        for sample, start, labels in segments:
            pairs = zip(expected[sample]["input_ids"], expected[sample]["assistant_masks"], strict=True)
            assert labels == [
                -100,
                *[each if is_learnt else -100 for each, is_learnt in pairs][start + 1 : start + 100],
            ]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% for m in messages %}", "not valid"),
    ],
)
def test_a_template_stays_in_its_sandbox_and_its_errors_are_told(lab, small, template, cause):
    daemon = serve(lab, small, write_lines(lab.folder / "a.jsonl", messages=CHATS), template)
    assert cause in daemon.refusal(chat="messages")


def test_messages_under_other_keys_are_never_taken_for_empty_ones(lab, small):
    chats = [CHATS[0], [{"from": "human", "value": "Hello"}]]
    daemon = serve(lab, small, write_lines(lab.folder / "a.jsonl", messages=chats))
    assert "['from', 'value']" in daemon.refusal(chat="messages")
    assert valid_ids(daemon.pull(chat="messages", max_bad_samples=1)) == [0]


def message(role, content, **more):
    return {"role": role, "content": content, **more}


# Each has the habit of a published one. ⟦ and ⟧ stand where the assistant's turns begin and end.
HABITS = {
    "the system's message goes to the last question": (
        "{% for m in messages[1:] %}{% if m.role == 'assistant' %}⟦ {{ m.content | trim }}<|end|>⟧{% else %}<|user|>"
        "{{ messages[0].content + ' ' if loop.last }}{{ m.content }}<|start|>{% endif %}{% endfor %}"
    ),
    "earlier thoughts are dropped": (
        "{% for m in messages %}<|start|>{{ m.role }}<|system|>{% if m.role == 'assistant' %}⟦"
        "{{ '<think></think>' if loop.last and '</think>' not in m.content }}"
        "{{ m.content if loop.last else m.content.split('</think>')[-1] }}"
        "{{ m.tool_calls | tojson if 'tool_calls' in m }}<|end|>⟧{% else %}{{ m.content }}<|end|>{% endif %}"
        "{% endfor %}{{ '<|start|>assistant<|system|>' if add_generation_prompt }}"
    ),
    "a tool's answer needs its call": (
        "{% for m in messages %}{% if m.role == 'assistant' %}<|assistant|>⟦{{ m.content }}<|end|>⟧{% else %}<|user|>"
        "{{ loop.previtem.tool_calls[0].name if m.role == 'tool' }}{{ m.content }}<|end|>{% endif %}{% endfor %}"
        "{{ '<|assistant|>' if add_generation_prompt }}"
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_turns_are_found_whatever_a_template_does_with_earlier_ones(lab, small, habit):
    start = [message("system", "Be kind"), message("user", "Why?")]
    call = [message("assistant", "", tool_calls=[{"name": "f"}]), message("tool", "sun")]
    chats = [
        [*start, message("assistant", "<think>hm</think>Yes"), message("user", "Yes"), message("assistant", "No")],
        [*start, *call, message("assistant", "Sunny"), message("user", "Thanks")],
        [*start, *[message("assistant", "ok größe"), message("user", "ok")] * 1500, message("assistant", "")],
    ]
    pq.write_table(pa.table({"messages": chats}), lab.folder / "a.parquet")
    batch = serve(lab, small, lab.folder / "a.parquet", re.sub("[⟦⟧]", "", HABITS[habit])).everything(chat="messages")
    marked = HABITS[habit].replace("⟦", "{% generation %}").replace("⟧", "{% endgeneration %}")
    expected = [
        small.apply_chat_template(each, chat_template=marked, return_assistant_tokens_mask=True) for each in chats
    ]
    assert rows_of(batch, "messages") == [each["input_ids"] for each in expected]
    assert rows_of(batch, "messages_assistant_mask", "messages") == [each["assistant_masks"] for each in expected]


def test_another_name_for_the_assistant_does_not_leave_nothing_to_learn(lab, small):
    chats = [[message("user", "Why?")], [message("user", "Why?"), message("model", "So")]]
    daemon = serve(lab, small, write_lines(lab.folder / "a.jsonl", messages=chats))
    assert "['model']" in daemon.refusal(chat="messages")
    assert not daemon.everything(chat="messages", max_samples=1)["messages_assistant_mask"].any()
