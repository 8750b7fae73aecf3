"""Other ways to mix. Each takes a corpus, and returns a function that makes two 10 s stems."""

import io
import random

import numpy as np

from benchmarks.timing.plain import RATE_HZ, files_by_class, read

SECONDS = 10
LENGTH = SECONDS * RATE_HZ
SNR_DB = 15
MAX_REFLECTIONS = 17  # pyroomacoustics's own examples; a whole tail would need about 100


def two_of(classes):
    return [random.choice(clips) for clips in random.sample(classes, 2)]


def onset_for(num_samples):
    return random.randint(0, LENGTH - num_samples)


def placed(clips):
    stems = np.zeros((len(clips), LENGTH), np.float32)
    for stem, audio, level_db in zip(stems, clips, (0, random.uniform(-SNR_DB, SNR_DB)), strict=False):
        audio = audio[:LENGTH]
        gain = 10 ** ((level_db - 26) / 20) / (float(audio @ audio) / len(audio) + 1e-12) ** 0.5
        np.multiply(audio, gain, out=stem[onset_for(len(audio)) :][: len(audio)])
    return stems


def plain(corpus):
    classes = [*files_by_class(corpus).values()]
    return lambda: placed([*map(read, two_of(classes))])


def lhotse(corpus, in_memory=False):
    """A MixedCut built by hand and loaded once, which is faster than mix() and unmix()."""
    import soundfile
    from lhotse import Recording, set_current_audio_backend
    from lhotse.cut import MixedCut, MixTrack, PaddingCut

    def cut_of(path):
        if not in_memory:
            return Recording.from_file(path).to_cut()
        soundfile.write(floats := io.BytesIO(), read(path), RATE_HZ, "FLOAT", format="WAV")
        return Recording.from_bytes(floats.getvalue(), path).to_cut()

    set_current_audio_backend("LibsndfileBackend")
    classes = [[*map(cut_of, paths)] for paths in files_by_class(corpus).values()]
    silence = MixTrack(PaddingCut("silence", SECONDS, RATE_HZ, feat_value=0, num_samples=LENGTH))

    def stems():
        tracks = [
            MixTrack(cut, offset=onset_for(cut.num_samples) / RATE_HZ, snr=snr_db)
            for cut, snr_db in zip(two_of(classes), (None, random.uniform(-SNR_DB, SNR_DB)), strict=True)
        ]
        return [track[0] for track in MixedCut("mixture", [*tracks, silence]).load_audio(mixed=False)[:2]]

    return stems


def prepared_lhotse(corpus):
    return lhotse(corpus, in_memory=True)


def audiomentations(corpus):
    from audiomentations import AddBackgroundNoise

    paths = [path for paths in files_by_class(corpus).values() for path in paths]
    targets = [*map(read, paths)]
    add_noise = AddBackgroundNoise(paths, -SNR_DB, SNR_DB, p=1)
    add_noise.time_info_arr[:] = [len(each) / RATE_HZ for each in targets]  # which it learns as it goes

    def stems():
        audio, base = random.choice(targets), np.zeros(LENGTH, np.float32)
        base[onset_for(len(audio)) :][: len(audio)] = audio
        return base, add_noise(base, RATE_HZ) - base

    return stems


def in_rooms(corpus, responses):
    from scipy.signal import fftconvolve

    classes = [*files_by_class(corpus).values()]
    return lambda: placed(
        [
            fftconvolve(read(path), response.astype(np.float32))
            for path, response in zip(two_of(classes), responses(random.uniform(0.2, 0.9)), strict=True)
        ]
    )


def pyroomacoustics(corpus):
    import pyroomacoustics as pra

    def responses(rt60_s):
        size_m = np.random.uniform((5, 5, 3), (10, 10, 4))
        absorption, order = pra.inverse_sabine(rt60_s, size_m)
        walls, order = pra.Material(absorption), min(order, MAX_REFLECTIONS)
        room = pra.ShoeBox(size_m, RATE_HZ, materials=walls, max_order=order, air_absorption=True)
        microphone, *sources = np.random.uniform(0.1, 0.9, (3, 3)) * size_m
        room.add_microphone(microphone)
        for source in sources:
            room.add_source(source)
        room.compute_rir()
        return room.rir[0]

    return in_rooms(corpus, responses)


def decaying_noise(corpus):
    from scipy.signal import butter, sosfilt

    def responses(rt60_s):
        decay = 10 ** -np.linspace(0, 3, round(rt60_s * RATE_HZ))
        for _ in range(2):
            response = np.r_[1, 0.03 * decay * np.random.standard_normal(len(decay))]
            yield sosfilt(butter(1, random.uniform(0.5, 0.95), output="sos"), response)  # for the air

    return in_rooms(corpus, responses)


class PlainDataset:
    def __init__(self, corpus):
        self.stems = plain(corpus)

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        stems = self.stems()
        return stems[0] + stems[1], stems
