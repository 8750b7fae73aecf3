"""How `solomix curate` grows with the corpus, with workers and on Ray, measured through the command.

    python -m benchmarks.scaling SOURCE WORK [--only NAME ...]

The clips are cut from SOURCE's: 0.6 to 1.2 s, 16 kHz WAV, all different, none silent, in class folders.
500,000 take 16 GB of WORK, and are kept for the next time. Before a first run, the audio is dropped from
the page cache, so that every size is read from the disk. Each result goes into WORK/scaling.json as it
finishes.
"""

import argparse
import multiprocessing
import os
import shutil
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import results
from benchmarks.processes import SOLOMIX, Cost, machine, measured
from solomix.engine.progress import progress_bar

RATE_HZ = 16_000
LENGTHS = range(round(0.6 * RATE_HZ), round(1.2 * RATE_HZ) + 1)
QUIETEST_PEAK = 100  # of 32,767: a silent clip is skipped, which would flatter the timing
MEASUREMENTS = {
    "small": "the first run on the small corpus, with two workers",
    "small-rerun": "the same command again",
    "one-worker": "the first run on the small corpus, with one worker",
    "ray": "the first run on the small corpus, with two workers on a local Ray",
    "alone": "one worker on the subset",
    "side-by-side": "two such runs at once, which is the best that two workers could do here",
    "large": "the first run on the large corpus, with two workers",
    "large-rerun": "the same command again",
}


def cuts(source):
    """Endless different stretches of the source's clips, with their labels, always in the same order."""
    import numpy as np

    from solomix.audio.decode import read_audio
    from solomix.corpus.sources import read_sources

    clips = [
        (label or "unlabelled", (read_audio(path, RATE_HZ, 0, 30).clip(-1, 1) * 32_767).astype("<i2"))
        for label, path in read_sources(source).select("label", "path").iter_rows()
    ]
    clips = [
        (label, audio) for label, audio in clips if len(audio) > LENGTHS[-1] and audio.max() >= QUIETEST_PEAK
    ]
    if not clips:
        raise SystemExit(f"{source} has no audible clip longer than {LENGTHS[-1] / RATE_HZ} s.")
    rng, seen = np.random.default_rng(0), set()
    while True:
        number, length = int(rng.integers(len(clips))), int(rng.integers(LENGTHS.start, LENGTHS.stop))
        label, audio = clips[number]
        start = int(rng.integers(len(audio) - length))
        cut = audio[start : start + length]
        if (number, start, length) not in seen and cut.max() >= QUIETEST_PEAK:
            seen.add((number, start, length))
            yield label.replace("/", " ").strip(". ")[:60], cut


def corpus(work, count):
    return work / f"clips-{count}"


def write_corpora(source, work, counts):
    """Each corpus is the start of the largest, and shares its files by hard links."""
    drafts = {count: work / f"draft-{count}" for count in sorted(counts, reverse=True)}
    for draft in drafts.values():
        shutil.rmtree(draft, ignore_errors=True)
    with progress_bar("Cutting clips", max(counts)) as advance:
        for number, (label, cut) in zip(range(max(counts)), cuts(source), strict=False):
            paths = [draft / label / f"{number}.wav" for count, draft in drafts.items() if number < count]
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
            with wave.open(str(paths[0]), "wb") as file:
                file.setparams((1, 2, RATE_HZ, len(cut), "NONE", ""))
                file.writeframes(cut)
            for link in paths[1:]:
                link.hardlink_to(paths[0])
            advance(1)
    for count, draft in drafts.items():
        draft.rename(corpus(work, count))


def prepare(source, work, counts):
    if missing := {count for count in counts if not corpus(work, count).exists()}:
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # which gives the memory back
            pool.apply(write_corpora, (source, work, missing))


def drop_from_page_cache(clips):
    os.sync()
    for path in clips.glob("*/*.wav"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def curate(clips, run, *options):
    return measured([SOLOMIX, "curate", clips, "--out", run, *options])[0]


def measure(name, clips, runs):
    if name.endswith("-rerun"):
        run = runs / name.removesuffix("-rerun")
        if not (run / "report.html").exists():
            raise SystemExit(f"Measure {run.name} before {name}.")
        return curate(clips, run, "--workers", 2)
    shutil.rmtree(runs / name, ignore_errors=True)
    drop_from_page_cache(clips)
    if name == "side-by-side":
        with ThreadPoolExecutor(2) as pool:
            both = list(pool.map(lambda side: curate(clips, runs / name / side, "--workers", 1), "ab"))
        return Cost(*map(sum, zip(*both, strict=True)))._replace(wall_s=max(cost.wall_s for cost in both))
    workers = 1 if name in ("one-worker", "alone") else 2
    return curate(clips, runs / name, "--workers", workers, *(["--engine", "ray"] if name == "ray" else []))


def print_summary(found):
    print(f"\n{machine()}\n\n| Run | Clips | Wall, s | CPU, s | Peak memory, MB |\n|---|--:|--:|--:|--:|")
    for name in filter(found.__contains__, MEASUREMENTS):
        print("| {} | {clips:,} | {wall_s:.1f} | {cpu_s:.1f} | {peak_mb:,.0f} |".format(name, **found[name]))
    print()
    for title, above, below, factor, form in (
        ("the large corpus's time over the small one's", "large", "small", 1, "{:.2f}x"),
        ("a rerun's share of the first run, small", "small-rerun", "small", 1, "{:.1%}"),
        ("a rerun's share of the first run, large", "large-rerun", "large", 1, "{:.1%}"),
        ("two workers' speed over one's", "one-worker", "small", 1, "{:.2f}x"),
        ("the machine's ceiling for two workers", "alone", "side-by-side", 2, "{:.2f}x"),
        ("Ray's time over the local engine's", "ray", "small", 1, "{:.2f}x"),
    ):
        if above in found and below in found:
            print(f"{title}: {form.format(factor * found[above]['wall_s'] / found[below]['wall_s'])}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:<14}{meaning}" for name, meaning in MEASUREMENTS.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--subset", type=int, default=10_000, help="clips for alone and side-by-side")
    parser.add_argument("--small", type=int, default=50_000)
    parser.add_argument("--large", type=int, default=500_000)
    parser.add_argument(
        "--only",
        nargs="*",
        choices=MEASUREMENTS,
        default=[*MEASUREMENTS],
        metavar="NAME",
        help="with no name: make the corpora, and print the results so far",
    )
    args = parser.parse_args()
    sizes = {
        "alone": args.subset,
        "side-by-side": args.subset,
        "large": args.large,
        "large-rerun": args.large,
    }
    counts = {name: sizes.get(name, args.small) for name in args.only or MEASUREMENTS}
    prepare(args.source, args.work, counts.values())
    saved = args.work / "scaling.json"
    for name in args.only:
        cost = measure(name, corpus(args.work, counts[name]), args.work / "runs")
        results.save(saved, name, {"clips": counts[name], **cost._asdict()})
        print(f"{name}: {cost.wall_s:.1f} s", flush=True)
    print_summary(results.load(saved))


if __name__ == "__main__":
    main()
