"""Measure each side of a case in its own process, with an empty folder and a cache that knows no clips."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import SOLOMIX, CommandFailed, machine, measured

ROOT = Path(__file__).parents[2]


def run_case(case, inputs):
    """Rows for the table: one for each way in, beside each baseline."""
    os.sync()  # or the inputs just made would be written to the disk during the timing
    with tempfile.TemporaryDirectory(dir=inputs.work) as shared:

        def side(run, *arguments):
            with tempfile.TemporaryDirectory(dir=inputs.work) as own:
                folder = Path(shared if case.follows_baseline else own)
                if not (folder / "cache").exists():
                    shutil.copytree(inputs.first_cache(), folder / "cache")
                return run(*arguments, folder)

        theirs, notes = {}, []
        for baseline in case.baselines:
            try:
                python = inputs.peers_python() if baseline.needs_peers else sys.executable
                theirs[baseline.title] = side(run_call, baseline.call, python, baseline.times)
            except CommandFailed as error:
                if not baseline.needs_peers:
                    raise
                print(error, file=sys.stderr)
                notes.append(f"{baseline.title} could not be installed or run.")
        ours = {"CLI": side(run_command, case)} if case.command else {}
        found = side(run_call, case.api, sys.executable, 1) if case.api else {}

    ours |= {"API": found["API"]} if found else {}
    notes += [each["note"] for each in (found, *theirs.values()) if "note" in each]
    for title, other in theirs.items():
        if "answer" in found and "answer" in other:
            difference = np.abs(np.subtract(found["answer"], other["answer"])).max()
            notes.append(f"Largest difference from {title}: {difference:.1g}.")
    rows = [
        {"way": way, "ours": cost, "baseline": title, "theirs": other.get(way)}
        for way, cost in ours.items()
        for title, other in (theirs or {"": {}}).items()
    ]
    return {"input": case.input, "work": case.work, "rows": rows, "notes": notes, "machine": machine()}


def run_command(case, folder):
    cost, _ = measured([SOLOMIX, *case.command], "http://" if case.serves else None, **surroundings(folder))
    return {"cpu_s": cost.cpu_s, "peak_mb": cost.peak_mb}


def run_call(call, python, times, folder):
    """The whole process stands beside a command, and its timed part beside a call."""
    job = json.dumps([call.job.__module__, call.job.__name__, call.arguments, call.options], default=str)
    whole, printed = measured([python, "-m", "benchmarks.timing.job", job], **surroundings(folder))
    found, both = json.loads(printed.splitlines()[-1]), {"peak_mb": whole.peak_mb, "is_scaled": times != 1}
    timed_s = found.pop("cpu_s")
    return found | {
        "CLI": {"cpu_s": whole.cpu_s + (times - 1) * timed_s} | both,
        "API": {"cpu_s": times * timed_s} | both,
    }


def surroundings(folder):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    # Idle maths threads spin, which would be counted as CPU time.
    threads = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
    own = {"PYTHONPATH": paths, "PYTHONDONTWRITEBYTECODE": "", "SOLOMIX_CACHE": str(folder / "cache")}
    return {"cwd": folder, "env": os.environ | threads | own}
