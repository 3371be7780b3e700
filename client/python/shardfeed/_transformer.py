from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Callable, ContextManager

from ._batch import Batch, Facts, with_facts

if TYPE_CHECKING:
    from ._memory import Slots
    from ._source import Stream


class Mover:
    """One pass's copies to devices. `start` runs on any thread, within `working`, and the rest on the trainer's."""

    def read_straight_from(self, slots: Slots) -> None:
        """Called only if nobody else sees the batches, since another's copy could outlast a slot."""

    def working(self) -> ContextManager[None]:
        return nullcontext()

    def start(self, item: Any) -> Any:
        return item

    def finish(self, started: Any) -> Any:
        return started


class Transformer:
    """Transforms and moves a stream's batches in the background, until one `ends` that, and hands them out in order."""

    def __init__(
        self,
        stream: Stream,
        ends: Callable[[Facts], bool],
        function: Callable[[Batch], Any] | None,
        mover: Mover | None,
        threads: int,
    ) -> None:
        def prepare(batch: Batch) -> Any:
            item = batch if function is None else _transform(function, batch)
            return item if mover is None else mover.start(item)

        def run() -> None:
            with nullcontext() if mover is None else mover.working():
                work.run()

        if mover is not None and function is None:
            mover.read_straight_from(stream.relay.slots)
        self._mover = mover
        self._work = work = _Work(stream, ends, prepare, ahead=threads + 1)
        self._pool = [threading.Thread(target=run, name="shardfeed-transform", daemon=True) for _ in range(threads)]
        for thread in self._pool:
            thread.start()
        self.close = weakref.finalize(self, work.stop, self._pool)

    def next(self) -> tuple[Any, Facts]:
        item, facts = self._work.next_result()
        return item if self._mover is None else self._mover.finish(item), facts


def _transform(function: Callable[[Batch], Any], batch: Batch) -> Any:
    try:
        result = function(batch)
    except StopIteration as error:
        raise RuntimeError("the transform raised StopIteration, which would end the epoch early") from error
    if result is None:
        raise TypeError("the transform returned None; have it return the batch")
    return with_facts(result, batch._facts) if isinstance(result, Mapping) else result


class _Work:
    """What the threads share. They do not refer to the transformer, so dropping that stops them."""

    def __init__(
        self, stream: Stream, ends: Callable[[Facts], bool], function: Callable[[Batch], Any], ahead: int
    ) -> None:
        self._stream, self._ends, self._function, self._ahead = stream, ends, function, ahead
        self._count: int | None = None  # Once the last has been read.
        self._reading = threading.Lock()
        self._changed = threading.Condition()
        self._results: dict[int, tuple[Any, Facts] | BaseException] = {}
        self._read = self._taken = 0
        self._is_stopped = False

    def run(self) -> None:
        while self._do_one():
            pass

    def next_result(self) -> tuple[Any, Facts]:
        with self._changed:
            self._changed.wait_for(lambda: self._taken in self._results)
            result = self._results.pop(self._taken)
            if not isinstance(result, BaseException):
                self._taken += 1
                self._changed.notify_all()
                return result
        try:
            raise result
        finally:
            del result  # Or the traceback would keep the loader alive through this frame.

    def stop(self, threads: list[threading.Thread]) -> None:
        if not self._stream.relay.is_usable and not any(thread.is_alive() for thread in threads):
            return  # In a forked child, where the locks may be held for ever.
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()
        if self._taken != self._count:
            self._stream.relay.interrupt()
        if threading.current_thread() not in threads:
            for thread in threads:
                thread.join()
            self._results.clear()  # An error's traceback leads back here, and that cycle would keep the stream open.

    def _do_one(self) -> bool:
        outcome: tuple[Any, Facts] | BaseException
        with self._reading:
            with self._changed:
                self._changed.wait_for(lambda: self._is_stopped or self._read < self._taken + self._ahead)
                if self._is_stopped or self._read == self._count:
                    return False
                number = self._read
                self._read += 1
            try:
                batch = self._stream.next()
            except BaseException as error:
                return self._publish(number, error)
            if self._ends(batch._known()):
                self._count = number + 1
        try:
            outcome = self._function(batch), batch._known()
        except BaseException as error:
            return self._publish(number, error)
        del batch
        return self._publish(number, outcome)

    def _publish(self, number: int, outcome: tuple[Any, Facts] | BaseException) -> bool:
        with self._changed:
            self._results[number] = outcome
            self._is_stopped |= isinstance(outcome, BaseException)
            self._changed.notify_all()
        return True
