"""Measures what `--mpi` and `--openmp` cost, and fails on a miss.

It needs Debian's Open MPI, eztrace, lammps, lammps-examples, gromacs and GNU time, and for `waits`
7 GB under target/ and 4 GB in TMPDIR:

    cargo build --release && python3 benches/mpi/measure.py [calls] [lammps] [gromacs] [waits]
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

VESPER = str(Path(os.environ.get("VESPER_BIN", "target/release/vesper")).resolve())
HERE, WORK = Path(__file__).resolve().parent, Path("target/bench-mpi")
LOADS = HERE.parent.parent / "tests/corpus/loads"
ROUNDS = 5
MESSAGES = 200_000
ENVIRONMENT = os.environ | {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

Row = tuple[str, float, float]


def shell(line: str) -> str:
    done = subprocess.run(
        line, shell=True, check=True, cwd=WORK, env=ENVIRONMENT, text=True, capture_output=True
    )
    return done.stdout + done.stderr


def figures(commands: list[str], pattern: str) -> list[list[tuple[float, float]]]:
    """The number that each command prints and its seconds, in each round."""

    def figure(command: str) -> tuple[float, float]:
        start = time.monotonic()
        return float(re.findall(pattern, shell(command))[0]), time.monotonic() - start

    return [[figure(command) for command in commands] for _ in range(ROUNDS)]


def bytes_for_a_message(directory: str) -> float:
    return sum(file.stat().st_size for file in (WORK / directory).rglob("*.evt")) / MESSAGES


def calls() -> list[Row]:
    shell(f"mpicc -O2 {HERE}/calls.c -o calls")
    commands = [
        "mpirun -n 1 ./calls",
        "rm -rf calls_trace; mpirun -n 1 eztrace -t openmpi ./calls",
        f"rm -rf t; mpirun -n 1 {VESPER} job -q --mpi --no-instruction-sampling -o t ./calls",
    ]
    bare, peer, own = (min(c)[0] for c in zip(*figures(commands, r"call ([\d.]+)"), strict=True))
    print(f"a call takes {bare} ns bare; EZTrace adds {peer - bare:.0f}, Vesper {own - bare:.0f}")
    print(f"a message takes {bytes_for_a_message('calls_trace'):.0f} bytes in EZTrace's trace")
    return [
        ("time added to a call, over EZTrace's", (own - bare) / (peer - bare), 0.33),
        ("bytes for a message, with its two calls", bytes_for_a_message("t"), 40),
    ]


def program(name: str, command: str, pattern: str) -> list[Row]:
    """`pattern` finds the time that the program gives for its main loop."""
    tools = ["", f"{VESPER} job -q -o t", f"{VESPER} job -q --mpi --openmp -o t"]
    rounds = figures([f"rm -rf t; mpirun -n 2 {tool} {command}" for tool in tools], pattern)
    loops = [sorted(each[tool][0] / each[0][0] for each in rounds) for tool in (1, 2)]
    print(f"{name}'s loop takes {statistics.median(each[0][0] for each in rounds):.1f} s bare")
    for tool, label in ((1, "samples alone"), (2, "--mpi --openmp")):
        ratios = loops[tool - 1]
        rest = [[seconds - loop for loop, seconds in each] for each in rounds]
        print(
            f"  {label}: {statistics.median(ratios):.3f} of that ({ratios[0]:.3f} to"
            f" {ratios[-1]:.3f}), and {statistics.median(r[tool] - r[0] for r in rest):.2f} s more"
            " before and after it"
        )
    return [(f"{name}'s loop under --mpi --openmp, over bare", statistics.median(loops[1]), 1.02)]


def lammps() -> list[Row]:
    shell("sed 's/^run.*/run 5000/' /usr/share/lammps/examples/melt/in.melt >in.melt")
    return program("LAMMPS", "lmp -in in.melt -log none", r"Loop time of ([\d.]+)")


def gromacs() -> list[Row]:
    shell(
        f"cp {LOADS}/water.top topol.top; rm -f conf.gro topol.tpr;"
        "gmx -quiet solvate -cs spc216 -box 3.72412 3.72412 3.72412 -o conf.gro -p topol.top;"
        f"gmx -quiet -nobackup grompp -f {LOADS}/water.mdp"
    )
    command = "gmx_mpi -quiet -nobackup mdrun -ntomp 1 -nsteps 3000 -notunepme -dlb no"
    return program("GROMACS", command, r"Time: +[\d.]+ +([\d.]+)")


def waits() -> list[Row]:
    shell(f"cc -O2 {HERE}/ring.c -o ring $(pkg-config --cflags --libs otf2)")
    costs = []
    for steps in (10_000, 100_000):
        shell(f"rm -rf t; ./ring t 1000 {steps}")
        shell(f"/usr/bin/time -o cost -f '%U %S %M' {VESPER} report --json t >report; rm -r t")
        states = json.loads((WORK / "report").read_text())["mpi"]["wait_states"]
        assert sum(state["ns"] for state in states) == 500 * steps
        user, system, kibibytes = map(float, (WORK / "cost").read_text().split())
        print(
            f"{steps // 1000} million messages: {user + system:.1f} s, {kibibytes / 1024:.0f} MiB"
        )
        costs.append((user + system, kibibytes))
    return [
        ("time for ten times the messages", costs[1][0] / costs[0][0], 12),
        ("GiB for 100 million messages", costs[1][1] / 2**20, 2),
    ]


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    parts = {part.__name__: part for part in (calls, lammps, gromacs, waits)}
    rows = [row for name in sys.argv[1:] or parts for row in parts[name]()]
    for name, value, target in rows:
        print(f"{'ok  ' if value <= target else 'MISS'} {name}: {value:.3f} (at most {target})")
    sys.exit(any(value > target for _, value, target in rows))


if __name__ == "__main__":
    main()
