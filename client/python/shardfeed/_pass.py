from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Callable

from ._transformer import Transformer

if TYPE_CHECKING:
    from collections.abc import Mapping

    from ._batch import Facts, Place
    from ._source import Source, Stream

    # Gives the stream for a request, and how many of its batches belong to the pass, if any do.
    Opener = Callable[[Mapping[str, Any]], tuple[Stream, int]]


def _ends(facts: Facts, with_epoch: bool) -> bool:
    return facts.place is None or facts.place.ends_stream or (with_epoch and facts.place.ends_epoch)


class Pass:
    """One pass's batches. After an exception, Ctrl-C included, or a fork, it goes on with the batch that was due.

    By default it has a stream of its own. Otherwise `on_end` gets the stream after the last batch, if it goes on.
    """

    def __init__(
        self,
        source: Source,
        request: Mapping[str, Any] | None,
        open_stream: Opener | None = None,
        on_end: Callable[[Stream], None] | None = None,
    ) -> None:
        self.last: Place | None = None
        self._source, self._request, self._open_stream, self._on_end = source, request or {}, open_stream, on_end
        self._is_over = request is None
        self._transformer: Transformer | None = None
        self._stream: Stream | None = None
        self._end_epoch = self._taken = 0

    @property
    def is_running(self) -> bool:
        return self._stream is not None

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        if self._is_over:
            raise StopIteration
        try:
            stream = self._stream
            if stream is None or not stream.relay.is_usable:
                stream = self._open()
            if self._is_over:
                raise StopIteration
            if self._transformer is None:
                item = stream.next()
                facts = item._known()
            else:
                item, facts = self._transformer.next()
        except BaseException:
            self.close()
            raise
        self.last = facts.place
        self._taken += 1
        self._is_over = _ends(facts, self._open_stream is not None)
        if self._is_over:
            self._end(stream)
        return item

    def rest(self) -> dict[str, Any] | None:
        """The request for the batches that are still due. None if there are none."""
        request = dict(self._request)
        if self.last is None and not request.get("resume") and not request.get("versions"):
            request.update({"versions": known} if (known := self._source.versions_for(request.get("epoch"))) else {})
        if self.last is not None:
            others = request.get("num_workers", 1) - 1 - request.get("worker_id", 0)
            request.update(epoch=None, resume=self.last.state, skip_steps=others, versions=None)
            if self._open_stream is None:
                request.update(epochs=self._end_epoch - self.last.epoch - self.last.ends_epoch, last_epoch=None)
                request["steps"] = request["steps"] - self._taken if request.get("steps") else None
        return None if self._is_over else request

    def close(self) -> None:
        if self._transformer is not None:
            self._transformer.close()
        if self._stream is not None:
            self._stream.close()
        self._transformer = self._stream = None

    def _end(self, stream: Stream) -> None:
        on_end = None if self.last is None or self.last.ends_stream else self._on_end
        if on_end is not None:
            self._stream = None
        self.close()
        if on_end is not None:
            on_end(stream)

    def _open(self) -> Stream:
        self.close()
        request, source = self.rest() or {}, self._source
        mover = None if source.make_mover is None else source.make_mover()
        if self._open_stream is None:
            self._stream = self._source.open(request)
            batches = self._stream.start.batches
        else:
            self._stream, batches = self._open_stream(request)
        self._is_over, self._end_epoch = batches == 0, self._stream.start.end_epoch
        if batches and (source.transform is not None or mover is not None):
            ends = partial(_ends, with_epoch=self._open_stream is not None)
            self._transformer = Transformer(self._stream, ends, source.transform, mover, source.transform_threads)
        return self._stream
