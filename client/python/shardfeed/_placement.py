"""Which rank of how many this process is."""

from __future__ import annotations

import logging
import os
import sys
from contextlib import suppress
from typing import NamedTuple

from ._errors import InvalidArgumentError

_ARGUMENTS = "the arguments"
_TORCH = "torch.distributed"
_NOWHERE = "the default, since no launcher has set any"


class Placement(NamedTuple):
    rank: int
    world_size: int
    source: str

    @property
    def is_explicit(self) -> bool:
        return self.source == _ARGUMENTS


class Placer:
    """Finds the placement at first use, and keeps it for workers, which have no process group."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank = 0 if rank is None and world_size == 1 else rank
        self._world_size = world_size
        self._found: Placement | None = None

    def get(self) -> Placement:
        # A process that seemed to be alone may yet join a group, or hand its loader to the ranks that it starts.
        known = self._found
        if known is not None and (known.is_explicit or known.world_size > 1):
            return known
        found = self._find()
        if known is not None and (found == known or (_NOWHERE not in known.source and _TORCH not in found.source)):
            return known
        logging.getLogger("shardfeed").info("rank %d of %d, from %s", *found)
        self._found = found
        return found

    def _find(self) -> Placement:
        if self._rank is not None and self._world_size is not None:
            return Placement(self._rank, self._world_size, _ARGUMENTS)
        rank, world_size, source = _from_launcher()
        if self._rank is None and self._world_size is None:
            return Placement(rank, world_size, source)
        if source == _NOWHERE and self._world_size is not None:
            raise InvalidArgumentError(
                f"world_size is {self._world_size}, but no launcher says which rank this is; give rank too"
            )
        rank = rank if self._rank is None else self._rank
        return Placement(
            rank, world_size if self._world_size is None else self._world_size, f"{_ARGUMENTS} and {source}"
        )

    def __getstate__(self) -> dict[str, object]:
        with suppress(InvalidArgumentError):  # It is raised again where the placement is needed.
            self.get()
        return self.__dict__


def _from_launcher() -> Placement:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return Placement(distributed.get_rank(), distributed.get_world_size(), _TORCH)
    if os.environ.get("RANK") or os.environ.get("WORLD_SIZE"):
        return _from_variables("RANK", "WORLD_SIZE")
    # A batch script has SLURM_PROCID and SLURM_NTASKS too, though it is one process. Only a step has this variable.
    if os.environ.get("SLURM_STEP_NUM_TASKS"):
        return _from_variables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    return Placement(0, 1, _NOWHERE)


def _from_variables(rank: str, world_size: str) -> Placement:
    def number(name: str, default: str) -> int:
        text = os.environ.get(name) or default
        if not (text.isascii() and text.isdigit()):
            found = f"is {text!r}" if text else f"is not set, though {world_size} is"
            raise InvalidArgumentError(
                f"the variable {name} {found}; set it to a whole number, or give rank and world_size"
            )
        return int(text)

    size = number(world_size, "1")
    return Placement(number(rank, "0" if size == 1 else ""), size, f"{rank} and {world_size}")
