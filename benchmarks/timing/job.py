"""Run one job in this process, and print its cost as a last line of JSON."""

import importlib
import json
import os
import sys
import threading
import time

import psutil

from benchmarks.timing.servers import SERVER_THREAD


class Clock:
    """The CPU time of this process and its descendants, summed over its `with` blocks."""

    cpu_s = 0.0

    def __enter__(self):
        self.cpu_s -= others_cpu_s() + time.process_time()

    def __exit__(self, *error):
        self.cpu_s += time.process_time() + others_cpu_s()


def others_cpu_s():
    """cpu_times() is a process's own user and system time, then that of the children it has waited for."""
    me = psutil.Process()
    return sum(me.cpu_times()[2:4]) + sum(sum(each.cpu_times()[:4]) for each in me.children(recursive=True))


if __name__ == "__main__":
    module, name, arguments, options = json.loads(sys.argv[1])
    clock = Clock()
    found = getattr(importlib.import_module(module), name)(clock, *arguments, **options)
    print("\n" + json.dumps({"cpu_s": clock.cpu_s} | (found or {})), flush=True)
    if any(thread.name == SERVER_THREAD for thread in threading.enumerate()):
        os._exit(0)  # as a command that serves is killed, so that neither side's shutdown counts
