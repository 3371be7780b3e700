"""A loader as the Trainer expects one."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from .._batch import Batch, with_facts
from .._errors import ShardfeedWarning
from .._gatherer import StepFollower

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._loader import Loader


class Batches(StepFollower):
    """With the fields that the model takes. It has no `set_epoch`, since the Trainer would count them wrongly."""

    remainder = -1  # Tells Accelerate to cut nothing.

    def __init__(self, loader: Loader, wanted: list[str] | None, is_counted: bool) -> None:
        self.loader, self.dataset, self.wanted = loader, loader.dataset, wanted
        self._is_counted = is_counted

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self._is_counted:
            raise TypeError("its steps are not counted")  # Which is how the Trainer is told of no length.
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._follow(self.loader, "the Trainer"):
            yield with_facts(self._arguments(dict(batch)), batch._facts)

    def _arguments(self, fields: dict[str, Any]) -> dict[str, Any]:
        for ours, theirs in (("label", "labels"), ("input_ids_mask", "attention_mask")):
            if ours in fields and theirs not in fields and (ours == "label" or ours not in (self.wanted or ())):
                fields[theirs] = fields.pop(ours)
        if self.wanted is None:
            return fields
        if "input_ids_lengths" in fields and "attention_mask" in set(self.wanted) - set(fields):
            text = "input_ids is padded, but the model gets no attention_mask; name its stored field in mask="
            warnings.warn(text, ShardfeedWarning, stacklevel=1)
        return {name: value for name, value in fields.items() if name in self.wanted}
