"""A mixer as a PyTorch dataset, and a loader that is several times faster than the stock one."""

import itertools
import operator
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from solomix.errors import SolomixError, needs_extra
from solomix.mixing.mixer import Mixer
from solomix.mixing.recipe import Recipe
from solomix.mixing.render import render

with needs_extra("torch", "A PyTorch dataset or loader"):
    import torch

SPARE_BUFFERS = 8
BATCHES_AHEAD = 2

# Calls a function on a batch's rows, in one part or several.
OverRows = Callable[[Callable[[range], None], range], object]


class MixtureDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Items that the stock DataLoader can collate. Call `set_epoch` before each epoch."""

    def __init__(self, mixer: Mixer) -> None:
        self.mixer = mixer
        if not isinstance(mixer.epoch_cell, torch.Tensor):  # so that persistent workers see the epoch change
            mixer.epoch_cell = torch.tensor([mixer.epoch]).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        self.mixer.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.mixer)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        audio = np.empty(_shape(self.mixer, 1), np.float32)
        batch = _batch(self.mixer, self.mixer.epoch, range(index, index + 1), audio, operator.call)
        return {name: values[0] for name, values in batch.items()} | {"recipe": batch["recipe"][0].to_json()}


class MixtureLoader:
    """Batches of fresh mixtures. Each pass over the loader is a new epoch.

    Worker threads render straight into the batch, so nothing is copied between processes. Under
    `torch.distributed`, each rank takes every `world_size`-th batch, and all get the same number.
    """

    def __init__(
        self,
        mixer: Mixer,
        batch_size: int,
        workers: int = 2,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self.rank = rank if rank is not None else torch.distributed.get_rank() if is_distributed else 0
        self.world_size = world_size or (torch.distributed.get_world_size() if is_distributed else 1)
        if batch_size < 1 or workers < 0 or not 0 <= self.rank < self.world_size:
            raise SolomixError("A loader needs batch_size >= 1, workers >= 0 and 0 <= rank < world_size.")
        self.mixer, self.batch_size, self.workers = mixer, batch_size, workers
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
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = np.empty(_shape(self.mixer, self.batch_size), np.float32)
        # New memory costs more than mixing, so it is reused, but only once every tensor on it is gone.
        lease = buffer.view()
        weakref.finalize(lease, self._spare.append, buffer)
        first = start + self.rank * self.batch_size
        return _batch(self.mixer, epoch, range(first, first + self.batch_size), lease, over_rows)


def _shape(mixer: Mixer, count: int) -> tuple[int, int]:
    """Rows for the mixtures, their stems, and their targets if those can differ from the base."""
    return count * (1 + mixer.max_stems + bool(mixer.options.absent_share)), mixer.options.num_samples


def _batch(
    mixer: Mixer, epoch: int, indexes: range, audio: np.ndarray, over_rows: OverRows
) -> dict[str, Any]:
    count, most = len(indexes), mixer.max_stems
    recipes: list[Recipe] = [mixer.recipe(index, epoch) for index in indexes]
    level_db = np.full((count, most), np.nan, np.float32)

    def fill(rows: range) -> None:
        for row in rows:
            stems, used = audio[count + row * most :][:most], len(recipes[row].stems)
            made = render(recipes[row], mixer.bank, (audio[row], stems[:used]))
            stems[used:] = 0
            level_db[row, :used] = made.level_db
            if mixer.options.absent_share:
                audio[row - count] = made.target

    over_rows(fill, range(count))
    mixtures, all_stems, targets = torch.from_numpy(audio).tensor_split([count, count * (1 + most)])
    all_stems = all_stems.unflatten(0, (count, most))
    return {
        "mixture": mixtures,
        "stems": all_stems,
        "target": targets if len(targets) else all_stems[:, 0],
        "query": [recipe.query or "" for recipe in recipes],
        "num_stems": torch.tensor([len(recipe.stems) for recipe in recipes]),
        "level_db": torch.from_numpy(level_db),
        "index": torch.tensor(indexes),
        "recipe": recipes,
    }
