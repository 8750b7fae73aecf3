"""Small sounds and corpora for tests, and reference measurements that share no code with solomix."""

import numpy as np
import soundfile

RATE = 16_000
LABELS = ("dog", "rain", "speech", "bell", "engine", "bird")


def tone(hz, seconds, rate=RATE, peak=0.5):
    return (peak * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def silence(seconds, rate=RATE):
    return np.zeros(round(seconds * rate), np.float32)


def save(path, audio, rate=RATE, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate, subtype)
    return path


def awkward_sound(rng):
    """Noise bursts of any length and level, with silence before, between and after them."""
    parts = []
    for _ in range(rng.integers(1, 4)):
        burst = rng.standard_normal(int(np.exp(rng.uniform(np.log(80), np.log(60_000)))))
        parts += [
            silence(rng.choice([0, 0.013, 0.7, 4])),
            burst * np.exp(-np.linspace(0, rng.uniform(0, 9), len(burst))),
        ]
    audio = np.concatenate([*parts, silence(rng.choice([0, 5]))])
    return audio / np.abs(audio).max() * rng.choice([0.01, 0.3, 0.99])


def write_awkward_corpus(folder, per_label=5, order=1):
    for number, label in list(enumerate(LABELS))[::order]:
        for take in range(per_label)[::order]:
            save(folder / label / f"{take}.wav", awkward_sound(np.random.default_rng([number, take])))
    return folder


def frame_powers(audio, rate=RATE):
    size = round(rate * 0.02)
    return np.array(
        [np.sum(audio[at : at + size].astype(float) ** 2) / size for at in range(0, len(audio), size)]
    )


def sounding_frames(audio, rate=RATE):
    powers = frame_powers(audio, rate)
    return powers > powers.max() / 10_000


def active_db(audio, rate=RATE):
    return 10 * np.log10(frame_powers(audio, rate)[sounding_frames(audio, rate)].mean())


def band_db(audio, low_hz, high_hz, rate=RATE):
    hz = np.fft.rfftfreq(len(audio), 1 / rate)
    return 10 * np.log10(
        np.sum(np.abs(np.fft.rfft(audio.astype(float)))[(hz >= low_hz) & (hz < high_hz)] ** 2)
    )


def encode_with_ffmpeg(path, audio, rate, codec, title=None):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout="mono")
        if title:
            container.metadata["title"] = title
        frame = av.AudioFrame.from_ndarray(audio[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
