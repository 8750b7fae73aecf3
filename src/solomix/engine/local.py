"""Run a function over batches in worker processes."""

import os
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from solomix.engine.deaths import MAX_RETRIES, Batches, WorkersKilled
from solomix.engine.devices import chosen_device, using_device
from solomix.engine.process import on_one_thread, start_method_kept, tune_own_process
from solomix.engine.progress import progress_bar
from solomix.engine.signals import interrupts_kept_from_children
from solomix.errors import SolomixError
from solomix.messages import log

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_AHEAD = 8  # unread results for each worker
# Each finished batch is saved as a file, and is a task for Ray. A huge job takes larger ones.
MAX_BATCHES = 10_000


def map_batches(
    work: Callable[[Sequence[Item]], Result],
    batches: Sequence[Sequence[Item]],
    title: str,
    workers: int | None = None,
    ordered: bool = True,
    threads: bool = False,
) -> Generator[Result]:
    """Yield `work(batch)` for each batch, on every core unless `workers` says otherwise.

    Each worker computes on one thread, so that a result never depends on how many there are.
    `threads` suits work that mostly waits for the disk, and shares `work` instead of copying it.
    The batches of a worker that is killed are done again. Closing the generator ends the workers.
    """
    check_workers(workers)
    if not batches:
        return
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError
    from threadpoolctl import ThreadpoolController

    backend: dict[str, Any] = {"backend": "threading"}
    if not threads:
        backend = {"backend": "loky", "inner_max_num_threads": 1, "initializer": _start_worker}
    workers, device = min(workers or joblib.cpu_count(), len(batches)), chosen_device()
    waiting, under_way, deaths = deque(range(len(batches))), set[int](), Counter[int]()

    if threads or workers == 1:  # in this process, whose limits must be its own again between batches
        work = on_one_thread(ThreadpoolController())(work)

    def jobs(run: Callable[..., Any]) -> Iterator[Any]:
        # joblib piles up results without limit when they are read slowly, so then a round ends early.
        while waiting and len(under_way) < MAX_AHEAD * workers:
            under_way.add(at := waiting.popleft())
            yield joblib.delayed(run)(work, batches[at], at, device)

    with (
        progress_bar(title, sum(map(len, batches))) as advance,
        _awaited(workers) if threads else nullcontext(_run) as run,
    ):
        while waiting:
            with start_method_kept(), joblib.parallel_config(**backend):
                pool = joblib.Parallel(
                    n_jobs=workers,
                    return_as="generator" if ordered else "generator_unordered",
                    batch_size=1,
                    max_nbytes=None,
                )
            try:
                with _started(pool, jobs(run)) as results:
                    for at, count, result in results:
                        under_way.remove(at)
                        advance(count)
                        yield result
            except TerminatedWorkerError:
                deaths.update(under_way)
                if suspects := [batches[at] for at in sorted(under_way) if deaths[at] > MAX_RETRIES]:
                    raise WorkersKilled(suspects) from None
                log.warning("A worker was killed. Its unfinished work is being done again.")
                waiting.extendleft(sorted(under_way, reverse=True))
                under_way.clear()


def first_fatal(work: Callable[[Sequence[Item]], object], batches: Batches) -> Sequence[Item] | None:
    """The first batch that kills a worker which has the machine to itself."""
    from joblib.externals.loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

    pool = ProcessPoolExecutor(1, initializer=_start_worker)
    try:
        for batch in batches:
            with start_method_kept(), interrupts_kept_from_children():
                outcome = pool.submit(_run, work, batch, 0, chosen_device())
            if isinstance(outcome.exception(), TerminatedWorkerError):
                return batch
    finally:
        pool.shutdown(kill_workers=True)
    return None


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise SolomixError(f"The number of workers must be 1 or more, not {workers}.")


@contextmanager
def _started(pool: Any, jobs: Iterator[Any]) -> Iterator[Any]:
    with start_method_kept(), interrupts_kept_from_children():
        results = pool(jobs)
    try:
        yield results
    finally:
        # Closing kills the workers. joblib would warn of the unread results, which were not wanted.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            results.close()


@contextmanager
def _awaited(threads: int) -> Iterator[Callable[..., Any]]:
    """joblib abandons its threads in mid-write. Calls through this one are waited for."""
    with ThreadPoolExecutor(threads) as pool:
        yield lambda *arguments: pool.submit(_run, *arguments).result()


def _start_worker() -> None:
    os.environ.setdefault("PYTHONFAULTHANDLER", "")  # or loky would print a stack at each crash
    tune_own_process()
    _end_with_parent()


def _end_with_parent() -> None:
    """A worker whose command was killed must not go on writing beside the next one."""
    import multiprocessing

    def watch(parent_pid: int) -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    parent_pid = multiprocessing.current_process()._parent_pid  # type: ignore[attr-defined]
    if os.name == "posix":
        threading.Thread(target=watch, args=[parent_pid], daemon=True).start()


def _run(
    work: Callable[[Sequence[Item]], Result], batch: Sequence[Item], position: int, device: str | None
) -> tuple[int, int, Result]:
    with using_device(device):
        return position, len(batch), work(batch)


def in_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
