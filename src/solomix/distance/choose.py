"""One string names any judge."""

from pathlib import Path

from solomix.distance.default import DefaultJudge
from solomix.distance.judge import Judge


def load_judge(name: str | Path | Judge = "default") -> Judge:
    return name if isinstance(name, Judge) else DefaultJudge()
