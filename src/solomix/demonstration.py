"""The whole path on synthesised sounds, for someone with no audio at hand."""

from pathlib import Path

import numpy as np

from solomix.audio import synthesis
from solomix.audio.encode import write_wav
from solomix.corpus.outputs import own_folder
from solomix.corpus.synthetic import write_voices
from solomix.curation.curating import curate
from solomix.curation.run import Run
from solomix.io.atomic import atomic_path
from solomix.messages import log
from solomix.mixing.mix import mix
from solomix.mixing.mixer import Mixer
from solomix.mixing.sets import MixtureSet

MARKER = ".solomix-demo"
SOUNDS_FOLDER = "sounds"
CLEAN_TAKES = 5
SPOILED_CLIPS = 40
SEED = 2_027  # not one that the bundled detector trained with


def demo(out: str | Path = "solomix-demo") -> tuple[Run, MixtureSet]:
    """Synthesise a corpus where about half the clips hold a second sound, curate it, and mix the rest."""
    out = own_folder(out, MARKER)
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    if not (out / SOUNDS_FOLDER).exists():
        log.info("Synthesising some sounds.")
        with atomic_path(out / SOUNDS_FOLDER) as draft:
            _write_corpus(draft)
    log.info("Curating them.")
    run = curate(out / SOUNDS_FOLDER, out / "run")
    log.info("Mixing what was kept.")
    return run, mix(run.folder, out / "mixtures", count=24)


def _write_corpus(folder: Path) -> None:
    write_voices(
        folder, [label for label in synthesis.VOICES if label != synthesis.NOISE_FLOOR], CLEAN_TAKES, SEED
    )
    spoiler = Mixer(folder, seconds=8, seed=SEED, length=SPOILED_CLIPS, strategy="random", gamma_db=10)
    for index, made in enumerate(spoiler):
        label, other = made.captions
        write_wav(folder / str(label) / f"{index:03d}-with-{other}.wav", made.mixture, made.recipe.rate_hz)
    write_wav(folder / "bell" / "silent.wav", np.zeros(16_000, np.int16), 16_000)
