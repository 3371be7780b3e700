from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable, Dict, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray


class Place(NamedTuple):
    """Where in an order a batch lies."""

    seed: int
    epoch: int
    step: int
    steps_in_epoch: int
    state: str
    ends_stream: bool
    left_out: int = 0  # Of the epoch so far, by tokenised lengths.

    @property
    def ends_epoch(self) -> bool:
        return self.step + 1 == self.steps_in_epoch


class Facts(NamedTuple):
    ids: NDArray[np.int64]
    valid: int
    place: Place | None
    step_tokens: dict[str, int]
    first_ids: list[int]
    draws: bytes = b""


class Batch(Dict[str, Any]):
    """One rank's share of one step: a dict of fields, with the facts about it as attributes.

    Its arrays stay valid for as long as any view of them is held, and writing to them changes nothing else. One that is
    built from a plain mapping, as DDP, Lightning and Hugging Face's Trainer may do, has none of the attributes.
    """

    _facts: Facts | None = None

    def __init__(self, fields: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any) -> None:
        super().__init__(fields, **more)
        if isinstance(fields, Batch):
            self._facts = fields._facts

    @property
    def ids(self) -> NDArray[np.int64]:
        """The samples' places in the stored order."""
        return self._known().ids

    @property
    def valid(self) -> int:
        """The samples after this many are fillers, which even the ranks."""
        return self._known().valid

    @property
    def state(self) -> str:
        """Resumes after this step, on any world size and batch size. Ranks with equal steps have the same."""
        return self._place().state

    @property
    def epoch(self) -> int:
        """From 0."""
        return self._place().epoch

    @property
    def step(self) -> int:
        """Within the epoch, from 0."""
        return self._place().step

    @property
    def steps_in_epoch(self) -> int:
        """One more than the rank's last step. With max_tokens or pack, 0 until that step."""
        return self._place().steps_in_epoch

    @property
    def step_tokens(self) -> dict[str, int]:
        """With max_tokens or pack: each ragged field's tokens in this step on all ranks, but padding and fillers.

        Under "labels" are those that are learnt.
        """
        return dict(self._known().step_tokens)

    @property
    def sources(self) -> NDArray[np.intp]:
        """For each id, its dataset's place in the schema's sources. All 0 outside a mixture."""
        return np.searchsorted(self._known().first_ids[1:], self.ids, side="right")

    @property
    def seeds(self) -> NDArray[np.int64]:
        """A seed of 63 bits for each sample, from the order's seed, the epoch, the id and with weights the draw."""
        place = self._place()
        key = _mix(_mix(np.array([place.seed], np.uint64)) ^ np.uint64(place.epoch))
        if draws := self._known().draws:
            key = _mix(key ^ np.frombuffer(draws, np.uint64))
        return (_mix(key ^ _mix(self.ids.astype(np.uint64))) >> np.uint64(1)).astype(np.int64)

    def to(self, device: Any, non_blocking: bool = False) -> Batch:
        """A batch of torch tensors on that device. Text and the attributes stay as they are."""
        return self._map(lambda tensor: tensor.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> Batch:
        """A batch of torch tensors in pinned memory."""
        return self._map(lambda tensor: tensor.pin_memory())

    def copy(self) -> Batch:
        """With the same arrays and attributes."""
        return Batch(self)

    def __or__(self, other: Any) -> Batch:  # type: ignore[override]
        return with_facts({**self, **other}, self._facts)

    def _map(self, change: Callable[[Any], Any]) -> Batch:
        batch: Batch = map_tensors(self, change)
        return batch

    def _known(self) -> Facts:
        if self._facts is None:
            raise AttributeError(
                "this batch has been rebuilt from its fields, as frameworks do when they move or cast one; "
                "give the loader valid_mask=True or sample_ids=True to have those among them"
            )
        return self._facts

    def _place(self) -> Place:
        place = self._known().place
        if place is None:
            raise AttributeError(
                "this batch was fetched by index, so it has no epoch, step, state or seeds; use a loader"
            )
        return place


def with_facts(fields: Mapping[str, Any], facts: Facts | None) -> Batch:
    batch = Batch(fields)
    batch._facts = facts
    return batch


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """Changes each tensor, or array of numbers as a tensor, in nested mappings, lists and tuples."""
    import torch

    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return change(torch.from_numpy(np.require(value, requirements=["C", "W"])))
    if isinstance(value, Mapping):
        changed = {key: map_tensors(item, change) for key, item in value.items()}
        return with_facts(changed, value._facts) if isinstance(value, Batch) else changed
    if isinstance(value, (list, tuple)):
        items = [map_tensors(item, change) for item in value]
        return getattr(value, "_make", type(value))(items)  # The first is a named tuple's.
    return change(value) if isinstance(value, torch.Tensor) else value


def _mix(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. Runs are repeated by these seeds, so it must never change."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> np.uint64(31))
