"""Turn real recordings into clean, realistic training data for sound separation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from solomix.api.comparing import compare as compare
    from solomix.api.curating import curate as curate
    from solomix.api.curating import detect as detect
    from solomix.api.demonstration import demo as demo
    from solomix.api.evaluating import evaluate as evaluate
    from solomix.api.exporting import export as export
    from solomix.api.generating import generate as generate
    from solomix.api.judging import judge as judge
    from solomix.api.listening import draw_items as draw_items
    from solomix.api.listening import listen as listen
    from solomix.api.listening import votes as votes
    from solomix.api.mixtures import mix as mix
    from solomix.api.reviewing import review as review
    from solomix.api.reviewing import tune as tune
    from solomix.api.separating import separate as separate
    from solomix.api.splitting import overlap as overlap
    from solomix.api.splitting import split as split
    from solomix.api.training import train_detector as train_detector
    from solomix.api.training import train_separator as train_separator
    from solomix.curation.run import Run as Run
    from solomix.errors import SolomixError as SolomixError
    from solomix.mixing.mixer import Mixer as Mixer
    from solomix.mixing.recipe import Recipe as Recipe
    from solomix.mixing.render import Mixture as Mixture
    from solomix.mixing.torch_data import MixtureDataset as MixtureDataset
    from solomix.mixing.torch_data import MixtureLoader as MixtureLoader
    from solomix.mixing.writer import MixtureSet as MixtureSet

# Names are imported on first use, so that the command's help and each worker start quickly.
_HOMES = {
    "Mixer": "mixing.mixer",
    "Mixture": "mixing.render",
    "MixtureDataset": "mixing.torch_data",
    "MixtureLoader": "mixing.torch_data",
    "MixtureSet": "mixing.writer",
    "Recipe": "mixing.recipe",
    "Run": "curation.run",
    "SolomixError": "errors",
    "compare": "api.comparing",
    "curate": "api.curating",
    "demo": "api.demonstration",
    "detect": "api.curating",
    "draw_items": "api.listening",
    "evaluate": "api.evaluating",
    "export": "api.exporting",
    "generate": "api.generating",
    "judge": "api.judging",
    "listen": "api.listening",
    "mix": "api.mixtures",
    "overlap": "api.splitting",
    "review": "api.reviewing",
    "separate": "api.separating",
    "split": "api.splitting",
    "train_detector": "api.training",
    "train_separator": "api.training",
    "tune": "api.reviewing",
    "votes": "api.listening",
}
__all__ = [name for name, home in _HOMES.items() if home != "mixing.torch_data"]  # PyTorch is optional


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'solomix' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"solomix.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
