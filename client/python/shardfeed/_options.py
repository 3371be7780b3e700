"""The keywords that loaders and datasets take, and the flags of `shardfeed pull` that they stand for."""

from __future__ import annotations

import difflib
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Callable, Literal, TypedDict

import numpy as np

from ._errors import InvalidArgumentError
from ._mesh import place_in
from ._pictures import picture_flags
from ._serve import Server

if TYPE_CHECKING:
    import torch

    from ._batch import Batch


class DatasetOptions(TypedDict, total=False):
    """Which samples, from where, and in what shape. A string is taken as the flag would take it."""

    server: str | Server | None
    connect_timeout: float | None
    retry_timeout: float | None
    token: str | None
    token_file: str | os.PathLike[str] | None
    tls: bool
    tls_ca: str | os.PathLike[str] | None
    tls_cert: str | os.PathLike[str] | None
    tls_key: str | os.PathLike[str] | None
    tls_server_name: str | None
    subset: str | None
    skip_samples: int | None
    max_samples: int | None
    fields: Sequence[str] | None
    tokenize: str | Sequence[str] | Mapping[str, str] | None
    special_tokens: Sequence[str] | None
    chat: str | Sequence[str] | Mapping[str, str] | None
    labels: bool
    image: Any  # Steps as text or a torchvision Compose, or a dict of those by field.
    window: int | str | Mapping[str, int] | None
    field_window: str | Mapping[str, tuple[int, int] | str] | None
    slice: str | Mapping[str, Any] | None
    unpack: Sequence[str] | None
    normalize: str | Sequence[str] | Mapping[str, str] | None
    cast: str | Mapping[str, Any] | None
    pad: str | Mapping[str, Any] | None
    mask: Sequence[str] | None
    positions: Sequence[str] | None
    padding_idx: str | Mapping[str, int] | None
    rename: str | Mapping[str, str] | None
    sources: bool
    mix: str | Sequence[str] | Mapping[str, float] | None
    mix_by: Literal["samples", "tokens"] | None
    phase: str | Sequence[str] | Mapping[int | str, Mapping[str, float]] | None
    where: str | None
    weights: str | None
    balance: str | None
    temperature: float | None
    epoch_samples: int | None
    valid_mask: bool
    sample_ids: bool


class LoaderOptions(DatasetOptions, total=False):
    """And in what order, to whom."""

    batch_size: int
    min_length: int | None
    max_length: int | None
    max_tokens: int | None
    max_batch_size: int | None
    batch_multiple: int | None
    pack: int | None
    end_token: int | None
    overlong: Literal["error", "skip", "truncate", "split"] | None
    span_samples: int | None
    seed: int | None
    shuffle: Literal["none", "global", "block", "shard"] | bool | None
    shuffle_bytes: int | str | None
    lanes: int | None
    shuffle_files: int | None
    tail: Literal["pad", "drop", "uneven"] | None
    job: str | None
    rank: int | None
    world_size: int | None
    data_parallel: Any
    worker_id: int | None
    num_workers: int | None
    epoch: int | None
    epochs: int | None
    last_epoch: int | None
    steps: int | None
    skip_steps: int | None
    resume: str | None
    max_bad_samples: int | None
    new_files: Literal["never", "next-epoch"] | None
    on_change: Literal["refuse", "next-epoch"] | None
    transport: Literal["auto", "grpc"] | None
    transform: Callable[[Batch], Any] | None
    transform_threads: int | None
    device: str | torch.device | None


BATCHING = (
    "min_length", "max_length", "max_tokens", "max_batch_size", "batch_multiple", "pack", "end_token", "overlong",
    "span_samples",
)  # fmt: skip

_FROM_DATALOADER = {
    "drop_last": 'use tail="drop"',
    "collate_fn": "batches come collated, so use transform=",
    "pin_memory": 'use device="cuda", or transform=shardfeed.Batch.pin_memory',
    "sampler": "a loader shards and shuffles by itself, and shardfeed.torch.MapDataset serves samplers",
    "batch_sampler": "a loader makes its own batches, and shardfeed.torch.MapDataset serves samplers",
}


def count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; give a whole number")
    number = operator.index(value)
    if number < 0:
        raise InvalidArgumentError(f"{name} is {number}; give a number that is not negative")
    return number


def _of_type(kind: type | tuple[type, ...], wanted: str) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if not isinstance(value, kind):
            raise TypeError(f"{name} is {value!r}; give {wanted}")
        return value

    return check


_text = _of_type(str, "a string")
_switch = _of_type(bool, "True or False")
_mapping = _of_type(Mapping, "a dict")
_real = _of_type(numbers.Real, "a number")


def _names(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) or not hasattr(value, "__iter__"):
        raise TypeError(f"{name} is {value!r}; give a list of fields' names")
    return ",".join(_text(name, each).replace("\\", "\\\\").replace(",", "\\,").replace(" ", "\\ ") for each in value)


def _fields(name: str, value: Any) -> str:
    if names := _names(name, value):
        return names
    raise InvalidArgumentError(f"{name} is empty; name a field, or leave it out")


def _mix(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        value = [
            f"{_text(name, source)}={float(_real(f'{name}[{source!r}]', weight))!r}" for source, weight in value.items()
        ]
    if sources := _names(name, value):
        return sources
    raise InvalidArgumentError(f"{name} is empty; name its datasets, or leave it out")


def _phases(name: str, value: Any) -> list[str]:
    if not isinstance(value, Mapping):
        return [value] if isinstance(value, str) else [_text(name, each) for each in value]
    return [f"{start}:{_mix(f'{name}[{start!r}]', weights)}" for start, weights in value.items()]


def _fields_with_names(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{_text(name, field)}={_text(name, each)}" for field, each in value.items()]
    return _fields(name, value)


def _by_field(write: Callable[[str, Any], object]) -> Callable[[str, Any], list[str]]:
    def convert(name: str, value: Any) -> list[str]:
        if isinstance(value, str):
            return [value]
        return [
            f"{field}={each if isinstance(each, str) else write(f'{name}[{field!r}]', each)}"
            for field, each in _mapping(name, value).items()
        ]

    return convert


def _index(name: str, value: Any) -> str:
    """As numpy.s_ makes it."""
    if isinstance(value, tuple):
        return ",".join(_index(name, list(each) if isinstance(each, tuple) else each) for each in value)
    if isinstance(value, slice):
        parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
        return ":".join("" if part is None else _index(name, part) for part in parts)
    if value is Ellipsis:
        return "..."
    indexes = np.asarray(value)
    if indexes.dtype.kind not in "iu" or indexes.ndim > 1:
        raise TypeError(f"{name} has {value!r}; give whole numbers, slices and lists of whole numbers")
    return str(indexes.tolist())


def _bounds(name: str, value: Any) -> str:
    if isinstance(value, slice):
        return _index(name, value)
    return ":".join(str(count(name, each)) for each in _of_type((tuple, list), "(start, stop)")(name, value))


def _dtype(name: str, value: Any) -> str:
    if value is bytes or value is str:
        return str(value.__name__)
    return str(value)[len("torch.") :] if str(value).startswith("torch.") else np.dtype(value).name


def _window(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{key}={count(f'{name}[{key!r}]', each)}" for key, each in value.items())
    return value if isinstance(value, str) else str(count(name, value))


def _pad(name: str, value: Any) -> list[str]:
    """Settings for all ragged fields. One whose value is a dict is a field's own."""

    def settings(mapping: Mapping[str, Any]) -> str:
        given = [(key, each) for key, each in mapping.items() if each is not False and not isinstance(each, Mapping)]
        return ",".join(key if each is True else f"{key}={each}" for key, each in given if each is not None)

    if isinstance(value, str):
        return [value]
    own = [f"{field}:{settings(each)}" for field, each in _mapping(name, value).items() if isinstance(each, Mapping)]
    return [settings(value), *own]


def _shuffle(name: str, value: Any) -> Any:
    return ("block" if value else "none") if isinstance(value, bool) else _text(name, value)


def _server(name: str, value: Any) -> Any:
    return value.address if isinstance(value, Server) else _text(name, value)


def _path(name: str, value: Any) -> str:
    return os.path.abspath(os.path.expanduser(str(os.fspath(_of_type((str, os.PathLike), "a path")(name, value)))))


def _secret(name: str, value: Any) -> str:
    if isinstance(value, str) and "\0" not in value:
        return value
    raise TypeError(f"{name} is no plain string; give the secret as a str")


def _device(name: str, value: Any) -> str:
    return f"cuda:{value}" if isinstance(value, int) else str(value)


def _size(name: str, value: Any) -> str | int:
    return value if isinstance(value, str) else count(name, value)


def _filled(name: str, value: Any) -> Any:
    if _text(name, value):
        return value
    raise InvalidArgumentError(f"{name} is empty; give it a value, or None")


def _resume(name: str, value: Any) -> Any:
    if _text(name, value):
        return value
    raise InvalidArgumentError(f"{name} is empty; give a batch's state, or None")


_CONVERTERS: dict[str, Callable[[str, Any], Any]] = {
    "server": _server,
    **dict.fromkeys(("connect_timeout", "retry_timeout"), _of_type(numbers.Real, "a number of seconds")),
    **dict.fromkeys(("subset", "tail", "job", "transport", "tls_server_name", "overlong"), _text),
    **dict.fromkeys(("new_files", "on_change", "mix_by"), _text),
    **dict.fromkeys(("where", "weights", "balance"), _filled),
    "mix": _mix,
    "phase": _phases,
    **dict.fromkeys(("tokenize", "chat", "normalize"), _fields_with_names),
    "temperature": lambda name, value: float(_real(name, value)),
    "end_token": _of_type(numbers.Integral, "a whole number"),
    **dict.fromkeys(("token_file", "tls_ca", "tls_cert", "tls_key"), _path),
    "token": _secret,
    **dict.fromkeys(("unpack", "mask", "positions", "special_tokens"), _names),
    **dict.fromkeys(("sources", "valid_mask", "sample_ids", "tls", "labels"), _switch),
    "image": picture_flags,
    "fields": _fields,
    "window": _window,
    "field_window": _by_field(_bounds),
    "slice": _by_field(_index),
    "cast": _by_field(_dtype),
    "pad": _pad,
    "padding_idx": _by_field(_of_type(numbers.Integral, "a whole number")),
    "rename": _by_field(_text),
    "shuffle": _shuffle,
    "shuffle_bytes": _size,
    "resume": _resume,
    "device": _device,
    "data_parallel": lambda name, value: place_in(value),
    "transform": _of_type(Callable, "a function of a batch"),  # type: ignore[arg-type]
}


def check_options(owner: str, options: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Those that are set, in the form that `to_flags` takes. Any that has no converter is a count."""
    known = list(kind.__annotations__)
    for name in options:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1, 0)[0]
            way_out = _FROM_DATALOADER.get(name, f"the nearest is '{nearest}'")
            raise TypeError(f"{owner} has no keyword '{name}'; {way_out}")
    converters = {**dict.fromkeys(known, count), **_CONVERTERS}
    checked = {name: converters[name](name, value) for name, value in options.items() if value is not None}
    if "image" in checked:
        checked["image"], casts = checked["image"]
        checked["cast"] = [*casts, *checked.get("cast", [])]
    return checked


def to_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, values in options.items():
        flag = "--" + name.replace("_", "-")
        for value in values if isinstance(values, list) else [values]:
            if value is not None and value is not False and value != "":
                flags.append(flag if value is True else f"{flag}={value}")
    return flags
