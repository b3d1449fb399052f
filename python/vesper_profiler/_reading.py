"""Reads a trace with the `vesper` program, and makes Arrow tables of its columns."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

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


def _table(directory: Path, name: str, layout: dict[str, Any]) -> pa.Table:
    rows, columns = layout["rows"], {}
    for number, column in enumerate(layout["columns"]):
        words = pa.py_buffer((directory / f"{name}.{number}").read_bytes())
        if column["kind"] == "float":
            columns[column["name"]] = pa.Array.from_buffers(pa.float64(), rows, [None, words])
            continue
        # A word is the value plus 1, or 0 for none.
        kind = pa.uint64() if column["kind"] == "unsigned" else pa.int64()
        stored = pa.Array.from_buffers(kind, rows, [None, words])
        valid = pc.not_equal(stored, pa.scalar(0, kind)).buffers()[1]
        values = pc.subtract(pa.Array.from_buffers(kind, rows, [valid, words]), pa.scalar(1, kind))
        if column["kind"] != "lookup":
            columns[column["name"]] = values
        for field, entries in column["fields"]:
            if field in ("rank", "pid", "line"):
                columns[field] = pa.array(entries, pa.int64()).take(values)
            else:
                columns[field] = pa.array(entries, pa.string()).dictionary_encode().take(values)
    return pa.table(columns)


class Trace:
    """A trace as Arrow tables. Each is read when it is first used."""

    def __init__(self, path: str, filters: list[str]) -> None:
        self._words = [*filters, "--", path]

    def _read(self, name: str) -> pa.Table:
        with tempfile.TemporaryDirectory() as directory:
            options = ["--format", "columns", "--table", name, "-o", directory]
            layout = json.loads(_vesper("export", *options, *self._words))
            return _table(Path(directory), name, layout)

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
        return self._read("messages")

    @cached_property
    def findings(self) -> pa.Table:
        """What made the run slow, the dearest first."""
        report = json.loads(_vesper("report", "--json", "--top", "1", *self._words))
        return pa.Table.from_pylist(report["findings"], schema=_FINDINGS)


def read(trace: str | os.PathLike[str], *filters: str) -> Trace:
    """Opens a trace directory or an `.otf2` file. `filters` are options like `"--rank=0"`."""
    path = Path(trace).resolve(strict=True)
    return Trace(str(path), list(filters))
