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

from ._batch import Batch, with_facts
from ._errors import InvalidArgumentError, MismatchError, ShardfeedWarning
from ._gatherer import Gatherer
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
    _evaluation: tuple[_Batches, Gatherer] | None = None

    def get_train_dataloader(self) -> Any:
        batches = self._batches_of(self.train_dataset, is_counted=not self._counts_no_epochs())
        return batches or super().get_train_dataloader()

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        chosen = self.eval_dataset if chosen is None else chosen
        return self._batches_of(chosen) or super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if _is_by_spans(test_dataset):
            raise InvalidArgumentError(
                "predict gives a row for each sample, in order, which max_tokens and pack do not keep; "
                "predict with a loader that has batch_size alone"
            )
        return self._batches_of(test_dataset) or super().get_test_dataloader(test_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        return (
            dataloader if isinstance(dataloader, _Batches) else super().get_resumed_dataloader(dataloader, num_batches)
        )

    def _batches_of(self, loader: Any, is_counted: bool = True) -> _Batches | None:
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
        return _Batches(loader, self._signature_columns if self.args.remove_unused_columns else None, is_counted)

    def _counts_no_epochs(self) -> bool:
        """Counting one may mean tokenising all of it, and with max_steps the schedule has no need to."""
        return self.args.max_steps > 0 and _has_uneven_epochs(self.train_dataset)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.train_dataset, Loader):
            self.state.stateful_callbacks["shardfeed"] = self.train_dataset.state_dict()
        return super()._save_checkpoint(*args, **kwargs)

    def _inner_training_loop(self, *args: Any, resume_from_checkpoint: str | None = None, **kwargs: Any) -> Any:
        self._resumed = None
        if (
            resume_from_checkpoint is not None
            and isinstance(self.train_dataset, Loader)
            and not self.args.ignore_data_skip
        ):
            self._resumed = _restore(self.train_dataset, resume_from_checkpoint, not self._counts_no_epochs())
        return super()._inner_training_loop(*args, resume_from_checkpoint=resume_from_checkpoint, **kwargs)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """The base class counts as if all epochs were equally long, and had been taken on the present ranks."""
        epochs, updates_in_epoch, *others, max_steps = super().set_initial_training_values(args, dataloader)
        if self._counts_no_epochs() or (self._resumed is None and not _has_uneven_epochs(self.train_dataset)):
            return (epochs, updates_in_epoch, *others, max_steps)
        if self.train_dataset._source.takes_new_files:
            raise InvalidArgumentError(
                "with new_files the epochs' lengths are not known ahead, so neither is the schedule; set max_steps"
            )
        step, first, left = self._resumed or (0, 0, self.train_dataset._steps_in(0))

        def updates_in(epoch: int) -> int:
            return self._updates_for(self.train_dataset._steps_in(epoch))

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
        if _has_uneven_epochs(self.train_dataset) and not self._counts_no_epochs():
            batches = self.train_dataset._steps_in(epoch)
            others.update(steps_in_epoch=batches, num_update_steps_per_epoch=self._updates_for(batches))
        return super()._run_epoch(epoch=epoch, **others)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        batches, items = super().get_batch_samples(*args, **kwargs)
        if not batches and self._counts_no_epochs():
            self.state.epoch = float(self.train_dataset._bookmark.epoch)
            self.control.should_epoch_stop = True
        return batches, items

    def _updates_for(self, batches: int) -> int:
        return math.ceil(batches / int(self.args.gradient_accumulation_steps))

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        position = super()._init_training_state(*args, **kwargs)
        if self._resumed is None:
            return (int(self.state.epoch or 0), 0) if self._counts_no_epochs() else position
        _, epoch, left = self._resumed
        if self._counts_no_epochs():  # Told of no step, the base class would take an empty rest for empty data.
            return epoch, self.args.gradient_accumulation_steps
        done = self.train_dataset._steps_in(epoch) - left
        return epoch, done - done % self.args.gradient_accumulation_steps

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, _Batches):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        # A copy, since the same loader may be in the middle of training.
        is_by_spans = _is_by_spans(dataloader.loader)
        dataloader = _Batches(copy.copy(dataloader.loader), dataloader.wanted, is_counted=not is_by_spans)
        dataloader.set_epoch(0)
        self.gather_function = gatherer = Gatherer(self.accelerator)
        self._evaluation = dataloader, gatherer
        averages = self.args.average_tokens_across_devices
        self.args.average_tokens_across_devices = averages and not is_by_spans  # It would count the fillers.
        self.accelerator.gradient_state._add_dataloader(dataloader)  # For batch_eval_metrics to know the last batch.
        try:
            output = super().evaluation_loop(dataloader, *args, **kwargs)
            loss = f"{kwargs.get('metric_key_prefix', 'eval')}_loss"
            if is_by_spans and loss in output.metrics:
                output.metrics[loss] = gatherer.mean_loss()
            return output
        finally:
            self.args.average_tokens_across_devices = averages
            self.accelerator.gradient_state._remove_dataloader(dataloader)
            self.gather_function, self._evaluation = self.accelerator.gather_for_metrics, None
            dataloader.loader.close()

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._evaluation is None:
            return super().prediction_step(model, inputs, *args, **kwargs)
        batches, gatherer = self._evaluation
        rows, valid = batches.rows
        if not batches.loader._source.is_packed:  # There, the rows stay whole, and labels leave the fillers out.
            # A rank that has only fillers still runs the model, which may hold collectives.
            inputs = {name: each[: max(valid, 1)] if _has_rows(each, rows) else each for name, each in inputs.items()}
        loss, *others = super().prediction_step(model, inputs, *args, **kwargs)
        gatherer.begin_step(rows, valid, has_loss=loss is not None)
        if loss is not None and valid:
            gatherer.add_loss(loss, self._loss_terms(inputs.get("labels"), valid))
        return (loss, *others)

    def _loss_terms(self, labels: Any, rows: int) -> int:
        """How many things a batch's loss is the mean of."""
        if not isinstance(labels, torch.Tensor) or labels.dim() < 2 or labels.is_floating_point():
            return rows
        return int((labels[..., 1:] if self._loss_shifts_labels else labels).ne(-100).sum())


def _is_by_spans(loader: Any) -> bool:
    return isinstance(loader, Loader) and loader._source.is_by_spans


def _has_uneven_epochs(loader: Any) -> bool:
    return isinstance(loader, Loader) and loader._source.has_uneven_epochs


def _packed_rows(batch: Batch) -> tuple[int, int]:
    if "segment_ids" in batch:
        return len(batch["segment_ids"]), int(batch["segment_ids"][:, 0].ne(0).sum())
    rows = len(next(iter(batch.values())))  # A transform has left it out.
    return rows, rows if batch.valid else 0


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else isinstance(value, torch.Tensor) and value.shape[:1] == (rows,)
    )


def _restore(loader: Loader, checkpoint: str, counts: bool) -> tuple[int, int, int]:
    with open(os.path.join(checkpoint, "trainer_state.json"), encoding="utf-8") as file:
        state = json.load(file)
    if "shardfeed" not in state["stateful_callbacks"]:
        raise MismatchError(
            f"{checkpoint}: it has no shardfeed loader's state; set ignore_data_skip=True to start its epoch afresh"
        )
    loader.load_state_dict(state["stateful_callbacks"]["shardfeed"])
    step = state["global_step"]
    if not counts:
        return step, loader._bookmark.epoch, 0
    epoch, left = loader._steps_left()
    return (step, epoch, left) if left else (step, epoch + 1, loader._steps_in(epoch + 1))


class _Batches:
    """A loader as the Trainer expects one, with the fields that the model takes."""

    remainder = -1  # Tells Accelerate to cut nothing.

    def __init__(self, loader: Loader, wanted: list[str] | None, is_counted: bool) -> None:
        self.loader, self.dataset, self.set_epoch, self.wanted = loader, loader.dataset, loader.set_epoch, wanted
        self._is_counted = is_counted
        self.end_of_dataloader = False
        self.rows = (0, 0)  # Of the last batch: all, and those that are no fillers.

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self._is_counted:
            raise TypeError("its steps are not counted")  # Which is how the Trainer is told of no length.
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            if not isinstance(batch, Batch):
                raise TypeError(
                    f"the transform returned a {type(batch).__name__}; have it return a mapping for the Trainer"
                )
            self.end_of_dataloader = batch.step + 1 == batch.steps_in_epoch
            self.rows = _packed_rows(batch) if self.loader._source.is_packed else (len(batch.ids), batch.valid)
            yield with_facts(self._arguments(dict(batch)), batch._facts)

    def _arguments(self, fields: dict[str, Any]) -> dict[str, Any]:
        for ours, theirs in (("label", "labels"), ("input_ids_mask", "attention_mask")):
            if ours in fields and theirs not in fields and (ours == "label" or ours not in (self.wanted or ())):
                fields[theirs] = fields.pop(ours)
        if self.wanted is None:
            return fields
        if "input_ids_lengths" in fields and "attention_mask" in set(self.wanted) - set(fields):
            text = "input_ids is padded, but the model gets no attention_mask; name its stored field in mask="
            warnings.warn(text, ShardfeedWarning, stacklevel=1)
        return {name: value for name, value in fields.items() if name in self.wanted}
