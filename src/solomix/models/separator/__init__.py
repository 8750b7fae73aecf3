"""Separation networks, their files, and `load_separator`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from solomix.models.separator.runner import load_separator as load_separator


def __getattr__(name: str) -> Any:
    """Import PyTorch on first use, so that `folder` can read a separator's card without it."""
    if name != "load_separator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from solomix.models.separator.runner import load_separator

    return load_separator
