"""Plant altered copies among real clips, and count how many solomix and Chromaprint find.

    python benchmarks/copies.py CORPUS [--split NAME] [--clips 1000] [--planted 100]
    python benchmarks/copies.py CORPUS --scale 500000

Chromaprint needs `fpcalc` (Debian's libchromaprint-tools). Real corpora hold copies of their own, so a pair
of clean clips counts as wrongly flagged only if their waveforms do not correlate.
"""

import argparse
import io
import resource
import shutil
import subprocess
import tempfile
import time

import numpy as np
import polars as pl
import soundfile
import soxr
from scipy import signal

from solomix.audio.decode import read_audio
from solomix.corpus.copies import find_copies, linked_groups
from solomix.corpus.signatures import LANDMARK, signature
from solomix.corpus.sources import read_sources

RATE_HZ = 16_000
MAX_CLIP_S = 10
SILENT_WORD = 627964279  # what Chromaprint gives for silence, which must not count as a match
LONG_S = 4  # Chromaprint gives nothing for under about 3 s


def encoded(audio, rate_hz, **options):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(audio, RATE_HZ, rate_hz), rate_hz, **options)
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate_hz, RATE_HZ)


def excerpt(audio, rng):
    """40% to 80% of the stretch that sounds, around a sample that is drawn by its energy."""
    loud = np.flatnonzero(np.abs(audio) > 0.01 * np.abs(audio).max())
    length = max(int((loud[-1] - loud[0]) * rng.uniform(0.4, 0.8)), RATE_HZ // 4)
    centre = np.searchsorted(np.cumsum(audio**2.0), rng.random() * np.sum(audio**2.0))
    start = max(0, min(centre - rng.integers(length), loud[-1] - length))
    return audio[start : start + length]


def low_passed(audio, rng):
    return signal.sosfilt(signal.butter(8, rng.uniform(1000, 4000), fs=RATE_HZ, output="sos"), audio)


def shifted(audio, rng):
    return np.pad(audio, rng.integers(RATE_HZ, size=2))


ALTERATIONS = {
    "6 to 24 dB quieter, padded": lambda audio, rng: shifted(audio * 10 ** rng.uniform(-1.2, -0.3), rng),
    "excerpt": excerpt,
    "low-passed at 1 to 4 kHz": low_passed,
    "clipped by 6 to 20 dB": lambda audio, rng: np.clip(
        audio / np.abs(audio).max() * 10 ** rng.uniform(0.3, 1), -1, 1
    ),
    "8 kHz MP3, padded": lambda audio, rng: encoded(shifted(audio / 2, rng), 8000, format="MP3"),
    "44.1 kHz Vorbis": lambda audio, rng: encoded(audio / 2, 44_100, format="OGG"),
    "low-passed excerpt as MP3": lambda audio, rng: encoded(
        low_passed(excerpt(audio / 2, rng), rng), 22_050, format="MP3"
    ),
}


def as_16_bit(audio):
    return (np.rint(np.clip(audio, -1, 1) * 32767) / 32767).astype(np.float32)


def waveforms_correlate(one, other):
    """At some lag, over at least a tenth of the energy of each. It shares no code with what it checks."""
    one, other = np.diff(one).astype(float), np.diff(other).astype(float)
    energies = [
        np.maximum(signal.correlate(a, b), 0.1 * total)
        for a, b, total in (
            (one**2, np.ones(len(other)), one @ one),
            (np.ones(len(one)), other**2, other @ other),
        )
    ]
    return np.max(np.abs(signal.correlate(one, other)) / np.sqrt(energies[0] * energies[1])) > 0.8


def by_solomix(sounds, clean_count):
    """Whether two rows are called copies, and the pairs of clean clips that are."""
    started_s = time.process_time()
    signatures = [signature([audio]) for audio in sounds]
    hours = sum(map(len, sounds)) / RATE_HZ / 3600
    print(f"Signatures: {(time.process_time() - started_s) / hours:.2f} CPU-s and", end=" ")
    print(f"{sum(map(len, signatures)) / hours / 1e6:.2f} MB for an hour of audio")
    groups = linked_groups(len(sounds), find_copies(signatures))
    clean = find_copies(signatures[:clean_count]).select("row", "other_row").rows()
    return lambda one, other: groups[one] == groups[other], clean


def chromaprint_bits(audio):
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        soundfile.write(file.name, audio, RATE_HZ)
        words = subprocess.run(["fpcalc", "-raw", "-plain", file.name], capture_output=True, text=True).stdout
    words = np.array([int(word) for word in words.strip().split(",") if word], np.uint32)
    return (np.unpackbits(words.view(np.uint8)) * np.float32(2) - 1) * (words != SILENT_WORD).repeat(32)


def by_chromaprint(sounds, clean_count):
    """It has no matcher, so every pair is compared at every lag, by how far its equal bits exceed chance.

    The threshold is fitted to these very clips, to flag 3% of the clean ones wrongly.
    """
    prints = list(map(chromaprint_bits, sounds))
    width = max(map(len, prints))
    bits = np.stack([np.pad(each, (0, width - len(each))) for each in prints])
    sounding, scores = np.abs(bits[:, ::32]), np.zeros((len(sounds),) * 2)
    for lag in range(0, width, 32):
        overlaps = (32 * sounding[:, lag // 32 :] @ sounding[:, : (width - lag) // 32].T).clip(1)
        scores = np.maximum(scores, bits[:, lag:] @ bits[:, : width - lag].T / np.sqrt(overlaps))
    scores = np.maximum(scores, scores.T)
    clean, wrong, flagged, threshold = np.triu(scores[:clean_count, :clean_count], 1), set(), [], 0
    for at in np.argsort(-clean, axis=None):
        pair = divmod(int(at), clean_count)
        threshold = clean[pair]
        if not waveforms_correlate(*(sounds[row] for row in pair)):
            wrong.update(pair)
        if len(wrong) > 0.03 * clean_count or not threshold:
            break
        flagged.append(pair)
    return lambda one, other: scores[one, other] > threshold, flagged


def accuracy(clean, planted, rng):
    originals = np.concat([rng.permutation(len(clean))[:planted] for _ in ALTERATIONS])
    kinds = np.repeat(list(ALTERATIONS), len(originals) // len(ALTERATIONS))
    copies = [
        as_16_bit(ALTERATIONS[kind](clean[row], rng)) for kind, row in zip(kinds, originals, strict=True)
    ]
    is_long = np.array([len(clean[row]) >= LONG_S * RATE_HZ for row in originals])
    finders = {"solomix": by_solomix} | ({"Chromaprint": by_chromaprint} if shutil.which("fpcalc") else {})
    for name, finder in finders.items():
        are_copies, clean_pairs = finder(clean + copies, len(clean))
        found = are_copies(originals, len(clean) + np.arange(len(copies)))
        wrong = {
            row for pair in clean_pairs if not waveforms_correlate(*(clean[r] for r in pair)) for row in pair
        }
        print(f"{name}: finds {found.mean():.1%} of {len(found)} copies", end=", ")
        print(
            f"and {found[is_long].mean():.1%} of the {is_long.sum()} whose original lasts {LONG_S} s or more"
        )
        for kind in ALTERATIONS:
            print(f"  {kind:<30}{found[kinds == kind].mean():.0%}")
        print(
            f"  of {len(clean)} clean clips, it flags {len({row for pair in clean_pairs for row in pair})}",
            end=", ",
        )
        print(f"and {len(wrong)} ({len(wrong) / len(clean):.1%}) wrongly")


def scale(clean, count, rng):
    """The real clips' landmark times, with random bits. A tenth are copies, with 1 bit in 8 flipped."""
    real, signatures = [signature([audio]) for audio in clean], pl.Series(dtype=pl.Binary)
    for _ in range(count // 1000):
        part = [np.frombuffer(real[row], LANDMARK).copy() for row in rng.integers(len(real), size=900)]
        for each in part:
            each["bits"] = rng.integers(2**64, size=len(each), dtype=np.uint64)
        part += [each.copy() for each in part[:100]]
        for each in part[900:]:
            each["bits"] ^= np.bitwise_and.reduce(rng.integers(2**64, size=(3, len(each)), dtype=np.uint64))
        signatures.append(pl.Series([each.tobytes() for each in part]))
    clean.clear()
    started_s = time.process_time()
    pairs = find_copies(signatures)
    is_right = (pairs["other_row"] - pairs["row"]) == 900
    print(
        f"{count:,} clips, {signatures.bin.size().cast(pl.Int64).sum() / 1e6:,.0f} MB of signatures:", end=" "
    )
    print(f"{time.process_time() - started_s:.1f} CPU-s,", end=" ")
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f} MB,", end=" ")
    print(f"{is_right.sum() / (count // 10):.1%} of copies found, {(~is_right).sum()} wrong pairs")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--split")
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--planted", type=int, default=100, help="copies of each kind")
    parser.add_argument("--scale", type=int, help="time the matcher on this many clips instead")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    clips = read_sources(arguments.corpus, arguments.split).select(
        "path", pl.col("start_s").fill_null(0), "end_s"
    )
    clean = [
        read_audio(path, RATE_HZ, start_s, min(end_s or np.inf, start_s + MAX_CLIP_S))
        for path, start_s, end_s in clips.sample(min(arguments.clips, clips.height), seed=0).rows()
    ]
    clean = [audio for audio in clean if np.abs(audio).max(initial=0) > 1e-3]
    if arguments.scale:
        scale(clean, arguments.scale, rng)
    else:
        accuracy(clean, arguments.planted, rng)


if __name__ == "__main__":
    main()
