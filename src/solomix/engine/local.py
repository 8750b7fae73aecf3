"""Run a function over batches in worker processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_batches(
    work: Callable[[Sequence[Item]], Result],
    batches: Sequence[Sequence[Item]],
    title: str,
    workers: int | None = None,
    ordered: bool = True,
    threads: bool = False,
) -> Iterator[Result]:
    """Yield `work(batch)` for each batch, on every core unless `workers` says otherwise.

    Each worker computes on one thread, so that a result never depends on how many there are.
    `threads` suits work that mostly waits for the disk, and shares `work` instead of copying it.
    """
    if workers is not None and workers < 1:
        raise SolomixError(f"The number of workers must be 1 or more, not {workers}.")
    if not batches:
        return
    backend: dict[str, Any] = (
        {"backend": "threading"} if threads else {"backend": "loky", "inner_max_num_threads": 1}
    )
    with joblib.parallel_config(**backend):
        pool = joblib.Parallel(
            n_jobs=min(workers or joblib.cpu_count(), len(batches)),
            return_as="generator" if ordered else "generator_unordered",
            batch_size=1,
            max_nbytes=None,
        )
    with threadpool_limits(1), progress_bar(title, sum(map(len, batches))) as advance:
        try:
            for count, result in pool(joblib.delayed(_run)(work, batch) for batch in batches):
                advance(count)
                yield result
        except TerminatedWorkerError:
            raise SolomixError(
                "A worker process was killed, most likely for lack of memory. Finished work is saved: "
                "run the command again, with fewer --workers if it recurs."
            ) from None


def _run(work: Callable[[Sequence[Item]], Result], batch: Sequence[Item]) -> tuple[int, Result]:
    return len(batch), work(batch)


def in_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
