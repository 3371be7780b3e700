"""For Hugging Face's Trainer."""

from __future__ import annotations

import copy
import json
import math
import os
import warnings
from typing import TYPE_CHECKING, Any

import torch
import transformers
from accelerate.utils import recursively_apply

from ._batch import Batch, with_facts
from ._errors import InvalidArgumentError, MismatchError, ShardfeedWarning
from ._loader import Loader
from .torch import IterableDataset

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["Trainer"]

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(
        f"shardfeed.transformers does not work with transformers {transformers.__version__}; install 5.27 or later"
    )


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A Trainer that takes a shardfeed.torch.Loader as `train_dataset`, as `eval_dataset` and in `predict`.

    It does not shard the loader again, resumes on any number of ranks without reading what it skips, and leaves
    fillers out of evaluation. The loader's batch size holds, and `data_collator` is not used. For another kind of
    Trainer, derive from this and that, in this order.
    """

    _resumed: tuple[int, int, int] | None = None  # The global step, the epoch, and the batches left in it.
    _gatherer: _Gatherer | None = None

    def get_train_dataloader(self) -> Any:
        return self._batches_of(self.train_dataset) or super().get_train_dataloader()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        chosen = self.eval_dataset if chosen is None else chosen
        _check_for_evaluation(chosen)
        return self._batches_of(chosen) or super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        _check_for_evaluation(test_dataset)
        return self._batches_of(test_dataset) or super().get_test_dataloader(test_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return (
            dataloader if isinstance(dataloader, _Batches) else super().get_resumed_dataloader(dataloader, num_batches)
        )

    def _batches_of(self, loader: Any) -> _Batches | None:
        if isinstance(loader, IterableDataset):
            raise InvalidArgumentError(
                "the Trainer would batch and shard an IterableDataset's batches again; give it a shardfeed.torch.Loader"
            )
        if not isinstance(loader, Loader):
            return None
        per_rank = self._train_batch_size * self.args.gradient_accumulation_steps
        loader._check_for_adapter(self.get_total_train_batch_size(self.args) // per_rank)
        if loader._source.tail == "uneven" and self.args.world_size > 1:
            raise InvalidArgumentError(
                'with tail="uneven" some ranks would wait for ever for the others; use "pad" or "drop"'
            )
        self._set_signature_columns_if_needed()
        return _Batches(loader, self._signature_columns if self.args.remove_unused_columns else None)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.train_dataset, Loader):
            self.state.stateful_callbacks["shardfeed"] = self.train_dataset.state_dict()
        return super()._save_checkpoint(*args, **kwargs)

    def _inner_training_loop(self, *args: Any, resume_from_checkpoint: str | None = None, **kwargs: Any) -> Any:
        if self.args.eval_strategy != "no":  # Now, and not after hours of training.
            _check_for_evaluation(self.eval_dataset)
        self._resumed = None
        if (
            resume_from_checkpoint is not None
            and isinstance(self.train_dataset, Loader)
            and not self.args.ignore_data_skip
        ):
            self._resumed = _restore(self.train_dataset, resume_from_checkpoint)
        return super()._inner_training_loop(*args, resume_from_checkpoint=resume_from_checkpoint, **kwargs)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """The base class counts as if all epochs were equally long, and had been taken on the present ranks."""
        epochs, updates_in_epoch, *others, max_steps = super().set_initial_training_values(args, dataloader)
        if self._resumed is None and not _has_uneven_epochs(self.train_dataset):
            return (epochs, updates_in_epoch, *others, max_steps)
        if self.train_dataset._source.takes_new_files and args.max_steps <= 0:
            raise InvalidArgumentError(
                "with new_files the epochs' lengths are not known ahead, so neither is the schedule; set max_steps"
            )
        step, first, left = self._resumed or (0, 0, self.train_dataset._steps_in(0))

        def updates_in(epoch: int) -> int:
            return self._updates_for(self.train_dataset._expected_steps_in(epoch, first))

        after_first = step + self._updates_for(left)
        if args.max_steps > 0:
            epochs, planned = first + 1, after_first
            while planned < max_steps:
                planned += max(1, updates_in(epochs))
                epochs += 1
        elif first < epochs:
            last = updates_in(epochs - 1)  # Which a fractional number of epochs cuts short.
            unused = epochs * last - math.ceil(args.num_train_epochs * last)
            max_steps = after_first + sum(map(updates_in, range(first + 1, epochs))) - unused
        else:
            max_steps = step
        return (epochs, updates_in_epoch, *others, max_steps)

    def _run_epoch(self, *, epoch: int, **others: Any) -> Any:
        if _has_uneven_epochs(self.train_dataset):
            batches = self.train_dataset._steps_in(epoch)
            others.update(steps_in_epoch=batches, num_update_steps_per_epoch=self._updates_for(batches))
        return super()._run_epoch(epoch=epoch, **others)

    def _updates_for(self, batches: int) -> int:
        return math.ceil(batches / int(self.args.gradient_accumulation_steps))

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        position = super()._init_training_state(*args, **kwargs)
        if self._resumed is None:
            return position
        _, epoch, left = self._resumed
        done = self.train_dataset._steps_in(epoch) - left
        return epoch, done - done % self.args.gradient_accumulation_steps

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, _Batches):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        # A copy, since the same loader may be in the middle of training.
        dataloader = _Batches(copy.copy(dataloader.loader), dataloader.wanted)
        dataloader.set_epoch(0)
        self.gather_function = self._gatherer = _Gatherer(self.accelerator)
        self.accelerator.gradient_state._add_dataloader(dataloader)  # For batch_eval_metrics to know the last batch.
        try:
            return super().evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self.accelerator.gradient_state._remove_dataloader(dataloader)
            self.gather_function, self._gatherer = self.accelerator.gather_for_metrics, None
            dataloader.loader.close()

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._gatherer is None:
            return super().prediction_step(model, inputs, *args, **kwargs)
        # A rank that has only fillers still runs the model, which may hold collectives.
        size, kept = len(inputs.ids), max(inputs.valid, 1)
        cut = {name: value[:kept] if _has_rows(value, size) else value for name, value in inputs.items()}
        loss, *others = super().prediction_step(model, cut, *args, **kwargs)
        self._gatherer.begin_step(size, inputs.valid, has_loss=loss is not None)
        return (loss, *others)


def _is_by_spans(loader: Any) -> bool:
    return isinstance(loader, Loader) and loader._source.is_by_spans


def _has_uneven_epochs(loader: Any) -> bool:
    return isinstance(loader, Loader) and loader._source.has_uneven_epochs


def _check_for_evaluation(loaders: Any) -> None:
    if any(map(_is_by_spans, loaders.values() if isinstance(loaders, dict) else [loaders])):
        raise InvalidArgumentError(
            "the Trainer evaluates a row for each sample, in equal batches, which max_tokens and pack do not give; "
            "evaluate with a loader that has batch_size alone"
        )


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else isinstance(value, torch.Tensor) and value.shape[:1] == (rows,)
    )


def _restore(loader: Loader, checkpoint: str) -> tuple[int, int, int]:
    with open(os.path.join(checkpoint, "trainer_state.json"), encoding="utf-8") as file:
        state = json.load(file)
    if "shardfeed" not in state["stateful_callbacks"]:
        raise MismatchError(
            f"{checkpoint}: it has no shardfeed loader's state; set ignore_data_skip=True to start its epoch afresh"
        )
    loader.load_state_dict(state["stateful_callbacks"]["shardfeed"])
    epoch, left = loader._steps_left()
    step = state["global_step"]
    return (step, epoch, left) if left else (step, epoch + 1, loader._steps_in(epoch + 1))


class _Batches:
    """A loader as the Trainer expects one, with the fields that the model takes."""

    remainder = -1  # Tells Accelerate to cut nothing.

    def __init__(self, loader: Loader, wanted: list[str] | None) -> None:
        self.loader, self.dataset, self.set_epoch, self.wanted = loader, loader.dataset, loader.set_epoch, wanted
        self.end_of_dataloader = False

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            if not isinstance(batch, Batch):
                raise TypeError(
                    f"the transform returned a {type(batch).__name__}; have it return a mapping for the Trainer"
                )
            self.end_of_dataloader = batch.step + 1 == batch.steps_in_epoch
            yield with_facts(self._arguments(dict(batch)), batch._facts)

    def _arguments(self, fields: dict[str, Any]) -> dict[str, Any]:
        for ours, theirs in (("label", "labels"), ("input_ids_mask", "attention_mask")):
            if ours in fields and theirs not in fields and (ours == "label" or ours not in (self.wanted or ())):
                fields[theirs] = fields.pop(ours)
        if self.wanted is None:
            return fields
        if "input_ids_lengths" in fields and "attention_mask" in set(self.wanted) - set(fields):
            text = 'input_ids is padded, but the model gets no attention_mask; give the loader mask=["input_ids"]'
            warnings.warn(text, ShardfeedWarning, stacklevel=1)
        return {name: value for name, value in fields.items() if name in self.wanted}


class _Gatherer:
    """Gathers one step's rows from all ranks, in the loader's order and without fillers."""

    def __init__(self, accelerator: Any) -> None:
        self._accelerator = accelerator

    def begin_step(self, size: int, valid: int, has_loss: bool) -> None:
        self._size, self._loss_is_next = size, has_loss
        self._is_valid = self._interleave((torch.arange(size) < valid).to(self._accelerator.device, torch.int32)).bool()

    def __call__(self, data: Any) -> Any:
        if self._loss_is_next:  # It is the batch's mean, repeated for the Trainer's idea of the batch size.
            self._loss_is_next = False
            data = data[:1].expand(self._size)
        return recursively_apply(self._gather, data)

    def _gather(self, rows: torch.Tensor) -> torch.Tensor:
        if rows.dim() == 0 or len(rows) > self._size:
            gathered: torch.Tensor = self._accelerator.gather(rows)  # It is not by sample.
            return gathered
        padded = torch.cat([rows, rows.new_zeros(self._size - len(rows), *rows.shape[1:])])
        return self._interleave(padded)[self._is_valid]

    def _interleave(self, rows: torch.Tensor) -> torch.Tensor:
        gathered: torch.Tensor = self._accelerator.gather(rows.contiguous())
        return gathered.reshape(-1, self._size, *rows.shape[1:]).transpose(0, 1).flatten(0, 1)
