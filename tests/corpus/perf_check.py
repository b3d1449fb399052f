"""Compares a trace's hottest binaries and functions with what `perf` saw in the same run."""

import bisect
import functools
import json
import math
import re
import subprocess
from collections import Counter
from pathlib import Path

from shell import Failed, Shell, read

#: It runs under Vesper, so that it does not sample Vesper. Its rate is not Vesper's.
RECORD = "perf record -q -N -B --no-bpf-event -e cpu-clock:u -F 1009 -o perf.data --"
REPORT = (
    "DEBUGINFOD_URLS= perf report -i perf.data --stdio -q --no-demangle -t '|' -F sample,dso,sym"
)

#: Samples by the file name of a binary, and a function's symbol.
Profile = Counter[tuple[str, str]]


def binutils(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


@functools.cache
def function_starts(path: str) -> list[int]:
    tables = binutils("readelf", "--debug-dump=frames,no-follow-links", path)
    return sorted(int(start, 16) for start in re.findall(r" pc=(\w+)\.\.", tables))


@functools.cache
def addresses(path: str) -> list[tuple[str, str]]:
    """The address and the name of each symbol.

    A function can have several names, like `memcpy` and `memmove`, and tools choose freely. A name
    can have several versions, each with its own address.
    """
    build_ids = re.findall(r"Build ID: (\w\w)(\w+)", binutils("readelf", "-n", path))
    debug_files = [f"/usr/lib/debug/.build-id/{head}/{rest}.debug" for head, rest in build_ids]
    symbols = binutils("nm", "-D", path) + binutils("nm", path, *debug_files)
    return re.findall(r"^(\w+) [TtWwi] ([^@\n]+)", symbols, re.MULTILINE)


def vespers_profile(directory: Path) -> tuple[Profile, dict[str, str]]:
    """Also the path of each binary."""
    trace = json.loads(read(directory / "read_trace.stdout"))
    contexts, profile, paths = trace["contexts"], Profile(), {}
    for location in trace["locations"]:
        for sample in location["samples"]:
            root = leaf = contexts[sample["context"]]
            while root["parent"] is not None:
                root = contexts[root["parent"]]
            if not root["name"].startswith("perf ("):
                binary = Path(leaf["module"]).name
                paths[binary] = leaf["module"]
                profile[binary, leaf["canonical"].split("@")[0]] += 1
    return profile, paths


def perfs_profile(shell: Shell, directory: Path, paths: dict[str, str]) -> Profile:
    """A function's name is empty where perf cannot tell it."""
    profile = Profile()
    report = shell.output(REPORT, directory, "perf-report")
    for count, binary, name in re.findall(r"^ *(\d+) *\|(.*?) *\|\[.\] (.*?) *$", report, re.M):
        if name.startswith("0x") and binary in paths:
            # Without a symbol, perf has a line for each address, and Vesper one for each function.
            starts = function_starts(paths[binary])
            index = bisect.bisect_right(starts, int(name, 16))
            name = f"{binary}+{starts[index - 1]:#x}" if index else ""
        profile[binary, "" if name.endswith("@plt") else name.split("@")[0]] += int(count)
    return profile


def compare(shell: Shell, directory: Path) -> str:
    ours, paths = vespers_profile(directory)
    theirs = perfs_profile(shell, directory, paths)
    totals = ours.total(), theirs.total()
    if min(totals) < 200:
        raise Failed(f"too few samples to compare: Vesper has {totals[0]}, and perf {totals[1]}")

    def check(what: str, our_count: int, their_count: int) -> None:
        pooled = (our_count + their_count) / sum(totals)
        error = math.sqrt(pooled * (1 - pooled) * (1 / totals[0] + 1 / totals[1]))
        shares = our_count / totals[0], their_count / totals[1]
        if abs(shares[0] - shares[1]) > 4.5 * error:
            raise Failed(f"{what} has {shares[0]:.1%} of the samples, but {shares[1]:.1%} by perf")

    # Generated code is in no file, and the two tools name it differently.
    native = [(key, n) for key, n in theirs.most_common() if not key[0].startswith(("[", "perf-"))]
    binaries = list(dict.fromkeys(binary for (binary, _), _ in native))[:5]
    for binary in binaries:
        check(binary, *(sum(n for k, n in p.items() if k[0] == binary) for p in (ours, theirs)))
    functions = [key for key, _ in native if key[1]][:10]
    for binary, name in functions:
        known = addresses(paths.get(binary, ""))
        places = {at for at, alias in known if alias == name}
        same = {(binary, alias) for at, alias in known if at in places}
        same.add((binary, name))
        check(f"{name} in {binary}", *(sum(p[key] for key in same) for p in (ours, theirs)))
    return f"{len(functions)} functions in {len(binaries)} binaries agree with perf"
