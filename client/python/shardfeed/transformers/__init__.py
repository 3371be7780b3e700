"""For Hugging Face's Trainer."""

from __future__ import annotations

import copy
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Callable, Dict

import torch
import transformers

from .._errors import InvalidArgumentError, ShardfeedWarning
from .._gatherer import Gatherer
from .._loader import Loader
from .._support import check_version, is_before
from ..torch import IterableDataset
from ._batches import Batches
from ._run import Run

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["Trainer"]


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A Trainer that takes a shardfeed.torch.Loader as `train_dataset`, as `eval_dataset` and in `predict`.

    It does not shard the loader again, resumes on any number of ranks without reading what it skips, and leaves
    fillers out of evaluation. The loader's batch size holds, and `data_collator` is not used. For another kind of
    Trainer, derive from this and that, in this order.
    """

    _run: Run | None = None
    _evaluation: tuple[Batches, Gatherer] | None = None
    _pass: Iterator[Any] | None = None
    _batches_in_step = 1

    def __new__(cls, *args: Any, **kwargs: Any) -> Trainer:
        """Not __init__, whose signature some programs and kinds of Trainer look at."""
        check_version("transformers", transformers.__version__)
        trainer: Trainer = super().__new__(cls)
        return trainer

    def get_train_dataloader(self) -> Any:
        return self._batches_of(self.train_dataset, is_counted=self._run is None) or super().get_train_dataloader()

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

    def _batches_of(self, loader: Any, is_counted: bool = True) -> Batches | None:
        if isinstance(loader, IterableDataset):
            raise InvalidArgumentError(
                "the Trainer would batch and shard an IterableDataset's batches again; give it a shardfeed.torch.Loader"
            )
        if not isinstance(loader, Loader):
            return None
        processes = self.args.world_size
        loader._check_for_adapter(processes // self._size("tp") // self._size("cp") // self._size("sp"), processes)
        if loader._source.is_packed:
            self._keep_packed_samples_apart()
        self._set_signature_columns_if_needed()
        return Batches(loader, self._signature_columns if self.args.remove_unused_columns else None, is_counted)

    def _keep_packed_samples_apart(self) -> None:
        config = getattr(self.model, "config", None)
        if not isinstance(config, transformers.PretrainedConfig):
            return
        if is_before(transformers.__version__, "5.0"):  # Later Trainers do so themselves.
            config.use_cache = False
        if is_before(transformers.__version__, "4.54") and "flash" not in str(config._attn_implementation):
            text = (
                f"under transformers {transformers.__version__} the samples of a packed row attend to each other; "
                'install 4.54 or later, or load the model with attn_implementation="flash_attention_2"'
            )
            warnings.warn(text, ShardfeedWarning, stacklevel=1)

    def _size(self, parallelism: str) -> int:
        return int(getattr(self, f"get_{parallelism}_size", lambda: 1)())

    def _inner_training_loop(self, *args: Any, resume_from_checkpoint: str | None = None, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            if self._batches_of(self.train_dataset):
                run = Run(self.train_dataset, self.args, resume_from_checkpoint, self._size("sp"))
                stack.enter_context(_with(self.args, max_steps=run.max_steps, ignore_data_skip=True))
                stack.enter_context(
                    _with(self, _run=run, _pass=None, training_step=partial(self._step, self.training_step))
                )
                self.callback_handler.callbacks.insert(0, run)  # The others read what it corrects.
                stack.callback(self.remove_callback, run)
            return super()._inner_training_loop(*args, resume_from_checkpoint=resume_from_checkpoint, **kwargs)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, *args: Any, **kwargs: Any) -> Any:
        if self._run is None:
            return super().get_batch_samples(epoch_iterator, num_batches, *args, **kwargs)
        if epoch_iterator is not self._pass:
            self._pass = epoch_iterator
            self._run.begin_pass()
        wanted = self.args.gradient_accumulation_steps
        has_steps_left = self.state.global_step < self._run.max_steps
        batches = list(islice(epoch_iterator, wanted if has_steps_left else 0))
        if not batches:
            self.state.epoch = max(self.state.epoch or 0, float(self._run.next_epoch if has_steps_left else 0))
            self.control.should_epoch_stop = True
            return [], None
        batches, items = super().get_batch_samples(iter(batches), len(batches), *args, **kwargs)
        self._batches_in_step = len(batches)
        return [_Blank.like(batches[0])] * (wanted - len(batches)) + batches, items

    def _step(self, step: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, _Blank):
            return torch.zeros((), device=self.args.device)
        self.current_gradient_accumulation_steps = self._batches_in_step
        return step(model, inputs, *args, **kwargs)

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        with _with(self.args, **({} if self._run is None else self._run.own_arguments)):  # They are saved with it.
            super().save_model(*args, **kwargs)

    def log(self, logs: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if self._run is not None and self._run.samples is not None and logs.get("train_runtime"):
            logs["train_samples_per_second"] = round(self._run.samples / logs["train_runtime"], 3)
        super().log(logs, *args, **kwargs)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, Batches):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        gatherer = Gatherer(self.accelerator)
        with ExitStack() as stack:
            loader = stack.enter_context(copy.copy(dataloader.loader))  # It may be in the middle of training.
            loader.set_epoch(0)
            batches = Batches(loader, dataloader.wanted, is_counted=not _is_by_spans(loader))
            stack.enter_context(_with(self, gather_function=gatherer, _evaluation=(batches, gatherer)))
            stack.enter_context(_with(self.args, average_tokens_across_devices=False))  # It would count the fillers.
            self.accelerator.gradient_state._add_dataloader(batches)  # For batch_eval_metrics to know the last batch.
            stack.callback(self.accelerator.gradient_state._remove_dataloader, batches)
            output = super().evaluation_loop(batches, *args, **kwargs)
        if (loss := f"{kwargs.get('metric_key_prefix', 'eval')}_loss") in output.metrics:
            output.metrics[loss] = gatherer.mean_loss()
        return output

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
        return int((labels[..., 1:] if self._predicts_next_token() else labels).ne(-100).sum())

    def _predicts_next_token(self) -> bool:
        model = getattr(self.model, "get_base_model", lambda: self.model)()
        is_causal = type(model).__name__.endswith(("ForCausalLM", "LMHeadModel"))
        return getattr(self, "_loss_shifts_labels", False) or is_causal


class _Blank(Dict[str, Any]):
    """Fills an epoch's last optimizer step, which some versions would drop or run on into the next epoch."""

    @classmethod
    def like(cls, batch: Any) -> _Blank:
        return cls({name: each[:0] for name, each in batch.items() if isinstance(each, torch.Tensor) and each.dim()})


@contextmanager
def _with(owner: Any, **values: Any) -> Iterator[None]:
    """Sets attributes for a while."""
    before = {name: vars(owner)[name] for name in values if name in vars(owner)}
    vars(owner).update(values)
    try:
        yield
    finally:
        for name in values:
            vars(owner).pop(name, None)
        vars(owner).update(before)


def _is_by_spans(loader: Any) -> bool:
    return isinstance(loader, Loader) and loader._source.is_by_spans


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else isinstance(value, torch.Tensor) and value.shape[:1] == (rows,)
    )
