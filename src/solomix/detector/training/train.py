"""`train_detector`, which checks what it can before it imports PyTorch."""

from pathlib import Path
from typing import Any

from solomix.corpus.sources import Sources, as_sources
from solomix.detector.training.config import read_config
from solomix.detector.training.paper.config import PaperConfig, read_paper_config
from solomix.engine.devices import best_device, using_device
from solomix.errors import SolomixError, needs_extra
from solomix.io.folders import full_path
from solomix.tables.config_file import Whole, checked, config_keys
from solomix.training.stored_settings import check_same_steps


def train_detector(
    sources: Sources,
    out: str | Path,
    config: str | Path | None = None,
    steps: int | None = None,
    *,
    preset: str | None = None,
    encoder: str | Path | None = None,
    background: Sources = (),
    device: str | None = None,
) -> dict[str, Any]:
    """Train a detector on the training split of `sources`, or go on from the checkpoint in `out`.

    A `config` alone describes a detector like the bundled one. The preset "paper", named here or in the
    config, is FSD50K-Solo's classifier on a frozen `encoder`; the config's keys then replace its settings.
    `curate(..., detector=out)` uses either. Returns its settings and its held-out figures.
    """
    out = full_path(out)
    if config is not None:
        with config_keys(config := full_path(config)) as keys:
            preset = preset or keys.get("preset")
    if preset not in (None, "paper"):
        raise SolomixError(f"There is no preset {preset!r}. The only one is 'paper'.")
    if preset:
        if steps is not None:
            raise SolomixError("The preset counts epochs. Leave out --steps, and set `epochs` in a --config.")
        settings = read_paper_config(config) if config else PaperConfig()
        settings = settings.model_copy(update={"encoder": str(encoder or settings.encoder)})
        with needs_extra("train", "Training"):
            from solomix.detector.training.paper.fit import train_classifier

        with using_device(device):
            best_device()
            return train_classifier(as_sources(sources), as_sources(background), settings, out)
    if config is None:
        raise SolomixError("Say what to train: --preset paper, or a --config such as configs/detector.toml.")
    if encoder or as_sources(background):
        raise SolomixError("--encoder and --background belong to --preset paper. Add it, or leave them out.")
    described = read_config(config, None if steps is None else checked("steps", steps, Whole, 1, 10**9))
    check_same_steps(out, described.schedule.steps)
    with needs_extra("train", "Training"):
        from solomix.detector.training import fit as detector

    with using_device(device):
        best_device()  # a missing GPU is reported before the long work
        return detector.train_detector(as_sources(sources), described, out)
