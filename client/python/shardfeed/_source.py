"""What a loader's keywords ask for, and the streams that give it."""

from __future__ import annotations

import json
import os
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ._bookmark import Bookmark
from ._errors import InvalidArgumentError, MismatchError, ResourceExhaustedError
from ._options import BATCHING, DatasetOptions, LoaderOptions, check_options
from ._placement import Placer
from ._reweighting import Reweighting
from ._serve import is_private
from ._versions import Versions

if TYPE_CHECKING:
    from ._batch import Batch
    from ._dataset import Dataset
    from ._decoder import Decoder
    from ._relay import Relay
    from ._transformer import Mover


UNCOUNTED = 2**64 - 1


class Start(NamedTuple):
    """What the daemon says of a stream that it has accepted."""

    batches: int
    steps_per_epoch: int
    steps_in_first_epoch: int
    state: str
    epoch: int
    position: int
    end_epoch: int
    left_out: int
    settings: dict[str, Any]
    versions: str
    next_phase_start: int

    @classmethod
    def parse(cls, text: bytearray) -> Start:
        message = json.loads(text)

        def number(name: str) -> int:
            return int(message.get(name, 0))

        settings: dict[str, Any] = {name: number(name) for name in ("seed", "shuffle_bytes", "lanes")}
        settings["shuffle"] = message["shuffle"][len("SHUFFLE_") :].lower()
        if settings["shuffle"] == "shard":
            settings["shuffle_files"] = number("shuffle_files")
        steps = number("batches"), number("steps_per_epoch"), number("steps_in_first_epoch")
        return cls(
            *steps,
            message["state"],
            number("epoch"),
            number("position"),
            number("end_epoch"),
            number("left_out"),
            settings,
            ",".join(message.get("versions", [])),
            number("next_phase_start"),
        )


class Stream:
    def __init__(self, relay: Relay, decode: Decoder) -> None:
        self.relay, self._decode = relay, decode
        try:
            self.start = Start.parse(relay.answer())
        except BaseException:
            relay.close()
            raise
        self._seed = self.start.settings["seed"]
        self._ready: deque[Batch] = deque()
        self._asked = 0

    def next(self) -> Batch:
        """Until one ends the stream, if `start.batches` is not 0."""
        self.relay.asks[0] = self._asked = self._asked + 1
        return self._ready.popleft() if self._ready else self._take_group()

    # After a training step nothing of this code is in the processor's caches, so a second batch costs far less.
    def _take_group(self) -> Batch:
        raw = self.relay.next_batch()
        batch = self._decode(raw, self._seed)
        if self._decode.may_run_ahead(raw):
            self._ready.extend([self._decode(spare, self._seed) for spare in self.relay.spare_batches()])
        return batch

    def close(self) -> None:
        self._ready.clear()
        self.relay.close()


# Those that wait between two epochs. They give way if they stand in another's way.
idle_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Source:
    """Picklable. It holds no process."""

    def __init__(
        self,
        owner: str,
        kind: type[Dataset],
        name: str,
        options: Mapping[str, Any],
        mover: Callable[[str], Mover] | None = None,
    ) -> None:
        order = check_options(owner, options, LoaderOptions)
        if "device" in order and mover is None:
            raise TypeError("only shardfeed.torch.Loader has the keyword 'device'; use that, or batch.to(device)")
        self.make_mover: Callable[[], Mover] | None = None
        if mover is not None and "device" in order:
            self.make_mover = partial(mover, order["device"])
        self.dataset = kind(name, **{key: options[key] for key in DatasetOptions.__annotations__ if key in options})
        if "data_parallel" in order and {"rank", "world_size"} & order.keys():
            raise InvalidArgumentError("data_parallel gives the rank and the world size; leave those out")
        self.placer = Placer(*order.get("data_parallel", (order.get("rank"), order.get("world_size"))))
        self.transform: Callable[[Batch], Any] | None = order.get("transform")
        self.transform_threads: int = order.get("transform_threads", 2)
        if self.transform_threads == 0:
            raise InvalidArgumentError("transform_threads is 0; give 1 or more")
        if "batch_size" in order and "max_tokens" in order:
            raise InvalidArgumentError("both batch_size and max_tokens are set; keep one, or use max_batch_size")
        self.batch_size: int | None = None if "max_tokens" in order else order.get("batch_size", 32)
        self.is_packed = "pack" in order
        is_filtered_lazily = bool({"tokenize", "chat"} & order.keys() and {"min_length", "max_length"} & order.keys())
        self.is_by_spans = "max_tokens" in order or self.is_packed or is_filtered_lazily  # Then epochs differ in steps.
        self.reweighting = Reweighting(order)
        self.tail: str = order.get("tail", "pad")

        def pick(*names: str) -> dict[str, Any]:
            return {name: order[name] for name in names if name in order}

        self.extent = pick("worker_id", "num_workers", "epochs", "last_epoch", "steps")  # Of each pass.
        self._first = pick("resume", "epoch", "skip_steps")
        self._settings = pick(
            "seed", "shuffle", "shuffle_bytes", "lanes", "shuffle_files", "max_bad_samples", *BATCHING
        )
        self._dealing = pick("batch_size", "tail", "job", "transport")
        self._changes = pick("new_files", "on_change")
        self._steps_per_epoch: dict[tuple[int, int, int | None, str | None], int] = {}
        self.takes_new_files = order.get("new_files") == "next-epoch"
        if self.takes_new_files and (self.extent.get("epochs", 1) > 1 or "last_epoch" in order):
            raise InvalidArgumentError(
                "with new_files each epoch is a pass of its own; leave epochs and last_epoch out"
            )
        self.dataset._placer, self.dataset._run = self.placer, pick("job", "seed")
        self.dataset._versions = Versions()

    @property
    def has_uneven_epochs(self) -> bool:
        return self.is_by_spans or self.takes_new_files

    def versions_for(self, epoch: int | None) -> str | None:
        return self.dataset._versions.get((epoch or 0) if self.takes_new_files else None)

    def first_bookmark(self) -> Bookmark:
        epoch = self._first.get("epoch")
        bookmark = (
            self.restore({"state": self._first["resume"]}, epoch) if "resume" in self._first else Bookmark(epoch or 0)
        )
        bookmark.skip_steps = self._first.get("skip_steps", 0)
        return bookmark

    def restore(self, state_dict: Mapping[str, Any], epoch: int | None = None) -> Bookmark:
        """Has the daemon check the state against the data and the settings."""
        options = {"resume": state_dict["state"], "epoch": epoch, "rank": 0, "world_size": 1, "steps": 0}
        options.update(self.reweighting.options_of(state_dict))
        with closing(self.dataset._relay("stream", {**self._settings, **self._changes, **options})) as relay:
            start = Start.parse(relay.answer())
        bookmark = Bookmark.restored(start, "next-epoch" in self._changes.values())
        mixing = self.reweighting.restore(state_dict, start.next_phase_start)
        bookmark.settings.update(mixing)
        self.dataset._options.update(mixing)
        self._steps_per_epoch.clear()
        self.dataset._versions.forget()
        if not bookmark.is_loose:
            self._keep_versions(start)
        return bookmark

    def _keep_versions(self, start: Start) -> None:
        self.dataset._versions.keep(start.versions, start.epoch if self.takes_new_files else None)

    def open(self, request: Mapping[str, Any], open_ended: bool = False) -> Stream:
        rank, world_size, _ = self.placer.get()
        options = {**self._settings, **self._dealing, "rank": rank, "world_size": world_size}
        options.update(self._changes)
        options["private_daemon"] = is_private(self.dataset._options.get("server", os.getenv("SHARDFEED_SERVER", "")))
        if request.get("resume"):  # It has been checked, and must give just what it did then.
            options.pop("on_change", None)
        else:
            options["versions"] = self.versions_for(request.get("epoch"))
        options.update(request)
        try:
            stream = Stream(
                self.dataset._relay("open-ended" if open_ended else "stream", options), self.dataset._decode
            )
        except (MismatchError, ResourceExhaustedError):
            if not (idle := list(idle_streams)):
                raise
            idle_streams.clear()
            for each in idle:
                each.close()
            return self.open(request, open_ended)
        self._keep_versions(stream.start)
        if stream.start.steps_per_epoch != UNCOUNTED:
            self._steps_per_epoch[self._count_key(stream.start.epoch)] = stream.start.steps_per_epoch
        return stream

    def probe(self, origin: Mapping[str, Any]) -> Start:
        """What a stream from there would start with."""
        with closing(self.open({**origin, "steps": 0})) as stream:
            return stream.start

    def state_at(self, bookmark: Bookmark) -> str | None:
        origin = bookmark.origin()
        if origin is None or ("resume" in origin and not bookmark.skip_steps):
            return bookmark.state
        if not bookmark.skip_steps:
            return self.probe(origin).state
        with closing(self.open({**origin, "skip_steps": bookmark.skip_steps - 1, "steps": 1})) as skipped:
            return (
                skipped.next().state
                if skipped.start.batches
                else self.state_at(bookmark.at_start_of(bookmark.epoch + 1))
            )

    def pass_keywords(self) -> list[str]:
        """Those that were given and bear on where a pass starts or ends."""
        return [*self.extent, *(name for name, value in self._first.items() if value)]

    def steps_per_epoch(self, bookmark: Bookmark) -> int:
        if self._count_key(bookmark.epoch) not in self._steps_per_epoch:
            self.probe({**bookmark.settings, "epoch": bookmark.epoch, "count_steps": True})
        return self._steps_per_epoch[self._count_key(bookmark.epoch)]

    def _count_key(self, epoch: int) -> tuple[int, int, int | None, str | None]:
        rank, world_size, _ = self.placer.get()
        return rank, world_size, epoch if self.is_by_spans else None, self.versions_for(epoch)

    def has_counted(self, steps: int) -> bool:
        """Whether it has found an epoch to have so many."""
        return steps in self._steps_per_epoch.values()


def state_in(state_dict: Mapping[str, Any]) -> str | None:
    """None for an empty one, which by torchdata's convention changes nothing."""
    if isinstance(state_dict, Mapping) and (
        not state_dict or (isinstance(state_dict.get("state"), str) and state_dict["state"])
    ):
        return state_dict.get("state")
    raise InvalidArgumentError(
        f"{state_dict!r:.100} is not a shardfeed loader's state; "
        "give what state_dict() returned, or {'state': batch.state}"
    )
