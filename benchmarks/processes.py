"""Measure a whole command, its workers too, and name the machine."""

import contextlib
import itertools
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

SOLOMIX = Path(sys.executable).with_name("solomix")


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # resident memory summed over the processes, so a page that two share counts twice
    sampler_cpu_s: float = 0.0


class CommandFailed(Exception):
    pass


class Sampler(threading.Thread):
    """Looks at a process and its descendants: often at first, then twice a second."""

    def __init__(self, pid):
        super().__init__(daemon=True)
        self.root, self.finished = psutil.Process(pid), threading.Event()
        self.cpu_s_by_pid, self.peak_bytes, self.own_cpu_s = {}, 0, 0.0

    def run(self):
        pause_s, family, looks = 0.03, [], itertools.count()
        while not self.finished.wait(pause_s):
            with contextlib.suppress(psutil.NoSuchProcess):
                if next(looks) % 4 == 0:  # finding the descendants is what costs
                    family = [self.root, *self.root.children(recursive=True)]
                self.peak_bytes = max(self.peak_bytes, sum(map(self.resident_bytes, family)))
            pause_s = min(0.5, 1.05 * pause_s)
        self.own_cpu_s = time.thread_time()

    def resident_bytes(self, process):
        try:
            self.cpu_s_by_pid[process.pid] = sum(process.cpu_times()[:2])
            return process.memory_info().rss
        except psutil.NoSuchProcess:
            return 0


def measured(command, until=None, **options):
    """Run a command to its end, or a server `until` it prints that text. Returns its cost and its output."""
    command = [*map(str, command)]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        started_s = time.perf_counter()
        with subprocess.Popen(command, stdout=printed, stderr=errors, **options) as process:
            sampler = Sampler(process.pid)
            sampler.start()
            if is_serving := until and prints(sampler.root, printed, until):
                process.kill()
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started_s
        sampler.finished.set()
        sampler.join()
        printed.seek(0)
        errors.seek(0)
        if status and not is_serving:
            raise CommandFailed(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        # The kernel's count is exact, but leaves out processes that nobody waited for, such as Ray's.
        cpu_s = max(usage.ru_utime + usage.ru_stime, sum(sampler.cpu_s_by_pid.values()))
        return Cost(wall_s, cpu_s, sampler.peak_bytes / 1e6, sampler.own_cpu_s), printed.read()


def prints(process, file, text):
    while process.status() != psutil.STATUS_ZOMBIE:
        if text.encode() in os.pread(file.fileno(), 2**16, 0):
            return True
        time.sleep(0.01)
    return False


def commit():
    """Of this clone, with "-edited" if `src` differs from it."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=Path(__file__).parents[1], text=True).strip()

    return git("rev-parse", "--short", "HEAD") + "-edited" * bool(git("status", "--porcelain", "src"))


def machine():
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    name = next(
        (line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine()
    )
    return (
        f"{name}, {psutil.cpu_count()} logical cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
