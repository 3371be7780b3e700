"""Copies batches to a device in the background."""

from __future__ import annotations

from typing import Any

import torch

from .._batch import map_tensors
from .._errors import InvalidArgumentError


class Mover:
    """One pass's copies. It is made, and `finish` is called, on the trainer's thread; `start` on any."""

    def __init__(self, name: str) -> None:
        try:
            self._device = torch.device(name)
        except RuntimeError as error:
            raise InvalidArgumentError(f"device is {name!r}; give one such as 'cuda' or 'cuda:1'") from error
        self._side: Any = None
        if self._device.type != "cuda":
            return
        visible = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (self._device.index or 0) >= visible:
            raise InvalidArgumentError(
                f"device is {name!r}, but torch finds {visible} GPUs; "
                "check nvidia-smi and CUDA_VISIBLE_DEVICES, or leave it out"
            )
        if self._device.index is None:  # Each thread has a current device of its own.
            self._device = torch.device("cuda", torch.cuda.current_device())
        self._side = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]

    def start(self, item: Any) -> tuple[Any, Any]:
        """The item on the device, and the event after which it may be used."""
        if self._side is None:
            return map_tensors(item, lambda tensor: tensor.to(self._device)), None
        own = torch.cuda.current_stream(self._device)

        def move(tensor: torch.Tensor) -> torch.Tensor:
            if not tensor.is_cpu:  # The transform may still be computing it.
                self._side.wait_stream(own)
            # torch does not reuse pinned memory until the copies from it are done.
            return (tensor.pin_memory() if tensor.is_cpu else tensor).to(self._device, non_blocking=True)

        with torch.cuda.device(self._device), torch.cuda.stream(self._side):
            return map_tensors(item, move), self._side.record_event()

    def finish(self, started: tuple[Any, Any]) -> Any:
        item, copied = started
        if copied is not None:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(copied)
            # Or the memory could go to the side stream's next copy while this stream still reads it.
            map_tensors(item, lambda tensor: tensor.record_stream(stream))
        return item
