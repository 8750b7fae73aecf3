"""What a separator's folder holds. It needs no PyTorch."""

from pathlib import Path

CARD_FILE, WEIGHTS_FILE, CHECKPOINT_FILE = "separator.json", "separator.safetensors", "checkpoint.safetensors"
FILES = (CARD_FILE, WEIGHTS_FILE, CHECKPOINT_FILE)
TRAINING_RECORD_FILE, LOGS_FOLDER = "heard.parquet", "logs"
EXAMPLES_DETECTOR_FILE, EXAMPLES_MAP_FILE = "examples.onnx", "examples.safetensors"


def is_unfinished(folder: Path) -> bool:
    """Whether a training has begun there and not ended. Until its first checkpoint it has only logs."""
    logs = folder / LOGS_FOLDER
    has_only_logs = (
        list(folder.glob("[!.]*")) == [logs]
        and logs.is_dir()
        and all(file.name.startswith("events.out.tfevents.") for file in logs.glob("[!.]*"))
    )
    return has_only_logs or ((folder / CHECKPOINT_FILE).is_file() and not (folder / CARD_FILE).is_file())
