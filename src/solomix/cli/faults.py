"""Words for the failures that are the machine's: no space, no memory, no permission."""

import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

from solomix.errors import SolomixError

# Polars, safetensors, PyTorch and ONNX Runtime raise their own types, with the cause only in the text.
NO_SPACE = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "database or disk is full")
NO_MEMORY = (os.strerror(errno.ENOMEM), "out of memory", "bad_alloc", "Failed to allocate memory")


class Fault(NamedTuple):
    kind: str
    message: str


def explained(error: BaseException, out: object) -> Fault | None:
    """None means a fault in solomix itself. `out` is where the command writes, if that is known."""
    if isinstance(error, SolomixError):
        return Fault("disk_full" if _named_in(error, NO_SPACE) else "input", str(error))
    if cause := _named_in(error, NO_SPACE):
        places = f" for {out} and for solomix's cache" if out else ""
        return Fault("disk_full", f"Writing failed: {cause}. Free some space{places}, then run again.")
    if any(isinstance(each, MemoryError) for each in causes(error)) or _named_in(error, NO_MEMORY):
        return Fault(
            "out_of_memory",
            "Memory ran out. Free some, or ask for less at once (fewer --workers, a smaller --batch-size or "
            "fewer --seconds), then run again.",
        )
    if isinstance(error, OSError):
        return Fault("input", f"{error}. Check the path, its permissions and the free space, then run again.")
    return None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then those that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _named_in(error: BaseException, phrases: tuple[str, ...]) -> str | None:
    return next((phrase for each in causes(error) for phrase in phrases if phrase in str(each)), None)
