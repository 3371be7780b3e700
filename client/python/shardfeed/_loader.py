from __future__ import annotations

import sys
import warnings
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Iterator, NamedTuple

from ._batch import Batch, Place
from ._dataset import Dataset
from ._errors import InvalidArgumentError, MismatchError, ShardfeedWarning
from ._options import LoaderOptions, count
from ._pass import Pass
from ._source import Source, Stream, idle_streams, state_in

if TYPE_CHECKING:
    from collections.abc import Mapping

    from typing_extensions import Self, Unpack

    from ._placement import Placement
    from ._schema import Schema
    from ._transformer import Mover


class _Parked(NamedTuple):
    """A stream between two epochs, already reading the next, and what a pass must ask for to go on with it."""

    stream: Stream
    request: Mapping[str, Any]
    placement: Placement


class Loader:
    """This rank's batches of a daemon's dataset, as numpy arrays. Each pass over it is the next epoch.

    The keywords are the flags of `shardfeed pull` with underscores, and:

    - `transform`: a function that runs on each batch, in `transform_threads` (2) background threads. A mapping that it
      returns is yielded as a Batch with the original's attributes, and anything else as it is.
    - `data_parallel`: a DeviceMesh or a process group, whose ranks take different data, in place of `rank`.
    - `valid_mask`, `sample_ids`: add fields of those names.

    It is picklable, survives a fork, and runs no collective. One thread at a time.
    """

    batch_sampler = None  # Frameworks look for one wherever there is a sampler.
    _dataset_class: ClassVar[type[Dataset]] = Dataset
    _mover_class: ClassVar[Callable[[str], Mover] | None] = None

    def __init__(self, dataset: str = "default", **options: Unpack[LoaderOptions]) -> None:
        self._source = Source(type(self).__name__, self._dataset_class, dataset, options, type(self)._mover_class)
        extent = self._source.extent
        if "worker_id" not in extent and (workers := extent.pop("num_workers", 1)) > 1:
            raise InvalidArgumentError(
                f"num_workers={workers} would give this loader one step in {workers}, and start no workers; leave it "
                "out, since the daemon reads on all cores, or use shardfeed.torch.IterableDataset in a DataLoader"
            )
        self._bookmark = self._source.first_bookmark()
        self._consumed: str | None = None
        self._last: Place | None = None  # Of the last batch, until the next pass begins.
        self._parked: _Parked | None = None
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()

    @property
    def dataset(self) -> Dataset:
        """The samples that the ranks share."""
        return self._source.dataset

    @property
    def schema(self) -> Schema:
        """Each field's type, shape and attributes."""
        return self.dataset.schema

    @property
    def left_out(self) -> int:
        """How many of the dataset's samples the length filters, and skipping long ones, leave out.

        Those that go by tokenised lengths are counted as the latest pass has reached them.
        """
        known = self._source.probe({**self._bookmark.settings, "epoch": self._bookmark.epoch}).left_out
        return known + (0 if self._last is None else self._last.left_out)

    @property
    def batch_size(self) -> int | None:
        """None with max_tokens."""
        return self._source.batch_size

    @property
    def rank(self) -> int:
        """As given, or as the framework or the launcher has it."""
        return self._source.placer.get().rank

    @property
    def world_size(self) -> int:
        """How many ranks share the samples."""
        return self._source.placer.get().world_size

    @property
    def sampler(self) -> _Sampler:
        """For code that calls `loader.sampler.set_epoch`."""
        return _Sampler(self)

    def __len__(self) -> int:
        """The rank's steps in a full epoch, wherever the next pass starts.

        With max_tokens, pack or new_files it is for the epoch under way, or else the next. The daemon then plans that
        epoch, or settles its files.
        """
        running = [each.last for each in self._passes if each.last is not None and each.is_running]
        return self._steps_in(running[0].epoch if running and self._consumed else self._bookmark.epoch)

    def __iter__(self) -> Iterator[Batch]:
        return _Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch. A restored position in it is kept, and if that is its end the pass is empty."""
        self._bookmark.epoch = count("the epoch", epoch)
        self._consumed = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded. Ranks with equal steps have the same."""
        return {
            "state": self._consumed or self._source.state_at(self._bookmark),
            **self._source.reweighting.state_dict(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """The next pass goes on from there, on any world size and batch size, and with this loader's `mix`."""
        if state_in(state_dict) is not None:
            self._unpark()  # It may read another version.
            self._bookmark = self._source.restore(state_dict)
            self._consumed = None

    def close(self) -> None:
        """Ends its processes, which otherwise end with it. Using it again starts others."""
        for each in list(self._passes):
            each.close()
        self._unpark()
        self.dataset.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_parked": None, "_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _passes=weakref.WeakSet(), _bookmark=replace(state["_bookmark"]))

    def _check_for_adapter(self, replicas: int, processes: int = 1) -> None:
        """Its framework picks the epochs, counts on len(), and knows how many ranks take different data."""
        if given := self._source.pass_keywords():
            raise InvalidArgumentError(
                f"the loader has {given[0]}=, but the trainer decides where its passes start and end; "
                "use the trainer's own limits and checkpoints, or max_samples"
            )
        placement = self._source.placer.get()
        if self._source.tail == "uneven" and processes > 1:
            raise InvalidArgumentError(
                'with tail="uneven" some ranks would wait for ever for the others; use "pad" or "drop"'
            )
        if placement.world_size != replicas and not placement.is_explicit:
            raise MismatchError(
                f"the loader has world size {placement.world_size}, from {placement.source}, but the trainer has "
                f"{replicas} data-parallel replicas; "
                "give the loader data_parallel=, or the replica's rank and world_size"
            )

    def _steps_in(self, epoch: int) -> int:
        return self._source.steps_per_epoch(self._bookmark.at_start_of(epoch))

    def _steps_left(self) -> tuple[int, int]:
        """The next pass's epoch, and the rank's steps in it."""
        origin = self._bookmark.origin()
        left = 0 if origin is None else self._source.probe({**origin, "count_steps": True}).steps_in_first_epoch
        return self._bookmark.epoch, left

    def _warn_if_cut_short(self) -> None:
        last, self._last = self._last, None
        if last is None or last.ends_epoch or last.ends_stream or not self._source.has_uneven_epochs:
            return
        if self._source.has_counted(last.step + 1):
            text = (
                f"epoch {last.epoch} was left early, after the {last.step + 1} steps that len() gave for another; with "
                "max_tokens, pack or new_files they differ, so run each pass to its end, or give Lightning "
                "ExactResume()"
            )
            warnings.warn(text, ShardfeedWarning, stacklevel=4)

    def _begin(self) -> Pass:
        self._warn_if_cut_short()
        source, origin = self._source, self._bookmark.origin()
        data = sys.modules.get("torch.utils.data")
        worker = data and data.get_worker_info()
        if worker and worker.num_workers > 1 and "worker_id" not in source.extent:
            text = "each DataLoader worker gets all of this loader's batches; use shardfeed.torch.IterableDataset"
            warnings.warn(text, ShardfeedWarning, stacklevel=3)
        if origin is None or source.extent or origin["skip_steps"] or source.takes_new_files:
            new = Pass(source, origin and {**origin, **source.extent})
        else:
            following = self._bookmark.at_start_of(self._bookmark.epoch + 1).origin() or {}
            new = Pass(source, origin, self._open_ended, lambda stream: self._park(stream, following))
        self._passes.add(new)
        return new

    def _open_ended(self, request: Mapping[str, Any]) -> tuple[Stream, int]:
        parked, self._parked = self._parked, None
        if parked is not None:
            asked = {name: value for name, value in request.items() if name != "versions"}  # It has the run's.
            if parked.stream.relay.is_usable and parked[1:] == (asked, self._source.placer.get()):
                idle_streams.discard(parked.stream)
                return parked.stream, parked.stream.start.steps_per_epoch
            parked.stream.close()
        stream = self._source.open(request, open_ended=True)
        return stream, stream.start.steps_in_first_epoch

    def _park(self, stream: Stream, request: Mapping[str, Any]) -> None:
        self._unpark()
        self._parked = _Parked(stream, request, self._source.placer.get())
        idle_streams.add(stream)

    def _unpark(self) -> None:
        parked, self._parked = self._parked, None
        if parked is not None:
            parked.stream.close()


class _Iterator(Iterator[Batch]):
    """It starts at the first `next`, since frameworks make it before they set the epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._pass: Pass | None = None
        self._epoch: int | None = None  # Of the last batch.

    def __next__(self) -> Batch:
        loader = self._loader
        if self._pass is None:
            self._pass = loader._begin()
        try:
            batch: Batch = next(self._pass)
        except StopIteration:
            if self._epoch is None:
                self._enter(loader._bookmark.epoch + loader._source.extent.get("epochs", 1) - 1)
            raise
        last = self._pass.last
        assert last is not None
        if last.epoch != self._epoch:
            self._enter(last.epoch)
        loader._consumed, loader._last = last.state, last
        return batch

    def _enter(self, epoch: int) -> None:
        self._epoch = epoch
        self._loader._bookmark = self._loader._bookmark.at_start_of(epoch + 1)
        self._loader._consumed = None


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch
