"""Make clean clips from class names, as FSD50K-Solo does, and screen them with the detector."""

import operator
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import DecodeError, stream_array
from solomix.audio.encode import write_wav
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.fsd50k_classes import single_source_classes
from solomix.corpus.generated import TAKE_SCHEMA, TAKES, TAKES_FILE, GeneratedSet, Take, planned_takes
from solomix.corpus.outputs import own_folder
from solomix.curation.curating import detect
from solomix.detector.model import load_detector
from solomix.detector.score import DEFAULT_THRESHOLD, MIN_DURATION_S, check_threshold
from solomix.engine.devices import using_device
from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError
from solomix.io.folders import exclusive
from solomix.messages import log
from solomix.models.pretrained.hub import model_name

if TYPE_CHECKING:
    from solomix.models.pretrained.stable_audio import StableAudio

STABLE_AUDIO_ID = "stabilityai/stable-audio-open-1.0"
PROMPT = "The sound of {} without any noise"
NEGATIVE_PROMPT = "Bad quality"
HIGHEST_PEAK = 0.99


def generate(
    out: str | Path,
    classes: str | Sequence[str] | None = None,
    *,
    per_class: int = 30,
    seconds: float = 20.0,
    seed: int = 0,
    steps: int = 100,
    model: str | Path | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    detector: str | Path | None = None,
    device: str | None = None,
) -> GeneratedSet:
    """Generate `per_class` clips of each class into `out`, which is then a source like any other.

    The default classes are FSD50K's single-source ones. Clips already in `out` are screened again but not
    made again. Those that fail stay in `out/.rejected`, and `out/rejected.csv` says why.
    """
    check_threshold(threshold)
    load_detector(detector)
    labels = (
        single_source_classes() if classes is None else [classes] if isinstance(classes, str) else classes
    )
    # Plain Python values, because a clip's seed is a hash of their text.
    labels = [str(label).strip() for label in labels]
    per_class, seed, steps = map(operator.index, (per_class, seed, steps))
    seconds = float(seconds)
    if not (labels and per_class >= 1 and steps >= 2 and seconds >= MIN_DURATION_S):
        raise SolomixError(
            f"Generating needs at least one class, one clip a class, two steps and {MIN_DURATION_S} seconds."
        )
    out, model = own_folder(out, TAKES_FILE), model_name(model or STABLE_AUDIO_ID)
    settings = {"model": model, "seconds": seconds, "seed": seed, "steps": steps}
    with exclusive(out):
        takes = planned_takes(out, labels, per_class, settings)
        missing = {take for take in takes if not take.found_in(out)}
        with using_device(device):
            generator = _load(model, seconds, steps) if missing else None
        # The plan is saved first, so that a killed command's clips are known to the next.
        TAKES.write(out / TAKES_FILE, pl.DataFrame(takes, ["take", "label"], orient="row"), settings)
        rows = []
        with progress_bar("Generating", len(takes)) as advance:
            for take in takes:
                if generator and take in missing:
                    write_wav(out / take.aside_file, _made(generator, take, seed), RATE_HZ)
                rows.append(_screened(out, take, threshold, detector))
                advance(1)
        table = pl.DataFrame(rows, TAKE_SCHEMA, orient="row").sort("label", "take")
        made = GeneratedSet(out, table, len(missing))
        made.write(settings)
    if emptied := sorted(set(table["label"]) - set(made.kept["label"])):
        log.warning(f"No clip passed screening for: {'; '.join(emptied)}.")
    return made


def _load(model: str, seconds: float, steps: int) -> "StableAudio":
    from solomix.models.pretrained.stable_audio import StableAudio

    return StableAudio(model, seconds, steps)


def _made(generator: "StableAudio", take: Take, seed: int) -> np.ndarray:
    """16-bit mono at 16 kHz, turned down only if it would clip."""
    stereo = generator(PROMPT.format(take.label), NEGATIVE_PROMPT, take.seed(seed))
    if not np.isfinite(stereo).all():
        # An error would stop every later attempt at this same seed. Silence fails screening.
        log.warning(f"The model gave NaN for {take.file}, which is saved as silence.")
        stereo = np.zeros_like(stereo)
    audio = np.concatenate(list(stream_array(stereo, generator.rate_hz, RATE_HZ)))
    return np.round(audio * 32767 / max(1, levels.peak(audio) / HIGHEST_PEAK)).astype(np.int16)


def _screened(out: Path, take: Take, threshold: float, detector: str | Path | None) -> tuple[object, ...]:
    """Move a take to where its verdict puts it, and give its row."""
    path = take.found_in(out) or out / take.file
    try:
        found = detect(path, threshold=threshold, detector=detector)
    except DecodeError as error:
        raise SolomixError(f"{path} is damaged. Delete it, and it will be made again.") from error
    file = take.file if found.verdict == "single" else take.aside_file
    (out / file).parent.mkdir(parents=True, exist_ok=True)
    path.replace(out / file)
    return take.label, take.number, file, found.p_single, found.verdict, found.reason
