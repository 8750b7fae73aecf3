import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks import speed
from benchmarks.processes import measured
from benchmarks.timing import table
from benchmarks.timing.case import Baseline, Call, Case, Feature

JOBS = """
def add_up(clock, count, cost_s):
    with clock:
        total = sum(range(count))
    clock.cpu_s = clock.wall_s = cost_s
    return {"answer": total + cost_s}
"""
SPIN = "import time\nwhile time.process_time() < 0.2: pass"


def test_rows_are_saved_as_they_finish_and_only_named_ones_change(tmp_path, monkeypatch):
    (tmp_path / "toy_jobs.py").write_text(JOBS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "empty").mkdir()
    job = SimpleNamespace(__module__="toy_jobs", __name__="add_up")
    inputs = SimpleNamespace(work=tmp_path, first_cache=lambda: tmp_path / "empty")
    page = tmp_path / "speed.md"
    page.write_text(f"Above\n{table.START}\nstale\n{table.END}\nBelow\n")

    def adding(inputs, count):
        """Adds up."""
        if count > 10:
            raise KeyboardInterrupt
        half = Baseline("half of it", Call(job, count, 3), times=2)
        return Case(f"{count} numbers", None, Call(job, count, 2), [half], (count, "numbers"))

    def helping(inputs, count):
        """Prints help."""
        return Case("nothing", ["--help" if count == 1 else "--no-such-option"], None, [])

    features = {"add": Feature("add", adding, 10, 100), "help": Feature("help", helping, 1, 2)}
    with pytest.raises(KeyboardInterrupt):
        speed.refresh(features, ["add", "help"], inputs, page)
    assert speed.refresh(features, ["help"], inputs, page) == ["help, large"]

    text = page.read_text()
    add, help = (line.split(" | ") for line in text.splitlines() if line.startswith("| `"))
    assert add[1:5] == ["10 numbers", "API", "2.00", "2.00"]
    assert add[6:10] == ["5.00 numbers", "half of it †", "6.00", "6.00"]
    assert add[11:] == ["3.0x", "**3.0x** |"]
    assert help[:3] == ["| `help`", "nothing", "CLI"] and len(help) == len(add)
    assert "difference from half of it: 1." in text
    assert text.startswith("Above\n") and text.endswith("\nBelow\n") and "stale" not in text
    assert [*json.loads(page.with_suffix(".json").read_text())] == ["add, small", "help, small"]


def test_a_workers_cpu_time_is_counted():
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SPIN!r}]); print('done')"
    cost, printed = measured([sys.executable, "-c", parent])
    assert cost.cpu_s >= 0.2 and printed == "done\n"


def test_the_manual_has_the_markers():
    text = speed.PAGE.read_text()
    assert text.index(table.START) < text.index(table.END)


def test_steps_a_second_leave_out_what_is_done_once():
    cases = [
        {"amount": steps, "work": [steps, "steps"], "rows": [{"ours": ours, "theirs": theirs}]}
        for steps, ours, theirs in [(2, {"wall_s": 5}, {"wall_s": 1}), (12, {"wall_s": 7}, {"wall_s": 6})]
    ]
    assert "5.0 steps a second, and 2.0 for the baseline" in table.steps_a_second(cases)[0]
