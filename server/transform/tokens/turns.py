"""Where the assistant's turns lie in a conversation's text, for a template that does not mark them."""

from __future__ import annotations

import os
from typing import Any, Callable, Dict, List

Messages = List[Dict[str, Any]]

STAND_IN = f"stand{os.urandom(8).hex()}in"
CLOSE_BY = 16  # Characters of white space that may come before a content.
QUESTION, ANSWER = {"role": "user", "content": "?"}, {"role": "assistant", "content": STAND_IN}


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071


class Turns:
    """A turn is what a model would write: from the end of its prompt to the end of the text that closes it."""

    def __init__(self, render: Callable[[Messages, bool], str]) -> None:
        """`render` takes the messages and whether to add a prompt, and may raise ValueError."""
        self._render = render
        self._frame: tuple[str, str] | None = None

    def bounds(self, messages: Messages, text: str) -> list[int]:
        """Each turn's start and end."""
        turns = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        if not turns:
            return []
        try:
            return self._by_stand_ins(messages, turns, text)
        except ValueError:
            return [bound for turn in turns for bound in self._by_prefixes(messages, turn, text)]

    def _opening_and_closing(self) -> tuple[str, str]:
        """What a turn has before and after its content."""
        if self._frame is None:
            before, after = self._render([QUESTION, ANSWER], False).split(STAND_IN)
            prompt = self._render([QUESTION], True)
            shared = _shared_start(prompt, before)
            # Where the template writes no prompt, the turn's heading is not the model's to write.
            self._frame = (
                before[shared:] if prompt != self._render([QUESTION], False) or before[shared:].isspace() else "",
                after,
            )
        return self._frame

    def _by_stand_ins(self, messages: Messages, turns: list[int], text: str) -> list[int]:
        """With a stand-in for each turn, the template shows what lies between them. That is then found in the text.

        It holds also for those that write a message in another way once more follow, and takes one rendering.
        """
        opening, closing = self._opening_and_closing()
        first, *rest = self._render(
            [ANSWER if each["role"] == "assistant" else each for each in messages], False
        ).split(STAND_IN)
        between = [first, *(each[_shared_start(each, closing) :] for each in rest)]
        between[:-1] = (each[: len(each) - len(opening)] if each.endswith(opening) else each for each in between[:-1])
        if len(rest) != len(turns) or not text.startswith(between[0]) or not text.endswith(between[-1]):
            raise ValueError
        bounds, start = [], len(between[0])
        for turn, following, others in zip(turns, rest, between[1:]):
            content = messages[turn].get("content")
            content = content.strip() if isinstance(content, str) else ""
            found = text.find(content, start, start + len(opening) + len(content) + CLOSE_BY)
            after_content = start if found < 0 else found + len(content)  # It may quote what follows it.
            own = following[: _shared_start(following, closing)]
            end = len(text) - len(others) if turn == turns[-1] else text.index(own + others, after_content) + len(own)
            if end < start:
                raise ValueError
            bounds += [start, end]
            start = end + len(others)
        return bounds

    def _by_prefixes(self, messages: Messages, turn: int, text: str) -> tuple[int, int]:
        """For a template that needs the real turns, as to name a tool in its answer."""
        prompt, through = self._render(messages[:turn], True), self._render(messages[: turn + 1], False)
        if not through.startswith(prompt) or not text.startswith(through):
            raise ValueError(
                f"the chat template does not show where message {turn} lies; mark it there with {{% generation %}}"
            )
        return len(prompt), len(through)
