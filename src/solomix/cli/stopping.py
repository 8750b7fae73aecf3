"""Ctrl-C, SIGTERM and a closed terminal, turned into one KeyboardInterrupt at a moment when that is safe.

Python's own handling is not enough. An interrupt inside an import can abort PyTorch, one inside a finaliser
is dropped, and a second one cuts short the clean-up after the first.
"""

import _thread
import atexit
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from solomix.engine.signals import STOPS

RETRY_EVERY_S = 0.02
WAIT_FOR_IMPORT_S = 0.5
WAIT_FOR_CLEAN_UP_S = 10


class _Interrupt(KeyboardInterrupt):
    """Unlike its parent, it can be referred to weakly."""


class Stopper:
    """`last_words` is called just before a stopped process ends, and returns its exit code."""

    def __init__(self, last_words: Callable[[], int]) -> None:
        self.signal_number: int | None = None
        self._last_words = last_words
        self._raised: Callable[[], _Interrupt | None] = lambda: None
        self._is_serving = self._is_over = False
        self._stopped_at_s = self._deaf_until_s = 0.0
        # Under nohup, or as a script's background job, a signal is ignored and must stay so.
        self._signals = [number for number in STOPS if signal.getsignal(number) != signal.SIG_IGN]

    @property
    def exit_code(self) -> int:
        return 128 + (self.signal_number or signal.SIGINT)

    def take_signals(self) -> None:
        self._set_handlers(self._on_signal)
        sys.unraisablehook = self._on_unraisable
        atexit.register(self._at_exit)  # before any library's, so it runs after theirs

    def take_signals_from_polars(self) -> None:
        """Its handler raises an interrupt of its own, and stops Ctrl-C from waking a wait on a lock."""
        import polars  # noqa: F401

        self._set_handlers(self._on_signal)

    def expect_stop(self) -> None:
        """A server's work ends with a stop. That one is raised once, and the closing work is left to run."""
        self._is_serving = True

    def stand_down(self) -> None:
        """Raise nothing more, since there is no work left to unwind."""
        self._is_over = True

    def _set_handlers(self, handler: Any) -> None:
        for number in self._signals:
            signal.signal(number, handler)

    def _at_exit(self) -> None:
        if self.signal_number:  # tearing down modules can abort, while abandoned threads are in a library
            self._quit()
        self._set_handlers(signal.SIG_IGN)  # the teardown would restore the default, which is to die

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signal_number is None:
            if self._is_serving:
                self._is_serving, self._deaf_until_s = False, time.monotonic() + WAIT_FOR_CLEAN_UP_S
                raise KeyboardInterrupt
            if time.monotonic() < self._deaf_until_s:
                return
            self.signal_number, self._stopped_at_s = number, time.monotonic()
            _thread.start_new_thread(self._insist, (number,))  # `threading` takes locks that may be held
        if self._is_over or self._raised():
            return
        if not _is_importing(frame):
            raise self._new_interrupt()
        if time.monotonic() > self._stopped_at_s + WAIT_FOR_IMPORT_S and not _workers():
            self._quit()

    def _new_interrupt(self) -> _Interrupt:
        # Held weakly, so that it is seen to vanish if a library swallows it.
        interrupt = _Interrupt()
        self._raised = weakref.ref(interrupt)
        return interrupt

    def _insist(self, number: int) -> None:
        while time.monotonic() < self._stopped_at_s + WAIT_FOR_CLEAN_UP_S:
            time.sleep(RETRY_EVERY_S)
            if not (self._is_over or self._raised()):
                _thread.interrupt_main(signal.Signals(number))
        self._quit()

    def _quit(self) -> None:
        try:
            for worker in _workers():
                worker.kill()
            os._exit(self._last_words())
        finally:
            os._exit(self.exit_code)

    def _on_unraisable(self, unraisable: Any) -> None:
        if self.signal_number is None:
            sys.__unraisablehook__(unraisable)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _workers() -> list[Any]:
    # Not imported, because the main thread may be in the middle of that.
    return getattr(sys.modules.get("multiprocessing"), "active_children", list)()
