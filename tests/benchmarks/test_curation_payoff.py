import sys
from pathlib import Path

import numpy as np
import pytest
from sounds import RATE, save, tone

from solomix.audio.decode import read_audio
from solomix.corpus.sources import read_sources

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.spoiling import spoil


def test_a_spoiled_clip_has_another_class_at_the_level_that_its_row_says(tmp_path):
    pitches_hz = {"low": 200, "high": 3000}
    for label, hz in pitches_hz.items():
        for take in range(6):
            save(tmp_path / "clips" / label / f"{take}.wav", tone(hz, 1, peak=0.1 + take / 10))
    clips = read_sources(tmp_path / "clips")
    spoil(clips, None, 0.5, tmp_path / "out")
    spoiled = read_sources(tmp_path / "out" / "spoiled.parquet")
    assert (
        sorted(spoiled["label"]) == sorted(clips["label"]) and 0 < spoiled["added_snr_db"].null_count() < 12
    )
    for path, label, snr_db in spoiled.select("path", "label", "added_snr_db").iter_rows():
        assert (snr_db is None) == (path in clips["path"])
        if snr_db is not None:
            power = np.abs(np.fft.rfft(read_audio(path, RATE), RATE)) ** 2
            low_over_high_db = 10 * np.log10(power[:1000].sum() / power[1000:].sum())
            assert low_over_high_db * (1 if label == "low" else -1) == pytest.approx(float(snr_db), abs=0.3)
