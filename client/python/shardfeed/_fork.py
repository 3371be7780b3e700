"""Keeps a forked child from using, or keeping alive, what belongs to its parent."""

from __future__ import annotations

import os
import threading
import weakref

# No fork happens while this is held. Hold it from acquiring a resource until its owner can be found.
lock = threading.RLock()
_owners: weakref.WeakSet[ForkAware] = weakref.WeakSet()


class ForkAware:
    def __init__(self) -> None:
        with lock:
            _owners.add(self)

    def _before_fork(self) -> None:
        pass

    def _in_parent(self) -> None:
        pass

    def _in_child(self) -> None:
        pass


def _before() -> None:
    lock.acquire()
    for owner in list(_owners):
        owner._before_fork()


def _after(in_child: bool) -> None:
    try:
        for owner in list(_owners):
            owner._in_child() if in_child else owner._in_parent()
    finally:
        lock.release()


os.register_at_fork(before=_before, after_in_parent=lambda: _after(False), after_in_child=lambda: _after(True))
