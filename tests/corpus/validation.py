"""Checks a trace: OTF2's readers accept it, nothing is missing, and it has what is known."""

import json
import re
from pathlib import Path
from typing import Any

from modes import Mode
from program import Kind, Program
from shell import Failed, Shell, read

ANCHOR = "trace/traces.otf2"
PYTHON = '"$VESPER_TEST_ENV/bin/python3"'
UNNAMED = re.compile(r"\+0x[0-9a-f]+$|^\[(unknown|anonymous memory)]$")

Json = dict[str, Any]


def read_with_otf2(shell: Shell, directory: Path, limit: float) -> list[str]:
    """Returns which readers were spared the trace. `read_trace.stdout` gets it as JSON.

    The Python reader is slow on events. The time of `otf2-print` grows with the square of the
    number of calling contexts, so it is given only a quarter of `limit` in definitions.
    """
    events = sum(path.stat().st_size for path in directory.glob("trace/traces/*.evt")) / 1e6
    definitions = (directory / "trace/traces.def").stat().st_size / 1e6
    spared = []
    if definitions <= limit / 4:
        script = f"otf2-print -Werror --silent {ANCHOR}; otf2-print -Werror -G {ANCHOR}"
        printed = shell.output(script, directory, "otf2-print")
        complaint = read(directory / "otf2-print.stderr")
        if complaint or "INVALID <" in printed:
            raise Failed(f"otf2-print: {complaint[:500] or 'a definition refers to none'}")
    else:
        spared.append(f"{definitions:.1f} MB of definitions are too many for otf2-print")
    if events <= limit:
        shell.output(f'{PYTHON} "$ROOT/tests/read_trace.py" {ANCHOR}', directory, "read_trace")
        return spared
    if spared:
        script = f"import otf2; otf2.reader.Reader('{ANCHOR}').close()"
        shell.output(f'{PYTHON} -c "{script}"', directory, "read_definitions")
    return [*spared, f"{events:.1f} MB of events are too many for Python's reader"]


def check_summary(summary: str, report: Json) -> None:
    """The closing summary must have the report's first finding, or say that it has not looked."""
    shown = re.findall(r"^  finding  .* \[([a-z-]+)[],]", summary, re.MULTILINE)[-1:]
    first = [finding["id"] for finding in report["findings"][:1]]
    if shown != first and "not searched for" not in summary:
        raise Failed(f"the summary has the finding {shown}, and the report {first}")


def check_report(shell: Shell, directory: Path, program: Program, mode: Mode) -> list[str]:
    """Returns what the trace holds, in a few words."""
    report: Json = json.loads(
        shell.output('"$VESPER_BIN" report --json trace', directory, "report")
    )
    lost = report["lost"]
    gap = program.gaps.get(mode.name)
    excuses = [*program.excuses.values(), *([gap] if gap else [])]
    has_gap = gap and any(gap in reason for reason in lost["reasons"])
    # A GPU that many processes use skips a readout of its counters now and then.
    readouts = min(lost["by_source"].get("GPU0", 0), 5)
    if lost["records"] > readouts + (lost["by_source"].get("CUDA", 0) if has_gap else 0):
        raise Failed(f"{lost['records']} records were lost: {lost['by_source']}")
    unexcused = [
        reason
        for reason in lost["reasons"]
        if not any(re.search(excuse, reason, re.IGNORECASE) for excuse in excuses)
    ]
    if unexcused or not (lost["complete"] or lost["reasons"]):
        raise Failed(f"the trace is incomplete: {'; '.join(unexcused)}")

    check_summary(read(directory / "stderr"), report)
    samples = {profile["class"]: profile["samples"] for profile in report["profiles"]}
    facts = [f"{count:,} {device} samples" for device, count in samples.items()]
    facts += [f"{lost['records']} records lost"] if lost["records"] else []
    facts += [f"finding {finding['id']}" for finding in report["findings"]]
    if program.kind is not Kind.CPU:
        facts += check_launches(report, program, mode)
        if mode.needs_gpu_counters and not samples.get("GPU"):
            facts.append("no GPU samples")
        if mode.unwinds and program.kind is Kind.GPU:
            facts += check_stacks(report, program)
        return facts
    for device in ["CPU", "VE"] if mode.has_stand_ins else ["CPU"]:
        if not samples.get(device):
            raise Failed(f"the trace has no {device} samples")
    return facts + (check_stacks(report, program) if mode.unwinds else [])


def check_stacks(report: Json, program: Program) -> list[str]:
    lost = report["lost"]
    profile = next(profile for profile in report["profiles"] if profile["class"] == "CPU")
    unnamed = sum(f["self"]["samples"] for f in profile["functions"] if UNNAMED.search(f["name"]))
    facts = []
    for word, failures, total, least in [
        ("whole", lost["cut_stacks"], lost["unwound_stacks"], program.whole),
        ("named", unnamed, profile["samples"], program.named),
    ]:
        facts.append(f"{1 - failures / total:.1%} {word}")
        # In a short run, a few samples can be more than the share allows.
        if failures > (1 - least) * total + 3:
            raise Failed(f"only {facts[-1]} stacks, of {total:,}; it should have {least:.0%}")
    return [*facts, f"{lost['joined_stacks'] / lost['unwound_stacks']:.1%} inferred"]


def check_launches(report: Json, program: Program, mode: Mode) -> list[str]:
    total = sum(kernel["launches"] for kernel in report["kernels"])
    said = "\n".join(report["lost"]["notices"] + report["lost"]["reasons"])
    if not total:
        raise Failed(f"the trace has no kernels\n{said}")
    facts = [f"{total:,} kernels"]
    for name, expected in program.launches.items():
        found = sum(k["launches"] for k in report["kernels"] if k["name"].split("(")[0] == name)
        if found == expected or (found < expected and not mode.sees_each_launch):
            continue
        mismatch = f"{name} has {found} of {expected} launches"
        excuse = program.excuses.get(name)
        if found > expected or not excuse or not re.search(excuse, said, re.IGNORECASE):
            raise Failed(f"{mismatch}, and the trace does not say why\n{said}")
        facts.append(f"{mismatch}, as the trace says")
    return facts
