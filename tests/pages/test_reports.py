"""What the reports show and play, as Chromium draws them on a desktop, on a phone and in print."""

import base64
import io

import numpy as np
import polars as pl
import pytest
import soundfile
from browsing import PHONE, chromium, open_page
from playwright.sync_api import expect
from sounds import band_db, save, silence, tone

import solomix
from solomix.comparison.report import write_comparison_report
from solomix.comparison.results import Comparison
from solomix.curation import verdicts
from solomix.detector.score import Score
from solomix.evaluation.intervals_plot import plotted
from solomix.pages.players import busiest_stretch

RATE = 32_000
LEAST_CONTRAST = """() => {
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
  const page = luminance(getComputedStyle(document.body).backgroundColor);
  return Math.min(...["single", "multi", "third", "fourth"].map((name) => {
    const span = document.body.appendChild(document.createElement("span"));
    span.className = name;
    const text = luminance(getComputedStyle(span).color);
    return Math.max(text / page, page / text);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def played(page, name):
    """The samples and rate of the first player with this accessible name."""
    uri = page.get_by_label(name).first.get_attribute("src")
    return soundfile.read(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def rms(audio):
    return np.sqrt(np.mean(audio**2))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A partial ESC-50 of 21 classes. A clip's score is its peak, and the threshold lies inside a bar."""
    folder = tmp_path_factory.mktemp("report")
    peaks = [0.5096, 0.502, 0.515, 0.52, *[0.9] * 20]
    rows = ["filename,fold,target,category,esc10,src_file,take", "1-99-A-0.wav,1,0,dog,False,99,A"]
    for number, peak in enumerate(peaks):
        label = "dog" if number < 4 else f"class_{chr(93 + number)}"
        sound = tone(500, 0.6, RATE, peak) + tone(12_000, 0.6, RATE, 0.05)
        save(folder / "esc" / "audio" / f"1-{number}-A-0.wav", sound, RATE, "FLOAT")
        rows.append(f"1-{number}-A-0.wav,1,0,{label},False,{number},A")
    (folder / "esc" / "meta").mkdir()
    (folder / "esc" / "meta" / "esc50.csv").write_text("\n".join(rows))

    def score(pieces, detector):
        peak = round(2**0.5 * float(rms(np.concatenate(list(pieces))[1600:8000])), 4)
        return Score(0.6, peak, (), None, np.ones(7, np.float32))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(verdicts, "score_stream", score)
        return solomix.curate(folder / "esc", folder / "run", threshold=0.51, workers=1)


def test_a_runs_report_shows_what_was_kept_and_what_was_missing(browser, run):
    with open_page(browser, (run.folder / "report.html").as_uri()) as page:
        titles = page.locator(".histogram i.single").evaluate_all("bars => bars.map((bar) => bar.title)")
        assert sum(int(title.split()[0]) for title in titles) == run.summary["single"] == 22
        assert "multi 0.5096" in page.locator("figcaption b").all_inner_texts()
        expect(page.locator(".notice")).to_contain_text("1 of its 25 clips is missing")
        first, *others = (bar.bounding_box()["width"] for bar in page.locator(".bar").all())
        assert len(others) == 20 and others == pytest.approx([first / 4] * 20, rel=0.15)

        audio, rate = played(page, "1-0-A-0.wav")
        assert rate == RATE and band_db(audio, 11_000, 13_000, rate) > band_db(audio, 400, 600, rate) - 21
        expect(page.locator(".picture small").first).to_have_text("0 to 16 kHz")
        assert not page.locator("audio:not([aria-label])").count()
        assert page.locator("audio").first.evaluate("sound => sound.play().then(() => sound.duration)") > 0.5
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert run._repr_html_().count("<audio") == 3


def test_plots_are_seen_on_a_phone_and_in_print(browser, run):
    with open_page(browser, (run.folder / "report.html").as_uri(), **PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        bar = page.locator(".bar").first.bounding_box()
        assert bar["width"] > 80 and bar["x"] + bar["width"] < 375
        page.emulate_media(media="print")
        expect(page.locator(".histogram i").first).to_have_css("print-color-adjust", "exact")
        expect(page.locator(".scroll").last).to_have_css("max-height", "none")


def test_stretches_of_one_file_are_told_apart(browser, tmp_path):
    path = save(tmp_path / "day.wav", np.concatenate([silence(2), tone(500, 1)]))
    (tmp_path / "list.csv").write_text(f"path,start_s,end_s\n{path},0,1\n{path},1,1.75\n{path},2,3")
    run = solomix.curate(tmp_path / "list.csv", tmp_path / "run", workers=1)
    with open_page(browser, (run.folder / "report.html").as_uri()) as page:
        assert page.locator("td small").all_inner_texts() == ["0:00 to 0:01", "0:01 to 0:01.75"]
        expect(page.get_by_label("day.wav, 0:02 to 0:03")).to_have_count(1)


def test_damaged_files_are_called_what_they_are(browser, tmp_path):
    noise, cut = np.random.default_rng(0).normal(0, 0.1, 6 * 48_000), tmp_path / "odd" / "cut.opus"
    save(tmp_path / "odd" / "whole.ogg", tone(500, 1))
    soundfile.write(cut, noise, 48_000, "OPUS", format="OGG")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "odd" / "junk.flac").write_bytes(np.random.default_rng(1).bytes(50_000))
    run = solomix.curate(tmp_path / "odd", tmp_path / "run", workers=1)
    assert run.clips.filter(pl.col("flags").list.contains("truncated"))["clip_id"].to_list() == ["cut.opus"]
    with open_page(browser, (run.folder / "report.html").as_uri()) as page:
        expect(page.locator("main")).to_contain_text("file is cut off after")
        expect(page.locator("tr", has_text="junk.flac")).to_contain_text("is damaged or is not audio")


def test_the_busiest_stretch_holds_every_sound_with_margins():
    early, late = np.zeros((2, 1000 * 10))
    early[7000:7050], late[7200:7250] = 100, 0.01
    early[100:110] = 100
    assert busiest_stretch([early, late], 10) == slice(6970, 7270)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for label, hz in (("dog", 300), ("bell", 900), ("siren", 1500)):
        save(folder / label / "take.wav", tone(hz, 0.5))
    return folder


@pytest.mark.parametrize("scale", [0.003, 3000])
def test_a_long_mixture_is_played_where_it_sounds_at_any_scale_of_output(browser, tmp_path, scale):
    base, other = (np.concatenate([silence(40, 8000), tone(hz, 1, 8000, 0.3)]) for hz in (300, 900))
    save(tmp_path / "set" / "mixture-1.wav", base + other, 8000)
    save(tmp_path / "set" / "segment-1.wav", base, 8000)
    save(tmp_path / "out" / "mixture-1.wav", scale * (base + other / 10), 8000, "FLOAT")
    (tmp_path / "set" / "esc50_eval.csv").write_text(
        "idx,caption,src_wav,noise_wav\n1,dog,1-1-A-1.wav,1-2-A-2.wav"
    )
    scores = solomix.evaluate(tmp_path / "out", tmp_path / "set", tmp_path / "scores.parquet")
    with open_page(browser, scores.report.as_uri()) as page:
        mixture, output, truth = (
            rms(played(page, name)[0]) for name in ("Mixture:", "Output:", "True base:")
        )
        assert mixture > 0.01 and output == pytest.approx(truth, rel=0.01) == pytest.approx(
            mixture / 2**0.5, rel=0.01
        )
        expect(page.locator("main")).to_contain_text(
            "turned up by 50 dB" if scale < 1 else "turned down by 70 dB"
        )
        expect(page.locator("h3").last).to_contain_text("0:11 to 0:41")
        expect(page.locator(".whisker i")).to_have_count(0)  # one mixture has no interval


def test_the_mixture_report_explains_its_words_and_names_clips_events_and_places(browser, corpus, tmp_path):
    made = solomix.mix(corpus, tmp_path / "set", 1, seconds=1, channels="foa", workers=1)
    row = made.table.row(0, named=True)
    with open_page(browser, (made.folder / "report.html").as_uri()) as page:
        assert {"stems", "base", "judge"} <= set(page.locator("p b").all_inner_texts())
        facts = [
            *row["clip_ids"],
            f"azimuth {row['azimuth_deg'][1]:.0f}°",
            f"{row['events'][0]['onset_s']:.2f}",
        ]
        for fact in facts:
            expect(page.locator("figure")).to_contain_text(fact)
        w, y, *_ = soundfile.read(made.folder / row["mixture"])[0].T
        assert np.corrcoef(played(page, "Mixture")[0].T.ravel(), np.r_[w + y, w - y])[0, 1] > 0.999


def comparison_of(folder, gains_by_seed):
    rng = np.random.default_rng(0)
    rows = [
        (arm, seed, "equal", f"{number}.wav", f"r{number}", f"o{number}", score, score)
        for number, difficulty in enumerate(rng.normal(0, 1, 12))
        for seed, gain in enumerate(gains_by_seed)
        for arm, score in (("new", 2.2 + gain + difficulty), ("old", 2.2 + difficulty))
    ]
    names = ["arm", "seed", "levels", "mixture", "recording", "other_recording", "si_sdr_i", "si_sdr"]
    facts = {"clips": 9, "curate": False, "sources": ["corpus"], "options": {}}
    settings = {"arms": {"new": facts, "old": facts}, "pairs": [["new", "old"]], "levels": ["equal"]}
    settings |= {"seeds": list(range(len(gains_by_seed))), "steps": 1, "count": 12, "test_clips": 24}
    settings |= {"assigned_arms": [], "dropped_clips": 0}
    write_comparison_report(made := Comparison(folder, pl.DataFrame(rows, names, orient="row"), settings))
    return made


@pytest.mark.parametrize(("gains", "finding"), [((0.6, -0.4), "too few seeds"), ((0.5, 0.6, 0.55), "better")])
def test_a_comparison_shows_each_seed_and_says_when_they_are_too_few(browser, tmp_path, gains, finding):
    comparison = comparison_of(tmp_path, gains)
    with open_page(browser, (tmp_path / "report.html").as_uri(), **PHONE) as page:
        row = page.locator("tr", has_text="new minus old")
        expect(row).to_contain_text(finding)
        expect(row).to_contain_text(", ".join(f"{gain:+.2f}" for gain in gains))
        expect(row.locator(".whisker i")).to_have_count(int(len(gains) > 2))
        plot = row.locator(".whisker").bounding_box()
        assert plot["width"] > 80 and plot["x"] + plot["width"] < 375
    assert ("too few seeds" in comparison.markdown) == (len(gains) == 2)


def test_one_wide_interval_does_not_flatten_the_plot():
    rows = plotted(pl.DataFrame({"mean": [2.0, 8.0], "low": [1.0, -60.0], "high": [3.0, 76.0]}))
    assert rows[1]["mean_at"] - rows[0]["mean_at"] > 20
    assert [row["is_cut"] for row in rows] == [{"low": False, "high": False}, {"low": True, "high": True}]
