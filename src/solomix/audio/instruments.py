"""Solo instruments from a SoundFont, played by the `fluidsynth` program."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.random import Generator

from solomix.audio.decode import read_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.audio.synthesis import log_uniform
from solomix.errors import SolomixError, needs_extra

SLOT_S = 9
DRUM_CHANNEL = 9
# Label: General MIDI programs (from 0), the usual range of the lowest note, and whether it plays chords.
# Ensembles, pads and layered effects are left out, since they are not one source.
FAMILIES = {
    "piano": (range(8), (36, 80), True),
    "mallets": (range(8, 15), (55, 84), False),
    "organ": (range(16, 24), (45, 76), True),
    "guitar": (range(24, 31), (40, 70), True),
    "bass": (range(32, 40), (28, 48), False),
    "strings": ((40, 41, 42, 43, 46), (40, 78), False),
    "brass": (range(56, 61), (42, 72), False),
    "reed": (range(64, 72), (46, 74), False),
    "flute": (range(72, 80), (60, 84), False),
    "plucked": (range(104, 109), (48, 72), False),
    "percussion": (range(112, 119), (48, 72), False),
    "drum": ((0,), (35, 82), False),
}


def play_phrases(soundfont: Path, label: str, count: int, rng: Generator) -> np.ndarray:
    """(count, samples) at 16 kHz: random phrases, each on one instrument of a family in FAMILIES."""
    with needs_extra("train", "Playing instruments"):
        import mido
    if not shutil.which("fluidsynth") or not soundfont.is_file():
        raise SolomixError(
            f"Playing instruments needs the fluidsynth program and {soundfont}. On Debian or Ubuntu, "
            "run: apt-get install fluidsynth fluid-soundfont-gm"
        )
    programs, pitches, has_chords = FAMILIES[label]
    channel = DRUM_CHANNEL if label == "drum" else 0
    events: list[tuple[float, mido.Message]] = []
    for slot_s in range(0, count * SLOT_S, SLOT_S):
        events.append(
            (slot_s, mido.Message("program_change", channel=channel, program=int(rng.choice(programs))))
        )
        for onset_s, length_s, note, velocity in _phrase(rng, pitches, has_chords, label == "drum"):
            on = mido.Message("note_on", channel=channel, note=note, velocity=velocity)
            events += [(slot_s + 0.1 + onset_s, on), (slot_s + 0.1 + onset_s + length_s, on.copy(velocity=0))]
        events.append((slot_s + SLOT_S - 0.1, mido.Message("control_change", channel=channel, control=120)))
    events.sort(key=lambda event: event[0])
    ticks = np.diff(
        [round(time_s * 960) for time_s, _ in events], prepend=0
    )  # 480 a beat, 120 beats a minute
    track = mido.MidiTrack(
        message.copy(time=int(tick)) for (_, message), tick in zip(events, ticks, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        score, sound = Path(folder, "score.mid"), Path(folder, "sound.wav")
        mido.MidiFile(tracks=[track]).save(score)
        options = ["-niq", "-R", "0", "-C", "0", "-r", "32000", "-O", "float", "-F", str(sound)]
        subprocess.run(["fluidsynth", *options, soundfont.resolve(), score], check=True, capture_output=True)
        audio = read_audio(sound, RATE_HZ)
    return np.pad(audio, (0, SLOT_S * RATE_HZ))[: count * SLOT_S * RATE_HZ].reshape(count, -1)


def _phrase(
    rng: Generator, pitches: tuple[int, int], has_chords: bool, is_drum: bool
) -> list[tuple[float, float, int, int]]:
    """Notes as (onset_s, length_s, pitch, velocity). A drum keeps its pitch, which names the drum."""
    root, beat_s, hold = int(rng.integers(*pitches)), log_uniform(rng, 0.15, 1.5), rng.uniform(0.5, 1)
    chord = (0, int(rng.choice([3, 4])), 7) if has_chords and rng.random() < 0.3 else (0,)
    end_s = 0 if rng.random() < 0.3 else rng.uniform(1.5, 5)
    notes, onset_s = [], 0.0
    while onset_s <= end_s:
        length_s = min(2.0, beat_s * rng.choice([0.5, 1, 1, 2])) if end_s else rng.uniform(1, 4)
        pitch = root if is_drum else root + int(rng.choice([0, 2, 4, 5, 7, 9, 11, 12]))
        notes += [(onset_s, length_s * hold, pitch + step, int(rng.integers(60, 120))) for step in chord]
        onset_s += length_s
    return notes
