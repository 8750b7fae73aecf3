"""Start a solomix command as a server on loopback, and open its pages in Chromium or Firefox."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import pytest
from playwright.sync_api import expect, sync_playwright

COMMAND = (sys.executable, "-c", "from solomix.cli.main import main; main()")
CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
FIREFOX_SETTINGS = {  # geckodriver turns off updates and telemetry, and with no names nothing else is reached
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "devtools.jsonview.enabled": False,
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
PHONE = {"size": (375, 667), "has_touch": True, "is_mobile": True}
PATIENCE_MS = 60_000  # for a busy machine; nothing asserts on time


@dataclass
class Server:
    process: subprocess.Popen
    link: str  # ends with a slash
    output: str  # standard output and error, up to the link; after `stop`, all of it

    def stop(self):
        """Press Ctrl-C, and return the exit code."""
        self.process.send_signal(signal.SIGINT)
        self.output += self.process.stdout.read()
        return self.process.wait()


@contextmanager
def serving(*arguments, port=0):
    """Run `solomix ARGUMENTS --port PORT` until the block ends. The link is the first that it prints."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--port", str(port)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            output = ""
            while not (link := re.search(r"http://\S+/", output)):
                line = process.stdout.readline()
                assert line, f"The command ended without a link:\n{output}"
                output += line
            yield Server(process, link[0], output)
        finally:
            process.kill()


@contextmanager
def hosting(app, secret="secret", port=0):
    """Serve `app` behind the guards in a thread of this process, which is quicker. Yields its link."""
    import uvicorn

    from solomix.pages.guards import Guards
    from solomix.pages.server import _running

    config = uvicorn.Config(Guards(app, secret), log_config=None, lifespan="off", timeout_graceful_shutdown=1)
    with socket.create_server(("127.0.0.1", port)) as listener, _running(uvicorn.Server(config), listener):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"


@contextmanager
def firefox():
    """A Selenium driver of the browser on PATH. Playwright drives only its own build of Firefox."""
    path, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (path and driver):
        pytest.skip("Firefox and geckodriver are not both on PATH")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = path
    options.add_argument("-headless")
    for name, value in FIREFOX_SETTINGS.items():
        options.set_preference(name, value)
    offline = {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true", "no_proxy": "localhost,127.0.0.1"}
    with (
        patch.dict(os.environ, offline),
        webdriver.Firefox(options, webdriver.FirefoxService(driver)) as started,
    ):
        yield started


@contextmanager
def chromium():
    """The browser on PATH. It is slow to start, so hold it in a module's fixture."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@contextmanager
def open_page(browser, link, color_scheme="light", size=(1280, 800), **options):
    """A page with its own cookies and storage.

    The block fails if a script raised, or if the content security policy had to refuse something.
    """
    viewport = dict(zip(("width", "height"), size, strict=True))
    with browser.new_context(color_scheme=color_scheme, viewport=viewport, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(link)
        yield page
        assert not faults, faults


def hold(page, pattern):
    """Stall the requests that match. Returns a function that waits for one, then lets all through."""
    held, is_open = [], []
    page.route(pattern, lambda route: route.continue_() if is_open else held.append(route))

    def release():
        while not held:
            page.wait_for_timeout(10)
        is_open.append(True)
        for route in held:
            route.continue_()

    return release


def lose_a_reply(page, pattern):
    """The next request that matches reaches the server, and its reply never comes back."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def expect_text(page, **texts):
    """Each name is an element's id."""
    for name, text in texts.items():
        expect(page.locator("#" + name.replace("_", "-"))).to_contain_text(text)
