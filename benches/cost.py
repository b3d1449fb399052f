"""Measures what a recording costs, beside the bare program, perf and lo2s. It fails on a miss.

    python3 benches/cost.py [--lo2s PATH] [--rounds N] [PART...]

It needs perf, xz, and what scripts/setup-host.sh installs. Run it as root, on an idle machine.
docs/overhead.md describes each part.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from report import check

WORK = Path("target/bench-cost").absolute()
OUT = WORK / "out"
VESPER = os.path.abspath(os.environ.get("VESPER_BIN", "target/release/vesper"))
TIMED = WORK / "timed"
PERF = f"perf record -q --no-bpf-event -B -N -o {OUT}/data"
MILLISECOND = 1_000_000

Figures = dict[str, float]
Medians = dict[str, Figures]


def shell(line: str) -> str:
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{line}\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def built(*arguments: str) -> str:
    """Has Cargo build one executable, and returns its path."""
    lines = subprocess.check_output(["cargo", *arguments, "--no-run", "--message-format=json"])
    made = [json.loads(line) for line in lines.splitlines()]
    paths = [m["executable"] for m in made if m.get("target", {}).get("name") == arguments[-1]]
    return str(paths[0])


def timed(line: str) -> tuple[Figures, str]:
    """The figures of a command and all its descendants, and what it printed."""
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    printed = shell(f"{TIMED} {WORK}/all {line}")
    wall, cpu, kibibytes = map(float, (WORK / "all").read_text().split())
    return {"wall s": wall, "CPU s": cpu, "MiB": kibibytes / 1024}, printed


def record(tool: str, load: str) -> Figures:
    """Runs a load under a tool, which is the start of a command line."""
    figures, printed = timed(f"{tool} {TIMED} {WORK}/load {load}")
    wall, cpu, _ = map(float, (WORK / "load").read_text().split())
    figures |= {"program s": wall, "own CPU s": figures["CPU s"] - cpu}
    if samples := re.search(r"samples +([\d,]+) CPU", printed):
        count = int(samples[1].replace(",", ""))
        lost = re.findall(r"lost +([\d,]+) record", printed)[0].replace(",", "")
        # Linux 7.3 drops a few samples as a busy thread exits, also under perf.
        if int(lost) > 20 + count / 100:
            sys.exit(f"so many records were lost that the figures do not count:\n{printed}")
        size = sum(file.stat().st_size for file in OUT.rglob("*") if file.is_file())
        figures["bytes a sample"] = size / max(1, count)
    return figures


class Benchmark:
    def __init__(self, lo2s: str | None, rounds: int) -> None:
        self.lo2s, self.rounds = lo2s, rounds
        self.results: list[bool] = []

    def compare(self, title: str, runs: dict[str, Callable[[], Figures]], shown: str) -> Medians:
        """Takes turns between the runs, and prints each figure's median and range."""
        values: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in runs}
        for _ in range(self.rounds):
            for name, run in runs.items():
                for key, value in run().items():
                    values[name][key].append(value)
        print(f"\n{title}")
        for name, figures in values.items():
            cells = [
                f"{key} {statistics.median(seen):.3g} ({min(seen):.3g} to {max(seen):.3g})"
                for key in shown.split(", ")
                if (seen := figures.get(key))
            ]
            print(f"  {name:16} {'; '.join(cells)}")
        return {
            name: {key: statistics.median(seen) for key, seen in figures.items()}
            for name, figures in values.items()
        }

    def target(self, what: str, value: float, limit: float) -> None:
        self.results.append(check(f"  {what}: {value:.3g}, at most {limit:.3g}", value <= limit))

    def ratio(self, got: Medians, ours: str, peer: str, key: str, limit: float) -> None:
        if peer in got:
            self.target(f"{key}, {ours} to {peer}", got[ours][key] / got[peer][key], limit)

    def under_tools(self, title: str, period: int, load: str, shown: str) -> Medians:
        event = f"-e cpu-clock -c {period}"
        tools = {
            "bare": "",
            "vesper": f"{VESPER} {event} -o {OUT}/t --",
            "vesper inherit": f"{VESPER} {event} --follow inherit -o {OUT}/t --",
            "perf": f"{PERF} {event} --",
        }
        if self.lo2s:
            tools["lo2s"] = f"{self.lo2s} {event} -o {OUT}/t --"
        return self.compare(title, {name: job(tool, load) for name, tool in tools.items()}, shown)

    def start(self) -> None:
        got = self.under_tools("true", MILLISECOND, "true", "wall s")
        for ours in ("vesper", "vesper inherit"):
            self.ratio(got, ours, "perf", "wall s", 0.5)

    def busy(self) -> None:
        title, shown = "2 busy threads for 2 s at 10 kHz", "own CPU s, MiB, bytes a sample"
        got = self.under_tools(title, MILLISECOND // 10, f"{WORK}/split 2 2", shown)
        for ours in ("vesper", "vesper inherit"):
            self.ratio(got, ours, "lo2s", "own CPU s", 0.5)
            self.ratio(got, ours, "perf", "MiB", 1)
            self.target(f"bytes a sample, {ours}", got[ours]["bytes a sample"], 20)
            self.ratio(got, ours, "perf", "own CPU s", 0.33)
        event = f"-e cpu-clock -c {MILLISECOND // 10}"
        tools = {
            "vesper": f"{VESPER} {event} --no-kernel --follow inherit -o {OUT}/t --",
            "perf": f"{PERF} {event} --all-user --",
        }
        for seconds in (2, 10):
            runs = {name: job(tool, f"{WORK}/split {seconds} 2") for name, tool in tools.items()}
            got = self.compare(f"the same for {seconds} s, without the kernel", runs, "own CPU s")
            self.ratio(got, "vesper", "perf", "own CPU s", 0.33)

    def churn(self) -> None:
        for kind in ("threads", "processes"):
            load = f"{WORK}/churn {kind} 2000 10"
            got = self.under_tools(f"2,000 short {kind}", MILLISECOND, load, "program s, wall s")
            for ours in ("vesper", "vesper inherit"):
                self.ratio(got, ours, "perf", "program s", 1.1)
                self.ratio(got, ours, "perf", "wall s", 1.5)

    def wide(self) -> None:
        """A list of CPUs that names one 255 times gives the events of 256, of which one runs."""
        (WORK / "online").write_text("0" + ",1" * 255)
        script = f'mount --bind {WORK}/online /sys/devices/system/cpu/online && exec "$0" "$@"'
        vesper = f"unshare -m sh -c '{script}' {VESPER} -e cpu-clock -o {OUT}/t --follow"
        tools = {"bare": ""} | {follow: f"{vesper} {follow} --" for follow in ("filter", "inherit")}
        load = f"taskset -c 0 {WORK}/churn threads 2000 10"
        runs = {name: job(tool, load) for name, tool in tools.items()}
        self.compare("2,000 short threads with 256 events open", runs, "program s, wall s")

    def stacks(self) -> None:
        shell(f"head -c 4M $(command -v perf) >{WORK}/input")
        load, event = f"xz -T1 -fk {WORK}/input", f"-e cpu-clock -c {MILLISECOND}"
        script = f'{PERF} {event} --call-graph dwarf -- "$0" "$@" && perf report -i {OUT}/data'
        runs = {
            "vesper": job(f"{VESPER} {event} -g -o {OUT}/t --", load),
            "perf and report": job(f"sh -c '{script} --stdio >/dev/null'", load),
        }
        got = self.compare("xz with DWARF stacks", runs, "CPU s, own CPU s, MiB, bytes a sample")
        self.ratio(got, "vesper", "perf and report", "CPU s", 1)
        self.target("bytes a sample", got["vesper"]["bytes a sample"], 60)

    def length(self) -> None:
        vesper = f"{VESPER} -e cpu-clock -F 10000 -g -o {OUT}/t --"
        runs = {f"{n} s": job(vesper, f"{WORK}/split {n} 2") for n in (1, 10)}
        got = self.compare("2 busy threads at 10 kHz with DWARF stacks", runs, "MiB, own CPU s")
        self.ratio(got, "10 s", "1 s", "MiB", 1.1)
        for title, options in (("recorded", "--no-convert"), ("recorded and converted", "")):
            vesper = f"{VESPER} -e cpu-clock {options} -o {OUT}/t --"
            runs = {f"{n:,}": job(vesper, f"{WORK}/churn threads {n} 10") for n in (2000, 20000)}
            got = self.compare(f"short threads, {title}", runs, "MiB, own CPU s")
            if options:
                self.ratio(got, "20,000", "2,000", "MiB", 1.1)

    def node(self) -> None:
        node = os.environ.get("VESPER_NODE") or built("bench", "-F", "harness", "--bench", "node")

        def replay(seconds: int, mode: str, cores: int = 1) -> Figures:
            figures, printed = timed(
                f"taskset -c 0-{cores - 1} {node} 256 {seconds} {mode} {OUT}/t"
            )
            stages = json.loads(printed.splitlines()[-1])
            return figures | {
                "cores to record": stages["recording"] / seconds,
                "ns a sample": 1e9 * stages["conversion"] / stages["samples"],
                "s to record 1 s": stages["recording_wall"] / seconds,
                "s to convert": stages["conversion_wall"],
                "spool MiB": stages["spool_bytes"] / 2**20,
            }

        def alone() -> Figures:
            samples = 50 * 997
            figures, _ = timed(f"{WORK}/otf2_alone {OUT}/t 256 {samples}")
            return {"ns a sample": 1e9 * figures["CPU s"] / (256 * samples)}

        runs = {
            "5 s": lambda: replay(5, "plain"),
            "50 s": lambda: replay(50, "plain"),
            "50 s, 2 cores": lambda: replay(50, "plain", 2),
            "libotf2 alone": alone,
            "-g": lambda: replay(5, "stacks"),
            "-g, 2 cores": lambda: replay(5, "stacks", 2),
            "100 turnovers": lambda: replay(5, "kept"),
            "1,000 turnovers": lambda: replay(50, "kept"),
        }
        shown = "cores to record, s to record 1 s, s to convert, ns a sample, MiB, spool MiB"
        got = self.compare("256 CPUs at 997 Hz, replayed", runs, shown)
        self.ratio(got, "50 s", "5 s", "MiB", 1.1)
        self.ratio(got, "1,000 turnovers", "100 turnovers", "MiB", 1.1)
        self.ratio(got, "1,000 turnovers", "100 turnovers", "spool MiB", 1.1)
        self.ratio(got, "50 s", "5 s", "ns a sample", 1)
        self.ratio(got, "50 s", "libotf2 alone", "ns a sample", 1 / 0.6)
        self.ratio(got, "50 s, 2 cores", "5 s", "s to convert", 2)
        self.target("s to record 1 s with -g", got["-g, 2 cores"]["s to record 1 s"], 0.5)
        self.target("cores to keep", got["1,000 turnovers"]["cores to record"], 0.08)

    def cards(self) -> None:
        tests = os.environ.get("VESPER_TESTS") or built("test", "--test", "cli")

        def run() -> Figures:
            printed = shell(f"VESPER_BIN={VESPER} {tests} --ignored --nocapture faults::cards::")
            return {k: float(v) for k, v in re.findall(r"figure: (.+) = (\S+)", printed)}

        shown = "late %, skipped %, longest stop s"
        got = self.compare("8 stand-in cards with 8 threads each, at 10 ms", {"vesper": run}, shown)
        self.target("late or skipped %", got["vesper"]["late %"] + got["vesper"]["skipped %"], 1)
        self.target("longest stop s, with a failing daemon", got["vesper"]["longest stop s"], 1)


def job(tool: str, load: str) -> Callable[[], Figures]:
    return lambda: record(tool, load)


def main() -> None:
    parts = ["start", "busy", "churn", "wide", "stacks", "length", "node", "cards"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lo2s", help="the path of lo2s")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("parts", nargs="*", default=parts, metavar="PART", help=", ".join(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if "VESPER_BIN" not in os.environ:
        subprocess.run(["cargo", "build", "--release"], check=True)
    WORK.mkdir(parents=True, exist_ok=True)
    for source in ("benches/timed", "examples/split", "tests/programs/churn"):
        shell(f"cc -O2 -g -pthread {source}.c -o {WORK}/{Path(source).name}")
    shell(f"cc -O2 benches/otf2_alone.c $(pkg-config --cflags --libs otf2) -o {WORK}/otf2_alone")
    benchmark = Benchmark(arguments.lo2s, arguments.rounds)
    for part in arguments.parts:
        getattr(benchmark, part)()
    shutil.rmtree(OUT, ignore_errors=True)
    sys.exit(not all(benchmark.results))


if __name__ == "__main__":
    main()
