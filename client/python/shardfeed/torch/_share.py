from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .._batch import Batch
from .._errors import MismatchError
from .._pass import Pass

if TYPE_CHECKING:
    from collections.abc import Mapping

    from .._source import Source
    from ._board import Board


class Share(Iterator[Batch]):
    """One worker's part of a pass, which starts at the first `next`. Its state is for StatefulDataLoader."""

    def __init__(
        self, source: Source, board: Board, worker: int, workers: int, request: Callable[[int], dict[str, Any] | None]
    ) -> None:
        self._source, self._board, self._request = source, board, request
        self._worker, self._workers = worker, workers
        self._started: Pass | None = None
        self._place: list[Any] | None = None  # Before the first batch: the epoch, and any step that was restored.

    def __next__(self) -> Batch:
        batch: Batch = next(self._pass())
        return batch

    def state_dict(self) -> dict[str, Any]:
        running = self._pass()
        place = self._place if running.last is None else [running.last.epoch, running.last.step]
        return {"rest": json.dumps(running.rest()), "step": self._step(), "place": place}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        # Each worker goes on from its own last step, and those fit together only if steps stay as large.
        if state_dict["step"] != self._step():
            raise MismatchError(
                "a StatefulDataLoader resumes only with the same world size and batch size; "
                "give the dataset's load_state_dict the last batch's state instead"
            )
        rest, place, picked = json.loads(state_dict["rest"]), state_dict.get("place"), self._board.picked_epoch()
        if place is not None and picked is not None and picked > place[0]:
            self._begin(self._turn_after(rest, *place))
        else:
            self._started, self._place = Pass(self._source, rest), place

    def _turn_after(self, rest: Mapping[str, Any] | None, epoch: int, step: int | None) -> int:
        """The DataLoader goes on with the worker after the one that ended the epoch, so that one is now the first."""
        start = None if rest is None else self._source.probe({**rest, "count_steps": True})
        turn = 0 if rest is None else int(rest["skip_steps"] + rest["worker_id"])
        if start is not None and turn < start.steps_in_first_epoch:
            raise MismatchError(
                f"set_epoch has picked a later epoch, but the StatefulDataLoader's state has steps of epoch {epoch} "
                "left; finish that one first, or save the state after the loop or with snapshot_every_n_steps=1"
            )
        if step is not None:
            return (step - self._source.steps_per_epoch(self._board.bookmark().at_start_of(epoch))) % self._workers
        return self._worker if start is None else (turn - start.steps_in_first_epoch) % self._workers

    def _step(self) -> list[int | None]:
        return [self._source.placer.get().world_size, self._source.batch_size]

    def _begin(self, turn: int) -> Pass:
        self._started = Pass(self._source, self._request(turn))
        self._place = [self._board.bookmark().epoch, None]
        return self._started

    def _pass(self) -> Pass:
        return self._begin(self._worker) if self._started is None else self._started
