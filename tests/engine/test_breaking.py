"""Kill, starve and race `curate` and `mix`. The end must be what an unbroken run gives."""

import contextlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from functools import partial

import polars as pl
import psutil
import pytest
from outputs import assert_same_folder

import solomix
from solomix import SolomixError
from solomix.corpus.table import MIXTURES
from solomix.curation.verdicts import SCORES
from solomix.engine import local
from solomix.engine.choose import LocalEngine
from solomix.engine.deaths import blamed
from solomix.engine.local import map_batches
from solomix.engine.signals import stop_held_back
from solomix.tables.resumable import ResumableTable
from solomix.tables.versioned import TableFormat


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


def clips_in_bank(cache):
    (index,) = cache.glob("banks/*/*/index.sqlite")
    with contextlib.closing(sqlite3.connect(index)) as connection:
        return connection.execute("SELECT count(*) FROM clips").fetchone()[0]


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
        time.sleep(rng.uniform(0, 0.25) if kills else 0)  # a quick machine must not finish before any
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
        if batch == [3] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch[0] ** 2

    assert list(map_batches(square, [[n] for n in range(8)], "Squaring", 2)) == [n**2 for n in range(8)]
    assert "A worker was killed" in caplog.text


def test_an_item_that_kills_every_worker_is_named(monkeypatch):
    def die_at_five(batch):
        if 5 in batch:
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(local, "MAX_RETRIES", 1)
    batches = local.in_batches(range(12), 4)
    with pytest.raises(SolomixError, match=r"^clip 5 kills every worker"):
        list(LocalEngine(2).map(die_at_five, batches, "Dying", check_node=print, name_of="clip {}".format))
    assert "lack of memory" in str(blamed(batches[:1], partial(local.first_fatal, len), str))


@pytest.mark.parametrize("ordered", [True, False])
def test_results_do_not_pile_up_behind_a_slow_reader(ordered):
    started, read = [], []

    def note(batch):
        started.append(batch)
        return batch[0]

    for result in map_batches(note, local.in_batches(range(100), 1), "Noting", 2, ordered, threads=True):
        time.sleep(0.002)
        read.append(result)
        assert len(started) - len(read) <= 2 * local.MAX_AHEAD
    assert (read if ordered else sorted(read)) == list(range(100))


def test_a_result_that_cannot_be_saved_ends_the_work(tmp_path):
    (tmp_path / ".scores-parts").touch()
    results = (pl.DataFrame() for _ in range(2))
    with pytest.raises(OSError):
        ResumableTable(tmp_path / "scores.parquet", SCORES.format, SCORES.schema).extend(results)
    assert not list(results)


def test_a_set_resumes_from_repeated_or_scattered_rows(corpus, tmp_path):
    mix = partial(solomix.mix, corpus, tmp_path, seconds=0.25, workers=1)
    made, path = mix(count=6), tmp_path / "mixtures.parquet"
    store = ResumableTable(path, MIXTURES, made.table.schema)
    store.extend([made.table])  # as a kill leaves it between writing the table and deleting its parts
    assert mix(count=6).table.equals(made.table)
    store.replace(made.table.tail(2), made.settings)  # batches finish in any order
    with pytest.raises(SolomixError, match="already holds 6 mixtures"):
        mix(count=3)
    assert mix(count=6).table.equals(made.table)


def test_an_empty_file_is_not_taken_for_a_finished_mixture(corpus, tmp_path):
    mix = partial(solomix.mix, corpus, tmp_path, 3, seconds=0.25, workers=1)
    file = tmp_path / mix().table["stems"][1][0]
    content = file.read_bytes()
    file.write_bytes(b"")
    mix()
    assert file.read_bytes() == content


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_every_kind_of_stop_can_be_held_back(number):
    events = []
    before = signal.signal(number, lambda *_: events.append("stop"))
    try:
        with stop_held_back():
            signal.raise_signal(number)
            events.append("work")
    finally:
        signal.signal(number, before)
    assert events == ["work", "stop"]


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


def test_a_disk_that_fills_at_any_point_of_a_table_is_named(small_disk):
    rng = random.Random(0)
    table = pl.DataFrame({f"column {number}": [rng.random() for _ in range(9)] for number in range(200)})
    SCORES.format.write(whole := small_disk.parent / "whole.parquet", table)
    for size in range(4096, whole.stat().st_size, 4096):
        subprocess.run(["mount", "-o", f"remount,size={size}", small_disk], check=True)
        with pytest.raises(OSError, match="No space left"):
            SCORES.format.write(small_disk / "table.parquet", table)
    assert not list(small_disk.iterdir())


def test_a_full_disk_is_named_and_loses_nothing(job, small_disk, monkeypatch):
    """The disk grows between attempts, so each step that writes meets a full one."""
    monkeypatch.setenv("SOLOMIX_CACHE", str(small_disk / "cache"))
    is_set = (job.expected / "audio").exists()
    for size in ("6m", "24m") if is_set else ("240k", "440k", "900k"):
        subprocess.run(["mount", "-o", f"remount,size={size}", small_disk], check=True)
        process = job(small_disk / "out", workers=1)
        errors = process.communicate()[1]
        assert process.returncode == 1 and "space" in errors and "Traceback" not in errors, errors
        saved = [*parts_in(small_disk), *small_disk.glob("out/scores.parquet")]
        assert saved or clips_in_bank(small_disk / "cache")
    subprocess.run(["mount", "-o", "remount,size=100m", small_disk], check=True)
    summary = job(small_disk / "out", workers=1).communicate()[0]
    assert is_set or "(1 scored just now)" in summary  # the unreadable file is always tried again
    assert_same_folder(small_disk / "out", job.expected)


@pytest.mark.parametrize("failing", ["run clips", "run segments"])
def test_a_runs_two_tables_are_never_used_in_disagreement(
    corpus, unbroken_run, tmp_path, monkeypatch, failing
):
    out, write = shutil.copytree(unbroken_run, tmp_path / "run"), TableFormat.write

    def write_or_fail(self, *arguments):
        if self.name == failing:
            raise OSError("No space left on device")
        write(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(TableFormat, "write", write_or_fail)
        solomix.curate(corpus, out, threshold=0.999, workers=1)
    assert_same_folder(out, unbroken_run)

    solomix.curate(corpus, out, threshold=0.999, workers=1)
    shutil.copy(unbroken_run / "clips.parquet", out)  # as a kill between the two renames leaves it
    with pytest.raises(SolomixError, match="cut short"):
        solomix.Mixer(out)
