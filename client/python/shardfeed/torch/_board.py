"""A bookmark in shared memory, which a dataset's owner sets and its DataLoader's workers read."""

from __future__ import annotations

import fcntl
import json
import os
import tempfile
import weakref
from contextlib import contextmanager
from dataclasses import asdict
from multiprocessing import context, reduction
from typing import TYPE_CHECKING, Any

import torch

from .._bookmark import Bookmark
from .._versions import Versions

if TYPE_CHECKING:
    from collections.abc import Iterator

_PASSES_KEPT = 8


class Board(Versions):
    """Workers start at different times, so the first of a pass decides where it starts, and the others follow."""

    def __init__(self) -> None:
        # `changes` counts calls of both setters, and `restores` of the second.
        self._create({"bookmark": asdict(Bookmark()), "changes": 0, "restores": 0, "ranks": {}})

    def bookmark(self) -> Bookmark:
        with self._edit() as board:
            return Bookmark(**board["bookmark"])

    def set_epoch(self, epoch: int) -> None:
        with self._edit() as board:
            board["bookmark"]["epoch"] = epoch
            board["changes"] += 1
            board["picked"] = epoch

    def picked_epoch(self) -> int | None:
        """By the last `set_epoch`, unless a state has been restored since."""
        with self._edit() as board:
            epoch: int | None = board.get("picked")
            return epoch

    def restore(self, bookmark: Bookmark) -> None:
        with self._edit() as board:
            board.update(bookmark=asdict(bookmark), changes=board["changes"] + 1, restores=board["restores"] + 1)
            board["picked"] = None

    def join(self, rank: int, name: str | None, worker: int) -> tuple[dict[str, Any] | None, int | None]:
        """The origin of the pass that its workers call `name`, and for the first of them any epoch that it repeats."""
        with self._edit() as board:
            passes = board["ranks"].setdefault(str(rank), [])
            for earlier in reversed(passes):
                if name is not None and earlier["name"] == name and _awaits(earlier, worker, board["changes"]):
                    earlier["workers"][str(worker)] = os.getpid()
                    return earlier["origin"], None
            bookmark = Bookmark(**board["bookmark"])
            if passes and passes[-1]["restores"] == board["restores"]:
                bookmark = bookmark.at_start_of(bookmark.epoch)
            repeats = bool(passes) and passes[-1]["changes"] == board["changes"]
            counts = {key: board[key] for key in ("changes", "restores")}
            passes.append({"name": name, "origin": bookmark.origin(), "workers": {str(worker): os.getpid()}, **counts})
            del passes[:-_PASSES_KEPT]
            return bookmark.origin(), bookmark.epoch if repeats else None

    def __getstate__(self) -> dict[str, Any]:
        """A process that is being started shares it. Any other copy is separate."""
        with self._edit() as board:
            if context.get_spawning_popen() is None:
                return {"board": board}
            return {"descriptor": reduction.DupFd(self._descriptor), "owner": self._owner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "board" in state:
            self._create(state["board"])
        else:
            self._adopt(state["descriptor"].detach(), state["owner"])

    @contextmanager
    def _versions(self) -> Iterator[dict[str, str]]:
        with self._edit() as board:
            yield board.setdefault("versions", {})

    def _create(self, board: dict[str, Any]) -> None:
        with tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as file:
            self._adopt(os.dup(file.fileno()), os.getpid())
        self._write(board)

    def _adopt(self, descriptor: int, owner: int) -> None:
        self._descriptor, self._owner = descriptor, owner
        weakref.finalize(self, os.close, descriptor)

    def _read(self) -> dict[str, Any]:
        board: dict[str, Any] = json.loads(os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))
        return board

    def _write(self, board: dict[str, Any]) -> None:
        # In one call, so that a worker that is killed leaves it whole.
        os.pwrite(self._descriptor, json.dumps(board).encode().ljust(os.fstat(self._descriptor).st_size), 0)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    @contextmanager
    def _edit(self) -> Iterator[dict[str, Any]]:
        # A child that is not a worker, such as a rank, has its own epochs.
        if os.getpid() != self._owner and torch.utils.data.get_worker_info() is None:
            with self._locked():
                inherited = self._read()
            self._create(inherited)
        with self._locked():
            board = self._read()
            yield board
            self._write(board)


def _awaits(earlier: dict[str, Any], worker: int, changes: int) -> bool:
    """A program that reseeds torch gives every pass one name, and may have ended a pass before this worker began."""
    if str(worker) in earlier["workers"]:
        return False
    return bool(earlier["changes"] == changes) or any(
        os.path.exists(f"/proc/{pid}") for pid in earlier["workers"].values()
    )
