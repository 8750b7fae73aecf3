"""Do work with Polars from a forked process, where the threads that its parent started no longer exist."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

from solomix.errors import SolomixError

Result = TypeVar("Result")

_IMPORTED_BY_PID = os.getpid()
# The helper gets the caller's import paths first, and keeps its standard output for the result alone.
_HELPER = """
import os, pickle, sys
results = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
work = pickle.load(sys.stdin.buffer)
try:
    outcome = work()
except Exception as error:
    outcome = error
with results:
    pickle.dump(outcome, results)
"""


def fork_safely(work: Callable[[], Result]) -> Result:
    """`work()`, in a new interpreter if this process is a fork. Polars would wait for ever in a fork."""
    if not _is_fork():
        return work()
    import cloudpickle

    request = pickle.dumps(sys.path) + cloudpickle.dumps(work)
    helper = subprocess.run(
        [sys.executable, "-c", _HELPER], input=request, stdout=subprocess.PIPE, check=False
    )
    if helper.returncode:
        raise SolomixError(
            f"The process that reads clips for this forked worker ended with code {helper.returncode}. "
            "Build the Mixer before the workers start."
        )
    if isinstance(outcome := pickle.loads(helper.stdout), Exception):
        raise outcome
    return outcome


def _is_fork() -> bool:
    is_worker = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTED_BY_PID or (is_worker and multiprocessing.get_start_method(True) == "fork")
