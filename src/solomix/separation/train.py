"""`train_separator`, which checks what it can before it imports PyTorch."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from solomix.corpus.sources import Sources, as_sources
from solomix.engine.devices import using_device
from solomix.errors import SolomixError, needs_extra
from solomix.io.folders import full_path
from solomix.separation.config import default_model, separator_config
from solomix.tables.config_file import SettingError, config_keys, invalid_config
from solomix.training.stored_settings import check_same_steps, stored_model


def train_separator(
    sources: Sources,
    out: str | Path,
    model: Any = None,
    size: str = "small",
    steps: int | None = None,
    seed: int = 0,
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a separator on fresh mixtures of the training split of `sources`, and return its card.

    It resumes from `out`, and returns at once if `out` is finished. `load_separator(out)` opens it.

    `model` is "melmask" (the default, or "resunet" at the paper's size), "tdcn", or your own: a
    `torch.nn.Module` (which is copied), a function that makes one, or "package.module:factory". Yours is
    either `forward(mixture (batch, samples)) -> (batch, outputs, samples)`, trained by MixIT, or
    `forward(mixture, query_embedding) -> (batch, samples)`, trained on the target. To open it again, pass it
    to `load_separator` as `module`.

    `config` is a TOML file or a mapping, and `settings` replace its keys. They are `Mixer`'s options, such as
    `strategy`, `judge`, `gamma_db` and `seconds`, and those of training, such as `batch_size` and
    `text_encoder`. docs/settings.md lists them.
    """
    out, file = full_path(out), None
    if isinstance(config, str | Path):
        with config_keys(file := full_path(config)) as keys:
            config = keys
    settings["steps"] = steps
    given = {name: value for name, value in settings.items() if value is not None}
    if "background" in given:
        with suppress(SolomixError):  # the config's check names the key too
            given["background"] = as_sources(given["background"])
    keys = {**(config or {}), **given}
    if model is None:
        model = stored_model(out) or default_model(size, keys)
    try:
        check_same_steps(out, separator_config(model, size, seed, keys).steps)
        with needs_extra("train", "Training"):
            from solomix.separation import fit

        with using_device(device):
            return fit.train_separator(as_sources(sources), out, model, size, seed, keys)
    except SettingError as error:
        if file and error.key in keys and error.key not in given:
            raise invalid_config(file, error) from None
        raise
