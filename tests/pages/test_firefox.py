"""Both served pages in Firefox, by the secret link that the command prints, and through a paused server."""

import signal
from contextlib import contextmanager

import polars as pl
import pytest
from browsing import PATIENCE_MS, firefox, serving
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait
from sounds import save, tone

import solomix


class Page:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector, text=""):
        """Waits until an element that matches holds the text."""
        script = """const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find((one) => one.textContent.includes(text))"""
        wait = WebDriverWait(self.driver, PATIENCE_MS / 1000, poll_frequency=0.05)
        return wait.until(lambda driver: driver.execute_script(script, selector, text), f"{selector}: {text}")

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def page():
    with firefox() as driver:
        yield Page(driver)


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_review(page, tmp_path):
    for number, label in enumerate(("bell", "siren", "speech")):
        save(tmp_path / "corpus" / label / "take.wav", tone(300 + 200 * number, 3))
    run = solomix.curate(tmp_path / "corpus", tmp_path / "run", threshold=0, workers=1).folder
    ready = "#stage[aria-busy=false]"

    with serving("review", run) as server:
        page.driver.get(server.link.rsplit("/", 2)[0] + "/api/progress")
        assert "not the server's link" in page.driver.page_source
        page.driver.get(server.link + "?order=class")
        ActionChains(page.driver, duration=0).double_click(page.find(f"{ready} #verdicts .single")).perform()
        page.find(ready, "siren/take.wav")
        page.find("#last", "bell/take.wav: saved as single")
        lane = page.find("#segments")
        with paused(server):
            ActionChains(page.driver, duration=0).drag_and_drop_by_offset(lane, 100, 0).perform()
            page.press("l", "a loud siren", Keys.ENTER)
            page.find("#saved", "2 answers not confirmed")
            page.find(".unsaved .segment", "a loud siren")
        page.find("#saved", "All saved")

        page.find("[name=label]").send_keys("speech")
        page.find(ready, "speech/take.wav")
        page.press(Keys.ESCAPE, "u")
        page.find("#counts", "1 single · 1 multi · 1 unsure")
        page.press("z")
        page.find("#counts", "0 unsure")
        assert server.stop() == 0

    assert pl.read_parquet(run / "clips.parquet")["review"].to_list() == ["single", "multi", None]
    assert pl.read_parquet(run / "segments.parquet").select("start_s", "label").rows() == [
        (pytest.approx(1.5, abs=0.02), "a loud siren")
    ]


def test_a_listening_test(page, tmp_path):
    for folder, hz in (("audio", 300), ("a", 400), ("b", 500)):
        for name in ("one", "two"):
            save(tmp_path / folder / f"{name}.wav", tone(hz, 2))
    (items := tmp_path / "items.csv").write_text("audio,caption,target\naudio/one.wav,c,t\naudio/two.wav,c,t")
    ready, study = "#trial:not(.loading, [hidden])", tmp_path / "study"

    with serving("listen", tmp_path / "a", tmp_path / "b", "--items", items, "--out", study) as server:
        page.driver.get(server.link)
        page.find("#welcome:not([hidden]) #name").send_keys("Robot", Keys.ENTER)
        page.find(ready)
        with paused(server):
            page.press(Keys.LEFT, Keys.RIGHT, "1")
            page.find("[data-choice=tie]").send_keys(Keys.ENTER)  # a correction, which leaves the focus there
            page.find("#saved", "2 answers not confirmed")
        page.find("#place", "2 of 2")
        page.find(ready)
        page.press(Keys.LEFT, Keys.RIGHT)
        page.find(".audible.sounding", "Option 2")
        page.press(Keys.SPACE)
        page.find(".audible:not(.sounding)")
        assert solomix.votes(study)["votes"][0] == 1
        page.press("2")
        page.find("#rest", "Votes saved: 2 of 2")

    solomix.votes(study)
    assert pl.read_csv(study / "votes.csv")["choice"].to_list() == ["tie", "2"]
