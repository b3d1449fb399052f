"""Ranges, marks, starts and stops. Without Vesper they do nothing."""

from __future__ import annotations

import os
import stat
import struct
import threading
import time
from contextlib import ContextDecorator, suppress

_BEGIN, _END, _MARK, _START, _STOP = 0, 1, 2, 3, 4
_HEADER = struct.Struct("=QIIII")
_LONGEST_NAME = 1000


def _open_pipe() -> int | None:
    """The pipe that is named after this process or an ancestor, if the same user owns it."""
    pid = os.getpid()
    with suppress(OSError):
        while pid > 0:
            path = f"/dev/shm/vesper-annotations-{pid}"
            with suppress(FileNotFoundError):
                found = os.lstat(path)
                if stat.S_ISFIFO(found.st_mode) and found.st_uid == os.geteuid():
                    return os.open(path, os.O_RDWR | os.O_NONBLOCK)
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    return None


_pipe = _open_pipe()


def _send(pipe: int, kind: int, name: str = "") -> None:
    text = str(name).encode(errors="replace")[:_LONGEST_NAME]
    now = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
    header = _HEADER.pack(now, os.getpid(), threading.get_native_id(), kind, len(text))
    # The recorder notices a full pipe by itself.
    with suppress(OSError):
        os.write(pipe, header + text)


class range(ContextDecorator):
    """A named span of this thread's time, as a context manager or a decorator."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if _pipe is not None:
            _send(_pipe, _BEGIN, self.name)

    def __exit__(self, *_: object) -> None:
        if _pipe is not None:
            _send(_pipe, _END)


def mark(name: str) -> None:
    """Puts a named moment into the trace."""
    if _pipe is not None:
        _send(_pipe, _MARK, name)


def start() -> None:
    """Starts a recording that is paused."""
    if _pipe is not None:
        _send(_pipe, _START)


def stop() -> None:
    """Pauses the whole recording."""
    if _pipe is not None:
        _send(_pipe, _STOP)
