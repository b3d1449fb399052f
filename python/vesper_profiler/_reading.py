"""Reads a trace with the `vesper` program, and makes Arrow tables of its columns."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

try:
    import pyarrow as pa
    import pyarrow.compute as pc
except ImportError as error:
    raise ImportError("read() needs pyarrow: pip install 'vesper-profiler[arrow]'") from error

_EVIDENCE = pa.struct(
    [(name, pa.string()) for name in ("function", "file", "process", "thread", "device", "kernel")]
    + [(name, pa.int64()) for name in ("line", "rank", "from_ns", "to_ns")]
)
_FINDINGS = pa.schema(
    [(name, pa.string()) for name in ("id", "text", "remedy")]
    + [("cost_ns", pa.int64()), ("evidence", _EVIDENCE)]
)


def _program() -> str:
    """The one that was installed with this module, or else the one on PATH."""
    for distribution in metadata.distributions(name="vesper-profiler"):
        for file in distribution.files or []:
            if file.name == "vesper":
                return str(file.locate())
    if found := shutil.which("vesper"):
        return found
    raise FileNotFoundError("cannot find the program `vesper`: pip install vesper-profiler")


def _vesper(*words: str) -> str:
    done = subprocess.run([_program(), *words], capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(done.stderr.strip())
    # These say what the trace lacks.
    for line in done.stderr.splitlines():
        warnings.warn(line, stacklevel=2)
    return done.stdout


class _Columns(NamedTuple):
    """A table as the program exports it."""

    rows: int
    layouts: list[dict[str, Any]]
    words: list[pa.Buffer]


def _export(*words: str) -> dict[str, _Columns]:
    """The files are mapped, so their space is freed with the last buffer."""

    def mapped(path: str) -> pa.Buffer:
        with pa.memory_map(path) as file:
            return file.read_buffer()

    directory = tempfile.mkdtemp()
    try:
        tables = json.loads(_vesper("export", "--format", "columns", "-o", directory, *words))
        return {
            name: _Columns(
                table["rows"],
                table["columns"],
                [mapped(f"{directory}/{name}.{n}") for n in range(len(table["columns"]))],
            )
            for name, table in tables.items()
        }
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _arrays(rows: int, column: dict[str, Any], words: pa.Buffer) -> dict[str, pa.Array]:
    if column["kind"] == "float":
        return {column["name"]: pa.Array.from_buffers(pa.float64(), rows, [None, words])}
    # A word is the value plus 1, or 0 for none.
    kind = pa.uint64() if column["kind"] == "unsigned" else pa.int64()
    stored = pa.Array.from_buffers(kind, rows, [None, words])
    valid = pc.not_equal(stored, pa.scalar(0, kind)).buffers()[1]
    values = pc.subtract(pa.Array.from_buffers(kind, rows, [valid, words]), pa.scalar(1, kind))
    arrays = {} if column["kind"] == "lookup" else {column["name"]: values}
    for field, entries in column["fields"]:
        if field in ("rank", "pid", "line"):
            arrays[field] = pa.array(entries, pa.int64()).take(values)
        else:
            arrays[field] = pa.array(entries, pa.string()).dictionary_encode().take(values)
    return arrays


def _table(columns: _Columns) -> pa.Table:
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        parts = threads.map(partial(_arrays, columns.rows), columns.layouts, columns.words)
        return pa.table(dict(pair for part in parts for pair in part.items()))


class Trace:
    """A trace as Arrow tables. Each is made when it is first used."""

    def __init__(self, path: str, filters: list[str]) -> None:
        self._words = [*filters, "--", path]

    @cached_property
    def _events(self) -> dict[str, _Columns]:
        """One pass over the trace gives the samples, the spans and the metrics."""
        return _export(*self._words)

    def _read(self, name: str) -> pa.Table:
        table = _table(self._events[name])
        del self._events[name]
        return table

    @cached_property
    def samples(self) -> pa.Table:
        """A row for each sample on a CPU, a Vector Engine or a GPU."""
        return self._read("samples")

    @cached_property
    def spans(self) -> pa.Table:
        """A row for each kernel, copy, call, range, wait and mark."""
        return self._read("spans")

    @cached_property
    def metrics(self) -> pa.Table:
        """A row for each reading."""
        return self._read("metrics")

    @cached_property
    def messages(self) -> pa.Table:
        """A row for each point-to-point message of MPI."""
        return _table(_export("--table", "messages", *self._words)["messages"])

    @cached_property
    def findings(self) -> pa.Table:
        """What made the run slow, the dearest first."""
        report = json.loads(_vesper("report", "--json", "--top", "1", *self._words))
        return pa.Table.from_pylist(report["findings"], schema=_FINDINGS)


def read(trace: str | os.PathLike[str], *filters: str) -> Trace:
    """Opens a trace directory or an `.otf2` file. `filters` are options like `"--rank=0"`."""
    path = Path(trace).resolve(strict=True)
    return Trace(str(path), list(filters))
