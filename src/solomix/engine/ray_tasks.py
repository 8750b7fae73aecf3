"""Run a function over batches on Ray, with one task for each batch."""

import socket
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from importlib.metadata import version
from itertools import islice
from typing import Any, NamedTuple

from solomix.engine.deaths import MAX_RETRIES, Batches, blamed
from solomix.engine.devices import is_cuda, using_device
from solomix.engine.local import Item, Result
from solomix.engine.process import tune_own_process
from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError, needs_extra
from solomix.messages import counted, log

with needs_extra("ray", "--engine ray"):
    import ray
    from ray import cloudpickle
    from threadpoolctl import threadpool_limits

    from solomix.engine.ray_cluster import ray_session

SAME_INSTALL = "Install this version of solomix, with the same extras, on every node."
TASKS_PER_CPU = 4  # submitted at once, so that no worker waits and results do not pile up
STALL_S = 1800
DEATHS = (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError)


class RayEngine:
    def __init__(self, address: str | None, workers: int | None, device: str | None) -> None:
        if device not in (None, "cpu", "cuda"):
            raise SolomixError(f"Ray gives each worker its GPU, so give --device cuda, not {device}.")
        self.address, self.workers, self.device = address, workers, device
        self._session: ExitStack | None = None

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
        if not batches:
            return
        self._connect()
        # The work may hold a whole corpus's index, so it is stored once and not sent with each batch.
        job = Job(ray.put(cloudpickle.dumps(work)), check_node, self.device or "cpu", version("solomix"))
        submit = partial(_submit, job, gpu_share if is_cuda(self.device) else 0)
        with (
            progress_bar(title, sum(map(len, batches))) as advance,
            closing(self._finished(partial(submit, MAX_RETRIES), batches)) as finished,
        ):
            for batch, task in finished:
                try:
                    result = ray.get(task)
                except DEATHS:
                    finished.close()
                    raise blamed([batch], partial(_first_fatal, partial(submit, 0)), name_of) from None
                except ray.exceptions.RayError as error:
                    raise _explained(error) from error
                if isinstance(result, Exception):
                    raise result
                advance(len(batch))
                yield result

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _finished(self, submit: Callable[[Any], Any], batches: Batches) -> Generator[tuple[Any, Any]]:
        """Each batch with its task, as the task ends. Closing the generator cancels the rest."""
        waiting = iter(batches)
        batch_by_task: dict[Any, Any] = {}
        try:
            while True:
                # Counted each time, because a cluster may grow.
                most = self.workers or TASKS_PER_CPU * int(ray.cluster_resources().get("CPU", 1))
                for batch in islice(waiting, max(0, most - len(batch_by_task))):
                    batch_by_task[submit(batch)] = batch
                if not batch_by_task:
                    return
                if not (done := ray.wait(list(batch_by_task), timeout=STALL_S)[0]):
                    raise _explained(TimeoutError(f"no batch has finished for {STALL_S // 60} minutes."))
                yield batch_by_task.pop(done[0]), done[0]
        finally:
            if ray.is_initialized():  # after the session's end, a call would start a new Ray
                for task in batch_by_task:
                    ray.cancel(task)

    def _connect(self) -> None:
        if self._session:
            return
        self._session = ExitStack()
        self._session.enter_context(ray_session(self.address, self.workers))
        resources, nodes = ray.cluster_resources(), sum(node["Alive"] for node in ray.nodes())
        cpus, gpus = resources.get("CPU", 0), resources.get("GPU", 0)
        log.info(f"Ray has {cpus:g} CPUs and {gpus:g} GPUs on {counted(nodes, 'node')}.")
        if is_cuda(self.device) and not gpus:
            raise SolomixError("This Ray has no GPU. Add a node that has one, or leave out --device cuda.")


class Job(NamedTuple):
    work: "ray.ObjectRef"
    check_node: Callable[[Any], None]
    device: str
    solomix_version: str


def _submit(job: Job, num_gpus: float, max_retries: int, batch: Sequence[Any]) -> "ray.ObjectRef":
    return _task.options(num_gpus=num_gpus, max_retries=max_retries).remote(job, batch)


def _first_fatal(submit: Callable[[Any], "ray.ObjectRef"], batches: Batches) -> Sequence[Any] | None:
    """The first batch that kills its worker while no other batch runs."""
    return next((each for each in batches if isinstance(submit(each).future().exception(), DEATHS)), None)


def _explained(error: Exception) -> SolomixError:
    cause = str(error).strip().splitlines()[-1]
    fix = SAME_INSTALL if "ModuleNotFoundError" in str(error) else "Check the cluster with `ray status`."
    return SolomixError(f"Ray stopped: {cause}\n{fix} Finished work is saved.")


def _run(job: Job, batch: Sequence[Any]) -> Any:
    """Faults that a user can mend come back as values, since Ray would wrap them in its tracebacks."""
    try:
        work = _loaded(job.work, job.solomix_version)
        job.check_node(batch)
        with using_device(job.device), threadpool_limits(1):  # the worker may be another program's too
            return work(batch)
    except SolomixError as error:
        return SolomixError(f"On the Ray node {socket.gethostname()}: {error}")
    except (OSError, MemoryError) as error:
        return error


@lru_cache(maxsize=1)
def _loaded(work: "ray.ObjectRef", solomix_version: str) -> Callable[[Any], Any]:
    if version("solomix") != solomix_version:
        raise SolomixError(f"solomix is {version('solomix')}, not {solomix_version}. {SAME_INSTALL}")
    tune_own_process()
    return cloudpickle.loads(ray.get(work))


# Without max_calls=0, a GPU's worker and its loaded model would last for one batch.
_task: Any = ray.remote(max_calls=0)(_run)
