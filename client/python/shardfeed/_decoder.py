"""From a batch's bytes to its fields."""

from __future__ import annotations

import json
import math
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

import numpy as np

from ._batch import Batch, Facts, Place
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._relay import RawBatch

    Convert = Callable[[NDArray[Any]], Any]

# numpy has no bfloat16. Its bits come in a record, so that they are not taken for integers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_OBJECT, _INT64 = np.dtype(object), np.dtype(np.int64)
_NOT_NUMPYS = {"str": _OBJECT, "bytes": _OBJECT, "bfloat16": BFLOAT16}

# A batch's numbers start with so many of its own. Each tensor then has an offset, the step's tokens and a shape.
_COUNTS = 8


def _leave_as_it_is(dtype: np.dtype[Any]) -> None:
    return None


def _never() -> bool:
    return False


class Framework(NamedTuple):
    """Whose arrays a batch holds. By default they are numpy's."""

    converter: Callable[[np.dtype[Any]], Convert | None] = _leave_as_it_is
    # Whether an array that is made now would not do for a later step.
    is_in_special_mode: Callable[[], bool] = _never


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    is_text: bool
    offset: int  # The places of these two among a batch's numbers.
    shape: slice
    convert: Convert | None


class _Layout(NamedTuple):
    """What a stream's batches have in common."""

    numbers: struct.Struct
    fields: list[_Field]
    step_tokens: dict[str, int]  # Their places.
    first_ids: list[int]
    has_blobs: bool


@lru_cache(maxsize=256)
def _parse(text: bytes, framework: Framework) -> _Layout:
    tensors, first_ids = json.loads(text)
    fields, step_tokens, place = [], {}, _COUNTS
    for name, type_name, rank, has_step_tokens in tensors:
        dtype = np.dtype(_NOT_NUMPYS.get(type_name, type_name))
        shape = slice(place + 2, place + 2 + rank)
        fields.append(_Field(name, dtype, type_name == "str", place, shape, framework.converter(dtype)))
        if has_step_tokens:
            step_tokens[name] = place + 1
        place = shape.stop
    has_blobs = any(field.dtype.hasobject for field in fields)
    return _Layout(struct.Struct(f"<{place}Q"), fields, step_tokens, first_ids, has_blobs)


def _blobs(data: NDArray[np.uint8], is_text: bool, shape: tuple[int, ...], offset: int) -> NDArray[np.object_]:
    count = math.prod(shape)
    ends: list[int] = np.ndarray(count, np.uint64, data, offset).tolist()
    rest = data[offset + 8 * count :].data
    parts = [rest[start:end] for start, end in zip([0, *ends], ends)]
    values = np.empty(count, object)
    values[:] = [str(part, "utf-8", "surrogateescape") if is_text else bytes(part) for part in parts]
    return values.reshape(shape)


@dataclass(frozen=True)
class Decoder:
    framework: Framework
    valid_mask: bool
    sample_ids: bool

    def __call__(self, raw: RawBatch, seed: int | None = None) -> Batch:
        """A batch with no seed has no place in an order."""
        data, text, description = raw
        head, fields, step_tokens, first_ids, _ = _parse(text, self.framework)
        numbers = head.unpack_from(description)
        batch = Batch.__new__(Batch)
        for name, dtype, is_text, offset, shape, convert in fields:
            if dtype is _OBJECT:
                values: NDArray[Any] = _blobs(data, is_text, numbers[shape], numbers[offset])
            else:
                values = np.ndarray(numbers[shape], dtype, data, numbers[offset])
            batch[name] = values if convert is None else convert(values)
        epoch, step, steps, is_last, valid, left_out, samples, draws = numbers[:_COUNTS]
        ids = np.ndarray(samples, _INT64, description, head.size)
        if self.valid_mask:
            self._add(batch, "valid_mask", np.arange(samples) < valid)
        if self.sample_ids:
            self._add(batch, "sample_ids", ids.copy())
        ids_end = head.size + 8 * samples
        state = ids_end + 8 * draws
        place = None
        if seed is not None:
            place = Place(seed, epoch, step, steps, description[state:].decode(), is_last > 0, left_out)
        tokens = {name: numbers[at] for name, at in step_tokens.items()} if step_tokens else step_tokens
        batch._facts = Facts(ids, valid, place, tokens, first_ids, bytes(description[ids_end:state]) if draws else b"")
        return batch

    def may_run_ahead(self, raw: RawBatch) -> bool:
        """Whether to decode batches like this one before they are asked for. Text gains nothing, and takes long."""
        return not _parse(raw.layout, self.framework).has_blobs and not self.framework.is_in_special_mode()

    def _add(self, batch: Batch, name: str, values: NDArray[Any]) -> None:
        if name in batch:
            raise InvalidArgumentError(f"{name}=True would replace the dataset's own field '{name}'; rename that field")
        convert = self.framework.converter(values.dtype)
        batch[name] = values if convert is None else convert(values)
