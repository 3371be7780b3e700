"""A model's chat template: from a list of messages to ids, and which of those are the assistant's."""

from __future__ import annotations

import array
import hashlib
import itertools
import json
import os
import re
from datetime import datetime
from typing import TYPE_CHECKING, Any, NoReturn

from turns import Turns

if TYPE_CHECKING:
    from collections.abc import Iterator

    from helper import Tokenizer

SPECIAL_TOKENS = [f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
ROLES = {"assistant", "developer", "function", "ipython", "system", "tool", "user"}
CONTEXT = 256  # Characters.
TODAY = datetime(2025, 1, 1)  # A date that moved would change the lengths, and so the order.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
MARK = f"\0{os.urandom(8).hex()}\0"  # Around what a template itself says is the assistant's.


def _fail(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own escapes HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _compile(source: str) -> Any:
    try:
        import jinja2
        from jinja2.sandbox import ImmutableSandboxedEnvironment
    except ImportError:
        _fail("its chat template needs Jinja; run `pip install jinja2`")
    if [*map(int, re.findall(r"\d+", jinja2.__version__))] < [3, 1, 6]:
        _fail(f"the sandbox of Jinja {jinja2.__version__} can be escaped; run `pip install -U jinja2`")
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters.update(tojson=_to_json, generation=lambda text: MARK + text + MARK)
    sandbox.globals.update(raise_exception=_fail, strftime_now=TODAY.strftime)
    del sandbox.filters["random"], sandbox.globals["lipsum"]
    as_filters = GENERATION_TAG.sub(
        lambda tag: tag[1] + ("endfilter" if tag[2] else "filter generation") + tag[3], source
    )
    try:
        return sandbox.from_string(as_filters)
    except jinja2.TemplateError as error:
        _fail(f"its chat template is not valid ({error}); mend it, or set chat_template to another")


def _parse_messages(value: bytes) -> list[dict[str, Any]]:
    try:
        messages = json.loads(value)
    except (ValueError, RecursionError):
        messages = None
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        _fail("it is not a list of messages; for plain text use --tokenize")
    # A template would take what is missing for empty text.
    for number, message in enumerate(messages):
        if not isinstance(message.get("role"), str) or (
            message.get("content") is None and not message.get("tool_calls")
        ):
            keys = sorted(key for key in message if message[key] is not None)
            _fail(f"message {number} has only {keys}; give each a 'role' and a 'content'")
    # A table gives every message all the keys that any has.
    return [{key: item for key, item in each.items() if item is not None or key == "content"} for each in messages]


class Chat:
    """Each ValueError has the cause and the way out."""

    def __init__(self, tokenizer: Tokenizer, settings_file: bytes, special_tokens_file: bytes, template: bytes) -> None:
        try:
            settings = {**json.loads(special_tokens_file or b"{}"), **json.loads(settings_file or b"{}")}
            source = template.decode("utf-8-sig") or settings.get("chat_template")
            if isinstance(source, list):
                source = {each["name"]: each["template"] for each in source}.get("default")
            tokens = {name: settings[name] for name in SPECIAL_TOKENS if settings.get(name)}
            self._tokens = {name: each if isinstance(each, str) else each["content"] for name, each in tokens.items()}
        except (ValueError, TypeError, KeyError) as error:
            _fail(f"its tokenizer_config.json or its template can't be read ({error!r}); restore the model's files")
        if not isinstance(source, str) or not source:
            _fail("it has no chat template; name a model that is tuned for chat, or set chat_template to a file")
        source = source.replace("\r\n", "\n")
        self.digest = hashlib.sha256(json.dumps([source, self._tokens]).encode()).hexdigest()
        self._tokenizer, self._template = tokenizer, _compile(source)
        self._marks_itself = GENERATION_TAG.search(source) is not None
        self._turns = Turns(self._render)

    def encode(self, value: bytes) -> bytes:
        """As 64-bit numbers. An id that is not the assistant's is its complement."""
        messages = _parse_messages(value)
        parts = self._render(messages).split(MARK)
        text = "".join(parts)
        try:
            text.encode()
        except UnicodeError:
            _fail("it holds half of a surrogate pair; mend it")
        if self._marks_itself:
            bounds = list(itertools.accumulate(map(len, parts[:-1])))
        else:
            bounds = self._turns.bounds(messages, text)
        strangers = sorted({message["role"] for message in messages} - ROLES)
        if strangers and not bounds:
            _fail(f"no message is the assistant's, and it has the roles {strangers}; name that one 'assistant'")

        ids = self._ids(text)
        marked = array.array("q", [~each for each in ids])
        places = self._places_of(bounds, text, ids)
        for (first, _), (last, is_within_one) in zip(places, places):
            end = last + (is_within_one and self._marks_itself)
            marked[first:end] = ids[first:end]
        return marked.tobytes()

    def _ids(self, text: str) -> array.array[int]:
        return array.array("q", self._tokenizer.encode([text])[0])

    def _render(self, messages: list[dict[str, Any]], prompts: bool = False) -> str:
        try:
            variables = {"tools": None, "documents": None, **self._tokens}
            return str(self._template.render(messages=messages, add_generation_prompt=prompts, **variables))
        except Exception as error:
            _fail(f"the chat template refuses it ({error or type(error).__name__}); mend the messages or the template")

    def _places_of(self, bounds: list[int], text: str, ids: array.array[int]) -> Iterator[tuple[int, bool]]:
        """For each rising bound, how many ids lie wholly before it, and whether the next lies partly before it.

        The library gives no offsets. So the text up to the bound is tokenised too, from the last bound that lay between
        two ids, with some context. Where that parts from the whole's ids, their tokens' sizes tell.
        """
        known = ids_before = 0
        for bound in bounds:
            start = max(0, known - CONTEXT)
            context, own = self._ids(text[start:known]), self._ids(text[start:bound])
            if own[: len(context)] == context:
                own, place = own[len(context) :], ids_before
            else:
                own, place = self._ids(text[:bound]), 0
            same = len(own)
            while own[:same] != ids[place : place + same]:
                same = max(0, same - 8)
            place += same
            if same == len(own):
                known, ids_before = bound, place
            left = sum(len(self._tokenizer.token(each)) for each in own[same:])
            while place < len(ids) and (size := len(self._tokenizer.token(ids[place]))) <= left:
                left -= size
                place += 1
            yield place, left > 0
