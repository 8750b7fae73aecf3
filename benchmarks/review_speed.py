"""How soon the review page opens on a large run, and how soon the next clip can play after a key.

python benchmarks/review_speed.py [--clips 50000] [--reviewed 5000]

The run's tables are made up. Its clips are links to 10 s stereo files at 44.1 kHz. Needs Chromium on PATH.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import soundfile
from playwright.sync_api import expect

from solomix.corpus.reviewed import RunTables, write_tables
from solomix.corpus.sources import read_sources
from solomix.corpus.stamps import file_stamp, stamped
from solomix.curation.precision import RandomSample
from solomix.curation.verdicts import SCORES
from solomix.store.decisions import Decision, DecisionLog

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import chromium, open_page, serving

SOUNDS, CLASSES, SECONDS, RATE_HZ = 20, 200, 10, 44_100
OPENINGS, KEYS = 5, 40
# The stage stops being busy when its clip can play and its picture is decoded.
STOPWATCH = """
let startMs = 0, done;
const arm = () => { window.elapsedMs = new Promise((resolve) => { done = resolve; }); };
arm();
addEventListener("keydown", () => { startMs = performance.now(); arm(); }, true);
new MutationObserver(() => {
  if (document.getElementById("stage")?.ariaBusy === "false") done(performance.now() - startMs);
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""


def write_run(folder, count, reviewed):
    rng, run = np.random.default_rng(0), folder / "run"
    for number in range(SOUNDS):
        soundfile.write(folder / f"{number}.wav", rng.normal(0, 0.1, (SECONDS * RATE_HZ, 2)), RATE_HZ)
    for number in range(count):
        (home := folder / "corpus" / f"class {number % CLASSES}").mkdir(parents=True, exist_ok=True)
        os.link(folder / f"{number % SOUNDS}.wav", home / f"{number}.wav")
    clips = read_sources(folder / "corpus").with_columns(
        duration_s=float(SECONDS), p_single=rng.random(count)
    )
    verdict = pl.when(pl.col("p_single") >= 0.5).then(pl.lit("single")).otherwise(pl.lit("multi"))
    clips = clips.with_columns(verdict=verdict, reason=pl.lit("made up"))
    segments = clips.filter(verdict="multi").select("clip_id", "path", start_s=1.0, end_s=4.0, p_single=0.9)
    p_frames = pl.Series(rng.random((count, 125), np.float32)).cast(SCORES.columns["p_frames"])
    SCORES.format.write(run / SCORES.file, stamped(clips).select("stamp", p_frames=p_frames))
    settings = {"threshold": 0.5, "detector": "made up"}
    write_tables(run, RunTables(clips, segments, settings, {}))
    sampled = RandomSample(clips, settings).all.head(reviewed).join(clips, "clip_id")
    with DecisionLog(run) as log:
        log.rows("PRAGMA synchronous = OFF")  # for this set-up alone
        for clip_id, path, answer in sampled.select("clip_id", "path", "verdict").iter_rows():
            log.add(Decision(clip_id, path, None, None, file_stamp(path), "0", answer, None, "made up"))
    return run


def report(what, times_ms):
    median, high, worst = np.percentile(times_ms, [50, 95, 100])
    print(f"{what:<44} median {median:5.0f} ms   95% {high:5.0f} ms   worst {worst:5.0f} ms")


def measure(run, reviewed):
    with chromium() as browser:
        started_s = time.perf_counter()
        with serving("review", run) as server:
            process = psutil.Process(server.process.pid)
            print(f"link printed after {time.perf_counter() - started_s:.1f} s", end=", ")
            print(f"{sum(process.cpu_times()[:2]):.1f} s of CPU")
            with open_page(browser, "about:blank") as page:
                page.add_init_script(STOPWATCH)
                openings = []
                for _ in range(OPENINGS):
                    page.goto(server.link, wait_until="commit")
                    openings.append(page.evaluate("window.elapsedMs"))
                    page.wait_for_timeout(1000)
                report(f"page open (the first took {openings[0]:.0f} ms)", openings)
                for pause_ms in (1000, 0):
                    times_ms = []
                    for _ in range(KEYS):
                        page.wait_for_timeout(pause_ms)
                        page.keyboard.press("s")
                        times_ms.append(page.evaluate("window.elapsedMs"))
                    report(f"next clip, after {pause_ms} ms of listening", times_ms)
                expect(page.locator("#reviewed")).to_have_text(f"{reviewed + 2 * KEYS:,}")
                assert page.inner_text("#position").startswith(f"Clip {2 * KEYS + 1} of")
            print(f"server memory {process.memory_info().rss / 1e6:.0f} MB, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=50_000)
    parser.add_argument("--reviewed", type=int, default=5_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(write_run(Path(folder), arguments.clips, arguments.reviewed), arguments.reviewed)
