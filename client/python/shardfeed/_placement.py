"""Which rank of how many this process is. client/launch/launcher.cc has the rules for launchers' variables."""

from __future__ import annotations

import json
import logging
import os
import sys
from contextlib import closing, suppress
from functools import lru_cache
from typing import NamedTuple

from ._errors import InvalidArgumentError
from ._options import to_flags
from ._relay import Relay

_ARGUMENTS = "the arguments"
_TORCH = "torch.distributed"
_JAX = "JAX"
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
        is_from_group = found.source.endswith((_TORCH, _JAX))
        if known is not None and (found == known or (_NOWHERE not in known.source and not is_from_group)):
            return known
        logging.getLogger("shardfeed").info("rank %d of %d, from %s", *found)
        self._found = found
        return found

    def _find(self) -> Placement:
        if self._rank is not None and self._world_size is not None:
            return Placement(self._rank, self._world_size, _ARGUMENTS)
        rank, world_size, source = _from_framework() or _from_launcher(self._rank, self._world_size)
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


def _from_framework() -> Placement | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return Placement(distributed.get_rank(), distributed.get_world_size(), _TORCH)
    # Asking JAX itself would start its devices, after which it can't be given other processes.
    jax = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is not None and bridge.backends_are_initialized() and bridge.process_count() > 1:
        return Placement(bridge.process_index(), bridge.process_count(), _JAX)
    if jax is not None and jax.client is not None:
        return Placement(jax.process_id, jax.num_processes, _JAX)
    return None


def _from_launcher(rank: int | None, world_size: int | None) -> Placement:
    # Until `fit`, the first of Lightning's processes takes itself for the only one. The others must count as it does.
    has_lightning = any(name in sys.modules for name in ("lightning", "pytorch_lightning", "lightning_fabric"))
    awaits_fit = has_lightning and {"NODE_RANK", "WORLD_SIZE"} <= os.environ.keys() and "RANK" not in os.environ
    with suppress(*[InvalidArgumentError] if awaits_fit else []):
        found = _from_variables(rank, world_size, frozenset(os.environ.items()))
        if not (awaits_fit and found.source.startswith("NODE_RANK")):
            return found
    return Placement(0, 1, _NOWHERE)


@lru_cache(maxsize=8)
def _from_variables(rank: int | None, world_size: int | None, _variables: frozenset[tuple[str, str]]) -> Placement:
    with closing(Relay(["--task=place", *to_flags({"rank": rank, "world_size": world_size}), "default"])) as relay:
        found, size, source = json.loads(relay.answer())
    return Placement(found, size, source or _NOWHERE)
