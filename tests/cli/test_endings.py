"""Every way that a command can end, in a process of its own."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.metadata import version
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import polars as pl
import pytest

import solomix
from solomix.cli.faults import explained

# `solomix demo`, with a test's own work in place of the demo's.
WITH_OWN_WORK = """
import os, signal, sys, threading, time
import solomix
from solomix.cli import stopping
from solomix.cli.main import main

def ctrl_c():
    signal.raise_signal(signal.SIGINT)

def work(out):
{}

solomix.demo = work
main()
"""
SHORT_WAIT = "stopping.WAIT_FOR_CLEAN_UP_S = 0.2"
STOPPED = "Stopped. Run the same command again to resume.\n"


@contextmanager
def started(folder, *arguments, work=None, max_file_bytes=None, **streams):
    def as_from_a_terminal():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if max_file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    # Under a limit on file size, Python would cache bytecode that is cut short.
    program = [*["-B"] * bool(max_file_bytes), "-m", "solomix"]
    if work:
        program = ["-c", WITH_OWN_WORK.format("\n".join(f"    {line}" for line in work)), "demo"]
    with subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        cwd=folder,
        text=True,
        start_new_session=True,
        preexec_fn=as_from_a_terminal,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(process):
    """Workers hold the pipes too, so this also waits until none is left."""
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def run(*arguments, **options):
    with started(*arguments, **options) as process:
        return ending(process)


def test_the_version(tmp_path):
    assert run(tmp_path, "--version") == (0, f"solomix {version('solomix')}\n", "")


@pytest.mark.parametrize(
    ("arguments", "work", "code", "kind", "words"),
    [
        ("mix", None, 2, "usage", "SOURCE"),
        ("overlap nowhere nowhere", None, 1, "input", "nowhere does not exist"),
        ("", ["bytearray(2**60)"], 1, "out_of_memory", "Memory ran out"),
        (
            "",
            [
                "def write(): os.write(os.open('/dev/full', os.O_WRONLY), b'log')",
                "thread = threading.Thread(target=write); thread.start(); thread.join(); write()",
            ],
            1,
            "disk_full",
            "No space left",
        ),
        ("", ["raise BrokenPipeError"], 1, "input", "connection was closed"),
        ("", ["print('noise')", "os.system('echo noise')", "1 / 0"], 70, "bug", "ZeroDivisionError"),
    ],
)
def test_a_failure_is_one_document_and_an_exit_code(tmp_path, arguments, work, code, kind, words):
    returned, out, err = run(tmp_path, *arguments.split(), "--json", work=work)
    failure = json.loads(out)["failure"]
    assert (returned, failure["exit_code"], failure["kind"]) == (code, code, kind)
    assert words in failure["message"] and words in err and ("Traceback" in err) == (kind == "bug")


@pytest.mark.parametrize("arguments", ["--help", "overlap . .", "overlap . . --json"])
def test_a_closed_pipe_is_quiet(corpus, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    code, _, err = run(corpus, *arguments.split(), stdout=writer)
    os.close(writer)
    assert code == 141 and "Error" not in err and "pipe" not in err


@pytest.mark.parametrize(
    "line", ["overlap @ @ --out list.parquet", "export @ --format webdataset --out set --workers 1"]
)
def test_a_full_disk_is_explained_and_leaves_no_draft(corpus, tmp_path, line):
    code, out, err = run(tmp_path, *line.replace("@", str(corpus)).split(), "--json", max_file_bytes=500)
    assert (code, json.loads(out)["failure"]["kind"]) == (1, "disk_full") and "Traceback" not in err
    assert not list(tmp_path.rglob("*.draft*"))


def test_each_librarys_own_error_for_space_or_memory_is_recognised():
    torch = pytest.importorskip("torch")
    for kind, fail in [
        ("disk_full", lambda: pl.DataFrame({"a": [1]}).write_parquet("/dev/full")),
        ("disk_full", lambda: pl.DataFrame({"a": [1]}).write_csv("/dev/full")),
        ("out_of_memory", lambda: np.empty(2**56)),
        ("out_of_memory", lambda: torch.empty(2**56)),
    ]:
        with pytest.raises(Exception) as raised:
            fail()
        assert explained(raised.value, "out").kind == kind


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_a_second_signal_does_not_cut_the_clean_up_short(tmp_path, number, code):
    stop = f"signal.raise_signal({int(number)})"
    work = [f"try: {stop}", f"finally: {stop}; time.sleep(0.1); os.mkdir('cleaned')"]
    assert run(tmp_path, work=work) == (code, "", STOPPED)
    assert (tmp_path / "cleaned").exists()


@pytest.mark.parametrize(
    "work",
    [
        [SHORT_WAIT, "try: ctrl_c()", "except BaseException: pass"],
        [SHORT_WAIT, "class Finalised:", "    def __del__(self): ctrl_c()", "Finalised()"],
        ["try: ctrl_c()", "except BaseException: raise ImportError('reinstall') from None"],
        ["threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()", "threading.Event().wait()"],
        ["with solomix.errors.needs_extra('torch', ''): import slow_and_fragile"],
        [SHORT_WAIT, "try: ctrl_c()", "finally: threading.Event().wait()"],
    ],
    ids=["swallowed", "in a finaliser", "wrapped", "on a lock", "in an import", "stuck clean-up"],
)
def test_ctrl_c_at_an_awkward_moment_still_stops(tmp_path, work):
    (tmp_path / "slow_and_fragile.py").write_text(
        "import os, time, __main__\ntry:\n    __main__.ctrl_c()\n    while True: time.sleep(0.01)\n"
        "except BaseException: os.abort()"
    )
    code, out, err = run(tmp_path, "--json", work=[*work, "while True: time.sleep(0.01)"])
    assert (code, json.loads(out)["failure"]["kind"], err) == (130, "stopped", STOPPED)


def test_sigterm_while_a_library_has_put_in_its_own_handler(tmp_path):
    work = ["signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))", "signal.raise_signal(15)"]
    assert run(tmp_path, work=work) == (143, "", STOPPED)


def test_ctrl_c_among_workers_keeps_finished_work(corpus, tmp_path):
    arguments = ("mix", corpus, "--out", "set", "--count", 20_000, "--seconds", 0.1, "--workers", 2)
    with started(tmp_path, *arguments, "--strategy", "random") as process:
        while not (finished := next(tmp_path.rglob("[!.]*.wav"), None)):
            assert process.poll() is None
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert ending(process) == (130, "", STOPPED)
    assert finished.exists() and not list(tmp_path.rglob(".*.draft*"))


def test_a_script_gets_a_servers_link_and_stops_it(corpus, tmp_path):
    solomix.curate(corpus, tmp_path / "run", workers=1)
    (tmp_path / "run" / "report.html").unlink()
    with started(tmp_path, "review", "run", "--json") as process:
        facts = json.loads(process.stdout.readline())
        link = urlsplit(facts["link"])
        stalled = socket.create_connection((link.hostname, link.port))
        stalled.sendall(f"POST {link.path}api/undo HTTP/1.1\r\nHost: {link.netloc}\r\n".encode())
        stalled.sendall(b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{")
        with build_opener(ProxyHandler({})).open(facts["link"] + "api/progress") as reply:
            assert json.load(reply)["clips"] == 12 and facts["out"] == str(tmp_path / "run")
        process.terminate()
        process.send_signal(signal.SIGINT)
        code, out, err = ending(process)
        stalled.close()
    assert (code, out) == (0, "") and "Nothing is marked" in err and "Traceback" not in err
    assert (tmp_path / "run" / "report.html").exists()
