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
    clock.cpu_s = cost_s
    return {"answer": total + cost_s}
"""
SPIN = "import time\nwhile time.process_time() < 0.2: pass"


def test_rows_are_saved_as_they_finish_and_only_named_ones_change(tmp_path, monkeypatch):
    (tmp_path / "toy_jobs.py").write_text(JOBS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(speed, "commit", lambda: "abc")
    (tmp_path / "empty").mkdir()
    job = SimpleNamespace(__module__="toy_jobs", __name__="add_up")
    inputs = SimpleNamespace(work=tmp_path, first_cache=lambda: tmp_path / "empty")
    page = tmp_path / "speed.md"
    page.write_text(f"Above\n{table.START}\nstale\n{table.END}\nBelow\n")

    def adding(inputs, count):
        """Adds up."""
        half = Baseline("half of it", Call(job, count, 3), times=2)
        return Case(f"{count} numbers", None, Call(job, count, 2), [half], (count, "numbers"))

    def helping(inputs, count):
        """Prints help."""
        if count == 3:
            raise KeyboardInterrupt
        return Case("nothing", ["--help" if count == 2 else "--no-such-option"], None, [])

    features = {"add": Feature("add", adding, None, 10), "help": Feature("help", helping, 3, 2)}
    with pytest.raises(KeyboardInterrupt):
        speed.refresh(features, ["add", "help"], inputs, page, headlines=features)
    features["help"] = features["help"]._replace(small=1)
    assert speed.refresh(features, ["help"], inputs, page, headlines=features) == ["help, small"]

    text = page.read_text()
    add, help = (line.split(" | ") for line in text.splitlines() if line.startswith("| `"))
    assert add[1:3] == ["10 numbers", "2.00"]
    assert add[4:] == ["half of it †", "6.00", "", "**3.0x** |"]
    assert help[:2] == ["| `help`", "nothing"] and len(help) == len(add)
    assert "difference from half of it: 1." in text
    assert text.startswith("Above\n") and text.endswith("\nBelow\n") and "stale" not in text
    saved = json.loads(page.with_suffix(".json").read_text())
    assert {key: each["commit"] for key, each in saved.items()} == {"add, large": "abc", "help, large": "abc"}
    assert "Measured at abc," in text


def test_a_workers_cpu_time_is_counted():
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SPIN!r}]); print('done')"
    cost, printed = measured([sys.executable, "-c", parent])
    assert cost.cpu_s >= 0.2 and printed == "done\n"


def test_the_manual_shows_the_saved_headlines():
    saved = json.loads(speed.PAGE.with_suffix(".json").read_text())
    assert table.body([speed.FEATURES[name] for name in speed.HEADLINES], saved) in speed.PAGE.read_text()
