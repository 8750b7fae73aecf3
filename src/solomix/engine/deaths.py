"""When workers keep dying, find out whether one item is the cause."""

from collections.abc import Callable, Sequence
from typing import Any

from solomix.errors import SolomixError
from solomix.messages import log

MAX_RETRIES = 3  # of one batch

Batches = Sequence[Sequence[Any]]


class WorkersKilled(SolomixError):
    def __init__(self, suspects: Batches) -> None:
        super().__init__(
            "Workers keep being killed, most likely for lack of memory. Finished work is saved: "
            "run the command again, with fewer --workers."
        )
        self.suspects = suspects


def blamed(
    suspects: Batches, first_fatal: Callable[[Batches], Sequence[Any] | None], name_of: Callable[[Any], str]
) -> SolomixError:
    """`first_fatal` gives the first of some batches that kills a worker with no other at work."""
    log.warning("Workers keep dying. Looking for the cause.")
    batch = first_fatal(suspects) if len(suspects) > 1 else suspects[0]
    if batch and (alone := first_fatal([[item] for item in batch])):
        return SolomixError(
            f"{name_of(alone[0])} kills every worker that takes it: it crashes a library, or needs too much "
            "memory. Finished work is saved: take it out of the source, then run the command again."
        )
    return WorkersKilled(suspects)
