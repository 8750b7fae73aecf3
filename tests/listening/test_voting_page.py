"""The voter's page in Chromium, from joining to the results."""

import re
from contextlib import contextmanager

import polars as pl
import pytest
from browsing import PHONE, chromium, expect_text, hold, hosting, lose_a_reply, open_page, serving
from playwright.sync_api import expect

import solomix
from solomix.listening.app import study_app
from solomix.listening.serving import opened_study

# Switch between two sounds, and see what the audio graph is told to do.
SWITCHING = """async () => {
  const { Player, context } = await import("./static/player.js");
  const player = new Player(), starts = [], targets = new Map();
  AudioBufferSourceNode.prototype.start = function (...given) { starts.push(given.slice(0, 2)); };
  AudioParam.prototype.setTargetAtTime = function (value) { targets.set(this, value); };
  await context.resume();
  player.load([0, 1, 2].map(() => context.createBuffer(1, 600 * 8000, 8000)), true);
  player.play(7);
  player.hear(2);
  return { starts, gains: [...targets.values()], positionS: player.timeS };
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def joined(browser, trial):
    """A page on the first item. `page.choices()` are the votes that the server holds."""

    @contextmanager
    def join(**options):
        with (
            opened_study(trial.a, trial.b, trial.items, trial.out) as study,
            hosting(study_app(study)) as link,
            open_page(browser, link, **options) as page,
        ):
            page.choices = lambda: study.votes()["choice"].to_list()
            page.get_by_label("Your name").fill("Robot")
            page.keyboard.press("Enter")
            page.wait_for_selector("#trial:not(.loading)")
            yield page

    return join


def vote(page, key):
    page.wait_for_selector("#trial:not(.loading)")
    for pressed in ("ArrowLeft", "ArrowRight", key):
        page.keyboard.press(pressed)


def test_a_voter_joins_votes_leaves_and_comes_back(browser, trial):
    with serving(*trial.command) as server:
        with open_page(browser, server.link) as page:
            asked = []
            page.on("request", lambda request: asked.append(request.url))
            page.get_by_label("Your name").fill("Robot")
            page.keyboard.press("Enter")
            page.wait_for_selector("#trial:not(.loading)")
            expect(page.locator("#me")).to_have_text("Robot (simulated)")
            expect(page.locator("#target")).to_contain_text(trial.hostile)
            expect(page.locator("#caption")).to_contain_text(trial.hostile)
            for picture in page.locator("#trial img").all():
                expect(picture).to_have_js_property("naturalWidth", 99)  # 20 ms columns

            page.keyboard.press("1")
            expect(page.locator("#hint")).to_contain_text("Hear both options first")
            box = page.locator(".player").nth(1).bounding_box()
            page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 20)
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 20)
            page.mouse.up()
            page.keyboard.press("ArrowRight")
            expect(page.locator(".audible.sounding")).to_contain_text("Option 2")
            expect(page.locator("#time")).to_have_text(re.compile(r"^1\.[0-5] /"))
            vote(page, "1")
            expect(page.locator("#place")).to_have_text("2 of 6")

            page.wait_for_selector("#trial:not(.loading)")
            page.context.set_offline(True)
            vote(page, "2")
            expect_text(page, saved="1 answer not confirmed as saved", place="2 of 6")
            page.context.set_offline(False)
            expect(page.locator("#place")).to_have_text("3 of 6")
            expect_text(page, saved="All saved")

            page.reload()
            expect(page.locator("#place")).to_have_text("3 of 6")
            page.keyboard.press("u")
            expect(page.locator("[aria-pressed=true]")).to_contain_text("Option 2")
            vote(page, "t")
            expect(page.locator("#place")).to_have_text("3 of 6")
            page.keyboard.press("b")
            code = page.locator("#my-code").inner_text()
            assert all(address.startswith((server.link, "blob:")) for address in asked)

            switched = page.evaluate(SWITCHING)
            assert switched["starts"] == [[switched["starts"][0][0], 7]] * 3  # together, and never again
            assert switched["gains"] == [0, 0, 1] and round(switched["positionS"], 6) >= 7

        with open_page(browser, server.link, "dark") as page:
            page.get_by_label("Your name").fill("robot")
            page.keyboard.press("Enter")
            expect(page.locator("#failure")).to_contain_text("has already joined")
            page.get_by_label("Your code").fill(code.lower())
            page.keyboard.press("Enter")
            for position in range(3, 7):
                expect(page.locator("#place")).to_have_text(f"{position} of 6")
                vote(page, "2")
            expect(page.locator("#rest")).to_contain_text("Votes saved: 6 of 6")

            solomix.votes(trial.out)
            page.goto((trial.out / "results.html").as_uri())
            expect(page.locator(".simulated .overall")).to_contain_text("All benchmarks")
            expect(page.locator(".people")).to_have_count(0)
            expect(page.locator(".items tr")).to_have_count(1 + 6)
            page.get_by_label("B of item 6").click()
            page.wait_for_function("document.querySelector('audio').currentTime > 0")
            assert page.locator("audio").get_attribute("src").endswith("sounds/00006-b.wav")
        assert server.stop() == 0 and "solomix votes" in server.output

    votes = pl.read_csv(trial.out / "votes.csv", infer_schema=False)
    assert votes["choice"].to_list() == ["1", "tie", "2", "2", "2", "2"] and votes["item"].n_unique() == 6


def test_space_pauses_even_when_a_vote_button_has_the_focus(joined):
    with joined() as page:
        page.get_by_role("button", name="Tie").focus()
        vote(page, "Enter")
        expect_text(page, place="2 of 6")
        for key in ("ArrowLeft", "u"):  # on the next item, and on one that has a vote
            page.get_by_role("button", name="Option 2 is better").focus()
            vote(page, key)
            page.wait_for_selector("#trial:not(.loading) .sounding")
            page.keyboard.press("Space")
            expect(page.locator(".sounding")).to_have_count(0)
        expect_text(page, saved="All saved", place="1 of 6")
        assert page.choices() == ["tie"]


def test_a_second_tab_does_not_overwrite_a_vote_and_learns_the_true_count(joined):
    with joined() as page:
        other = page.context.new_page()
        other.goto(page.url)
        other.wait_for_selector("#trial:not(.loading)")
        for position in (2, 3):
            vote(page, "1")
            expect_text(page, place=f"{position} of 6")
        vote(other, "2")
        expect_text(other, failure="another tab or device", saved="not saved")
        expect(other.locator("[aria-pressed=true]")).to_contain_text("Option 1")
        expect(other.locator("#progress")).to_have_js_property("value", 2)
        assert page.choices() == ["1", "1"]


def test_on_a_phone_a_correction_is_kept_and_a_failed_sound_is_retried_by_a_tap(joined):
    def tap(*names):
        page.wait_for_selector("#trial:not(.loading)")
        for name in ("Hear option 1", "Hear option 2", *names):
            page.get_by_role("button", name=name).tap()

    with joined(**PHONE | {"size": (375, 400)}) as page:
        release = hold(page, "**/api/voters/*/1")
        tap("Option 1 is better", "Tie")
        expect_text(page, saved="2 answers not confirmed", place="1 of 6")
        assert page.evaluate("scrollY") > 0
        page.route("**/3/0.wav", lambda route: route.abort())
        release()
        expect_text(page, saved="All saved", place="2 of 6")
        for name in ("#saved", "#target"):
            expect(page.locator(name)).to_be_in_viewport(ratio=1)

        lose_a_reply(page, "**/api/voters/*/2")
        tap("Option 2 is better")
        expect_text(page, saved="All saved", place="3 of 6", problem="did not load")
        page.unroute("**/3/0.wav")
        page.get_by_role("button", name="Try again").tap()
        page.wait_for_selector("#trial:not(.loading)")
        assert page.choices() == ["tie", "2"]
