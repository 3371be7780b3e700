"""Evaluation's collectives, for Hugging Face's Trainer and Accelerate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from accelerate.utils import recursively_apply

from ._batch import Batch

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._loader import Loader


class StepFollower:
    """What Accelerate and the Gatherer ask a loader of the step under way."""

    end_of_dataloader = False
    rows = (0, 0)

    def _follow(self, loader: Loader, framework: str) -> Iterator[Batch]:
        for batch in loader:
            if not isinstance(batch, Batch):
                raise TypeError(
                    f"the transform returned a {type(batch).__name__}; have it return a mapping for {framework}"
                )
            self.end_of_dataloader = batch.step + 1 == batch.steps_in_epoch
            self.rows = _rows_of(batch, loader._source.is_packed)
            yield batch


def _rows_of(batch: Batch, is_packed: bool) -> tuple[int, int]:
    """All, and those that are no fillers."""
    if not is_packed:
        return len(batch.ids), batch.valid
    if "segment_ids" in batch:
        return len(batch["segment_ids"]), int(batch["segment_ids"][:, 0].ne(0).sum())
    rows = len(next(iter(batch.values())))  # A transform has left it out.
    return rows, rows if batch.valid else 0


class Gatherer:
    """Gathers one step's rows from all ranks, in the loader's order and without fillers. Ranks may differ in rows."""

    def __init__(self, accelerator: Any) -> None:
        self._accelerator = accelerator
        self._loss_and_weight = torch.zeros(2, dtype=torch.float64)

    def begin_step(self, rows: int, valid: int, has_loss: bool) -> None:
        device = self._accelerator.device
        self._size = int(self._accelerator.gather(torch.tensor([rows], device=device)).max())
        self._loss_is_next = has_loss
        self._is_valid = self._interleave((torch.arange(self._size) < valid).to(device, torch.int32)).bool()

    def add_loss(self, mean: torch.Tensor, weight: int) -> None:
        if weight:  # The mean of nothing is NaN.
            self._loss_and_weight += torch.tensor([float(mean) * weight, weight], dtype=torch.float64)

    def mean_loss(self) -> float:
        """Of all that was added, on all ranks."""
        gathered = self._accelerator.gather(self._loss_and_weight.to(self._accelerator.device, torch.float32))
        loss, weight = gathered.reshape(-1, 2).sum(0)
        return float(loss / weight)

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
