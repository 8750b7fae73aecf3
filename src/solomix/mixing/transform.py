"""Apply a user's own callable, such as an audiomentations chain, to a stem."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from solomix.audio.effects import Effect
from solomix.errors import SolomixError

TransformFunction = Callable[[np.ndarray, int], np.ndarray]  # (samples, rate_hz) to samples

_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Transform(Effect):
    """Marks where the mixer's `transform` runs. A recipe can store its seed, but not the callable."""

    seed: int

    def call(self, function: TransformFunction | None, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        if function is None:
            raise SolomixError("The recipe was made with a transform. Give the Mixer the same transform=.")
        with _one_at_a_time, _seeded(self.seed):
            return function(audio, rate_hz)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Augmentation libraries draw from the global generators, so seed those, and then put them back."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
