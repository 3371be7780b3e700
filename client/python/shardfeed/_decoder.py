"""From a batch's bytes to its fields."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from ._batch import Batch, Facts, Place
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._relay import RawBatch

# numpy has no bfloat16. Its bits come in a record, so that they are not taken for integers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_NOT_NUMPYS = {"str": "str", "bytes": "bytes", "bfloat16": BFLOAT16}


@lru_cache(maxsize=256)
def _parse(layout: bytes) -> tuple[list[tuple[str, Any, list[int], int]], dict[str, int], list[int]]:
    """The tensors, the step's tokens, and a mixture's first ids."""
    tensors, first_ids = json.loads(layout)
    places = [
        (name, _NOT_NUMPYS[dtype] if dtype in _NOT_NUMPYS else np.dtype(dtype), shape, offset)
        for name, dtype, shape, offset, _ in tensors
    ]
    return places, {name: tokens for name, _, _, _, tokens in tensors if tokens is not None}, first_ids


def _blobs(data: NDArray[np.uint8], is_text: bool, shape: list[int], offset: int) -> NDArray[np.object_]:
    count = math.prod(shape)
    ends: list[int] = np.ndarray(count, np.uint64, data, offset).tolist()
    rest = data[offset + 8 * count :].data
    parts = [rest[start:end] for start, end in zip([0, *ends], ends)]
    values = np.empty(count, object)
    values[:] = [str(part, "utf-8", "surrogateescape") if is_text else bytes(part) for part in parts]
    return values.reshape(shape)


@dataclass(frozen=True)
class Decoder:
    convert: Callable[[NDArray[Any]], Any] | None  # From numpy's arrays to a framework's.
    valid_mask: bool
    sample_ids: bool

    def __call__(self, raw: RawBatch, seed: int | None = None) -> Batch:
        """A batch with no seed has no place in an order."""
        batch, data = Batch(), raw.data
        tensors, step_tokens, first_ids = _parse(raw.layout)
        for name, dtype, shape, offset in tensors:
            if isinstance(dtype, str):
                batch[name] = _blobs(data, dtype == "str", shape, offset)
            else:
                batch[name] = np.ndarray(shape, dtype, data, offset)
        ids = np.frombuffer(raw.ids, np.int64)
        if self.valid_mask:
            _add(batch, "valid_mask", np.arange(len(ids)) < raw.valid)
        if self.sample_ids:
            _add(batch, "sample_ids", ids.copy())
        if self.convert is not None:
            for name, values in batch.items():
                batch[name] = self.convert(values)
        place = (
            None
            if seed is None
            else Place(seed, raw.epoch, raw.step, raw.steps_in_epoch, raw.state, raw.is_last, raw.left_out)
        )
        batch._facts = Facts(ids, raw.valid, place, step_tokens, first_ids, raw.draws)
        return batch


def _add(batch: Batch, name: str, values: NDArray[Any]) -> None:
    if name in batch:
        raise InvalidArgumentError(f"{name}=True would replace the dataset's own field '{name}'; rename that field")
    batch[name] = values
