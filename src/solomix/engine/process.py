"""Settings that hold for a whole process, and how to keep them from a program that calls solomix."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_lock = threading.Lock()
KERNEL_CACHES, FEW_KERNELS = ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), "16"

_blas_limit = ExitStack()
_blas_users = 0


def tune_own_process() -> None:
    """Only for the command and its workers, since it cannot be undone."""
    # glibc returns large blocks to the system, and the next clip then takes a fault for every page.
    # Freeing one block of under 32 MB makes it keep them: see M_MMAP_THRESHOLD in mallopt(3).
    bytes(30_000_000)
    # oneDNN keeps a plan for each clip length that it meets, and with its usual 1,024 the heap keeps growing.
    for cache in KERNEL_CACHES:
        os.environ.setdefault(cache, FEW_KERNELS)


def allow_more_kernels() -> None:
    """A training step has about fifty shapes of product, and would compile each of them again every time."""
    for cache in KERNEL_CACHES:
        if os.environ.get(cache) == FEW_KERNELS:
            os.environ[cache] = "128"


@contextmanager
def start_method_kept() -> Iterator[None]:
    """A pool or a tqdm bar fixes the default start method, after which a program cannot choose its own."""
    import multiprocessing

    before = multiprocessing.get_start_method(allow_none=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


@contextmanager
def on_one_thread(libraries: Any) -> Iterator[None]:
    """Limit the libraries of a `ThreadpoolController` to one thread. Several threads may be inside at once.

    OpenMP's limit is each thread's own. That of BLAS is shared, so the last thread to leave lifts it.
    """
    global _blas_users
    with _lock:
        if not _blas_users:
            _blas_limit.enter_context(libraries.select(user_api="blas").limit(limits=1))
        _blas_users += 1
    try:
        with libraries.select(user_api="openmp").limit(limits=1):
            yield
    finally:
        with _lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
