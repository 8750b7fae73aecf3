"""The settings with which a folder's training began, read without PyTorch, which is slow to import."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from solomix.errors import SolomixError, needs_extra
from solomix.messages import counted
from solomix.models.separator.folder import CARD_FILE, CHECKPOINT_FILE


def stored_settings(folder: Path) -> dict[str, Any]:
    """Empty for a new folder, and for damaged files, which training reports when it opens them."""
    with needs_extra("train", "Training"):
        from safetensors import SafetensorError, safe_open

    with suppress(OSError, SafetensorError, ValueError, LookupError, TypeError):
        if (folder / CARD_FILE).exists():
            return dict(json.loads((folder / CARD_FILE).read_bytes()))
        with safe_open(folder / CHECKPOINT_FILE, "numpy") as file:
            return dict(json.loads(file.metadata()["solomix"])["settings"])
    return {}


def stored_model(folder: Path) -> str | None:
    """The text-queried network that the folder began with. Earlier releases had another as the default."""
    config = stored_settings(folder).get("config")
    model = config.get("model") if isinstance(config, dict) else None
    return model if model in ("melmask", "resunet") else None


def check_same_steps(folder: Path, steps: int) -> None:
    settings = stored_settings(folder)
    before = settings.get("config") or settings.get("schedule")  # a separator's, or a detector's
    if not isinstance(before, dict) or not isinstance(old := before.get("steps"), int) or old == steps:
        return
    reason = (
        "The learning rate's schedule depends on the total, so steps cannot be added or dropped."
        if before.get("schedule", "cosine") == "cosine"
        else "A training keeps the total that it began with."
    )
    raise SolomixError(
        f"{folder} holds a training of {counted(old, 'step')}, not {steps:,}. {reason} "
        f"Choose another --out, or ask for {counted(old, 'step')}."
    )
