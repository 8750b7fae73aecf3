from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sounds import RATE, save, tone

HOSTILE = '=1+1<img src=x onerror="document.title=1">'


@pytest.fixture
def trial(tmp_path):
    """Six items. A gives a 400 Hz tone, and B quieter noise at another rate, format and length."""
    rows = []
    for number in range(6):
        name, hiss = f"private{number}", np.random.default_rng(number).normal(0, 0.05, 4 * RATE)
        save(tmp_path / "audio" / f"{name}.wav", tone(400, 2) + hiss[: 2 * RATE])
        save(tmp_path / "champion" / f"{name}.wav", tone(400, 2))
        save(tmp_path / "challenger" / f"{name}.flac", hiss[:-700] / 10, 2 * RATE)
        benchmark = "<b>hidden-hall</b>" if number < 4 else "hidden-park"
        rows.append((f"audio/{name}.wav", f"{HOSTILE} caption {number}", f"{HOSTILE} {number}", benchmark))
    pl.DataFrame(rows, ["audio", "caption", "target", "benchmark"], orient="row").write_csv(
        tmp_path / "items.csv"
    )
    a, b, items, out = (tmp_path / name for name in ("champion", "challenger", "items.csv", "study"))
    return SimpleNamespace(
        a=a,
        b=b,
        items=items,
        out=out,
        hostile=HOSTILE,
        command=("listen", a, b, "--items", items, "--out", out),
    )
