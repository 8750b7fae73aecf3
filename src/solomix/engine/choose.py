"""The engines that `curate` and `mix` can run on. Both call the same function on the same batches."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from solomix.engine.deaths import WorkersKilled, blamed
from solomix.engine.devices import checked_device, using_device
from solomix.engine.local import Item, Result, check_workers, first_fatal, map_batches
from solomix.errors import SolomixError


@runtime_checkable
class Engine(Protocol):
    def map(
        self,
        work: Callable[[Sequence[Item]], Result],
        batches: Sequence[Sequence[Item]],
        title: str,
        *,
        check_node: Callable[[Sequence[Item]], None],
        name_of: Callable[[Item], str] = str,
        gpu_share: float = 0.0,
        threads: bool = False,
    ) -> Generator[Result]:
        """Yield `work(batch)` for each batch, as each is finished.

        On another machine, `check_node(batch)` runs first, and raises if the batch's files are not there.
        An item that kills its workers is reported as `name_of(item)`.
        A worker on a GPU takes `gpu_share` of it. `threads` says that the work mostly waits for the disk.
        """

    @property
    def device(self) -> str | None:
        """The workers' device, if one was chosen."""


@dataclass(frozen=True)
class LocalEngine:
    workers: int | None = None
    device: str | None = None

    def map(
        self,
        work: Callable[[Sequence[Item]], Result],
        batches: Sequence[Sequence[Item]],
        title: str,
        *,
        check_node: Callable[[Sequence[Item]], None],
        name_of: Callable[[Item], str] = str,
        gpu_share: float = 0.0,
        threads: bool = False,
    ) -> Generator[Result]:
        workers = self.workers or (round(1 / gpu_share) if gpu_share else None)
        try:
            yield from map_batches(work, batches, title, workers, ordered=False, threads=threads)
        except WorkersKilled as killed:
            raise blamed(killed.suspects, partial(first_fatal, work), name_of) from None


@contextmanager
def open_engine(
    name: str, workers: int | None, ray_address: str | None, device: str | None = None
) -> Iterator[Engine]:
    """An address implies Ray. Nothing is started until there is work to do."""
    check_workers(workers)
    device = checked_device(device)
    if name not in ("local", "ray"):
        raise SolomixError(f"There is no engine {name!r}. Give local or ray.")
    if name == "local" and ray_address is None:
        with using_device(device):
            yield LocalEngine(workers, device)
        return
    from solomix.engine.ray_tasks import RayEngine

    # The GPUs are the workers'. This machine may have none.
    with closing(RayEngine(ray_address, workers, device)) as engine, using_device("cpu"):
        yield engine
