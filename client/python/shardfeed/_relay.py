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
from ._memory import Slots
from ._programs import program

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from numpy.typing import NDArray

_RETURN, _ASK, _FETCH, _JSON, _NUMBERS, _MEMORY, _BATCH, _WARNING, _ERROR, _REQUEST = range(1, 11)
_HEADER = struct.Struct("<2Q")
_BATCH_HEAD = struct.Struct("<14Q")
_ROOM_FOR_DESCRIPTOR = socket.CMSG_SPACE(4)
_CLOSE_ON_EXEC, _TRUNCATED, _NO_SIGNAL = map(int, (socket.MSG_CMSG_CLOEXEC, socket.MSG_CTRUNC, socket.MSG_NOSIGNAL))

# With no more slots than this to hold, each goes back at once, and not with the next ask.
_FEW_SLOTS = 4


class RawBatch(NamedTuple):
    data: NDArray[np.uint8]
    layout: bytes
    ids: bytearray
    valid: int
    epoch: int
    step: int
    steps_in_epoch: int
    is_last: bool
    state: str
    draws: bytes
    left_out: int


class _Link(_fork.ForkAware):
    """What must be released when a relay goes, apart from the relay so that a finalizer can hold it."""

    def __init__(self) -> None:
        self.slots = Slots()
        self.descriptors: deque[int] = deque()
        self.is_inherited = False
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

    def send_released(self, kind: int = _RETURN) -> None:
        numbers = array.array("Q")
        with suppress(IndexError):  # Another thread may be sending them too.
            while self.slots.released:
                numbers.append(self.slots.released.pop())
        self.send(kind, numbers.tobytes())

    def interrupt(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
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
        self.is_inherited = True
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
        self.close = weakref.finalize(self, self._link.close)
        self.interrupt = self._link.interrupt
        self.slots = self._link.slots
        self.request = request
        self.end_reason: str | None = None
        with _fork.lock:
            _relays.add(self)
        self._link.send(_REQUEST, message)

    @property
    def is_usable(self) -> bool:
        return self.close.alive and not self._link.is_inherited

    def answer(self) -> bytearray:
        """The next message that is JSON or numbers."""
        return self._receive()

    def next_batch(self) -> RawBatch:
        self._link.send_released(_ASK)
        return self._batch()

    def fetch(self, indexes: bytes) -> RawBatch:
        self._link.send_released()
        self._link.send(_FETCH, indexes)
        return self._batch()

    def _batch(self) -> RawBatch:
        body = self._receive()
        number, region, offset, size, most_held, epoch, step, steps, is_last, *counts = _BATCH_HEAD.unpack_from(body)
        valid, left_out, samples, draws, state_size = counts
        self.slots.on_release = self._link.send_released if most_held <= _FEW_SLOTS else None
        ids_end = _BATCH_HEAD.size + 8 * samples
        state = ids_end + 8 * draws
        layout = state + state_size
        data = self.slots.take(number, region, offset, size, most_held)
        ids = body[_BATCH_HEAD.size : ids_end]
        return RawBatch(
            data,
            bytes(body[layout:]),
            ids,
            valid,
            epoch,
            step,
            steps,
            bool(is_last),
            body[state:layout].decode(),
            bytes(body[ids_end:state]),
            left_out,
        )

    def _receive(self) -> bytearray:
        while True:
            self._fill(_HEADER.size)
            kind, size = _HEADER.unpack_from(self._buffer)
            end = _HEADER.size + size
            self._fill(end)
            body = self._buffer[_HEADER.size : end]
            del self._buffer[:end]
            if kind == _MEMORY:
                self._add_region(*array.array("Q", body))
            elif kind == _WARNING:
                warnings.warn(with_keywords(body.decode(errors="replace")), ShardfeedWarning, stacklevel=1)
            elif kind == _ERROR:
                raise error_for(int.from_bytes(body[:8], "little"), body[8:].decode(errors="replace"))
            else:
                return body

    def _add_region(self, number: int, size: int, *unused: int) -> None:
        descriptor = self._link.descriptors.popleft()
        try:
            self.slots.add_region(number, descriptor, size, list(unused))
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
