"""A mixer as a PyTorch dataset, and a loader that is several times faster than the stock one."""

import itertools
import json
import operator
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from solomix.errors import SolomixError, needs_extra
from solomix.mixing.mixer import Mixer

with needs_extra("torch", "A PyTorch dataset or loader"):
    import torch

    from solomix.mixing.batches import Batcher, OverRows

SPARE_BUFFERS = 8
BATCHES_AHEAD = 2


class MixtureDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Items that the stock DataLoader can collate. Call `set_epoch` before each epoch."""

    def __init__(self, mixer: Mixer, *, frozen: bool = False, frame_s: float | None = None) -> None:
        self.mixer, self._batcher = mixer, Batcher(mixer, frame_s, is_padded=True)
        self._frozen_epoch = mixer.epoch if frozen else None
        if not isinstance(mixer.epoch_cell, torch.Tensor):  # so that persistent workers see the epoch change
            mixer.epoch_cell = torch.tensor([mixer.epoch]).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        if self._frozen_epoch is None:
            self.mixer.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.mixer)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        epoch = self.mixer.epoch if self._frozen_epoch is None else self._frozen_epoch
        batch = self._batcher.batch(
            epoch, range(index, index + 1), partial(np.empty, dtype="f4"), operator.call
        )
        item = {name: values[0] for name, values in batch.items()}
        # Lists of differing lengths cannot be collated, so they travel as JSON.
        events = json.dumps([event._asdict() for event in item["events"]])
        return item | {
            "recipe": item["recipe"].to_json(),
            "events": events,
            "labels": json.dumps(item["labels"]),
        }


class MixtureLoader:
    """Batches of fresh mixtures. Each pass is a new epoch, unless the loader is `frozen` for validation.

    Worker threads render straight into the batch, so nothing is copied between processes. Under
    `torch.distributed`, each rank takes every `world_size`-th batch, and all get the same number.
    With `frame_s`, a batch has frame targets for `mixer.classes`.
    """

    def __init__(
        self,
        mixer: Mixer,
        batch_size: int,
        workers: int = 2,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        frozen: bool = False,
        frame_s: float | None = None,
    ) -> None:
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = rank if rank is not None else torch.distributed.get_rank() if is_distributed else 0
        self.world_size = world_size or (torch.distributed.get_world_size() if is_distributed else 1)
        if batch_size < 1 or workers < 0 or not 0 <= self.rank < self.world_size:
            raise SolomixError("A loader needs batch_size >= 1, workers >= 0 and 0 <= rank < world_size.")
        # A transform borrows the global random generators, so it must not run beside the caller's code.
        self.mixer, self.batch_size, self.workers = mixer, batch_size, 0 if mixer.transform else workers
        self.frozen, self._frozen_epoch = frozen, mixer.epoch
        self._batcher = Batcher(mixer, frame_s, is_padded=False)
        self._next = {"epoch": mixer.epoch, "index": 0}
        self._mixers_epoch = mixer.epoch
        self._is_midway = False
        self._spare: deque[np.ndarray] = deque(maxlen=SPARE_BUFFERS)

    def __len__(self) -> int:
        """An epoch is rounded up to whole batches with further fresh mixtures, not with repeats."""
        return -(-len(self.mixer) // (self.batch_size * self.world_size))

    def set_epoch(self, epoch: int) -> None:
        """Start `epoch` on the next pass. A position just loaded for that epoch is kept."""
        if self._is_midway or epoch != self._next["epoch"]:
            self.load_state_dict({"epoch": epoch, "index": 0})

    def state_dict(self) -> dict[str, int]:
        """The mixture that comes next. It also holds for another batch size or number of ranks."""
        return dict(self._next)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._move_to(int(state["epoch"]), int(state["index"]))
        self._is_midway, self._mixers_epoch = False, self.mixer.epoch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self.mixer.epoch != self._mixers_epoch:
            self._mixers_epoch = self.mixer.epoch
            self.set_epoch(self.mixer.epoch)
        elif self._is_midway:  # the last pass was left early, and its mixtures must not come again
            self.set_epoch(self._next["epoch"] + 1)
        epoch, step = self._next["epoch"], self.batch_size * self.world_size
        starts = range(self._next["index"], len(self.mixer), step)
        for start, batch in zip(starts, self._batches(epoch, starts), strict=True):
            self._move_to(epoch, start + step)
            self._is_midway = self._next["epoch"] == epoch
            yield batch

    def _move_to(self, epoch: int, index: int) -> None:
        is_over = index >= len(self.mixer)
        self._next = {"epoch": epoch + is_over, "index": 0 if is_over else index}

    def _batches(self, epoch: int, starts: range) -> Iterator[dict[str, Any]]:
        if not self.workers:
            yield from (self._make(epoch, start, operator.call) for start in starts)
            return
        # Workers share each batch rather than take one each, so that more of them need no more memory.
        with ThreadPoolExecutor(self.workers) as workers, ThreadPoolExecutor(1, "solomix-loader") as leader:

            def shared(fill: Callable[[range], None], rows: range) -> object:
                return list(workers.map(fill, (rows[part :: self.workers] for part in range(self.workers))))

            started = (leader.submit(self._make, epoch, start, shared) for start in starts)
            ahead = deque(itertools.islice(started, BATCHES_AHEAD))
            while ahead:
                ahead.extend(itertools.islice(started, 1))
                yield ahead.popleft().result()

    def _make(self, epoch: int, start: int, over_rows: OverRows) -> dict[str, Any]:
        first = start + self.rank * self.batch_size
        indexes = range(first, first + self.batch_size)
        return self._batcher.batch(
            self._frozen_epoch if self.frozen else epoch, indexes, self._lease, over_rows
        )

    def _lease(self, size: int) -> np.ndarray:
        """New memory costs more than mixing, so it is reused, but only once every tensor on it is gone."""
        buffer = self._spare.pop() if self._spare else np.empty(0, np.float32)
        if len(buffer) < size:
            buffer = np.empty(size, np.float32)
        # NumPy makes each view refer to the array that owns the memory, unless it came by way of a buffer.
        lease = np.asarray(buffer.data[:size])
        weakref.finalize(lease, self._spare.append, buffer)
        return lease
