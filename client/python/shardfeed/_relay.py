"""The C++ client as a child process. client/cli/relay_link.h has the protocol."""

from __future__ import annotations

import array
import os
import socket
import struct
import subprocess
import warnings
import weakref
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from . import _fork
from ._errors import (
    Error,
    InvalidArgumentError,
    ResourceExhaustedError,
    ShardfeedWarning,
    UnavailableError,
    error_for,
    with_keywords,
)
from ._memory import Slots, map_number
from ._programs import program

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    import numpy as np
    from numpy.typing import NDArray

_REQUEST, _RETURN, _FETCH, _JSON, _NUMBERS, _MEMORY, _BATCH, _WARNING, _ERROR, _LAYOUT, _ASKS = range(1, 12)
_HEADER = struct.Struct("<2Q")
_LOAN = struct.Struct("<6Q")  # The start of a batch's message.
_ROOM_FOR_DESCRIPTOR = socket.CMSG_SPACE(4)
_CLOSE_ON_EXEC, _TRUNCATED, _NO_SIGNAL = map(int, (socket.MSG_CMSG_CLOEXEC, socket.MSG_CTRUNC, socket.MSG_NOSIGNAL))


class RawBatch(NamedTuple):
    data: NDArray[np.uint8]
    layout: bytes
    description: bytearray  # What differs from batch to batch.


class _Link(_fork.ForkAware):
    """What must be released when a relay goes, apart from the relay so that a finalizer can hold it."""

    def __init__(self) -> None:
        self.slots = Slots()
        self.descriptors: deque[int] = deque()
        self.is_inherited = False
        self.is_open = True
        with _fork.lock:
            self.socket, theirs = socket.socketpair()
            with theirs:
                for end in (self.socket, theirs):
                    end.setblocking(True)
                try:
                    # In a session of its own, so that Ctrl-C is the trainer's to handle. It ends when the socket does.
                    self.process = subprocess.Popen(
                        [program("shardfeed"), "relay"],
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        start_new_session=True,
                    )
                except BaseException:
                    self.socket.close()
                    raise
            super().__init__()

    def send(self, kind: int, body: bytes) -> None:
        # If the relay has gone, receiving says why.
        with suppress(OSError):
            self.socket.sendall(_HEADER.pack(kind, len(body)) + body, _NO_SIGNAL)

    def send_released(self) -> None:
        self.send(_RETURN, array.array("Q", self.slots.take_ended()).tobytes())

    def interrupt(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.is_open = False
        self.interrupt()
        self._let_go()
        if self.is_inherited:
            return
        # It tells the daemon how far the trainer got, which takes it three seconds at most.
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _let_go(self) -> None:
        self.slots.close()
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _in_child(self) -> None:
        self.is_open, self.is_inherited = False, True
        self.process.returncode = 0  # It is not this process's to wait for.
        self._let_go()


_relays: weakref.WeakSet[Relay] = weakref.WeakSet()


def cut_off(address: str, reason: str) -> None:
    """Keeps the relays from waiting for a daemon that will not come back."""
    with _fork.lock:
        for relay in list(_relays):
            if f"--server={address}" in relay.request and relay.is_usable:
                relay.end_reason = reason
                relay.interrupt()


class Relay:
    """One thread at a time, except for `interrupt`. After any exception, close it."""

    def __init__(self, request: Sequence[str]) -> None:
        """The request goes by the socket, since a process's arguments are short, and other users can see them."""
        for word in request:
            if "\0" in word:
                raise InvalidArgumentError(f"{word.partition('=')[0]!r} holds a null character; remove it")
        message = b"".join(os.fsencode(word) + b"\0" for word in request)
        self._link = _Link()
        self._buffer = bytearray()
        self._layout = b""
        self._most_held = self._group = 0
        self.asks = memoryview(array.array("Q", [0]))  # Count each batch here before the trainer gets or waits for it.
        self.close = weakref.finalize(self, self._link.close)
        self.interrupt = self._link.interrupt
        self.slots = self._link.slots
        self.slots.on_release = self._link.send_released
        self.request = request
        self.end_reason: str | None = None
        with _fork.lock:
            _relays.add(self)
        self._link.send(_REQUEST, message)

    @property
    def is_usable(self) -> bool:
        return self._link.is_open

    def answer(self) -> bytearray:
        """The next message that is JSON or numbers."""
        return self._receive()

    def next_batch(self) -> RawBatch:
        self._link.send_released()
        return self._batch(self._receive())

    def spare_batches(self) -> Iterator[RawBatch]:
        """The rest of the last one's group, as far as it has come and can be held without a copy."""
        buffer = self._buffer
        for _ in range(min(self._group - 1, self._most_held - self.slots.count_held())):
            kind, size = _HEADER.unpack_from(buffer) if len(buffer) >= _HEADER.size else (None, 0)
            if kind != _BATCH or len(buffer) < _HEADER.size + size:
                return
            yield self._batch(self._cut(size))

    def fetch(self, indexes: bytes) -> RawBatch:
        self._link.send_released()
        self._link.send(_FETCH, indexes)
        return self._batch(self._receive())

    def _batch(self, body: bytearray) -> RawBatch:
        number, region, offset, size, self._most_held, self._group = _LOAN.unpack_from(body)
        del body[: _LOAN.size]
        return RawBatch(self.slots.take(number, region, offset, size, self._most_held), self._layout, body)

    def _receive(self) -> bytearray:
        while True:
            self._fill(_HEADER.size)
            kind, size = _HEADER.unpack_from(self._buffer)
            self._fill(_HEADER.size + size)
            body = self._cut(size)
            if kind in (_BATCH, _JSON, _NUMBERS):
                return body
            if kind == _LAYOUT:
                self._layout = bytes(body)
            elif kind == _WARNING:
                warnings.warn(with_keywords(body.decode(errors="replace")), ShardfeedWarning, stacklevel=1)
            elif kind == _ERROR:
                raise error_for(int.from_bytes(body[:8], "little"), body[8:].decode(errors="replace"))
            else:
                self._map(kind, array.array("Q", body).tolist())

    def _cut(self, size: int) -> bytearray:
        """Takes the first message out of the buffer."""
        body = self._buffer[_HEADER.size : _HEADER.size + size]
        del self._buffer[: _HEADER.size + size]
        return body

    def _map(self, kind: int, numbers: list[int]) -> None:
        descriptor = self._link.descriptors.popleft()
        try:
            if kind == _ASKS:
                self.asks = map_number(descriptor)
            else:
                self.slots.add_region(numbers[0], descriptor, numbers[1], numbers[2:])
        finally:
            os.close(descriptor)

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            try:
                data, extras, flags, _ = self._link.socket.recvmsg(1 << 16, _ROOM_FOR_DESCRIPTOR, _CLOSE_ON_EXEC)
            except ConnectionResetError:
                raise self._gone() from None
            for _, _, descriptors in extras:
                self._link.descriptors.extend(array.array("i", descriptors))
            if flags & _TRUNCATED:
                raise ResourceExhaustedError("shared memory can't be received: too many open files; raise ulimit -n")
            if not data:
                raise self._gone()
            self._buffer += data

    def _gone(self) -> Error:
        if self.end_reason is not None:
            return UnavailableError(self.end_reason)
        with suppress(subprocess.TimeoutExpired):
            self._link.process.wait(3)
        code = self._link.process.returncode
        fate = f"was killed by signal {-code}" if code is not None and code < 0 else f"ended with code {code}"
        return Error(f"the loader's relay process {fate}; see standard error, and check for a lack of memory")
