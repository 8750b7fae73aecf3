"""Run a function over batches on Ray Data. A batch is a row, and its result a row of the output."""

import logging
import socket
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from importlib.metadata import version
from typing import Any

from solomix.engine.deaths import MAX_RETRIES, Batches, blamed
from solomix.engine.devices import is_cuda, using_device
from solomix.engine.local import Item, Result
from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError, needs_extra
from solomix.messages import counted, log

with needs_extra("ray", "--engine ray"):
    import ray
    from ray import cloudpickle
    from threadpoolctl import threadpool_limits

    from solomix.engine.ray_cluster import ray_session

SAME_INSTALL = "Install this version of solomix, with the same extras, on every node."


class RayEngine:
    def __init__(self, address: str | None, workers: int | None, device: str | None) -> None:
        if device not in (None, "cpu", "cuda"):
            raise SolomixError(f"Ray gives each worker its GPU, so give --device cuda, not {device}.")
        self.address, self.workers, self.device = address, workers, device
        self._session: ExitStack | None = None
        self._attempts: Any = None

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
        # The work may hold a whole corpus's index, so it is sent once and not with each batch.
        job = partial(
            _run, ray.put(cloudpickle.dumps(work)), check_node, self.device or "cpu", version("solomix")
        )
        num_gpus = gpu_share if is_cuda(self.device) else 0
        with progress_bar(title, sum(map(len, batches))) as advance:
            rows = _quiet_dataset(batches).map(
                partial(_attempt, job, self._attempts, MAX_RETRIES),
                compute=ray.data.TaskPoolStrategy(self.workers),
                num_gpus=num_gpus,
                max_calls=0,  # otherwise a GPU's worker, and its model, last for one batch
            )
            for at, outcome in _outcomes(rows):
                if isinstance(outcome, _GivenUp):
                    raise blamed([batches[at]], partial(_first_fatal, job, num_gpus), name_of)
                if isinstance(outcome, Exception):
                    raise outcome
                advance(len(batches[at]))
                yield outcome

    def close(self) -> None:
        if self._session:
            self._session.close()

    def _connect(self) -> None:
        if self._session:
            return
        with needs_extra("ray", "--engine ray"):
            import ray.data

        self._session = ExitStack()
        self._session.enter_context(ray_session(self.address, self.workers))
        logger = logging.getLogger("ray.data")  # its news and tracebacks would bury ours
        self._session.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        resources, nodes = ray.cluster_resources(), sum(node["Alive"] for node in ray.nodes())
        cpus, gpus = resources.get("CPU", 0), resources.get("GPU", 0)
        log.info(f"Ray has {cpus:g} CPUs and {gpus:g} GPUs on {counted(nodes, 'node')}.")
        if is_cuda(self.device) and not gpus:
            raise SolomixError("This Ray has no GPU. Add a node that has one, or leave out --device cuda.")
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # any other node may be lost
        lasting: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, label_selector=here)
        self._attempts = lasting(_Attempts).remote()
        self._session.callback(ray.kill, self._attempts)


class _Attempts:
    """Ray Data tries a batch whose worker dies for ever, and is dropping the option that limits it."""

    def __init__(self) -> None:
        self.counts = Counter[str]()

    def deaths_before(self, batch_id: str) -> int:
        self.counts[batch_id] += 1
        return self.counts[batch_id] - 1


class _GivenUp:
    pass


def _attempt(
    job: Callable[..., Any], attempts: Any, max_retries: int, row: dict[str, Any]
) -> dict[str, bytes]:
    is_hopeless = ray.get(attempts.deaths_before.remote(row["id"])) > max_retries
    outcome = _GivenUp() if is_hopeless else job(cloudpickle.loads(row["batch"]))
    return {"outcome": cloudpickle.dumps((row["position"], outcome))}


def _first_fatal(job: Callable[..., Any], num_gpus: float, batches: Batches) -> Sequence[Any] | None:
    task: Any = ray.remote(max_retries=0, max_calls=0, num_gpus=num_gpus)(lambda batch: job(batch))

    def dies(outcome: "ray.ObjectRef") -> bool:
        return isinstance(outcome.future().exception(), ray.exceptions.WorkerCrashedError)

    outcomes = [task.remote(batch) for batch in batches]
    ray.wait(outcomes, num_returns=len(outcomes))
    # One that died among others may only have been short of memory, so it is tried again alone.
    tried = zip(batches, outcomes, strict=True)
    return next((batch for batch, outcome in tried if dies(outcome) and dies(task.remote(batch))), None)


def _quiet_dataset(batches: Batches) -> Any:
    rows = [
        {"position": at, "id": uuid.uuid4().hex, "batch": cloudpickle.dumps(batch)}
        for at, batch in enumerate(batches)
    ]
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    with ray.data.DataContext.current(context):
        return ray.data.from_items(rows, override_num_blocks=len(rows))


def _outcomes(rows: Any) -> Iterator[Any]:
    try:
        for block in rows.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from map(cloudpickle.loads, block["outcome"].to_pylist())
    except (ray.exceptions.RayError, ray.data.exceptions.ExecutionTimeoutError) as error:
        cause = str(error).strip().splitlines()[-1]
        fix = SAME_INSTALL if "ModuleNotFoundError" in str(error) else "Check the cluster with `ray status`."
        raise SolomixError(f"Ray stopped: {cause}\n{fix} Finished work is saved.") from error


def _run(
    work: "ray.ObjectRef",
    check_node: Callable[[Any], None],
    device: str,
    solomix_version: str,
    batch: Sequence[Any],
) -> Any:
    """Faults that a user can mend come back as values, since Ray would wrap them in its tracebacks."""
    try:
        if _installed_version() != solomix_version:
            raise SolomixError(f"solomix is {_installed_version()}, not {solomix_version}. {SAME_INSTALL}")
        check_node(batch)
        with using_device(device):
            return _fetched(work)(batch)
    except SolomixError as error:
        return SolomixError(f"On the Ray node {socket.gethostname()}: {error}")
    except (OSError, MemoryError) as error:
        return error


@lru_cache(maxsize=1)
def _installed_version() -> str:
    return version("solomix")


@lru_cache(maxsize=1)
def _fetched(work: "ray.ObjectRef") -> Callable[[Any], Any]:
    function = cloudpickle.loads(ray.get(work))
    threadpool_limits(1)  # as on the local engine, now that the work's libraries are loaded
    return function
