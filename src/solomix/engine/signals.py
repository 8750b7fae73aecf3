"""Delay a stop signal, or keep it from worker processes."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def stop_held_back() -> Iterator[list[int]]:
    """A stop waits in the list until the block ends. A second one does not wait.

    A handler that the block sets is replaced with the one from before.
    """
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in STOPS if is_main}
    before = {number: handler for number, handler in before.items() if handler not in (None, signal.SIG_IGN)}

    def release() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held.pop())

    def hold(number: int, frame: FrameType | None) -> None:
        release() if held else held.append(number)

    for number in before:
        signal.signal(number, hold)
    try:
        yield held
    finally:
        release()


@contextmanager
def interrupts_kept_from_children() -> Iterator[None]:
    """Processes that start inside never receive Ctrl-C, so none prints a traceback. This one ends them."""
    if os.name != "posix":
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker

    resource_tracker.ensure_running()  # first, since starting either tracker unblocks SIGINT
    loky_resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
