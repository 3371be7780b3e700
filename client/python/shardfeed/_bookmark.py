from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._source import Start


@dataclass
class Bookmark:
    """Where the next pass starts. Its members are plain enough for JSON."""

    epoch: int = 0
    skip_steps: int = 0
    settings: dict[str, Any] = field(default_factory=dict)  # A restored state's, which hold for later epochs too.
    state: str | None = None  # Restored, and not yet used.
    state_epoch: int = 0
    state_position: int = 0
    is_loose: bool = False  # The state is an epoch's start, and that epoch may take another version.

    @classmethod
    def restored(cls, start: Start, may_change: bool) -> Bookmark:
        is_loose = may_change and start.position == 0
        return cls(start.epoch, 0, start.settings, start.state, start.epoch, start.position, is_loose)

    def origin(self) -> dict[str, Any] | None:
        """As options. None if the epoch is one that the restored state has just ended."""
        if self.state is not None and self.epoch == self.state_epoch and not self.is_loose:
            mixing: dict[str, Any] = {name: self.settings[name] for name in ("mix", "phase") if name in self.settings}
            return {"resume": self.state, "skip_steps": self.skip_steps, **mixing}
        if self.state is not None and self.epoch == self.state_epoch - 1 and self.state_position == 0:
            return None
        return {"epoch": self.epoch, "skip_steps": self.skip_steps, **self.settings}

    def at_start_of(self, epoch: int) -> Bookmark:
        return Bookmark(epoch, settings=self.settings)
