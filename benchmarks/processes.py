"""Measure a whole command: its workers too."""

import contextlib
import subprocess
import time
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    largest_process_mb: float


def cost_of(command):
    started_s, cpu_s, peak_bytes = time.perf_counter(), {}, 0
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in (process, *process.children(recursive=True)):
                cpu_s[each.pid] = sum(each.cpu_times()[:2])
                peak_bytes = max(peak_bytes, each.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Cost(time.perf_counter() - started_s, sum(cpu_s.values()), peak_bytes / 1e6)
