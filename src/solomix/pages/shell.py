"""Fill a template, with sounds and pictures inside it, so that the page opens anywhere on its own."""

import base64
import io
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import soundfile
from PIL import Image

from solomix.audio import levels, spectrogram
from solomix.io.atomic import write_text
from solomix.messages import duration

PICTURE_BANDS = 96
MAX_PICTURE_WIDTH = 3000
# From quiet to loud: near black, violet, orange, pale yellow.
PALETTE_STOPS = np.array([[12, 10, 28], [70, 24, 110], [176, 56, 106], [244, 132, 52], [252, 246, 182]])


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
    environment.filters |= {"duration": duration, "count": "{:,}".format}
    return environment


def sound_uri(audio: np.ndarray) -> str:
    """16 kHz audio at the level given. MP3 would be smaller, but take longer than a small job itself."""
    file = io.BytesIO()
    soundfile.write(file, audio, spectrogram.RATE_HZ, format="FLAC", compression_level=0)
    return _data_uri("audio/flac", file.getvalue())


def listening_gain(audio: np.ndarray) -> float:
    """The gain that brings a sound to a comfortable level, the same for every example on a page."""
    power = levels.active_power(levels.block_powers(audio, spectrogram.HOP_SAMPLES))
    return min(0.07 / power**0.5, 0.9 / levels.peak(audio)) if power else 1.0


def spectrogram_uri(audio: np.ndarray) -> str:
    return _data_uri("image/jpeg", spectrogram_jpeg(audio))


def spectrogram_jpeg(audio: np.ndarray) -> bytes:
    """Of 16 kHz audio. In a long sound, a column shows the loudest of several frames."""
    power = spectrogram.mel_power(audio, PICTURE_BANDS)
    starts = np.linspace(0, len(power), min(len(power), MAX_PICTURE_WIDTH), endpoint=False).astype(int)
    level = spectrogram.relative_level(np.maximum.reduceat(power, starts)).T[::-1]
    stops = np.linspace(0, 230, len(PALETTE_STOPS))
    palette = np.stack([np.interp(np.arange(256), stops, channel) for channel in PALETTE_STOPS.T], axis=1)
    file = io.BytesIO()
    Image.fromarray(palette.astype(np.uint8)[(level.clip(0, 1) * 255).astype(int)]).save(
        file, "JPEG", quality=88
    )
    return file.getvalue()


def plot_line(across: np.ndarray, down: np.ndarray) -> str:
    """The points of an SVG line in a unit square."""
    return " ".join(f"{x:.4f},{y:.2f}" for x, y in zip(across, down, strict=True))


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
