from __future__ import annotations

import json
import warnings
from typing import TYPE_CHECKING, Any, Callable, Iterator

import torch

from .._batch import Batch
from .._errors import InvalidArgumentError, MismatchError, ShardfeedWarning
from .._options import LoaderOptions, count
from .._pass import Pass
from .._source import Source, state_in
from ._board import Board
from ._tensors import MapDataset

if TYPE_CHECKING:
    from collections.abc import Mapping

    from typing_extensions import Unpack

    from .._schema import Schema


class IterableDataset(torch.utils.data.IterableDataset[Batch]):
    """This rank's batches, for a `DataLoader(dataset, batch_size=None)` whose workers do work of your own.

    It takes a Loader's keywords, and gives the same batches in the same order for any number of workers. Unlike a
    Loader it stays in one epoch until `set_epoch` is called.
    """

    def __init__(self, dataset: str = "default", **options: Unpack[LoaderOptions]) -> None:
        self._source = Source(type(self).__name__, MapDataset, dataset, options)
        if {"worker_id", "num_workers"} & self._source.extent.keys():
            raise InvalidArgumentError(
                "an IterableDataset learns of its workers from the DataLoader; give num_workers to that"
            )
        self._board = self._source.dataset._versions = Board()
        self._board.restore(self._source.first_bookmark())
        self._passes_in_worker = 0

    @property
    def schema(self) -> Schema:
        return self._source.dataset.schema

    def __len__(self) -> int:
        """The rank's steps in a full epoch."""
        return self._source.steps_per_epoch(self._board.bookmark())

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch, for persistent workers too. A restored position in it is kept."""
        self._board.set_epoch(count("the epoch", epoch))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The next pass, and only that, goes on from `{"state": batch.state}`."""
        if state_in(state_dict) is not None:
            self._board.restore(self._source.restore(state_dict))

    def __iter__(self) -> Iterator[Batch]:
        worker = torch.utils.data.get_worker_info()
        worker_id, num_workers, name = 0, 1, None
        if worker is not None:
            self._passes_in_worker += 1
            worker_id, num_workers = worker.id, worker.num_workers
            name = f"{worker.seed - worker.id} {num_workers} {self._passes_in_worker}"
        return _Share(self._source, lambda: self._request(name, worker_id, num_workers))

    def _request(self, name: str | None, worker_id: int, num_workers: int) -> dict[str, Any] | None:
        origin, repeated = self._board.join(self._source.placer.get().rank, name, worker_id)
        if repeated is not None:
            warnings.warn(
                f"epoch {repeated} is being repeated in the same order; call set_epoch on the dataset before each pass",
                ShardfeedWarning,
                stacklevel=1,
            )
        share = {**self._source.extent, "worker_id": worker_id, "num_workers": num_workers}
        if "steps" in share:
            share["steps"] = len(range(worker_id, share["steps"], num_workers))
        return origin and {**origin, **share}


class _Share(Iterator[Batch]):
    """One worker's part of a pass, which starts at the first `next`. Its state is for StatefulDataLoader."""

    def __init__(self, source: Source, request: Callable[[], dict[str, Any] | None]) -> None:
        self._source, self._request = source, request
        self._started: Pass | None = None

    def __next__(self) -> Batch:
        batch: Batch = next(self._pass())
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"rest": json.dumps(self._pass().rest()), "step": self._step()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        # Each worker goes on from its own last step, and those fit together only if steps stay as large.
        if state_dict["step"] != self._step():
            raise MismatchError(
                "a StatefulDataLoader resumes only with the same world size and batch size; "
                "give the dataset's load_state_dict the last batch's state instead"
            )
        self._started = Pass(self._source, json.loads(state_dict["rest"]))

    def _step(self) -> list[int | None]:
        return [self._source.placer.get().world_size, self._source.batch_size]

    def _pass(self) -> Pass:
        if self._started is None:
            self._started = Pass(self._source, self._request())
        return self._started
