"""Views of the shared memory that a relay's batches lie in."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Callable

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
_BYTE = np.dtype(np.uint8)

# With no more slots than this to hold, each goes back as soon as it is let go.
_FEW_HELD = 2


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


def _bytes_of(region: _Region, slots: Slots | None = None) -> ctypes.Array[ctypes.c_uint8]:
    """They keep it mapped, and keep the slots that look after them in a fork."""
    view = (ctypes.c_uint8 * region.size).from_address(region.address)
    view.region, view.slots = region, slots  # type: ignore[attr-defined]
    return view


def map_number(descriptor: int) -> memoryview:
    """One number of 64 bits that another process reads."""
    return memoryview(_bytes_of(_Region(descriptor, 8))).cast("B").cast("Q")


class _Lease(weakref.ref):  # type: ignore[type-arg]
    """Refers to a batch's bytes. They are the base of every view of it, and so end with the last of those."""

    __slots__ = ("number",)
    number: int


class Slots(_fork.ForkAware):
    """One relay's regions, and the batches in them that are in use. Leases may end on any thread."""

    def __init__(self) -> None:
        # Called when a batch is let go whose slot is needed at once.
        self.on_release: Callable[[], None] | None = None
        # Called for each new region. It gives its undoing.
        self.pin: Callable[[int, int], Callable[[], None] | None] | None = None
        self._regions: dict[int, Any] = {}  # Their bytes.
        self._leases: dict[int, _Lease] = {}
        self._ended: list[_Lease] = []
        self._copies: list[tuple[_Region, int, bytes]] = []
        self._is_shared = True
        super().__init__()

    def add_region(self, number: int, descriptor: int, size: int, unused: list[int]) -> None:
        for old in unused:
            del self._regions[old]
        region = _Region(descriptor, size)
        self._regions[number] = _bytes_of(region, self)
        if self.pin is not None:
            region.unpin = self.pin(region.address, size)

    def count_held(self) -> int:
        return len(self._leases) - len(self._ended)

    def take(self, number: int, region: int, offset: int, size: int, most_held: int) -> NDArray[np.uint8]:
        """A batch's bytes: a view, or a copy if keeping one more slot would stall the stream."""
        is_copied = self.count_held() >= most_held
        is_urgent = is_copied or most_held <= _FEW_HELD
        with _fork.lock:
            view: NDArray[np.uint8] = np.ndarray(size, _BYTE, self._regions[region], offset)
            lease = self._leases[number] = _Lease(view, self._end_at_once if is_urgent else self._ended.append)
        lease.number = number
        return view.copy() if is_copied else view

    def take_ended(self) -> list[int]:
        """The batches that have been let go since the last call."""
        numbers = []
        with suppress(IndexError):  # Another thread may be taking them too.
            while self._ended:
                numbers.append(self._leases.pop(self._ended.pop().number).number)
        return numbers

    def close(self) -> None:
        """A region stays mapped while a batch in it is in use."""
        self.on_release = None
        self._regions.clear()

    def _end_at_once(self, lease: _Lease) -> None:
        self._ended.append(lease)
        if (on_release := self.on_release) is not None:
            on_release()

    # The parent may give a slot back at any time after a fork, so the child gets private copies at the same addresses.
    def _before_fork(self) -> None:
        if self._is_shared:
            views = [lease() for lease in self._leases.copy().values()]
            self._copies = [(view.base.region, view.ctypes.data, view.tobytes()) for view in views if view is not None]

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
