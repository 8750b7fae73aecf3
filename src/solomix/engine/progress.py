"""Progress bars, on standard error."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

LOG_EVERY_S = 30


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of items just finished. A log file gets lines, not a bar."""
    callers_state = random.getstate()
    from rich import progress
    from rich.console import Console

    random.setstate(callers_state)  # importing Rich draws a number
    console = Console(stderr=True)
    has_screen = console.is_terminal or console.is_jupyter
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    bar = progress.Progress(*columns, console=console, transient=True)
    with bar if has_screen else nullcontext():
        task = bar.add_task(title, total=total)
        logged_at_s = time.monotonic()

        def advance(count: int) -> None:
            nonlocal logged_at_s
            bar.advance(task, count)
            if not has_screen and time.monotonic() - logged_at_s > LOG_EVERY_S:
                logged_at_s = time.monotonic()
                console.print(f"{title}: {bar.tasks[0].completed:,.0f} of {total:,}")

        yield advance
