"""The versions of its dataset that a loader has been given, so that its later requests ask for the same."""

from __future__ import annotations

from contextlib import nullcontext
from typing import ContextManager

_EPOCHS_KEPT = 8


class Versions:
    """By epoch for a loader that takes up new files. Without an epoch it is the latest, which random access reads."""

    def __init__(self) -> None:
        self._own: dict[str, str] = {}

    def get(self, epoch: int | None = None) -> str | None:
        with self._versions() as versions:
            return versions.get(str(epoch))

    def keep(self, given: str, epoch: int | None = None) -> None:
        with self._versions() as versions:
            versions.pop(str(None), None)
            versions[str(epoch)] = versions[str(None)] = given
            for old in list(versions)[:-_EPOCHS_KEPT]:
                del versions[old]

    def forget(self) -> None:
        with self._versions() as versions:
            versions.clear()

    def _versions(self) -> ContextManager[dict[str, str]]:
        return nullcontext(self._own)
