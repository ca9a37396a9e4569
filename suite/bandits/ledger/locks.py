"""A second hold on an open store, which outlasts the process's own reading of the file.

SQLite's locks belong to the process, and closing any descriptor of the file drops them all: a backup by
``shutil.copy`` is enough. Another process then takes itself for the last user, and deletes the write-ahead log.
Linux also has locks that belong to one descriptor, so the same bytes are held with those.
"""

import os
import struct
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The bytes that every connection holds for reading, by the file's ending. SQLite's file format fixes them.
SHARED = {"": (0x40000002, 510), "-shm": (128, 1)}


@dataclass
class _Held:
    descriptor: int
    span: tuple[int, int]
    log: str
    users: int = 0

    def lock(self, wanted: bool) -> None:
        if sys.platform == "linux":
            import fcntl

            request = struct.pack("hhqqi", fcntl.F_RDLCK if wanted else fcntl.F_UNLCK, os.SEEK_SET, *self.span, 0)
            with suppress(OSError):  # Some file systems lack these locks. SQLite's own still hold.
                fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, request)


_HELD: dict[tuple[int, int], _Held] = {}
_CHANGING = threading.RLock()


def hold(store: Path) -> list[_Held]:
    """Hold a store that a connection has open in write-ahead mode."""
    taken, path = [], store.resolve()
    with _CHANGING:
        for ending, span in SHARED.items() if sys.platform == "linux" else ():
            with suppress(OSError):
                found = os.stat(f"{path}{ending}")
                if (key := (found.st_dev, found.st_ino)) not in _HELD:
                    _HELD[key] = _Held(os.open(f"{path}{ending}", os.O_RDONLY), span, f"{path}-wal")
                _HELD[key].users += 1
                _HELD[key].lock(True)
                taken.append(_HELD[key])
        close_unused()
    return taken


def release(taken: list[_Held]) -> None:
    """Let go before the connection closes, so that the last one can fold the log into the file."""
    with _CHANGING:
        for held in taken:
            held.users -= 1
            held.lock(held.users > 0)


def close_unused() -> None:
    """Close descriptors only of stores that nobody has open, since that too would drop a connection's locks."""
    with _CHANGING:
        for key, held in list(_HELD.items()):
            if not held.users and not os.path.exists(held.log):
                os.close(_HELD.pop(key).descriptor)


def _forget() -> None:
    """A forked child shares its parent's descriptors, and would release their locks."""
    global _CHANGING
    _CHANGING = threading.RLock()
    while _HELD:
        os.close(_HELD.popitem()[1].descriptor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
