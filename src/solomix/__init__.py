"""Turn real recordings into clean, realistic training data for sound separation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from solomix.audio.effects import Effect as Effect
    from solomix.comparison.comparing import compare as compare
    from solomix.curation.curating import curate as curate
    from solomix.curation.curating import detect as detect
    from solomix.curation.run import Run as Run
    from solomix.demonstration import demo as demo
    from solomix.detector.training.train import train_detector as train_detector
    from solomix.errors import SolomixError as SolomixError
    from solomix.evaluation.evaluating import evaluate as evaluate
    from solomix.evaluation.metrics import si_sdr as si_sdr
    from solomix.exports.exporting import export as export
    from solomix.generation.generating import generate as generate
    from solomix.judges.judging import judge as judge
    from solomix.listening.counting import votes as votes
    from solomix.listening.drawing import draw_items as draw_items
    from solomix.listening.serving import listen as listen
    from solomix.mixing.mix import mix as mix
    from solomix.mixing.mixer import Mixer as Mixer
    from solomix.mixing.mixture import Mixture as Mixture
    from solomix.mixing.recipe import Recipe as Recipe
    from solomix.mixing.recipe import Stem as Stem
    from solomix.mixing.recipe import register_effect as register_effect
    from solomix.mixing.scenes.spec import Scene as Scene
    from solomix.mixing.sets import MixtureSet as MixtureSet
    from solomix.mixing.torch_data import MixtureDataset as MixtureDataset
    from solomix.mixing.torch_data import MixtureLoader as MixtureLoader
    from solomix.reviewing.serving import review as review
    from solomix.reviewing.tuning import tune as tune
    from solomix.separation.separating import separate as separate
    from solomix.separation.train import train_separator as train_separator
    from solomix.splitting import overlap as overlap
    from solomix.splitting import split as split

# Names are imported on first use, so that the command's help and each worker start quickly.
_HOMES = {
    "Effect": "audio.effects",
    "Mixer": "mixing.mixer",
    "Mixture": "mixing.mixture",
    "MixtureDataset": "mixing.torch_data",
    "MixtureLoader": "mixing.torch_data",
    "MixtureSet": "mixing.sets",
    "Recipe": "mixing.recipe",
    "Run": "curation.run",
    "Scene": "mixing.scenes.spec",
    "SolomixError": "errors",
    "Stem": "mixing.recipe",
    "compare": "comparison.comparing",
    "curate": "curation.curating",
    "demo": "demonstration",
    "detect": "curation.curating",
    "draw_items": "listening.drawing",
    "evaluate": "evaluation.evaluating",
    "export": "exports.exporting",
    "generate": "generation.generating",
    "judge": "judges.judging",
    "listen": "listening.serving",
    "mix": "mixing.mix",
    "overlap": "splitting",
    "register_effect": "mixing.recipe",
    "review": "reviewing.serving",
    "separate": "separation.separating",
    "si_sdr": "evaluation.metrics",
    "split": "splitting",
    "train_detector": "detector.training.train",
    "train_separator": "separation.train",
    "tune": "reviewing.tuning",
    "votes": "listening.counting",
}
__all__ = [name for name, home in _HOMES.items() if home != "mixing.torch_data"]  # PyTorch is optional


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'solomix' has no attribute {name!r}")
    return getattr(importlib.import_module(f"solomix.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
