from __future__ import annotations

import sys
import traceback
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, Iterator

import torch

from .._batch import Batch
from .._errors import InvalidArgumentError, ShardfeedWarning
from .._options import LoaderOptions, count
from .._source import Source, state_in
from ._board import Board
from ._share import Share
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
        self._first_prepared_epoch: int | None = None

    @property
    def schema(self) -> Schema:
        """Each field's type, shape and attributes."""
        return self._source.dataset.schema

    def __len__(self) -> int:
        """The rank's steps in a full epoch."""
        return self._source.steps_per_epoch(self._board.bookmark())

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch, for persistent workers too. A restored position in it is kept."""
        epoch = count("the epoch", epoch)
        if self._is_prepared():  # Accelerate counts its passes from 0, wherever the dataset starts.
            if self._first_prepared_epoch is None:
                self._first_prepared_epoch = max(0, self._board.bookmark().epoch - epoch)
            epoch += self._first_prepared_epoch
        self._board.set_epoch(epoch)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The next pass, and only that, goes on from `{"state": batch.state}`."""
        if state_in(state_dict) is not None:
            self._board.restore(self._source.restore(state_dict))

    def __iter__(self) -> Iterator[Batch]:
        self._is_prepared()
        worker = torch.utils.data.get_worker_info()
        worker_id, num_workers, name = 0, 1, None
        if worker is not None:
            self._passes_in_worker += 1
            worker_id, num_workers = worker.id, worker.num_workers
            name = f"{worker.seed - worker.id} {num_workers} {self._passes_in_worker}"
        return Share(
            self._source, self._board, worker_id, num_workers, partial(self._request, name, worker_id, num_workers)
        )

    def _is_prepared(self) -> bool:
        """Only its callers tell a dataset that Accelerate has prepared its DataLoader."""
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
        if "accelerate.data_loader" not in callers:
            return False
        if (world_size := self._source.placer.get().world_size) > 1:
            raise InvalidArgumentError(
                f"Accelerate would share out one rank's batches again, and all but 1 in {world_size} would be lost; "
                "leave this DataLoader out of prepare(), or prepare a shardfeed.torch.Loader"
            )
        return True

    def _request(self, name: str | None, worker_id: int, num_workers: int, turn: int) -> dict[str, Any] | None:
        """The worker takes the steps from `turn` on."""
        origin, repeated = self._board.join(self._source.placer.get().rank, name, worker_id)
        if repeated is not None:
            warnings.warn(
                f"epoch {repeated} is being repeated in the same order; call set_epoch on the dataset before each pass",
                ShardfeedWarning,
                stacklevel=1,
            )
        share = {**self._source.extent, "worker_id": turn, "num_workers": num_workers}
        if "steps" in share:
            share["steps"] = len(range(turn, share["steps"], num_workers))
        return origin and {**origin, **share}
