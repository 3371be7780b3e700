"""Views of the shared memory that a relay's batches lie in."""

from __future__ import annotations

import ctypes
import mmap
import os
from typing import TYPE_CHECKING, Callable

import numpy as np

from . import _fork
from ._errors import ResourceExhaustedError

if TYPE_CHECKING:
    from numpy.typing import NDArray

# The mmap module would keep a descriptor open for as long as any batch lives.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000


def _map(address: int | None, size: int, flags: int, descriptor: int) -> int:
    start: int = _libc.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)
    if start == -1:
        cause = os.strerror(ctypes.get_errno())
        raise ResourceExhaustedError(f"{size:,} bytes of shared memory can't be mapped: {cause}; raise ulimit -v")
    return start


class _Region:
    address = 0
    unpin: Callable[[], None] | None = None
    _unmap = _libc.munmap  # The module may be gone when the last region is.

    def __init__(self, descriptor: int, size: int) -> None:
        self.size = size
        self.address = _map(None, size, mmap.MAP_SHARED, descriptor)

    def __del__(self) -> None:
        if self.unpin is not None:
            self.unpin()
        if self.address:
            self._unmap(self.address, self.size)


class _Lease:
    """The base of every view of one batch, so that it ends with the last of them."""

    __slots__ = ("__array_interface__", "_number", "_slots")

    def __init__(self, slots: Slots, number: int, address: int, size: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
        self._slots, self._number = slots, number

    def __del__(self) -> None:
        self._slots.release(self._number)


class Slots(_fork.ForkAware):
    """One relay's regions, and the batches in them that are in use. Leases may end on any thread."""

    def __init__(self) -> None:
        self.released: list[int] = []  # The batches that the relay has yet to be told of.
        self.on_release: Callable[[], None] | None = None
        self.pin: Callable[[int, int], Callable[[], None] | None] | None = (
            None  # Of each new region; gives its undoing.
        )
        self._regions: dict[int, _Region] = {}
        self._held: dict[int, tuple[_Region, int, int]] = {}
        self._copies: list[tuple[_Region, int, bytes]] = []
        self._is_shared = True
        super().__init__()

    def add_region(self, number: int, descriptor: int, size: int, unused: list[int]) -> None:
        for old in unused:
            del self._regions[old]
        region = self._regions[number] = _Region(descriptor, size)
        if self.pin is not None:
            region.unpin = self.pin(region.address, size)

    def take(self, number: int, region_number: int, offset: int, size: int, most_held: int) -> NDArray[np.uint8]:
        """A batch's bytes: a view, or a copy if keeping one more slot would stall the stream."""
        with _fork.lock:
            region = self._regions[region_number]
            self._held[number] = (region, region.address + offset, size)
        view = np.asarray(_Lease(self, number, region.address + offset, size))
        return view.copy() if len(self._held) > most_held else view

    def release(self, number: int) -> None:
        del self._held[number]
        self.released.append(number)
        if (on_release := self.on_release) is not None:
            on_release()

    def close(self) -> None:
        """A region stays mapped while a batch in it is in use."""
        self.on_release = None
        self._regions.clear()

    # The parent may give a slot back at any time after a fork, so the child gets private copies at the same addresses.
    def _before_fork(self) -> None:
        if self._is_shared:
            held = self._held.copy().values()
            self._copies = [
                (region, start, bytes((ctypes.c_char * size).from_address(start))) for region, start, size in held
            ]

    def _in_parent(self) -> None:
        self._copies = []

    def _in_child(self) -> None:
        for region in {region for region, _, _ in self._copies}:
            _map(region.address, region.size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED | _MAP_NORESERVE, -1)
        for _, start, data in self._copies:
            ctypes.memmove(start, data, len(data))
        self._copies = []
        self._is_shared = False
        self.close()
