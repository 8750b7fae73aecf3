"""What ROC AUC does not show: whether verdicts survive re-saving, and whether solo segments are solo.

python benchmarks/detector_quality.py SOURCE --split dev [--detector MODEL]

SOURCE must be audio that the detector has not trained on. Segments need its `kind` column.
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

import av
import numpy as np
import polars as pl
import soundfile
import soxr

import solomix
from solomix.audio.decode import read_audio
from solomix.corpus.bank import open_bank
from solomix.corpus.sources import read_sources
from solomix.mixing.recipe import Recipe, Stem
from solomix.mixing.render import render

RATE = 16_000
FRAME = 320


def with_ffmpeg(path, audio, rate, codec, bits_per_s):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout="mono", bit_rate=bits_per_s)
        frame = av.AudioFrame.from_ndarray(soxr.resample(audio, RATE, rate)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def with_sndfile(path, audio, rate=RATE, subtype=None):
    soundfile.write(path, soxr.resample(audio, RATE, rate), rate, subtype)


def padded(audio):
    return np.pad(audio, (round(1.37 * RATE), 3 * RATE))


SAVINGS = {
    "20 dB quieter.wav": lambda path, audio: with_sndfile(path, audio / 10),
    "40 dB quieter, 24-bit.wav": lambda path, audio: with_sndfile(path, audio / 100, subtype="PCM_24"),
    "48 kHz.flac": lambda path, audio: with_sndfile(path, audio, 48_000),
    "22.05 kHz.wav": lambda path, audio: with_sndfile(path, audio, 22_050),
    "11.025 kHz.wav": lambda path, audio: with_sndfile(path, audio, 11_025),
    "8 kHz.wav": lambda path, audio: with_sndfile(path, audio, 8_000),
    "stereo, off centre.wav": lambda path, audio: with_sndfile(path, np.outer(audio, [1, 0.3])),
    "stereo, one side reversed.wav": lambda path, audio: with_sndfile(path, np.outer(audio, [1, -1])),
    "MP3 at 64 kbps.mp3": lambda path, audio: with_ffmpeg(path, audio, 44_100, "mp3", 64_000),
    "AAC at 64 kbps.m4a": lambda path, audio: with_ffmpeg(path, audio, 44_100, "aac", 64_000),
    "Opus at 32 kbps.opus": lambda path, audio: with_ffmpeg(path, audio, 48_000, "libopus", 32_000),
    "Vorbis.ogg": lambda path, audio: with_sndfile(path, audio, 44_100),
    "silence around it.wav": lambda path, audio: with_sndfile(path, padded(audio)),
    "quieter, padded, MP3.mp3": lambda path, audio: with_ffmpeg(
        path, padded(audio) / 4, 44_100, "mp3", 96_000
    ),
}


def same_verdicts(clips, count, detector):
    agreements = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for path in clips["path"].sample(min(count, clips.height), seed=0):
            audio = read_audio(path, RATE, 0, 10)
            audio *= 0.7 / max(np.abs(audio).max(), 1e-9)
            verdict = solomix.detect(audio, RATE, detector=detector).verdict
            for name, save in SAVINGS.items() if verdict != "skipped" else ():
                save(Path(folder, name), audio)
                agreements[name].append(
                    solomix.detect(Path(folder, name), detector=detector).verdict == verdict
                )
    for name, same in agreements.items():
        print(f"{name.rpartition('.')[0]:<32}{np.mean(same):7.1%} of {len(same)}")
    print(f"{'all':<32}{np.mean(list(agreements.values())):7.1%}")


def scene(bank, clips, rng):
    """Two or three events of different classes, within 10 dB of the first, anywhere in 10 s."""
    chosen = clips.sample(fraction=1, shuffle=True, seed=int(rng.integers(2**31)))
    chosen = chosen.unique("label", maintain_order=True).unique("recording", maintain_order=True)
    stems = []
    for clip_id in chosen["clip_id"][: int(rng.integers(2, 4))]:
        row = bank.rows[clip_id]
        blocks = min(bank.num_blocks[row], 300)
        onset, level_db = int(rng.integers(501 - blocks)) * FRAME, rng.uniform(-10, 10) * bool(stems)
        stems.append(Stem(clip_id, bank.lead_samples[row], blocks * FRAME, onset, level_db))
    return render(Recipe(tuple(stems), 10 * RATE, RATE), bank)


def solo_truth(stems):
    """For each 20 ms, which stems are present. A stem is present from its first to its last frame within
    40 dB of its loudest, except in pauses of over half a second."""
    powers = np.square(stems).reshape(len(stems), -1, FRAME).mean(axis=2)
    present = powers > powers.max(axis=1, keepdims=True) / 1e4
    for flags in present:
        heard = np.flatnonzero(flags)
        for before, after in itertools.pairwise(heard):
            flags[before:after] |= after - before <= 25
    return present


def segment_quality(clips, source, count, detector):
    events = clips.filter(pl.col("kind") == "event")
    if "rating" in events.columns:
        events = events.filter(pl.col("rating").cast(pl.Float64).fill_null(1) != 0)
    bank, events = open_bank(events, [source], RATE)
    events = events.filter(pl.Series(bank.num_blocks) >= 50)
    rng, totals = np.random.default_rng(0), defaultdict(int)
    for _ in range(count):
        made = scene(bank, events, rng)
        present, found = solo_truth(made.stems), solomix.detect(made.mixture, RATE, detector=detector)
        recoverable = np.zeros(500, bool)
        for alone in present & (present.sum(axis=0) == 1):
            for start, end in np.flatnonzero(np.diff(alone, prepend=False, append=False)).reshape(-1, 2):
                recoverable[start:end] = end - start >= 50
        totals["recoverable"] += recoverable.sum()
        for start_s, end_s, _ in found.segments:
            inside = slice(round(start_s * 50), round(end_s * 50))
            # Time is solo only where no stem sounds but the one that the segment mostly holds.
            others = np.delete(present[:, inside], present[:, inside].sum(axis=1).argmax(), axis=0).any(
                axis=0
            )
            totals["kept"] += len(others)
            totals["solo"] += (~others).sum()
            totals["recovered"] += (recoverable[inside] & ~others).sum()
    for title, part, whole in (
        ("time in segments that is solo", "solo", "kept"),
        ("solo time recovered", "recovered", "recoverable"),
    ):
        print(f"{title:<32}{totals[part] / totals[whole]:7.1%} of {totals[whole] / 50:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--split")
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--clips", type=int, default=300, help="clips to save in each way")
    parser.add_argument("--scenes", type=int, default=400, help="mixtures to find segments in")
    args = parser.parse_args()
    clips = read_sources([args.source], args.split)
    if args.clips:
        same_verdicts(clips, args.clips, args.detector)
    if args.scenes:
        segment_quality(clips, args.source, args.scenes, args.detector)


if __name__ == "__main__":
    main()
