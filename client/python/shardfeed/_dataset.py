from __future__ import annotations

import importlib
import json
import operator
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, ClassVar, overload

import numpy as np

from ._decoder import Decoder, Framework
from ._errors import InvalidArgumentError
from ._options import DatasetOptions, check_options, to_flags
from ._placement import Placer
from ._relay import Relay
from ._schema import Schema, parse_schema
from ._versions import Versions

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import NDArray
    from typing_extensions import Self, Unpack

    from ._batch import Batch


class Dataset:
    """A view of one of a daemon's datasets, with random access. It is picklable and thread-safe, and survives a fork.

    An index counts the view's samples from 0, in stored order. It is the sample's id unless a subset or a range is set.
    It keeps the version of the dataset that it first gets.
    """

    _framework: ClassVar[Framework] = Framework()

    def __init__(self, dataset: str = "default", **options: Unpack[DatasetOptions]) -> None:
        if not isinstance(dataset, str):
            raise TypeError(
                f"the dataset is {dataset!r}; give the name that the daemon serves it under, such as 'default'"
            )
        self.name = dataset
        self._options = check_options(type(self).__name__, options, DatasetOptions)
        if "token" in self._options and "token_file" in self._options:
            raise InvalidArgumentError("both token and token_file are set; keep one")
        self._decode = Decoder(
            self._framework, self._options.pop("valid_mask", False), self._options.pop("sample_ids", False)
        )
        self._schema: tuple[str, Schema] | None = None  # Of these versions, as the idle relays are.
        self._idle: list[Relay] = []
        # A loader puts its own in their place.
        self._versions = Versions()
        self._placer = Placer(None, None)
        self._run: dict[str, Any] = {}

    @property
    def schema(self) -> Schema:
        """Each field's type, shape and attributes."""
        versions = self._versions.get()
        if self._schema is None or self._schema[0] != (versions or ""):
            self.close()
            with closing(self._relay("describe", self._in_run(versions))) as relay:
                answer = bytes(relay.answer())
            versions = ",".join(json.loads(answer).get("versions", []))
            self._versions.keep(versions)
            self._schema = versions, parse_schema(answer)
        return self._schema[1]

    def lengths(self, field: str) -> NDArray[np.int64]:
        """By index, the size of the field's first ragged dimension. It reads no samples."""
        with closing(self._relay("lengths", {"field": field, **self._as_described()})) as relay:
            _, lengths = np.frombuffer(relay.answer(), np.int64).reshape(2, -1)
        return np.array(lengths[self._options.get("skip_samples", 0) :][: self._options.get("max_samples")])

    def __len__(self) -> int:
        rest: int = max(0, self.schema.samples - self._options.get("skip_samples", 0))
        return min(rest, int(self._options.get("max_samples", rest)))

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[np.integer[Any]]) -> Batch: ...
    def __getitem__(self, index: Any) -> dict[str, Any]:
        """One sample's fields, or for several indexes a batch."""
        if isinstance(index, slice):
            return self._fetch(np.arange(*index.indices(len(self))))
        return self._split([operator.index(index)])[0] if np.ndim(index) == 0 else self._fetch(index)

    def close(self) -> None:
        """Ends its processes, which otherwise end with it. Using it again starts others."""
        while (relay := self._take_idle()) is not None:
            relay.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_idle": []}

    def _relay(self, task: str, options: Mapping[str, Any] | None = None) -> Relay:
        if "jax.tree_util" in sys.modules:
            importlib.import_module("._pytree", __package__)
        return Relay([f"--task={task}", *to_flags({**self._options, **(options or {})}), "--", self.name])

    def _in_run(self, versions: str | None) -> dict[str, Any]:
        """Options that ask for these versions, or else for those of the run's other ranks."""
        rank, world_size = 0, 1
        with suppress(InvalidArgumentError):  # Random access needs no rank.
            rank, world_size = (0, 1) if versions else self._placer.get()[:2]
        return {**self._run, "versions": versions, "rank": rank, "world_size": world_size}

    def _as_described(self) -> dict[str, Any]:
        _ = self.schema
        return self._in_run(self._versions.get())

    def _take_idle(self) -> Relay | None:
        try:
            while not (relay := self._idle.pop()).is_usable:
                continue
        except IndexError:
            return None
        return relay

    def _fetch(self, indexes: Any) -> Batch:
        places, size = np.asarray(indexes), len(self)
        if places.ndim != 1 or places.size == 0 or places.dtype.kind not in "iu":
            raise TypeError(f"the indexes are {indexes!r}; give a list of one or more whole numbers")
        if (wrong := places[(places >= size) | (places < -size)]).size:
            raise IndexError(f"dataset '{self.name}' has no sample {wrong[0]}; give an index below {size}")
        places = places.astype(np.int64) % size + self._options.get("skip_samples", 0)
        relay = self._take_idle() or self._relay("fetch", self._as_described())
        try:
            raw = relay.fetch(places.tobytes())
        except BaseException:
            relay.close()
            raise
        self._idle.append(relay)
        return self._decode(raw)

    def _split(self, indexes: Sequence[int]) -> list[dict[str, Any]]:
        batch = self._fetch(indexes)
        if any(len(values) != len(indexes) for values in batch.values()):
            raise InvalidArgumentError(
                "a flat field can't be split into samples; leave 'flat' out of pad, or index with a list to get a batch"
            )
        return [dict(zip(batch, values)) for values in zip(*batch.values())]
