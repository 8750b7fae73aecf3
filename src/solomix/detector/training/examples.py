"""From a sampled recipe to the detector's inputs and targets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from solomix.audio import levels, spectrogram
from solomix.audio.effects import Speed
from solomix.corpus.bank import Bank
from solomix.detector.inputs import BANDS, FRAME_SAMPLES, HOPS_PER_FRAME, band_power, trimmed_span
from solomix.detector.judgement import CAUSES
from solomix.detector.training.network import AUDIOBOX_COMPONENTS, SHARED_BANDS
from solomix.detector.training.sampler import FLOOR, ONLY_ALONE, SoloExample
from solomix.mixing.render import render
from solomix.models.pretrained import yamnet as yamnets
from solomix.models.pretrained.yamnet import Yamnet

BAND_CENTRES_HZ = spectrogram.band_edges_hz(BANDS)[1:-1]
# A source sounds in a frame that is within 38 dB of its own loudest, and 46 dB of the loudest of all.
OWN_RANGE, OVERALL_RANGE = 10**-3.8, 10**-4.6
SHORT_PAUSE_FRAMES = 5
DOMINANT_SHARE = 0.85  # of a frame's power
NO_SOURCE = -1
YAMNET_HOPS_PER_FRAME = FRAME_SAMPLES // yamnets.HOP_SAMPLES


class View(NamedTuple):
    """One clip. Every array has a row for each frame."""

    level: np.ndarray  # (frames, HOPS_PER_FRAME, BANDS)
    log_mel: np.ndarray  # (frames, YAMNET_HOPS_PER_FRAME, YAMNet's bands), or no bands without YAMNet
    is_solo: np.ndarray
    shared: np.ndarray  # (frames, SHARED_BANDS): the level of the weaker of the target and the rest
    source: np.ndarray  # the source that dominates, or NO_SOURCE
    audiobox: np.ndarray  # (frames, AUDIOBOX_COMPONENTS), or zeros where Audiobox was not asked


class Pair(NamedTuple):
    alone: View
    mixed: View
    target_row: int
    sources: int
    cause: int  # an index into CAUSES


class Recorder(NamedTuple):
    """Sometimes a low sample rate or a codec, and sometimes a small microphone."""

    lowest_hz: float = 0.0
    highest_hz: float = np.inf

    @classmethod
    def drawn(cls, rng: Generator) -> "Recorder":
        highest_hz = rng.choice([3_750, 3_750, 3_750, 5_150, rng.uniform(3_400, 7_000)])
        return cls(
            rng.uniform(60, 300) * (rng.random() < 0.15), highest_hz if rng.random() < 0.25 else np.inf
        )

    def power_gains(self, hz: np.ndarray) -> np.ndarray:
        return (1 / (1 + (hz / self.highest_hz) ** 120) / (1 + (self.lowest_hz / hz) ** 6)).astype(np.float32)


class Renderer(NamedTuple):
    bank: Bank
    yamnet: Yamnet | None = None
    audiobox: Mapping[int, np.ndarray] | None = None  # by row, the features of a clip's first frames

    def __call__(self, example: SoloExample, recorder: Recorder) -> Pair:
        stems, sources = render(example.recipe, self.bank).stems, np.array(example.source_of_stem)
        tracks = [stems[sources == source].sum(axis=0) for source in range(len(example.source_rows))]
        with_floor = tracks[0] + stems[sources == FLOOR].sum(axis=0)
        alone, others = with_floor + stems[sources == ONLY_ALONE].sum(axis=0), sum(tracks[2:], tracks[1])
        gains = recorder.power_gains(BAND_CENTRES_HZ)

        span = trimmed_span(alone)
        own = (tracks[0] + alone - with_floor)[span]
        alone_view = self._view(alone[span], band_power(alone[span]) * gains, [own], recorder)
        self._add_audiobox(alone_view, example, span.start)

        mixture = with_floor + others
        span = trimmed_span(mixture)
        power = band_power(mixture[span]) * gains
        mixed_view = self._view(mixture[span], power, [track[span] for track in tracks], recorder)
        weaker = np.minimum(band_power(tracks[0][span]), band_power(others[span])) * gains
        shared = spectrogram.relative_level(weaker, float(power.sum(axis=1).max()))
        shared = shared.reshape(-1, HOPS_PER_FRAME, SHARED_BANDS, BANDS // SHARED_BANDS).mean(axis=(1, 3))

        overlaps = np.count_nonzero(presence(_frame_powers(tracks)).sum(axis=0) > 1) > 2
        cause = "one after another" if not overlaps else "background" if example.has_background else "overlap"
        mixed_view = mixed_view._replace(shared=shared)
        return Pair(alone_view, mixed_view, example.source_rows[0], len(tracks), CAUSES.index(cause))

    def _view(
        self, audio: np.ndarray, power: np.ndarray, tracks: list[np.ndarray], recorder: Recorder
    ) -> View:
        level = spectrogram.relative_level(power).reshape(-1, HOPS_PER_FRAME, BANDS)
        frames, powers = len(level), _frame_powers(tracks)
        log_mel = np.zeros((frames, YAMNET_HOPS_PER_FRAME, 0), np.float32)
        if self.yamnet:
            log_mel = self.yamnet.log_mel(audio, np.sqrt(recorder.power_gains(yamnets.BAND_CENTRES_HZ)))
            log_mel = log_mel.reshape(-1, YAMNET_HOPS_PER_FRAME, yamnets.BANDS)[:frames]
        loudest = powers.max(axis=0)
        is_clear = (loudest > DOMINANT_SHARE * powers.sum(axis=0)) & (loudest > loudest.max() * OWN_RANGE)
        source = np.where(is_clear, powers.argmax(axis=0), NO_SOURCE)
        shared, audiobox = (np.zeros((frames, width)) for width in (SHARED_BANDS, AUDIOBOX_COMPONENTS))
        return View(level, log_mel, solo_frames(powers), shared, source, audiobox)

    def _add_audiobox(self, view: View, example: SoloExample, trimmed_samples: int) -> None:
        """Audiobox's features of the untouched clip, for the frames where the target's first take plays."""
        row, stem = example.source_rows[0], example.recipe.stems[0]
        features = (self.audiobox or {}).get(row)
        if features is None or any(isinstance(effect, Speed) for effect in stem.effects):
            return
        in_stem = (np.arange(len(view.level)) + 0.5) * FRAME_SAMPLES + trimmed_samples - stem.onset_sample
        frames = ((in_stem + stem.start_sample - self.bank.lead_samples[row]) // FRAME_SAMPLES).astype(int)
        is_known = (in_stem >= 0) & (in_stem < stem.num_samples) & (frames < len(features))
        view.audiobox[is_known] = features[frames[is_known]]


def _frame_powers(tracks: list[np.ndarray]) -> np.ndarray:
    return np.array([levels.block_powers(track, FRAME_SAMPLES) for track in tracks])


def presence(powers: np.ndarray) -> np.ndarray:
    """From (sources, frames): whether each source sounds, or only pauses briefly."""
    loudest = powers.max(axis=1, keepdims=True)
    present = powers > np.maximum(loudest * OWN_RANGE, loudest.max() * OVERALL_RANGE)
    for flags in present:
        for start, end in levels.runs(~flags):
            flags[start:end] = start > 0 and end < len(flags) and end - start <= SHORT_PAUSE_FRAMES
    return present


def solo_frames(powers: np.ndarray) -> np.ndarray:
    """From (sources, frames): False where sources overlap, and from one source's end to another's start."""
    if len(powers) == 1:
        return np.ones(powers.shape[1], bool)
    present = presence(powers)
    solo, sounding = present.sum(axis=0) < 2, np.flatnonzero(present.any(axis=0))
    for change in np.flatnonzero((present[:, sounding[1:]] != present[:, sounding[:-1]]).any(axis=0)):
        before, after = sounding[change], sounding[change + 1]
        if after > before + 1 or (solo[before] and solo[after]):
            solo[before : after + 1] = False
    return solo


def stacked(views: list[View]) -> tuple[Tensor, ...]:
    """Which frames are real, then each of View's arrays. Few lengths are used, so that kernels are reused."""
    lengths = np.array([len(view.level) for view in views])
    step = max(4, 1 << max(0, int(lengths.max()).bit_length() - 4))
    frames = -(-lengths.max() // step) * step
    fills = {"log_mel": np.log(yamnets.MAGNITUDE_FLOOR), "source": NO_SOURCE}
    arrays = [(np.arange(frames) < lengths[:, None]).astype(np.float32)]
    for name, rows in zip(View._fields, zip(*views, strict=True), strict=True):
        arrays.append(np.full((len(views), frames, *rows[0].shape[1:]), fills.get(name, 0), np.float32))
        for padded, row in zip(arrays[-1], rows, strict=True):
            padded[: len(row)] = row
    return tuple(map(torch.from_numpy, arrays))
