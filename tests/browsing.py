"""Start a solomix command as a server on loopback, and open its pages in Chromium."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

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
def chromium():
    """The browser on PATH. It is slow to start, so hold it in a module's fixture."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@contextmanager
def open_page(browser, link, color_scheme="light", size=(1280, 800)):
    """A page with its own cookies and storage.

    The block fails if a script raised, or if the content security policy had to refuse something.
    """
    viewport = dict(zip(("width", "height"), size, strict=True))
    with browser.new_context(color_scheme=color_scheme, viewport=viewport) as context:
        context.set_default_timeout(PATIENCE_MS)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(link)
        yield page
        assert not faults, faults
