"""The voter's page in Chromium, from joining to the results."""

import re

import polars as pl
from browsing import chromium, open_page, serving
from playwright.sync_api import expect

import solomix

# Switch between two sounds, and see what the audio graph is told to do.
SWITCHING = """async () => {
  const { Player } = await import("./static/study_player.js");
  const player = new Player(), starts = [], targets = new Map();
  AudioBufferSourceNode.prototype.start = function (...given) { starts.push(given); };
  AudioParam.prototype.setTargetAtTime = function (value) { targets.set(this, value); };
  await player.context.resume();
  player.load([0, 1, 2].map(() => player.context.createBuffer(1, 600 * 8000, 8000)));
  player.play(7);
  player.hear(2);
  return { starts, gains: [...targets.values()], positionS: player.positionS };
}"""


def vote(page, key):
    page.wait_for_selector("#trial:not(.loading)")
    for pressed in ("ArrowLeft", "ArrowRight", key):
        page.keyboard.press(pressed)


def test_a_voter_joins_votes_leaves_and_comes_back(trial):
    with serving(*trial.command) as server, chromium() as browser:
        with open_page(browser, server.link) as page:
            asked = []
            page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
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
            expect(page.get_by_role("alert")).to_contain_text("Not saved")
            expect(page.locator("#place")).to_have_text("2 of 6")
            page.context.set_offline(False)
            vote(page, "2")
            expect(page.locator("#place")).to_have_text("3 of 6")
            expect(page.locator("#failure")).to_be_hidden()

            page.reload()
            expect(page.locator("#place")).to_have_text("3 of 6")
            page.keyboard.press("u")
            expect(page.locator("[aria-pressed=true]")).to_contain_text("Option 2")
            vote(page, "t")
            expect(page.locator("#place")).to_have_text("3 of 6")
            page.keyboard.press("b")
            code = page.locator("#my-code").inner_text()
            assert all(address.startswith(server.link) for address in asked)

            switched = page.evaluate(SWITCHING)
            assert switched["starts"] == [[switched["starts"][0][0], 7]] * 3  # together, and never again
            assert switched["gains"] == [0, 0, 1] and round(switched["positionS"], 6) >= 7

        with open_page(browser, server.link, "dark") as page:
            page.get_by_label("Your name").fill("robot")
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("has already joined")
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
        assert server.stop() == 0 and "solomix votes" in server.output

    votes = pl.read_csv(trial.out / "votes.csv", infer_schema=False)
    assert votes["choice"].to_list() == ["1", "tie", "2", "2", "2", "2"] and votes["item"].n_unique() == 6
