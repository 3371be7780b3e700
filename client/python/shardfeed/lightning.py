"""For PyTorch Lightning, which takes a shardfeed.torch.Loader as it is and does not shard it again."""

from __future__ import annotations

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from ._errors import MismatchError
from ._loader import Loader
from ._support import check_version

# Lightning has two names, and refuses a callback from the one that the program does not use.
if (
    TYPE_CHECKING
    or "lightning.pytorch" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning") is not None)
):
    import lightning.pytorch as pl
else:
    import pytorch_lightning as pl

__all__ = ["ExactResume"]


class ExactResume(pl.Callback):  # type: ignore[misc]
    """Makes a checkpoint resume with the first sample that no optimizer step has used, on any number of ranks.

    Without it Lightning counts an epoch's batches as the old ranks did, and so ends it early or never validates; and a
    checkpoint from between two optimizer steps loses the batches whose gradients it does not hold. It also counts
    each epoch anew for a loader with max_tokens, pack or new_files, where Lightning would cut all to one length.
    """

    def __init__(self) -> None:
        check_version("lightning", pl.__version__)
        self._states: list[dict[str, Any]] = []
        self._is_restoring = False
        self._trainer: pl.Trainer | None = None
        self._noted_step = 0

    def state_dict(self) -> dict[str, Any]:
        self._note_if_stepped()  # Another callback may save before this one has seen the batch end.
        return {"states": self._states}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._states, self._is_restoring = state_dict["states"], True

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loaders = _loaders(trainer)
        if not loaders:
            raise MismatchError(
                "ExactResume finds no shardfeed.torch.Loader among the training loaders; remove the callback"
            )
        replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
        for loader in loaders:
            loader._check_for_adapter(replicas)
        is_restoring = self._is_restoring and bool(self._states)
        if is_restoring:
            if len(self._states) != len(loaders):
                raise MismatchError(
                    f"the checkpoint has {len(self._states)} loaders' states but there are {len(loaders)}; "
                    "resume with the same loaders"
                )
            for loader, state in zip(loaders, self._states):
                loader.load_state_dict(state)
                loader.set_epoch(trainer.fit_loop.epoch_progress.current.processed)
        _count_epoch(trainer, is_restoring)
        if is_restoring:
            _align(trainer, min(loaders, key=lambda loader: abs(len(loader) - trainer.num_training_batches)))
        self._is_restoring = False
        self._trainer, self._noted_step = trainer, trainer.global_step

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        _count_epoch(trainer)
        self._states = [loader.state_dict() for loader in _loaders(trainer)]

    def on_train_batch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule, *step: Any) -> None:
        self._note_if_stepped()

    def teardown(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self._trainer = None

    def _note_if_stepped(self) -> None:
        if self._trainer is not None and self._trainer.global_step != self._noted_step:
            self._noted_step = self._trainer.global_step
            self._states = [loader.state_dict() for loader in _loaders(self._trainer)]


def _loaders(trainer: pl.Trainer) -> list[Loader]:
    return [loader for loader in trainer.fit_loop._combined_loader.flattened if isinstance(loader, Loader)]


def _count_epoch(trainer: pl.Trainer, was_restored: bool = False) -> None:
    """Renews what Lightning derived from the loaders' lengths when it was given them. A state can change them."""
    loop, combined = trainer.fit_loop, trainer.fit_loop._combined_loader
    if combined._mode == "max_size_cycle" and len({*map(len, combined.flattened)}) > 1:
        raise MismatchError(
            "ExactResume can't follow a loader that Lightning restarts within an epoch; "
            'give the loaders equal lengths, or use CombinedLoader with mode "min_size" or "max_size"'
        )
    if not was_restored and not any(loader._source.has_uneven_epochs for loader in _loaders(trainer)):
        return
    limit = trainer.limit_train_batches
    combined.limits = combined._iterator.limits = [
        old if not isinstance(each, Loader) else limit if isinstance(limit, int) else int(len(each) * limit)
        for each, old in zip(combined.flattened, combined.limits)
    ]
    if loop._data_fetcher.length is None:  # Another loader has no length, so nothing is counted.
        return
    loop.max_batches = loop._data_fetcher.length = len(combined)
    if isinstance(trainer.val_check_interval, float):
        trainer.val_check_batch = max(1, int(loop.max_batches * trainer.val_check_interval))


def _align(trainer: pl.Trainer, loader: Loader) -> None:
    """Sets Lightning's count of this epoch's batches so that it runs out when the loader does."""
    loop = trainer.fit_loop.epoch_loop
    _, left = loader._steps_left()
    done = min(len(loader) - left, trainer.num_training_batches)
    progress = loop.batch_progress.current
    progress.ready = progress.started = progress.processed = done
    # It completes the batch itself if the checkpoint was written in that batch's last hook.
    progress.completed = done - getattr(loop, "restarted_on_train_batch_end", False)
    loop.batch_progress.is_last_batch = done == trainer.num_training_batches
    # A validation that was under way starts again, since its loader does.
    loop.val_loop.batch_progress.reset_on_run()
