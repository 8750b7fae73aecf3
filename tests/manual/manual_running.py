"""Run a page's examples in order, as someone who copies them would."""

import multiprocessing
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
from manual_pages import is_operator, shell_lines

TRAINING = Path(__file__).with_name("smaller.toml")
# The only changes to the text: the jobs are smaller, and a server takes a free port.
SMALLER = {
    r"--count \d+": "--count 4",
    r"(solomix train separator .*)--steps \d+": rf"\1--steps 2 --config {shlex.quote(str(TRAINING))}",
    r"(?m)^(steps|count) = \d+": r"\1 = 2",
    r"(?m)^seconds = 4": "seconds = 1",
    r"(?m)^seeds = \[.*?\]": "seeds = [0]",
    r"(?m)^\[train\]": f"[train]\n{TRAINING.read_text()}",
    r"for epoch in range\(\d+\)": "for epoch in range(2)",
    r"(?m)^(solomix (?:listen|review) [^#\n]*)": r"\1 --port 0 ",
}
GIVE_UP_S = 600
LINK = re.compile(r"^\w[\w ]*: (http://127\.0\.0\.1:\d+/[\w-]+/)$", re.MULTILINE)
ANSWERED_CLIPS = 24

# Each command gets a process of its own, forked from one that has done the slow imports.
processes = multiprocessing.get_context("forkserver")
LIBRARIES = "httpx huggingface_hub.file_download joblib PIL.Image scipy.signal torch._dynamo uvicorn"
MODULES = "cli.main separation.fit comparison.comparing exports.exporting listening.serving reviewing.serving"
processes.set_forkserver_preload([*LIBRARIES.split(), *(f"solomix.{name}" for name in MODULES.split())])


def run_blocks(blocks, names):
    """In the working folder. Python blocks share `names`."""
    for block in blocks:
        if block.reason_not_run:
            continue
        text = block.text
        for pattern, replacement in SMALLER.items():
            text = re.sub(pattern, replacement, text)
        try:
            assert not re.search(r"\b(?!file)\w+://", text), "an example that names a server is never run"
            if block.file:
                Path(block.file).write_text(text, encoding="utf-8")
            elif block.language == "python":
                exec(compile(text, block.place, "exec"), names)
            elif block.language == "sh":
                _run_shell(text)
        except Exception as error:
            error.add_note(f"Fix the block at {block.place}, or mark it as docs/developing.md says.")
            raise


def _run_shell(text):
    lines = shell_lines(text)
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"|#.*""", "", text)
    needs_shell = re.search(r"[$`*?~{]", unquoted) or any(
        line[0] != "solomix" or any(map(is_operator, line)) for line in lines
    )
    if needs_shell:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", "-eo", "pipefail", "-c", text]
        subprocess.run(command, env=os.environ | {"PATH": path}, check=True, timeout=GIVE_UP_S)
    else:
        for line in lines:
            _run_solomix(line)


def _run_solomix(words):
    output = Path(".output").resolve()
    output.write_text("")
    process = processes.Process(target=_main, args=(words, Path.cwd(), dict(os.environ), output))
    process.start()
    deadline, link = time.monotonic() + GIVE_UP_S, None
    try:
        while process.is_alive() and time.monotonic() < deadline:
            if not link and (link := LINK.search(output.read_text())):
                _visit(link[1], is_review=words[1] == "review")
                os.kill(process.pid, signal.SIGINT)
            process.join(0.05)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        print("$", *words, "\n" + output.read_text())
    assert process.exitcode == 0, f"{' '.join(words)}\n{output.read_text()}"


def _main(words, folder, environment, output):
    from solomix.cli.main import main

    os.chdir(folder)
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
    with output.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = words
    main()


def _visit(link, is_review):
    """Fetch the page. In a review, also give the scripted answers that `solomix tune` needs."""
    with httpx.Client(base_url=link, trust_env=False, timeout=GIVE_UP_S) as client:
        assert "<title>" in client.get("").raise_for_status().text
        for row in range(ANSWERED_CLIPS if is_review else 0):
            clip = client.get(f"api/clips/{row}").raise_for_status().json()
            verdict = "multi" if "-with-" in clip["clip_id"] else "single"
            answer = {"clip_id": clip["clip_id"], "digest": clip["digest"], "verdict": verdict}
            client.post("api/decisions", json=answer | {"revision": clip["revision"]}).raise_for_status()
