"""Batches from a shardfeed daemon, as JAX's global arrays."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import _loader, _pytree  # noqa: F401
from ._batch import Batch, with_facts
from ._decoder import BFLOAT16
from ._errors import InvalidArgumentError, OutOfRangeError
from ._options import LoaderOptions
from ._support import check_version
from ._transformer import Mover

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Unpack

__all__ = ["Loader"]

_BY_SEGMENT = ("cu_seqlens", "segment_offsets")
_FOR_ADDED_ROWS = {"valid_mask": False, "labels": -100, "segment_ids": 0}


class Loader(_loader.Loader):
    """A shardfeed.Loader whose fields are global arrays, which are put on the devices in the background.

    The sharding's first axis splits the rows, and processes that hold the same rows are one rank. By default it is over
    all devices. `batch_size` is a rank's rows, and an epoch's last batch is filled to it, so that shapes never change.
    Text and blobs stay the rank's own numpy arrays.
    """

    def __init__(
        self, dataset: str = "default", *, sharding: NamedSharding | None = None, **options: Unpack[LoaderOptions]
    ) -> None:
        check_version("jax", jax.__version__)
        if sharding is None:
            sharding = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
        if not isinstance(sharding, NamedSharding):
            raise TypeError(f"sharding is {sharding!r}; give a jax.sharding.NamedSharding")
        for name in ("rank", "world_size", "data_parallel"):
            if options.get(name) is not None:
                raise InvalidArgumentError(f"the sharding gives the rank and the world size; leave {name} out")
        if options.get("max_tokens") is not None or options.get("tail") == "uneven":
            raise InvalidArgumentError(
                'with max_tokens or tail="uneven" the ranks\' batches differ in rows, so they make no global array; '
                "use batch_size or pack"
            )
        options["rank"], options["world_size"], parts = _place_in(sharding)
        super().__init__(dataset, **options)
        rows = self.batch_size or 0
        if rows % parts:
            raise InvalidArgumentError(
                f"batch_size is {rows}, but the sharding splits this process's rows {parts} ways; give a multiple"
            )
        own = {
            "valid_mask": options.get("valid_mask"),
            "labels": options.get("labels"),
            "segment_ids": options.get("pack"),
        }
        blanks = {name: value for name, value in _FOR_ADDED_ROWS.items() if own[name]}
        self._source.make_mover = partial(self._make_mover, self._source, sharding, blanks)

    @staticmethod
    def _make_mover(source: Any, sharding: NamedSharding, blanks: dict[str, Any]) -> Mover:
        world_size = source.placer.get().world_size
        if world_size > 1 and not source.is_packed and source.transform is None:
            for name, field in source.dataset.schema.fields.items():
                if None in field.shape:
                    raise InvalidArgumentError(
                        f"each rank would pad {name!r} to a width of its own, so they make no global array; "
                        'give pad={"length": N}, or pack'
                    )
        return _Sharder(sharding, source.batch_size, world_size, blanks, _BY_SEGMENT if source.is_packed else ())


def _place_in(sharding: NamedSharding) -> tuple[int, int, int]:
    """The rank, the world size, and into how many parts this process's rows are split."""
    by_rows = NamedSharding(sharding.mesh, PartitionSpec(*tuple(sharding.spec)[:1]))
    held: dict[int, set[int]] = {}
    for device, (rows,) in by_rows.devices_indices_map((sharding.mesh.size,)).items():
        held.setdefault(device.process_index, set()).add(rows.start or 0)
    own = held.get(jax.process_index(), set())
    ranks = sorted({tuple(sorted(parts)) for parts in held.values()})
    if any(len(parts) != len(own) for parts in ranks) or len(set().union(*ranks)) != len(ranks) * len(own):
        raise InvalidArgumentError(
            "the sharding gives the processes unequal or overlapping rows; lay out the mesh so that any two of them "
            "hold the same rows, or as many others"
        )
    return ranks.index(tuple(sorted(own))), len(ranks), len(own)


class _Sharder(Mover):
    def __init__(
        self, sharding: NamedSharding, rows: int, world_size: int, blanks: dict[str, Any], local: tuple[str, ...]
    ) -> None:
        self._sharding, self._rows, self._world_size = sharding, rows, world_size
        self._blanks, self._local = blanks, local
        # JAX's settings may be the thread's own.
        self._is_64_bit = jax.dtypes.canonicalize_dtype(np.int64) == np.int64

    def start(self, item: Any) -> Batch:
        if not isinstance(item, Batch):
            raise TypeError(f"the transform returned a {type(item).__name__}; have it return a mapping of arrays")
        fields = {name: self._place(name, np.asarray(values)) for name, values in item.items()}
        facts = item._known()
        if "segment_ids" not in self._blanks:  # Packed rows are no samples.
            draws = np.resize(np.frombuffer(facts.draws, np.uint64), self._rows).tobytes() if facts.draws else b""
            facts = facts._replace(ids=np.resize(facts.ids, self._rows), draws=draws)
        return with_facts(fields, facts)

    def _place(self, name: str, values: NDArray[Any]) -> Any:
        if name in self._local:
            return values
        if values.ndim == 0 or len(values) > self._rows:
            raise InvalidArgumentError(f"{name!r} has shape {values.shape}; give each field a row for each sample")
        if (given := len(values)) < self._rows:
            values = values[np.arange(self._rows) % given]
            if name in self._blanks:
                values[given:] = self._blanks[name]
        if values.dtype.kind in "OSU":
            return values
        if values.dtype == BFLOAT16:
            values = values.view(jax.numpy.bfloat16)
        elif values.dtype.kind in "iu" and values.itemsize == 8 and not self._is_64_bit:
            values, wide = values.astype(f"{values.dtype.kind}4"), values
            if not np.array_equal(values, wide):
                raise OutOfRangeError(f"{name!r} has values that JAX would cut to 32 bits; set jax_enable_x64")
        sharding = NamedSharding(self._sharding.mesh, PartitionSpec(*tuple(self._sharding.spec)[: values.ndim]))
        shape = (self._rows * self._world_size, *values.shape[1:])
        return jax.make_array_from_process_local_data(sharding, values, shape)
