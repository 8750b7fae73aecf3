"""The review page, and tuning."""

import shutil
import sys
from pathlib import Path

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import read
from benchmarks.timing.servers import our_server, plain_server

OPENINGS, KEYS = 3, 12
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


def plain_review(clock, run):
    import pandas as pd

    def doubtful_first():
        clips = pd.read_parquet(Path(run, "clips.parquet"))
        return clips.sort_values("p_single", key=lambda p_single: (p_single - 0.5).abs())

    plain_server(clock, doubtful_first)


def review(inputs, count):
    """Until the server is up, on a run of made-up scores with a tenth reviewed. The baseline reads the table
    with pandas, sorts it by doubt and starts FastAPI. It has no page, and no earlier decisions to apply."""
    run = inputs.made_up_run(count) / "run"
    baseline = Baseline("a bare FastAPI app", Call(plain_review, run))
    return Case(f"{count:,} clips", ["review", run], Call(our_server, "review", run), [baseline], serves=True)


def use_the_page(clock, run):
    import statistics

    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from browsing import chromium, open_page, serving
    from playwright.sync_api import expect

    def spread(times_ms):
        return f"{statistics.median(times_ms):.0f} ms (worst {max(times_ms):.0f})"

    def times_ms(page, count, pause_ms, act):
        for _ in range(count):
            page.wait_for_timeout(pause_ms)
            act()
            yield page.evaluate("window.elapsedMs")

    with (
        chromium() as browser,
        serving("review", shutil.copytree(run, OUT)) as server,
        open_page(browser, "about:blank") as page,
    ):
        page.add_init_script(STOPWATCH)
        openings = [*times_ms(page, OPENINGS, 500, lambda: page.goto(server.link, wait_until="commit"))]
        listened = [*times_ms(page, KEYS, 1_000, lambda: page.keyboard.press("s"))]
        with clock:
            hurried = [*times_ms(page, KEYS, 0, lambda: page.keyboard.press("s"))]
        expect(page.locator("#position")).to_contain_text(f"Clip {2 * KEYS + 1} of")
    return {
        "note": f"The page opens and can play in a median of {spread(openings)}. After a key, the next "
        f"clip can play in {spread(listened)} after a second of listening, and in {spread(hurried)} with no "
        "pause."
    }


def review_page(inputs, count):
    """The page in headless Chromium, which is counted too. The row is for 12 keys with no pause, which
    outruns the fetching ahead. No peer has such a page."""
    return Case(f"{count:,} clips", None, Call(use_the_page, inputs.made_up_run(count) / "run"), [])


def plain_probe(clock, run):
    import pandas as pd
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from solomix.detector.inputs import band_power
    from solomix.detector.model import load_detector

    with clock:
        clips, detector = (
            pd.read_parquet(Path(run, "clips.parquet")).dropna(subset="p_single"),
            load_detector(),
        )
        summaries = [detector(audio, band_power(audio)).summary for audio in map(read, clips["path"])]
        is_single = clips["p_single"] > clips["p_single"].median()
        probe = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=7, cv=4, scoring="neg_log_loss"))
        cross_val_predict(probe, summaries, is_single, cv=5, method="predict_proba")
        probe.fit(summaries, is_single)


def tune(inputs, count):
    """A new last layer, with held-out scores from nested folds. The baseline fits scikit-learn's logistic
    regression to the same detector's summaries."""
    run = inputs.reviewed_run(count)
    baseline = Baseline("a scikit-learn probe", Call(plain_probe, run))
    return Case(f"{count:,} labels", ["tune", run, "--out", OUT], Call(api, "tune", run, OUT), [baseline])


FEATURES = [
    Feature("review", review, 100, 50_000),
    Feature("review-page", review_page, None, 50_000),
    Feature("tune", tune, 40, 300),
]
