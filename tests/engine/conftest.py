import numpy as np
import pytest
from sounds import RATE, save, silence

import solomix
from solomix.audio.synthesis import synthesise


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Enough clips for several batches, with every verdict and some segments."""
    folder, rng = tmp_path_factory.mktemp("corpus"), np.random.default_rng(3)
    sounds = {label: np.resize(synthesise(label, rng), 6 * RATE) for label in ("siren", "engine")}
    siren, engine = sounds.values()
    for number, start in enumerate(rng.choice(5 * RATE, 480, replace=False)):
        label = list(sounds)[number % 2]
        audio = sounds[label][start:][: int(0.6 * RATE)]
        save(folder / label / f"{number}.wav", 0.3 * audio / np.abs(audio).max())
    both = np.pad(siren / siren.std(), (0, 3 * RATE)) + np.pad(engine / engine.std(), (3 * RATE, 0))
    save(folder / "street" / "both.flac", 0.05 * both)
    save(folder / "street" / "silent.wav", silence(1))
    (folder / "street" / "text.wav").write_text("not a sound")
    return folder


@pytest.fixture(scope="session")
def unbroken_run(corpus, tmp_path_factory):
    run = solomix.curate(corpus, tmp_path_factory.mktemp("run"), workers=1)
    assert set(run.clips["verdict"]) == {"single", "multi", "skipped", "error"} and run.segments.height
    return run.folder


@pytest.fixture(scope="session")
def unbroken_set(corpus, tmp_path_factory):
    return solomix.mix(corpus, tmp_path_factory.mktemp("set"), 600, seconds=0.25, workers=1).folder
