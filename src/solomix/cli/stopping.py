"""Ctrl-C, SIGTERM and a closed terminal each raise one KeyboardInterrupt, and then the process must end."""

import _thread
import atexit
import os
import signal
import sys
import time
from collections.abc import Callable
from typing import Literal

from solomix.engine.signals import STOPS
from solomix.errors import extras_loading

WAIT_FOR_CLEAN_UP_S = 10


class Stopper:
    """`last_words` is called just before a stopped process ends, and returns its exit code."""

    def __init__(self, last_words: Callable[[], int]) -> None:
        self.signal_number: int | None = None
        self.phase: Literal["starting", "working", "serving", "over"] = "starting"
        self._last_words = last_words
        self._ignore_until_s = 0.0
        atexit.register(self._quit_if_stopped)  # before any library's, so it runs after theirs

    def take_signals(self) -> None:
        for number in STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: object) -> None:
        if self.signal_number or self.phase == "over" or time.monotonic() < self._ignore_until_s:
            return
        if self.phase == "serving":  # this is how a server's work ends, so its closing work gets time to run
            self.phase, self._ignore_until_s = "working", time.monotonic() + WAIT_FOR_CLEAN_UP_S
            raise KeyboardInterrupt
        self.signal_number = number
        if self.phase == "starting" or extras_loading:  # an interrupt in its import can abort PyTorch
            self._quit_if_stopped()
        sys.unraisablehook = lambda _: None
        # In case the clean-up hangs, or a library swallows the interrupt. `threading` could deadlock here.
        _thread.start_new_thread(self._quit_if_stopped, (WAIT_FOR_CLEAN_UP_S,))
        raise KeyboardInterrupt

    def _quit_if_stopped(self, after_s: float = 0) -> None:
        """Python's own teardown is skipped, since it can abort while abandoned threads are in a library."""
        if self.signal_number:
            time.sleep(after_s)
            try:
                os._exit(self._last_words())
            finally:
                os._exit(128 + self.signal_number)
