"""Annotate a program for the Vesper profiler, and read its traces as Arrow tables."""

from typing import TYPE_CHECKING, Any

from ._annotations import mark, range, start, stop

if TYPE_CHECKING:
    from ._reading import Trace, read

__all__ = ["Trace", "mark", "range", "read", "start", "stop"]


def __getattr__(name: str) -> Any:
    """A program that only annotates imports nothing that reading needs."""
    if name not in ("Trace", "read"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import _reading

    return getattr(_reading, name)
