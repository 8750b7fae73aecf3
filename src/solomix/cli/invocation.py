"""One run of the command: the one thing that it prints on standard output, and its exit code."""

import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import wraps
from typing import Annotated, Any, TextIO

import typer

from solomix.cli.faults import causes, explained
from solomix.cli.stopping import Stopper
from solomix.cli.summary import Facts, Summary, as_json
from solomix.engine.process import tune_own_process
from solomix.errors import SolomixError

FAULT, USAGE, BUG, CLOSED_PIPE = 1, 2, 70, 141
RESUMES = "Run the same command again to resume."
RESTARTS = "Run the same command again to start afresh."

Json = Annotated[bool, typer.Option("--json", help="Print the summary, or the error, as one line of JSON.")]


class Invocation:
    def __init__(self, wants_json: bool) -> None:
        self.wants_json, self.stdout = wants_json, sys.stdout
        self.stopper: Stopper | None = None  # only a process of solomix's own has one
        self.after_stop = "Nothing was changed."
        self.out: object = None
        self._has_document = False
        self._exit_code: int | None = None

    def run(self, start: Callable[[], None]) -> int:
        """Run the command line in this process, and return the exit code."""
        self.stopper = Stopper(self._last_words)
        try:
            try:
                self.stopper.take_signals()
                tune_own_process()
                threading.excepthook = self._report_from_thread
                if self.wants_json:  # workers and C libraries write to the descriptor itself
                    self.stdout = os.fdopen(os.dup(1), "w")
                    os.dup2(2, 1)
                start()
            finally:
                self.stopper.phase = "over"
        except BaseException as error:
            self._exit_code = self._report(error, self.stopper)
        for stream in (self.stdout, sys.stdout, sys.stderr):
            _flush_or_discard(stream)
        return self._exit_code or 0

    def say(self, summary: Summary) -> None:
        """With --json, whatever follows the one document goes to standard error as text."""
        if not self.wants_json:
            print(summary.text, file=self.stdout, flush=True)
        elif self._has_document:
            print(summary.text, file=sys.stderr)
        else:
            self._print_document(summary.facts)

    @contextmanager
    def serving(self, **facts: Any) -> Iterator[None]:
        """Print a server's link as the command's summary, since a script needs it while the server runs."""
        from solomix.pages.server import announcing

        def announce(title: str, link: str) -> None:
            if self.stopper:
                self.stopper.phase = "serving"
            try:
                self.say(Summary({"link": link, **facts}, f"{title}: {link}"))
            except BrokenPipeError as error:
                raise SystemExit(CLOSED_PIPE) from error

        with announcing(announce):
            yield

    def _report(self, error: BaseException, stopper: Stopper) -> int:
        if isinstance(error, SystemExit) and not error.code:
            return 0
        if isinstance(error, SystemExit) and error.code == signal.SIGTERM:  # Ray's handler, while it starts
            stopper.signal_number = stopper.signal_number or signal.SIGTERM
        # Libraries wrap an interrupt in errors of their own, so after a signal any error is the stop.
        if stopper.signal_number or any(isinstance(each, KeyboardInterrupt) for each in causes(error)):
            return self._say_stopped(stopper.signal_number)
        if isinstance(error, SystemExit):  # Typer's, which has printed its message
            if isinstance(error.__context__, BrokenPipeError):
                return CLOSED_PIPE
            if error.code != USAGE or not hasattr(error.__context__, "format_message"):
                raise error
            return self._fail(USAGE, "usage", error.__context__.format_message(), None)  # type: ignore[union-attr]
        if fault := explained(error, self.out):
            return self._fail(FAULT, *fault, f"Error: {fault.message}")
        sys.__excepthook__(type(error), error, error.__traceback__)
        return self._fail(BUG, "bug", f"{type(error).__name__}: {error}", None)

    def _report_from_thread(self, ended: threading.ExceptHookArgs) -> None:
        """TensorBoard, for one, meets a full disk in a thread of its own."""
        if self.stopper and self.stopper.signal_number:
            return
        if ended.exc_value and explained(ended.exc_value, self.out):
            sys.stderr.write(f"{ended.exc_value}\n")
        else:
            threading.__excepthook__(ended)

    def _last_words(self) -> int:
        assert self.stopper
        return self._say_stopped(self.stopper.signal_number) if self._exit_code is None else self._exit_code

    def _say_stopped(self, signal_number: int | None) -> int:
        exit_code, message = 128 + (signal_number or signal.SIGINT), f"Stopped. {self.after_stop}"
        return self._fail(exit_code, "stopped", message, "\r" * sys.stderr.isatty() + message)  # over the ^C

    def _fail(self, exit_code: int, kind: str, message: str, line: str | None) -> int:
        with suppress(OSError):  # nobody may be reading any more
            if line:
                sys.stderr.write(f"{line}\n")  # `print` would let another thread in before the line's end
        with suppress(OSError):
            if self.wants_json and not self._has_document:
                self._print_document({"failure": {"kind": kind, "message": message, "exit_code": exit_code}})
        return exit_code

    def _print_document(self, facts: Facts) -> None:
        line, self._has_document = as_json(facts), True
        print(line, file=self.stdout, flush=True)


def as_command(work: Callable[..., Summary | None], after_stop: str) -> Callable[..., None]:
    """Add --json to `work`, and print the summary that it returns. `after_stop` tells what a rerun does."""

    @wraps(work)
    def command(context: typer.Context, json: bool, **arguments: Any) -> None:
        invocation = context.obj = context.obj or Invocation(json)
        invocation.after_stop, invocation.out = after_stop, arguments.get("out")
        if invocation.stopper:
            import polars  # noqa: F401

            # Importing Polars sets a SIGINT handler, which cannot wake a wait on a lock. Replace it.
            invocation.stopper.take_signals()
            invocation.stopper.phase = "working"
        if "context" in own:
            arguments["context"] = context
        try:
            with redirect_stdout(sys.stderr):  # a library's prints, or those of a user's model
                summary = work(**arguments)
        except BrokenPipeError as error:  # Typer would take it for a closed standard output
            raise SolomixError("A connection was closed at its other end. Run the command again.") from error
        if invocation.stopper:
            invocation.stopper.phase = "over"
        if summary:
            invocation.say(summary)

    own, keyword = inspect.signature(work).parameters, inspect.Parameter.KEYWORD_ONLY
    parameters = {name: each.replace(kind=keyword) for name, each in own.items()} | {
        "context": inspect.Parameter("context", keyword, annotation=typer.Context),
        "json": inspect.Parameter("json", keyword, annotation=Json, default=False),
    }
    command.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    command.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return command


def _flush_or_discard(stream: TextIO) -> None:
    """Discard what cannot be written. Otherwise Python fails on it at exit, and changes the exit code."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
