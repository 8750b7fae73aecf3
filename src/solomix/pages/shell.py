"""Fill a template. A report holds its sounds and pictures, so that it opens anywhere on its own."""

from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from solomix.io.atomic import write_text
from solomix.messages import duration


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, render_page(template, **values))


def render_page(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("solomix", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": duration, "count": "{:,}".format, "khz": _khz, "p_value": _p_value}
    environment.globals |= {"stretch_text": stretch_text, "score_text": score_text}
    return environment


def plot_line(across: np.ndarray, down: np.ndarray) -> str:
    """The points of an SVG line in a unit square."""
    return " ".join(f"{x:.4f},{y:.2f}" for x, y in zip(across, down, strict=True))


def score_text(score: float, threshold: float) -> str:
    """With two decimals, or as many more as keep it on its own side of the threshold."""
    texts = (f"{score:.{decimals}f}" for decimals in count(2))
    return next(text for text in texts if (float(text) >= threshold) == (score >= threshold))


def stretch_text(start_s: float | None, end_s: float | None) -> str:
    """Such as "1:05 to 1:12.5". It is empty for a whole file."""
    if not start_s and end_s is None:
        return ""
    return f"{_clock(start_s or 0)} to {'the end' if end_s is None else _clock(end_s)}"


def _clock(seconds: float) -> str:
    minutes, rest_s = divmod(round(seconds, 3), 60)
    hours, minutes = divmod(int(minutes), 60)
    text = f"{hours}:{minutes:02d}" if hours else str(minutes)
    return f"{text}:{rest_s:06.3f}".rstrip("0").rstrip(".")


def _khz(rate_hz: float) -> str:
    return f"{rate_hz / 1000:g} kHz"


def _p_value(p: float | None) -> str:
    """Never rounded onto the other side of 0.05."""
    return (
        "none" if p is None else "< 0.001" if p < 0.001 else f"{p:.4f}" if 0.049 < p < 0.051 else f"{p:.3f}"
    )
