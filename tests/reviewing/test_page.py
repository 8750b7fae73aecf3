"""The review as a person does it: the real command, and keys and a mouse in Chromium."""

import polars as pl
import pytest
from browsing import chromium, open_page, serving
from playwright.sync_api import expect
from sounds import save, tone

import solomix
from solomix import SolomixError

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def press(page, *keys):
    for key in keys:
        expect(page.locator("#stage")).to_have_attribute("aria-busy", "false")
        page.keyboard.press(key)


def expect_text(page, **texts):
    for name, text in texts.items():
        expect(page.locator("#" + name.replace("_", "-"))).to_contain_text(text)


def answer(page, held):
    """Let the first held request through, once the page has made it."""
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()


def play_to_the_parts_end(page):
    player = page.locator("#player")
    player.dispatch_event("click", {"clientX": player.bounding_box()["x"] + 10_000})


def drag(page, from_s, to_s, meanwhile=lambda: None):
    """Along the segments' lane of a 4 s clip."""
    box = page.locator("#segments").bounding_box()
    page.mouse.move(box["x"] + box["width"] * from_s / 4, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * to_s / 4, box["y"] + 9, steps=2)
    meanwhile()
    page.mouse.up()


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
        assert all(url.removeprefix("blob:").startswith(server.link) for url in requests)

        with pytest.raises(SolomixError, match="Another solomix command"):
            solomix.curate(corpus, run)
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


def test_a_sample_gives_a_threshold_names_stay_text_and_a_failed_save_shows(browser, corpus, tmp_path):
    rows = ["path,label,caption"]
    for number in range(14):
        save(tmp_path / "odd" / f"{MARKUP}{number}.wav", tone(500, 0.6, peak=0.6 if number < 4 else 0.9))
        rows.append(f"{MARKUP}{number}.wav,{MARKUP},</p>{MARKUP}")
    (tmp_path / "odd" / "clips.csv").write_text("\n".join(rows))
    run = solomix.curate(tmp_path / "odd", tmp_path / f"{MARKUP} run", workers=1).folder

    with serving("review", run) as server, open_page(browser, server.link, "dark") as page:
        expect_text(page, label=MARKUP, clip_id=MARKUP, about=f"</p>{MARKUP}", queue=MARKUP, filters=MARKUP)
        page.get_by_role("button", name="Review a random sample").click()
        press(page, "j")
        for number in range(2, 15):
            expect_text(page, position=f"Clip {number} of 14")
            press(page, "s" if "0.90" in page.inner_text("#score") else "m")
        expect_text(page, waiting="13")
        expect(page.locator("#estimate")).to_be_hidden()
        page.get_by_role("button", name="Go to that clip").click()
        expect_text(page, position="Clip 1 of 1")
        press(page, "s" if "0.90" in page.inner_text("#score") else "m")
        expect_text(page, estimate="71%", offer="--threshold 0.61. That keeps 10 clips", last=MARKUP)
        assert page.locator("img").count() == 0

        press(page, "k")
        expect_text(page, position="Clip 1 of 1")
        server.process.kill()
        server.process.wait()
        press(page, "u")
        expect_text(page, failure="Not saved.")
        with page.expect_event("requestfailed", lambda request: "api/progress" in request.url):
            page.locator("#goal").fill("80")
        expect_text(page, failure="Not saved.")  # and no other failure hides that
        expect_text(page, position="Clip 1 of 1")  # it moved on, and has come back
        expect(page.get_by_role("button", name="Unsure")).to_have_attribute("aria-pressed", "false")
    assert solomix.Run.open(run).precision[:5] == (0.5, 14, 14, 10, 0)


def test_two_tabs_and_a_slow_save_lose_nothing(browser, run):
    with (
        serving("review", run) as server,
        open_page(browser, server.link) as one,
        open_page(browser, server.link) as other,
    ):
        for page in (one, other):
            expect_text(page, clip_id="dog/b.wav")
            press(page, "Escape")
        held = []
        one.route("**/api/decisions", lambda route: held.append(route), times=1)
        drag(one, 1, 2)

        def finish_the_first_save():
            answer(one, held)
            expect_text(one, last="with 1 segment")

        drag(one, 2.5, 3.5, finish_the_first_save)
        expect_text(one, last="with 2 segments")

        drag(other, 0.2, 0.8)  # on a clip that it still shows with no segments
        expect_text(other, failure="changed in another tab")
        expect(other.locator(".segment")).to_have_count(2)
        press(other, "j", "s")
        expect_text(other, last="rain/d.wav: saved as single")
        press(one, "z")
        expect_text(one, last="dog/b.wav: undone")
        server.process.terminate()
        assert server.process.wait() == 0
    assert pl.read_parquet(run / "clips.parquet")["review"].to_list() == [None, "multi", None, "single", None]
    assert pl.read_parquet(run / "segments.parquet").filter("reviewed").height == 1


def test_the_place_in_the_queue_is_that_of_the_clip_on_the_stage(browser, run):
    with serving("review", run) as server, open_page(browser, "about:blank") as page:
        listings, sounds = [], []
        page.route("**/api/briefs?*", lambda route: listings.append(route))
        page.route("**/api/clips/3/*", lambda route: sounds.append(route))  # rain/d.wav, the second
        page.goto(server.link)
        press(page, "j")
        answer(page, listings)
        expect(page.locator("#queue [aria-current=true]")).to_contain_text("b.wav")
        expect_text(page, clip_id="dog/b.wav", position="Clip 1 of 5")
        answer(page, sounds)
        expect_text(page, position="Clip 2 of 5")
        assert page.inner_text("#clip-id") == "rain/d.wav"


def test_no_segment_is_lost_unseen_while_the_next_clip_loads(browser, run):
    with serving("review", run) as server, open_page(browser, "about:blank") as page:
        sounds = []
        page.route("**/api/clips/3/*", lambda route: sounds.append(route))
        page.goto(server.link)
        press(page, "Escape")
        drag(page, 1, 2, lambda: press(page, "j"))
        expect(page.locator(".segment")).to_have_count(1)
        drag(page, 2.5, 3.5)  # no new one can be started
        assert page.locator(".segment").count() == 1
        answer(page, sounds)
        expect_text(
            page, clip_id="rain/d.wav", failure="Not saved. dog/b.wav was changed as the page left it"
        )


def test_a_clip_that_ends_during_a_slow_save_still_takes_a_key(browser, run):
    with serving("review", run) as server, open_page(browser, server.link) as page:
        saves = []
        page.route("**/api/decisions", lambda route: saves.append(route), times=1)
        press(page, "s")
        expect_text(page, clip_id="rain/d.wav")
        play_to_the_parts_end(page)
        expect_text(page, time="4.0 s of", play="Play")
        page.keyboard.press("m")
        answer(page, saves)
        expect_text(page, last="rain/d.wav: saved as multi")


def test_a_long_recording_plays_on_but_not_while_a_label_is_typed(browser, corpus, tmp_path):
    run = solomix.curate(save(tmp_path / "long.wav", tone(500, 70, peak=0.2)), tmp_path / "run", workers=1)

    with serving("review", run.folder) as server, open_page(browser, server.link) as page:
        page.get_by_label("Play each clip at once").uncheck()
        page.reload()
        expect_text(page, parts="Part 1 of 3")
        page.get_by_label("Play each clip at once").check()
        press(page, "l")
        page.keyboard.type("hum")
        play_to_the_parts_end(page)
        expect_text(page, time="23.3 s of", play="Play")
        page.keyboard.type("s")
        press(page, "Enter")
        expect_text(page, segments="hums", last="with 1 segment", parts="Part 1 of 3")
        play_to_the_parts_end(page)
        expect(page.locator("#parts")).not_to_contain_text("Part 1")
