"""New weights for a mixture on resuming.

A state_dict's "phases" are the run's first weights and then each change, and its "planned" those of `phase=`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from collections.abc import Mapping


def _texts_in(state_dict: Mapping[str, Any], key: str) -> list[str]:
    texts = state_dict.get(key, [])
    if not isinstance(texts, (list, tuple)) or not all(isinstance(each, str) for each in texts):
        raise InvalidArgumentError(f"the state's {key!r} is {texts!r:.100}; give what state_dict() returned")
    return list(texts)


class Reweighting:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._mix: str = options.get("mix", "")
        self._planned: list[str] = options.get("phase", [])
        self._history = [self._mix] if self._mix else []

    def state_dict(self) -> dict[str, Any]:
        return {"phases": list(self._history), "planned": list(self._planned)} if self._mix else {}

    def options_of(self, state_dict: Mapping[str, Any]) -> dict[str, Any]:
        """Those under which its state was saved."""
        if not self._mix:
            return {}
        first, *changes = _texts_in(state_dict, "phases") or self._history
        return {"mix": first, "phase": [*(self._planned or _texts_in(state_dict, "planned")), *changes]}

    def restore(self, state_dict: Mapping[str, Any], next_phase_start: int) -> dict[str, Any]:
        """Returns the options from there on."""
        if not self._mix:
            return {}
        history = _texts_in(state_dict, "phases") or self._history
        if self._mix not in (history[-1], history[-1].partition("samples:")[2]):
            if "=" not in self._mix:
                raise InvalidArgumentError(f"the state was saved with mix={history[-1]!r}; give that, or new weights")
            history = [*history, f"{next_phase_start}samples:{self._mix}"]
        self._history, self._planned = history, self._planned or _texts_in(state_dict, "planned")
        return self.options_of({})
