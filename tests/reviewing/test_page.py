"""The review as a person does it, with keys, a mouse and a finger in Chromium."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest
from browsing import PHONE, chromium, expect_text, hold, hosting, lose_a_reply, open_page, serving
from playwright.sync_api import expect
from sounds import save, tone

import solomix
from solomix import SolomixError
from solomix.reviewing.app import review_app

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def opened(browser, reviewing):
    """A page on a run, silent until it is asked to play. `page.review` is the server's session."""

    @contextmanager
    def open_review(run, query="", **options):
        with (
            reviewing(run) as review,
            hosting(review_app(review)) as link,
            open_page(browser, "about:blank", **options) as page,
        ):
            page.context.add_init_script("location.host && localStorage.setItem('solomix-autoplay', false)")
            page.review, page.link = review, link
            page.goto(link + query)
            press(page)
            yield page

    return open_review


def press(page, *keys):
    """Each key waits for the clip to be on the stage."""
    for key in keys or [None]:
        expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
        if key:
            page.keyboard.press(key)


def saved(page):
    expect_text(page, saved="All saved")
    return {clip_id: decision.verdict for clip_id, decision in page.review.decisions.items()}


def drag(page, from_s, to_s, meanwhile=lambda: None, view=(0, 4)):
    """Along the segments' lane."""
    press(page)
    box = page.locator("#segments").bounding_box()
    start, end = (box["x"] + box["width"] * (at - view[0]) / (view[1] - view[0]) for at in (from_s, to_s))
    page.mouse.move(start, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(end, box["y"] + 9, steps=2)
    meanwhile()
    page.mouse.up()


def curated(folder, rows, header="path,label,caption"):
    (folder / "clips.csv").write_text("\n".join([header, *rows]))
    return solomix.curate(folder / "clips.csv", folder.with_name(f"{MARKUP} run"), workers=1).folder


def test_a_review_from_the_first_key_to_the_tables(browser, corpus, run):
    with serving("review", run) as server, open_page(browser, server.link) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.get_by_label("Play each clip at once").uncheck()
        page.reload()
        expect_text(page, clip_id="dog/b.wav", score="single 0.52", position="Clip 1 of 5")
        press(page, "Space")
        expect(page.locator("#time")).not_to_have_text("0.0 s of 4.0 s")
        press(page, "s", "s")
        expect_text(page, clip_id="rain/e.wav", counts="2 single")
        press(page, "z", "z")
        expect_text(page, clip_id="dog/b.wav", counts="0 single")
        press(page, "m")

        expect_text(page, clip_id="rain/d.wav", segments="solo, no label")
        expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
        drag(page, 1.48, 2)
        expect_text(page, last="with 1 segment")
        press(page, "l", "Enter")
        expect_text(page, segments="rain")
        drag(page, 3.5, 1.75)  # a new one, which pushes the first back
        expect_text(page, last="with 2 segments")
        press(page, "l")
        page.keyboard.type("summer storm")  # its letters are not keys
        press(page, "Enter", "ArrowDown", "u")

        expect_text(page, clip_id="dog/c.wav")
        press(page, "ArrowRight", "ArrowRight", "i", "ArrowRight", "o")
        expect_text(page, segment="2.00 s to 3.00 s")
        press(page, "e", "Delete", "m", "s")
        expect_text(page, finished="That was the last clip", reviewed="5", estimate="33% exactly")
        press(page, "?")
        expect(page.get_by_role("dialog")).to_contain_text("Undo")
        press(page, "Escape")
        page.get_by_label("Verdict").select_option("unsure")
        expect_text(page, position="Clip 1 of 1", clip_id="rain/e.wav")
        assert all(url.startswith((server.link, "blob:")) for url in requests)

        with pytest.raises(SolomixError, match="Another solomix command"):
            solomix.curate(corpus, run)
        expect_text(page, saved="All saved")
        assert server.stop() == 0
    assert "1 single, 3 multi and 1 unsure" in server.output and "Traceback" not in server.output
    verdicts = pl.read_parquet(run / "clips.parquet")["verdict"].to_list()
    assert verdicts == ["single", "multi", "multi", "multi", "skipped"]
    assert pl.read_parquet(run / "segments.parquet").select(
        "clip_id", "start_s", "end_s", "label"
    ).rows() == [
        ("dog/c.wav", 2, 3, None),
        ("rain/d.wav", 0.5, pytest.approx(1.75, abs=0.02), "rain"),
        ("rain/d.wav", pytest.approx(1.75, abs=0.02), pytest.approx(3.5, abs=0.02), "summer storm"),
    ]
    assert "Reviewed by ear" in (run / "report.html").read_text(encoding="utf-8")


def test_a_double_click_is_one_answer_and_an_undo_can_be_redone(opened, run):
    with opened(run) as page:
        page.get_by_role("button", name="Single").dblclick(delay=80)
        expect_text(page, clip_id="rain/d.wav")
        assert saved(page) == {"dog/b.wav": "single"}
        drag(page, 2, 3)
        drag(page, 3.2, 3.8)
        page.get_by_role("button", name="Undo").dblclick(delay=80)
        expect(page.locator(".segment")).to_have_count(2)
        press(page, "z", "z")
        expect_text(page, clip_id="dog/b.wav")
        assert saved(page) == {}
        press(page, "y", "y", "Control+Shift+z")
        expect(page.locator(".segment")).to_have_count(3)
        assert saved(page) == {"dog/b.wav": "single", "rain/d.wav": "multi"}
        assert len(page.review.decisions["rain/d.wav"].segments) == 3


def test_typing_in_a_list_and_slips_of_the_hand_save_nothing(opened, corpus, tmp_path):
    rows = ["dog/c.wav,siren;traffic,", "dog/a.wav,dog;Siren song,a kennel", "rain/d.wav,rain,"]
    with opened(curated(corpus, rows, "path,labels,caption"), "?shown=all") as page:
        page.keyboard.press("Tab")
        page.get_by_label("Order").focus()
        page.keyboard.press("Tab")
        page.keyboard.type("siren", delay=30)
        expect_text(page, position="of 1", clip_id="dog/c.wav")
        expect(page.get_by_label("Class")).to_be_focused()
        assert saved(page) == {}

        press(page, "Escape", "s", "k")
        expect(page.get_by_role("button", name="Single")).to_have_attribute("aria-pressed", "true")
        five_px_s = 5 * 4 / page.locator("#segments").bounding_box()["width"]
        for at_s in (3, 1.48):  # in the empty lane, and on a segment's edge
            drag(page, at_s, at_s + five_px_s)
        press(page, "l")
        page.locator("#label").click()
        press(page, "l")
        page.keyboard.type("mistake")
        press(page, "Escape")
        assert saved(page) == {"dog/c.wav": "single"} and page.review.num_saves == 1

        page.get_by_label("Class").select_option(label="Siren song (1)")  # a second label
        expect_text(page, clip_id="dog/a.wav")


def test_an_offered_label_is_saved_only_by_enter(opened, run):
    with opened(run, "?clip=rain/d.wav") as page:
        press(page, "l")
        expect(page.get_by_label("The segment's label")).to_have_value("rain")
        page.locator("#label").click()
        assert saved(page) == {}


def test_a_second_tab_neither_overwrites_nor_undoes_newer_work(opened, browser, run):
    with opened(run) as one, open_page(browser, one.link) as other:
        press(other)
        press(one, "s")
        assert saved(one) == {"dog/b.wav": "single"}
        press(other, "m")  # on a clip that it still shows as not reviewed
        expect_text(other, failure="now stands as single", saved="not saved", counts="1 single")
        other.get_by_role("button", name="Show that clip").click()
        expect(other.get_by_role("button", name="Single")).to_have_attribute("aria-pressed", "true")
        press(other, "u")  # now it is meant
        expect_text(other, last="saved as unsure")
        press(one, "z")
        expect_text(one, failure="now stands as unsure", counts="1 unsure")
        assert one.review.decisions["dog/b.wav"].verdict == "unsure"

        one.goto(one.link)
        press(one, "z")
        expect_text(one, last="Undo again", clip_id="dog/b.wav")
        assert saved(one) == {"dog/b.wav": "unsure"}
        press(one, "z")
        expect_text(one, last="undone, now single")


def test_a_tab_from_before_a_new_curate_saves_nothing(browser, reviewing, corpus, run):
    with open_page(browser, "about:blank") as page:
        with reviewing(run) as review, hosting(review_app(review), "first") as link:
            page.goto(link)
            press(page)
        save(corpus / "bird" / "new.wav", tone(500, 1))  # every other clip's row moves down
        solomix.curate(corpus, run, workers=1)
        with reviewing(run) as review, hosting(review_app(review), "second", urlsplit(link).port) as link:
            press(page, "s")
            expect_text(page, saved="1 answer not confirmed as saved. This is not the server's link")
            assert not review.decisions
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(link)  # the answer was kept, and goes to the clip that it was about
            expect_text(page, last="dog/b.wav: saved as single")


def test_a_stalled_save_is_drawn_as_unsaved_and_outlasts_leaving(opened, run):
    with opened(run, **PHONE) as page:
        hold(page, "**/api/decisions")
        page.get_by_role("button", name="Single").tap()
        expect_text(page, clip_id="rain/d.wav")
        drag(page, 2, 3)
        expect_text(page, saved="2 answers not confirmed", queue="saving…")
        expect(page.locator("#saved")).to_be_in_viewport(ratio=1)
        expect(page.locator(".segment").first).to_have_css("outline-style", "dashed")
        warnings = []
        page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
        page.goto("about:blank")
        page.unroute_all(behavior="ignoreErrors")
        page.goto(page.link)
        expect_text(page, last="with 2 segments")
        assert warnings == ["beforeunload"] and saved(page) == {"dog/b.wav": "single", "rain/d.wav": "multi"}


def test_a_lost_reply_counts_once_and_a_slow_one_does_not_break_a_drag(opened, run):
    with opened(run) as page:
        lose_a_reply(page, "**/api/decisions")
        drag(page, 1, 2)
        expect_text(page, last="with 1 segment")
        assert page.review.num_saves == 1
        release = hold(page, "**/api/decisions")
        drag(page, 0.2, 0.6)
        drag(page, 2.5, 3.5, lambda: (release(), expect_text(page, last="with 2 segments")))
        expect_text(page, last="with 3 segments")
        expect(page.locator("#failure")).to_be_empty()


def test_no_key_acts_on_a_clip_that_has_not_come_and_a_failed_sound_can_be_retried(opened, run):
    with opened(run, **PHONE) as page:
        release = hold(page, "**/api/clips/3/view.wav*")  # rain/d.wav, the second
        page.route("**/api/clips/4/view.wav*", lambda route: route.abort())
        page.reload()
        press(page, "j")
        page.keyboard.press("s")
        expect_text(page, clip_id="dog/b.wav", position="Clip 1 of 5")
        release()
        expect_text(page, clip_id="rain/d.wav", position="Clip 2 of 5")
        page.get_by_role("button", name="Next").tap()
        expect(page.get_by_role("button", name="Single")).to_be_disabled()
        page.unroute("**/api/clips/4/view.wav*")
        page.get_by_role("button", name="Try again").tap()
        expect(page.get_by_role("button", name="Single")).to_be_enabled()
        assert saved(page) == {}


def test_clips_are_found_by_search_link_and_scrolling(opened, corpus):
    rows = [f"dog/a.wav,{number / 50},{number / 50 + 1},dog,bark {number}" for number in range(80)]
    rows[70] = "dog/a.wav,1.4,2.4,dog,Le Caf\u00e9"
    with opened(
        curated(corpus, rows, "path,start_s,end_s,label,caption"), "?order=class", size=(1100, 700)
    ) as page:
        expect(page.get_by_role("button", name="Next")).to_be_in_viewport()
        page.locator("#queue").evaluate("list => list.scrollTo(0, list.scrollHeight)")
        page.locator("#queue a", has_text="0:01.58 to 0:02.58").click()  # stretches of one file differ
        expect_text(page, about="bark 79")
        press(page, "/")
        page.keyboard.type("cafe\u0301 LE")
        expect_text(page, position="Clip 1 of 1", about="Le Caf")
        link = page.locator("#clip-id").get_attribute("href")
        assert saved(page) == {}

        page.goto(page.link + "?order=class")
        press(page, "j", "s", "j")
        expect_text(page, position="Clip 4 of 80", last="saved as single")
        shown = page.inner_text("#clip-id")
        page.reload()
        expect_text(page, position="Clip 3 of 79", clip_id=shown)
        page.goto(page.link + link)
        expect_text(page, about="Le Caf")


def test_a_long_recording_has_an_overview_and_takes_a_cut_across_views(opened, corpus, tmp_path):
    long = save(tmp_path / "long.wav", tone(500, 100, 8000, peak=0.2), 8000)
    with opened(solomix.curate(long, tmp_path / "run", workers=1).folder) as page:
        expect_text(page, in_view="0 s to 30 s")
        drag(page, 27, 33, view=(0, 30))  # past the picture's edge
        press(page, "g")
        page.keyboard.type("0:45\n")
        expect_text(page, time="45.0 s of", in_view="30 s to 1:00")
        press(page, "Escape", "i", "g")
        page.keyboard.type("1:20.5\n")
        expect_text(page, time="1:20.5 of")
        press(page, "o")
        expect_text(page, segment="45.00 s to 1:20.50")
        saved(page)
        stored = [each[:2] for each in page.review.decisions["long.wav"].segments]
        np.testing.assert_allclose(stored, [(0.5, 1.5), (27, 33), (45, 80.5)], atol=0.1)

        page.locator(".segment").click()
        expect_text(page, in_view="44 s to 1:22", play="Pause")  # it plays whole
        page.locator("#overview").click(position={"x": 1, "y": 5})
        expect_text(page, in_view="0 s to 30 s")
        press(page)
        player = page.locator("#player")
        player.dispatch_event(
            "click", {"clientX": player.bounding_box()["x"] + player.bounding_box()["width"] - 3}
        )
        expect_text(page, in_view="30 s to 1:00", play="Pause")  # and on past the view's end


@pytest.mark.parametrize("order", ["sample", "sample-all"])
def test_a_skipped_clip_of_a_sample_is_named_and_names_stay_text(opened, corpus, tmp_path, order):
    peaks = [0.6] * 4 + [0.9] * 10 + [0.2] * 8 * (order == "sample-all")
    for number, peak in enumerate(peaks):
        save(tmp_path / "odd" / f"{MARKUP}{number}.wav", tone(500, 0.6, peak=peak))
    run = curated(
        tmp_path / "odd", [f"{MARKUP}{number}.wav,{MARKUP},</p>{MARKUP}" for number in range(len(peaks))]
    )

    with opened(run, f"?order={order}", color_scheme="dark") as page:
        expect_text(page, label=MARKUP, clip_id=MARKUP, about=f"</p>{MARKUP}", queue=MARKUP, filters=MARKUP)
        skipped = None
        for number in range(1, len(peaks) + 1):
            expect_text(page, position=f"Clip {number} of")
            score = page.inner_text("#score")
            if not skipped and (order == "sample" or "0.20" in score):
                skipped, later = page.inner_text("#clip-id"), len(peaks) - number
                press(page, "j")
            else:
                press(page, "s" if "0.90" in score else "m")
        expect_text(page, waiting=f"leaves out {later} later answers")
        page.get_by_role("button", name="Go to that clip").click()
        expect_text(page, position="Clip 1 of 1", clip_id=skipped)
        press(page, "s" if "0.90" in page.inner_text("#score") else "m")
        expect_text(page, estimate="71%", offer="--threshold 0.61. That keeps 10 clips", last=MARKUP)
        expect(page.locator("#waiting")).to_be_hidden()
        assert page.locator("img").count() == 1
    assert solomix.Run.open(run).precision[:5] == (0.5, 14, 14, 10, 0)


def test_flagged_clips_are_kept_dropped_and_relabelled_by_key(corpus, opened):
    def said():
        saved(page)
        return {name: (each.verdict, each.keep, each.label) for name, each in page.review.decisions.items()}

    with opened(
        solomix.curate(corpus, corpus.with_name("flagged"), workers=1).folder, "?order=class"
    ) as page:
        press(page, "d", "s")  # with no flag chosen, the clip waits for its verdict
        page.get_by_label("Flag", exact=True).select_option("duplicate")
        expect_text(page, position="Clip 1 of 4", clip_id="dog/b.wav", flags="its sound is in dog/a.wav")
        press(page, "a")
        expect_text(page, clip_id="dog/c.wav")
        press(page, "t")
        page.keyboard.type("sad dog")  # its letters are not keys
        press(page, "Enter")
        expect_text(page, clip_id="rain/d.wav")
        press(page, "d", "z")
        expected = {
            "dog/a.wav": ("single", False, None),
            "dog/b.wav": (None, True, None),
            "dog/c.wav": (None, None, "sad dog"),
        }
        assert said() == expected
        expect_text(page, clip_id="rain/d.wav")
        press(page, "y")
        assert said() == expected | {"rain/d.wav": (None, False, None)}
        press(page, "c")
        assert said() == expected
        page.get_by_text("Hear that clip").click()
        expect_text(page, clip_id="dog/a.wav")
        expect(page.locator("#drop")).to_have_attribute("aria-pressed", "true")
