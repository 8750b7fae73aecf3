import io

import numpy as np
import soundfile
import soxr
from scipy.sparse.csgraph import connected_components

from solomix.corpus.copies import MIN_SIMILARITY, SKETCH_SIZE, duplicate_groups, sketch
from solomix.corpus.sources import read_sources

RATE_HZ = 16_000


def saved_again(audio, random):
    """12 dB quieter, with up to 2 s of silence at each end, as an 8 kHz MP3."""
    file = io.BytesIO()
    padded = np.pad(audio / 4, random.integers(2 * RATE_HZ, size=2))
    soundfile.write(file, soxr.resample(padded, RATE_HZ, 8000), 8000, format="MP3")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], 8000, RATE_HZ)


def recall_and_false_joins(originals, random):
    copies = [saved_again(audio, random) for audio in originals]
    groups = duplicate_groups(np.stack([sketch(audio) for audio in originals + copies])).reshape(2, -1)
    return np.mean(groups[0] == groups[1]), len(originals) - len(set(groups[0]))


def test_copies_join_and_other_takes_and_notes_do_not():
    random = np.random.default_rng(0)
    time_s = np.arange(RATE_HZ) / RATE_HZ
    notes = [np.sin(2 * np.pi * 440 * 2 ** (step / 12) * time_s) * np.exp(-5 * time_s) for step in range(6)]
    rumbles = [np.convolve(random.normal(0, 0.05, RATE_HZ), np.hanning(40)) for _ in range(6)]
    clicks = [random.normal(0, 0.2, RATE_HZ) * np.exp(-100 * time_s) for _ in range(6)]
    assert recall_and_false_joins([np.float32(audio) for audio in notes + rumbles + clicks], random) == (1, 0)


def test_silent_and_empty_clips_join_nothing():
    sketches = np.stack([sketch(np.zeros(count, np.float32)) for count in (0, 1, 5000, 5000)])
    assert len(set(duplicate_groups(sketches))) == 4
    assert len(duplicate_groups(sketches[:0])) == 0


def test_the_search_agrees_with_comparing_all_pairs():
    random = np.random.default_rng(0)
    sketches = random.normal(size=(700, SKETCH_SIZE))[random.integers(700, size=1500)]
    sketches += random.normal(0, 0.3, sketches.shape)
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True)
    expected = connected_components(sketches @ sketches.T >= MIN_SIMILARITY)[1]
    groups = duplicate_groups(sketches)
    assert np.array_equal(groups[:, None] == groups, expected[:, None] == expected)


def test_real_clips(real_data):
    clips = read_sources([real_data / "sounds"], "train").unique(
        "recording", keep="first", maintain_order=True
    )
    paths = clips["path"].sample(200, seed=1)
    originals = [soundfile.read(path, 5 * RATE_HZ, dtype="float32")[0] for path in paths]
    recall, false_joins = recall_and_false_joins(originals, np.random.default_rng(1))
    print(f"recall {recall:.3f}, false joins {false_joins}")
    assert recall >= 0.97
    assert false_joins <= 1
