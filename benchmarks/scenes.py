"""Time scenes beside Scaper and pyroomacoustics, in milliseconds of CPU for each mixture.

    python -m benchmarks.scenes EVENTS BACKGROUNDS

Each folder has a sub-folder of 16 kHz WAV files for each class. Events should last over 3 s, and backgrounds
10 s. It needs `pip install scaper pyroomacoustics`, and Scaper needs SoX's headers. The contenders take turns
in one process with one thread, return a mixture with its stems, and write no files.
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

import solomix

RATE_HZ, SECONDS, EVENT_S = 16_000, 10, 3
SNR_DB, SEMITONES, STRETCH = (6, 30), (-3, 3), (0.8, 1.2)
RT60_RANGES_S, SIZE_M = ((0.3, 0.6), (0.2, 0.9)), ((5, 10), (5, 10), (2.5, 4))
MICROPHONES_M = [(0.05, 0, 0), (0, 0.05, 0), (-0.05, 0, 0), (0, -0.05, 0)]


def each_of(mixer):
    indexes = itertools.count()
    return lambda: mixer[next(indexes)]


def our_soundscapes(events, backgrounds, measure, is_shifted):
    group = {"count": 3, "duration_s": EVENT_S, "level_db": SNR_DB, "fade_s": 0.01}
    group |= {"pitch_semitones": SEMITONES, "stretch": STRETCH} if is_shifted else {}
    scene = {"base_dbfs": -50, "measure": measure, "events": [group], "background": {"level_db": 0}}
    return each_of(solomix.Mixer(events, scene=scene, background=backgrounds))


def scapers_soundscapes(events, backgrounds, is_shifted):
    np.Inf = np.inf  # Scaper 1.6.5 uses this alias, which NumPy 2 removed
    import scaper

    scene = scaper.Scaper(SECONDS, str(events), str(backgrounds), random_state=0)
    scene.sr, scene.n_channels, scene.ref_db = RATE_HZ, 1, -50
    scene.add_background(("choose", []), ("choose", []), ("const", 0))
    for _ in range(3):
        scene.add_event(
            label=("choose", []),
            source_file=("choose", []),
            source_time=("uniform", 0, 2),
            event_time=("uniform", 0, SECONDS - EVENT_S),
            event_duration=("const", EVENT_S),
            snr=("uniform", *SNR_DB),
            pitch_shift=("uniform", *SEMITONES) if is_shifted else None,
            time_stretch=("uniform", *STRETCH) if is_shifted else None,
        )
    return lambda: scene.generate(disable_instantiation_warnings=True)


def our_rooms(events, rt60_s):
    room = {"rt60_s": rt60_s} | dict(zip(("length_m", "width_m", "height_m"), SIZE_M, strict=True))
    return each_of(solomix.Mixer(events, channels=MICROPHONES_M, room=room))


def pyroomacoustics_rooms(events, rt60_s):
    """By the image method, to the order that it chooses for the RT60. The clips are already in memory."""
    import pyroomacoustics

    clips = [
        soundfile.read(path, SECONDS * RATE_HZ, dtype="float32")[0] for path in sorted(events.rglob("*.wav"))
    ]
    rng = np.random.default_rng(0)
    pyroomacoustics.constants.set("num_threads", 1)

    def make():
        size_m = rng.uniform(*np.transpose(SIZE_M))
        absorption, order = pyroomacoustics.inverse_sabine(rng.uniform(*rt60_s), size_m)
        material = pyroomacoustics.Material(absorption)
        room = pyroomacoustics.ShoeBox(size_m, RATE_HZ, materials=material, max_order=order)
        room.add_microphone_array((rng.uniform(0.5, size_m - 0.5) + MICROPHONES_M).T)
        for number in rng.choice(len(clips), 2, replace=False):
            room.add_source(rng.uniform(0.5, size_m - 0.5), clips[number])
        stems = room.simulate(return_premix=True)
        return stems.sum(axis=0), stems

    return make


def timed(make, seconds):
    """The CPU time spent, which is at least `seconds`, and the mixtures made in it."""
    started_s, count = time.process_time(), 0
    while (spent_s := time.process_time() - started_s) < seconds:
        make()
        count += 1
    return spent_s, count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("backgrounds", type=Path)
    parser.add_argument("--seconds", type=float, default=1.0, help="of CPU, for each contender in each round")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    folders = args.events, args.backgrounds
    warnings.simplefilter("ignore")
    jobs = {
        title: {
            "Scaper": scapers_soundscapes(*folders, is_shifted),
            **{
                f"solomix, {measure}": our_soundscapes(*folders, measure, is_shifted)
                for measure in ("active", "lufs")
            },
        }
        for title, is_shifted in (("Three events and a background", False), ("Shifted and stretched", True))
    }
    for rt60_s in RT60_RANGES_S:
        jobs[f"Four channels, in a fresh room with an RT60 of {rt60_s[0]} to {rt60_s[1]} s"] = {
            "pyroomacoustics": pyroomacoustics_rooms(args.events, rt60_s),
            "solomix": our_rooms(args.events, rt60_s),
        }
    with threadpool_limits(1):
        for title, contenders in jobs.items():
            # The first round warms up.
            rounds = [
                [timed(make, args.seconds) for make in contenders.values()] for _ in range(args.rounds + 1)
            ]
            means_ms = [1_000 * spent_s / count for spent_s, count in np.sum(rounds[1:], axis=0)]
            print(title)
            for name, mean_ms in zip(contenders, means_ms, strict=True):
                print(f"  {name:<16} {mean_ms:8.2f} ms {means_ms[0] / mean_ms:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
