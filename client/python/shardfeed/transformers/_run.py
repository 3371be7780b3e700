"""One call of `train`, whose epochs and position come from the loader.

The Trainer's own count of them differs by version, and takes all epochs for equally long and all ranks for as many as
before. So it is given a number of steps, and a loader with no length, and is told of the rest through a callback.
"""

from __future__ import annotations

import json
import math
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import transformers

from .._errors import InvalidArgumentError, MismatchError

if TYPE_CHECKING:
    from .._bookmark import Bookmark
    from .._loader import Loader

_KEY = "shardfeed"


class Run(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, loader: Loader, args: Any, checkpoint: str | None, steps_in_batch: int) -> None:
        """With sequence parallelism, the Trainer makes several steps of each batch."""
        self._loader = loader
        self._batches_in_update: float = args.gradient_accumulation_steps / steps_in_batch
        self._epochs = None if args.max_steps > 0 else args.num_train_epochs
        # Counting an epoch may mean tokenising all of it, and with max_steps the schedule has no need to.
        self._counts = self._epochs is not None or not loader._source.has_uneven_epochs
        if self._counts and loader._source.takes_new_files:
            raise InvalidArgumentError(
                "with new_files the epochs' lengths are not known ahead, so neither is the schedule; set max_steps"
            )
        step = self._restore(checkpoint, args.ignore_data_skip)
        self.max_steps: int = args.max_steps if self._epochs is None else step + self._updates_left(self._epochs)
        self.own_arguments = {"max_steps": args.max_steps, "ignore_data_skip": args.ignore_data_skip}
        self.next_epoch = loader._bookmark.epoch
        self._first: Bookmark | None = replace(loader._bookmark)

    def begin_pass(self) -> None:
        """Puts the loader where it is due, whoever else has taken batches from it."""
        if self._first is not None:
            self._loader._bookmark, self._first = self._first, None
        self._loader._last = None
        self._loader.set_epoch(self.next_epoch)
        self.next_epoch += 1

    @property
    def samples(self) -> float | None:
        """In the whole run, if that goes by epochs."""
        return None if self._epochs is None else len(self._loader.dataset) * self._epochs

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_KEY] = self._loader.state_dict()
        if self._epochs is not None:
            state.num_train_epochs = math.ceil(self._epochs)
        elif self._counts:
            state.num_train_epochs = math.ceil(self.max_steps / max(1, self._updates_in(0)))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.stateful_callbacks[_KEY] = self._loader.state_dict()
        if (last := self._loader._last) is not None:
            steps = last.steps_in_epoch or (self._loader._steps_in(last.epoch) if self._counts else math.inf)
            state.epoch = last.epoch + (last.step + 1) / steps

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._epochs is not None and self.next_epoch >= self._epochs:
            control.should_training_stop = True  # Another callback may have cut epochs short.

    def _restore(self, checkpoint: str | None, starts_epoch_afresh: bool) -> int:
        """Returns the steps that have been taken."""
        if checkpoint is None:
            self._loader.set_epoch(0)
            return 0
        with open(os.path.join(checkpoint, "trainer_state.json"), encoding="utf-8") as file:
            state = json.load(file)
        if starts_epoch_afresh:
            self._loader.set_epoch(int(state["epoch"] or 0))
        elif _KEY in state.get("stateful_callbacks", ()):
            self._loader.load_state_dict(state["stateful_callbacks"][_KEY])
        else:
            raise MismatchError(
                f"{checkpoint}: it has no shardfeed loader's state; set ignore_data_skip=True to start its epoch afresh"
            )
        step: int = state["global_step"]
        return step

    def _updates_left(self, epochs: float) -> int:
        first, left = self._loader._steps_left()
        whole = math.ceil(epochs)
        if first >= whole:
            return 0
        last = self._updates_in(whole - 1)  # Which a fractional number of epochs cuts short.
        unused = whole * last - math.ceil(epochs * last)
        later = sum(map(self._updates_in, range(first + 1, whole)))
        return max(0, math.ceil(left / self._batches_in_update) + later - unused)

    def _updates_in(self, epoch: int) -> int:
        return math.ceil(self._loader._steps_in(epoch) / self._batches_in_update)
