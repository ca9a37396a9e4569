"""Stores are closed across a fork, and each process then connects again.

A child that inherits a SQLite connection believes that it holds its locks, and its writes can then be lost. Two
processes that share a socket to PostgreSQL get each other's answers.
"""

import os
import threading
from weakref import WeakKeyDictionary

from suite.bandits.ledger.base import Ledger

_OPEN: WeakKeyDictionary[Ledger, "threading.RLock"] = WeakKeyDictionary()
_PAUSED: list["threading.RLock"] = []
_FORKING = threading.RLock()


def watch(store: Ledger, lock: "threading.RLock") -> None:
    """Close this store before each fork, while holding the lock that its users take."""
    with _FORKING:
        _OPEN[store] = lock


def _before_fork() -> None:
    _FORKING.acquire()
    for store, lock in list(_OPEN.items()):
        lock.acquire()
        _PAUSED.append(lock)
        store.close()


def _after_fork() -> None:
    while _PAUSED:
        _PAUSED.pop().release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
