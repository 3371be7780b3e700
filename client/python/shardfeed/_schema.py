from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Field:
    """What a batch holds under one name."""

    dtype: str
    """By numpy's name, or "str" or "bytes"."""
    shape: tuple[int | None, ...]
    """Of one sample. A ragged dimension is None."""
    attributes: dict[str, Any]
    """Of the field's first array: a scalar is a number or a string, and any other is an array."""


@dataclass(frozen=True)
class Schema:
    """What a view of a dataset holds."""

    samples: int
    """In the view, whatever range of them is asked for."""
    fields: dict[str, Field]
    subsets: tuple[str, ...]
    attributes: dict[str, Any]
    """Of the first file."""
    sources: dict[str, int]
    """A mixture's datasets, in order. A sample's id is the number here plus its id in its dataset."""


def parse_schema(text: bytes) -> Schema:
    """From Protobuf's JSON, which leaves out what is empty and writes 64-bit numbers as strings."""
    message = json.loads(text)
    fields = {
        field["name"]: Field(
            field["dtype"],
            tuple(None if size < 0 else size for size in map(int, field.get("shape", ()))),
            _attributes(field),
        )
        for field in message.get("fields", ())
    }
    sources = {source["name"]: int(source["first_id"]) for source in message.get("sources", ())}
    return Schema(int(message["samples"]), fields, tuple(message.get("subsets", ())), _attributes(message), sources)


def _attributes(owner: dict[str, Any]) -> dict[str, Any]:
    return {attribute.get("name", ""): _value(attribute) for attribute in owner.get("attributes", ())}


def _value(attribute: dict[str, Any]) -> Any:
    shape = [int(size) for size in attribute.get("shape", ())]
    if "strings" in attribute:
        values = np.array(attribute["strings"], object)
    elif "integers" in attribute:
        values = np.array([int(number) for number in attribute["integers"]], np.int64)
    else:
        values = np.array([float(number) for number in attribute.get("floats", ())])
        if values.size and values.size == 2 * np.prod(shape, dtype=int):
            values = values.view(np.complex128)
    if shape:
        return values.reshape(shape)
    return values.item() if values.size else None
