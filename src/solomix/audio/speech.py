"""Nonsense sentences in many voices, spoken by the `flite` and `espeak-ng` programs."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.random import Generator

from solomix.audio.decode import read_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.errors import SolomixError

FLITE_VOICES = ("awb", "kal16", "rms", "slt")
ESPEAK_VOICES = ("m1", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "Andy", "Annie", "grandpa")
VOICES = FLITE_VOICES + ESPEAK_VOICES
# A sentence takes one entry from each row.
PHRASES = (
    "Yesterday,|Of course|Every winter|Perhaps|By the river,|I think|After lunch|Nobody knows why",
    "the old judge|my sister|a young goat|our neighbour|six children|the baker|your uncle|that thief",
    "carried|washed|forgot|measured|chose|painted|never touched|quickly sold|pushed|enjoyed",
    "a heavy box|the yellow boat|three oranges|his garage|some fresh cheese|each window|the wrong map",
    "at noon.|with care.|in the valley.|again?|for a joke!|before the storm.|under the bridge.|too soon.",
)


def speak(voice: str, rng: Generator) -> np.ndarray:
    """A new sentence in one of VOICES, at 16 kHz."""
    text = " ".join(rng.choice(row.split("|")) for row in PHRASES)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "speech.wav"))
        if voice in FLITE_VOICES:
            command = ["flite", "-voice", voice, "-t", text, "-o", path]
        else:
            command = ["espeak-ng", "-v", f"en+{voice}", "-s", str(rng.integers(145, 185)), "-w", path, text]
        if not shutil.which(command[0]):
            raise SolomixError(
                f"Synthesising speech needs the {command[0]} program. On Debian or Ubuntu, "
                "run: apt-get install flite espeak-ng"
            )
        subprocess.run(command, check=True, capture_output=True)
        return read_audio(path, RATE_HZ)
