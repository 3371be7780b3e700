"""For Hugging Face's Accelerate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import accelerate
import torch
from accelerate.utils import gather_object, recursively_apply

from ._gatherer import Gatherer, StepFollower
from ._loader import Loader
from ._support import check_version

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["Accelerator"]


class Accelerator(accelerate.Accelerator):  # type: ignore[misc]
    """An Accelerator whose `prepare` takes a shardfeed.torch.Loader as it takes a DataLoader, but does not shard it.

    Its batches come on the device, `save_state` and `load_state` keep its position, `accumulate` steps at an epoch's
    end, and `gather_for_metrics` leaves out fillers.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        check_version("accelerate", accelerate.__version__)
        super().__init__(*args, **kwargs)

    def prepare(self, *args: Any, device_placement: list[bool] | None = None) -> Any:
        """As Accelerate's, but a shardfeed Loader is not sharded again."""
        placements = [self.device_placement] * len(args) if device_placement is None else device_placement
        taken = [self._take(each, moves) if isinstance(each, Loader) else each for each, moves in zip(args, placements)]
        return super().prepare(*taken, *args[len(taken) :], device_placement=device_placement)

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """As Accelerate's, but it leaves out a shardfeed batch's fillers."""
        loader = self.gradient_state.active_dataloader
        if not isinstance(loader, _Prepared):
            return super().gather_for_metrics(input_data, use_gather_object)
        rows, valid = loader.rows
        if not use_gather_object and _holds_only_tensors(input_data):
            gatherer = Gatherer(self)
            gatherer.begin_step(rows, valid, has_loss=False)

            def gather(tensor: torch.Tensor) -> Any:
                is_by_sample = torch.tensor([int(tensor.shape[:1] in ((rows,), (valid,)))], device=self.device)
                return gatherer(tensor) if self.gather(is_by_sample).all() else self.gather(tensor)

            return recursively_apply(gather, input_data)
        if isinstance(input_data, Mapping):
            return super().gather_for_metrics(input_data, use_gather_object)
        own = list(input_data[:valid] if len(input_data) == rows else input_data)
        return [each for _, each in sorted(gather_object(list(enumerate(own))), key=lambda pair: pair[0])]

    def _take(self, loader: Loader, moves: bool) -> _Prepared:
        config = getattr(self, "parallelism_config", None)
        loader._check_for_adapter(
            self.num_processes // getattr(config, "non_data_parallel_size", 1), self.num_processes
        )
        self.register_for_checkpointing(loader)
        return _Prepared(loader, self.device if moves else None, self.gradient_state)


def _holds_only_tensors(data: Any) -> bool:
    try:
        recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        return False
    return True


class _Prepared(StepFollower):
    remainder = -1

    def __init__(self, loader: Loader, device: Any, gradient_state: Any) -> None:
        self._loader, self._device, self._gradient_state = loader, device, gradient_state

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        self.end_of_dataloader = False
        self._gradient_state._add_dataloader(self)
        try:
            for batch in self._follow(self._loader, "Accelerate"):
                yield batch if self._device is None else batch.to(self._device)
        finally:
            self._gradient_state._remove_dataloader(self)
