"""The calls of CUDA's driver that torch has no form of. Unlike the runtime's, one that fails leaves no error behind."""

from __future__ import annotations

import ctypes
import os
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Callable

import torch

from .._errors import Error

if TYPE_CHECKING:
    from collections.abc import Iterator

_NON_BLOCKING = 1
_RELAXED = 2


class Gpu:
    """One device, for as long as the process lives. Any threads may use it."""

    def __init__(self, index: int) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context, device, stream = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_void_p()
        self._process = os.getpid()
        self._call("cuDeviceGet", ctypes.byref(device), index)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), device)
        with self.beside_captures():
            self._call("cuStreamCreate", ctypes.byref(stream), _NON_BLOCKING)
        # torch deals out the same 32 streams again and again, so one of those may be the one that captures a graph.
        self.side = torch.cuda.ExternalStream(stream.value, index)  # type: ignore[no-untyped-call]

    @contextmanager
    def beside_captures(self) -> Iterator[None]:
        """Makes the device current, and lets the thread allocate and wait without spoiling a graph's capture."""
        mode = ctypes.c_int(_RELAXED)
        self._driver.cuCtxPushCurrent_v2(self._context)
        self._driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        try:
            yield
        finally:
            self._driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
            self._driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def pin(self, address: int, size: int) -> Callable[[], None] | None:
        """Returns what undoes it, or None where the driver can't pin shared memory."""
        start = ctypes.c_void_p(address)

        def unpin() -> None:
            if os.getpid() == self._process:
                with self.beside_captures():
                    self._driver.cuMemHostUnregister(start)

        with self.beside_captures():
            return None if self._driver.cuMemHostRegister_v2(start, ctypes.c_size_t(size), 0) else unpin

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self._driver, name)(*arguments):
            raise Error(f"CUDA's {name} failed with error {code}; check nvidia-smi for the GPU's state and free memory")


@lru_cache(maxsize=None)
def gpu(index: int) -> Gpu:
    return Gpu(index)
