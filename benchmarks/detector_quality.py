"""What ROC AUC does not show: re-saving, solo segments, two of a kind, counts, and unfamiliar sounds.

    python -m benchmarks.detector_quality SOURCE... [--split dev] [--detector large] [--only CHECK ...]

The sources must be audio that the detector has not trained on: labelled events such as ESC-50's, backgrounds,
and clips labelled speech with a recording for each talker. The instruments need FluidSynth and a SoundFont.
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
from benchmarks.detector_accuracy import read_test_clips
from solomix.audio import instruments
from solomix.audio.decode import read_audio
from solomix.corpus.bank import open_bank
from solomix.detector.inputs import trimmed_span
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
        sounding = np.flatnonzero(flags)
        for before, after in itertools.pairwise(sounding):
            flags[before:after] |= after - before <= 25
    return present


def segment_quality(bank, events, count, detector):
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


def at_level(audio, level_db=0.0):
    return audio * np.float32(0.05 * 10 ** (level_db / 20) / np.sqrt(np.mean(audio**2)))


def at_once(rng, *sounds):
    """Cut to the shortest, and each within 5 dB of the first."""
    first, *others = (sound[: min(map(len, sounds))] for sound in sounds)
    return at_level(first) + sum(at_level(other, rng.uniform(-5, 5)) for other in others)


def in_turn(rng, first, second, gap_s):
    gap = np.zeros(round(gap_s * RATE), np.float32)
    return np.concatenate([at_level(first), gap, at_level(second, rng.uniform(-5, 5))])


def unlike(rng, sounds, count):
    """From (label, audio) pairs, the audio of `count` whose labels differ."""
    by_label = dict(sounds[index] for index in rng.permutation(len(sounds)))
    return [*map(list(by_label.values()).__getitem__, rng.permutation(len(by_label))[:count])]


def report(title, sounds, detector, **expected):
    """Prints how often each field of the answer is as expected."""
    found = [solomix.detect(audio, RATE, detector=detector) for audio in sounds]
    for field, value in expected.items():
        share = np.mean([getattr(each, field) == value for each in found])
        print(f"{title:<32}{share:7.1%} of {len(found)} have {field} {value}")


def two_of_a_kind(name, sounds, count, detector):
    """`sounds` are (who, audio) pairs."""
    rng, some = np.random.default_rng(0), [audio for _, audio in sounds[:count]]
    report(f"one {name}", some, detector, verdict="single")
    paused = (in_turn(rng, *np.array_split(audio, 2), 0.7) for audio in some)
    report(f"one {name}, with a pause", paused, detector, verdict="single")
    together = (at_once(rng, *unlike(rng, sounds, 2)) for _ in range(count))
    report(f"two {name}s at once", together, detector, verdict="multi")
    turns = (in_turn(rng, *(each[: 3 * RATE] for each in unlike(rng, sounds, 2)), 0.7) for _ in range(count))
    report(f"two {name}s in turn", turns, detector, verdict="multi")


def phrases(soundfont, count, seed):
    """New ones, by family, of those that last two seconds or more."""
    rng, found = np.random.default_rng([2_027, seed]), []
    for family in instruments.FAMILIES:
        for audio in instruments.play_phrases(soundfont, family, 1 + count // 8, rng):
            if audio.any() and len(audio := audio[trimmed_span(audio)]) >= 2 * RATE:
                found.append((family, audio))
    return [found[index] for index in rng.permutation(len(found))]


def several_events(events, backgrounds, count, detector):
    """Of events that are single by themselves, so that any other verdict comes from putting them together."""
    rng = np.random.default_rng(0)
    events = [each for each in events if solomix.detect(each[1], RATE, detector=detector).verdict == "single"]
    apart = (in_turn(rng, *unlike(rng, events, 2), 60) for _ in range(count))
    report("two events, a minute apart", apart, detector, verdict="multi", reason="one after another")
    long = [audio for _, audio in events if len(audio) >= 3 * RATE][:count]
    halves = [np.array_split(audio, 2) for audio in long]
    halves = [
        in_turn(rng, *each, 60) for each in halves if min(map(np.std, each)) > max(map(np.std, each)) / 3
    ]
    report("one event's halves, as far apart", halves, detector, verdict="single")
    for sources in (2, 3):
        together = (at_once(rng, *unlike(rng, events, sources)) for _ in range(count))
        report(f"{sources} events at once", together, detector, n_sources=sources, reason="overlap")
    over = (at_once(rng, *unlike(rng, events, 1), *unlike(rng, backgrounds, 1)) for _ in range(count))
    report("an event over a background", over, detector, n_sources=2, reason="background")


def main():
    checks = ("saving", "segments", "talkers", "instruments", "events", "untouched")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", type=Path, nargs="+")
    parser.add_argument("--split")
    parser.add_argument("--detector")
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    parser.add_argument("--clips", type=int, default=150, help="clips to save in each way")
    parser.add_argument("--scenes", type=int, default=400, help="mixtures to find segments in")
    parser.add_argument("--pairs", type=int, default=100, help="examples for each other check")
    parser.add_argument("--soundfont", type=Path, default="/usr/share/sounds/sf2/FluidR3_GM.sf2")
    parser.add_argument("--seed", type=int, default=0, help="of the instruments' phrases")
    args = parser.parse_args()
    everything, detector = read_test_clips(args.sources, args.split), args.detector
    usable = everything.filter(pl.col("rating").ne_missing(0), pl.col("kind").is_in(["event", "background"]))
    bank, clips = open_bank(usable, RATE)
    clips = clips.with_columns(blocks=pl.Series(bank.num_blocks)).filter(pl.col("blocks") >= 50)
    events = clips.filter(kind="event")

    def sounds(rows, name="label"):
        rows = rows.sample(fraction=1, shuffle=True, seed=0).select(name, "clip_id").rows()
        return [(who, bank.audio(bank.rows[clip_id])[: 10 * RATE]) for who, clip_id in rows]

    if "saving" in args.only:
        same_verdicts(everything, args.clips, detector)
    if "segments" in args.only:
        segment_quality(bank, events, args.scenes, detector)
    if "talkers" in args.only:
        talkers = events.filter(pl.col("blocks") >= 150, label="speech")
        two_of_a_kind("talker", sounds(talkers, "recording"), args.pairs, detector)
    if "instruments" in args.only:
        two_of_a_kind("instrument", phrases(args.soundfont, args.pairs, args.seed), args.pairs, detector)
    if "events" in args.only:
        several_events(sounds(events), sounds(clips.filter(kind="background")), args.pairs, detector)
    if "untouched" in args.only:
        report("events, untouched", (audio for _, audio in sounds(events)), detector, verdict="single")


if __name__ == "__main__":
    main()
