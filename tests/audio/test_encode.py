import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from solomix.audio.encode import wav_writer, write_wav


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("shape", [(99,), (4, 99)])
@pytest.mark.parametrize("sounding", [slice(None), slice(20, 70), slice(98, 99), slice(0, 1), slice(0)])
@pytest.mark.parametrize("silence", [0.0, -0.0])
def test_a_wav_file_has_the_bytes_that_scipy_writes(tmp_path, dtype, shape, sounding, silence):
    audio = np.full(shape, silence, dtype)
    audio[..., sounding] = np.random.default_rng(0).uniform(-99, 99, shape)[..., sounding]
    write_wav(tmp_path / "ours.wav", audio, 8_000)
    wavfile.write(tmp_path / "scipy.wav", 8_000, audio.T)
    assert (tmp_path / "ours.wav").read_bytes() == (tmp_path / "scipy.wav").read_bytes()


def test_a_file_past_4_gb_is_rf64(tmp_path):
    with wav_writer(path := tmp_path / "a.wav", (2, 2**30), np.dtype(np.float32), 8_000) as write:
        write(np.full((2, 10), 0.5, np.float32))
    with path.open("r+b") as file:  # the rest is a hole, which takes no room
        file.truncate(path.stat().st_size + (2**30 - 10) * 8)
    with soundfile.SoundFile(path) as sound:
        assert (sound.format, sound.frames, sound.read(11)[9:, 1].tolist()) == ("RF64", 2**30, [0.5, 0])
    path.unlink()
