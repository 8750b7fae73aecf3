"""Kill, starve and race `curate` and `mix`. The end must be what an unbroken run gives."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time

import polars as pl
import psutil
import pytest
from outputs import assert_same_folder

import solomix
from solomix import SolomixError
from solomix.engine.local import map_batches


@pytest.fixture(params=["curate", "mix"])
def job(request, corpus, tmp_path, monkeypatch):
    """Starts the command on an empty cache, and knows what it should write."""
    expected = request.getfixturevalue({"curate": "unbroken_run", "mix": "unbroken_set"}[request.param])
    monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path / "cache"))
    options = ["--count", "600", "--seconds", "0.25"] * (request.param == "mix")

    def start(out, workers=2):
        command = [sys.executable, "-m", "solomix", request.param, corpus, "--out", out, *options]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return psutil.Popen([*command, "--workers", str(workers)], start_new_session=True, **streams)

    start.expected = expected
    return start


def parts_in(folder):
    return {path for path in folder.glob("**/.*-parts/*") if not path.name.startswith(".")}


def wait_for_a_new_part(process, folder):
    before = parts_in(folder)
    while process.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            if parts_in(folder) - before:
                return
        time.sleep(0.005)


def test_a_command_that_is_killed_again_and_again_ends_as_an_unbroken_one(job, tmp_path):
    rng, kills = random.Random(0), 0
    while True:
        process = job(tmp_path / "out", workers=1)
        wait_for_a_new_part(process, tmp_path)
        time.sleep(rng.uniform(0, 0.25))
        if process.poll() is not None or kills == 4:
            break
        process.kill()
        process.communicate()
        kills += 1
    errors = process.communicate()[1]
    assert process.returncode == 0 and kills, errors
    assert_same_folder(tmp_path / "out", job.expected)


def test_a_killed_run_keeps_every_saved_score_and_leaves_no_worker(corpus, unbroken_run, tmp_path):
    command = [sys.executable, "-m", "solomix", "curate", corpus, "--out", tmp_path, "--workers", "2"]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    wait_for_a_new_part(process, tmp_path)
    children = process.children()
    process.kill()
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, 20)[1])

    saved = pl.concat(map(pl.read_parquet, parts_in(tmp_path))).drop_nulls("duration_s").height
    (tmp_path / ".scores-parts" / "0.parquet").touch()  # as a power cut leaves it
    assert 0 < saved == 483 - solomix.curate(corpus, tmp_path, workers=1).newly_scored
    assert_same_folder(tmp_path, unbroken_run)


def test_a_killed_workers_batches_are_done_again(tmp_path, caplog):
    def square(batch):
        if batch[0] < 0 or (batch == [3] and not (tmp_path / "killed").exists()):
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch[0] ** 2

    assert list(map_batches(square, [[n] for n in range(8)], "Squaring", 2)) == [n**2 for n in range(8)]
    assert "A worker was killed" in caplog.text
    with pytest.raises(SolomixError, match="Workers keep being killed"):
        list(map_batches(square, [[-1], [2]], "Squaring", 2))


def test_two_commands_on_one_folder_leave_one_whole_result(job, tmp_path):
    first = job(tmp_path / "out")
    wait_for_a_new_part(first, tmp_path / "out")
    os.killpg(first.pid, signal.SIGSTOP)  # so that the second is sure to meet it
    second = job(tmp_path / "out")
    refusal = second.communicate()[1]
    os.killpg(first.pid, signal.SIGCONT)
    first.communicate()
    assert (first.returncode, second.returncode) == (0, 1) and "Another solomix command" in refusal
    assert_same_folder(tmp_path / "out", job.expected)


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", folder], check=False).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_is_named_and_loses_nothing(job, small_disk, monkeypatch):
    """The disk grows between attempts, so each step that writes meets a full one."""
    monkeypatch.setenv("SOLOMIX_CACHE", str(small_disk / "cache"))
    is_set = (job.expected / "audio").exists()
    for size in ("6m", "24m") if is_set else ("24k", "80k", "140k"):
        subprocess.run(["mount", "-o", f"remount,size={size}", small_disk], check=True)
        process = job(small_disk / "out", workers=1)
        errors = process.communicate()[1]
        assert process.returncode == 1 and "space" in errors and "Traceback" not in errors, errors
        assert parts_in(small_disk) or (small_disk / "out" / "scores.parquet").exists()
    subprocess.run(["mount", "-o", "remount,size=100m", small_disk], check=True)
    summary = job(small_disk / "out", workers=1).communicate()[0]
    assert is_set or "(1 scored just now)" in summary  # the unreadable file is always tried again
    assert_same_folder(small_disk / "out", job.expected)
