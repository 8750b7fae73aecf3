"""A trained separator on disk: its weights as safetensors, and a card that describes it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import nn

from solomix.errors import SolomixError, check_not_newer
from solomix.io.atomic import atomic_path, write_text
from solomix.models.pretrained.text_encoders import TextEncoder
from solomix.models.separator.folder import CARD_FILE, CHECKPOINT_FILE, WEIGHTS_FILE, is_unfinished
from solomix.models.separator.melmask import MelMask
from solomix.models.separator.resunet import ResUNet30, SmallResUNet
from solomix.models.separator.tdcn import SmallTdcn, Tdcn
from solomix.models.separator.user_modules import UserModule, build_module

SEPARATOR_VERSION = 1
NETWORKS: dict[tuple[str, str], type[nn.Module]] = {
    ("melmask", "small"): MelMask,
    ("resunet", "small"): SmallResUNet,
    ("resunet", "paper"): ResUNet30,
    ("tdcn", "small"): SmallTdcn,
    ("tdcn", "paper"): Tdcn,
}
OWN = "own"  # stands in a card for a user's module or text encoder
PROBE_TEXT, PROBE_VALUES = "a dog barks in the rain", 8
LIMITS = {"rate_hz": (4_000, 192_000), "chunk_s": (0.1, 600), "level_dbfs": (-60, 0)}


def save_separator(folder: Path, network: nn.Module, card: dict[str, Any]) -> dict[str, Any]:
    """The card goes last, so a folder that has one is complete. Returns it as written."""
    with atomic_path(folder / WEIGHTS_FILE) as draft:
        draft.write_bytes(weights_as_bytes(network))
    write_text(folder / CARD_FILE, json.dumps({"version": SEPARATOR_VERSION} | card, indent=2) + "\n")
    return read_card(folder)


def weights_as_bytes(network: nn.Module) -> bytes:
    return save(plain_tensors(network.state_dict()))


def plain_tensors(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """safetensors refuses tied weights, and those stored in another order."""
    return {name: each.to("cpu", copy=True).contiguous() for name, each in tensors.items()}


def read_card(folder: Path) -> dict[str, Any]:
    path = folder / CARD_FILE
    if not path.is_file():
        if is_unfinished(folder):
            raise SolomixError(
                f"{folder} has no finished separator. Run its training command again to finish."
            )
        raise SolomixError(
            f"There is no separator at {folder}. Give a folder from `solomix train separator`, "
            "or AudioSep's checkpoint file."
        )
    try:
        card = json.loads(path.read_bytes())
        check_not_newer(path, card["version"], SEPARATOR_VERSION)
        if missing := {"takes_query", "network", "clips"}.difference(card):
            raise KeyError(min(missing))
        if missing := {"model", "size", "text_encoder"}.difference(card["config"]):
            raise KeyError(min(missing))
        if wrong := [name for name, (low, high) in LIMITS.items() if not low <= card[name] <= high]:
            raise ValueError(f"{wrong[0]} is {card[wrong[0]]}")
        labels = card.get("labels") or []
        if not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
            raise ValueError("labels is not a list of texts")
    except (ValueError, LookupError, TypeError) as error:
        raise _damaged(path, error) from error
    return card


def read_separator(folder: Path, module: UserModule | None) -> tuple[nn.Module, dict[str, Any]]:
    """`module` is used only if the folder was trained from a user's module."""
    card = read_card(folder)
    config, own = card["config"], None
    if config["model"] == OWN:
        if module is None:
            raise SolomixError(
                f"{folder} was trained from your own module ({card.get('module')}), and solomix imports no "
                "code that a model names. Name it yourself, with --module package.module:factory."
            )
        own = build_module(module)
    try:
        network = own if own is not None else NETWORKS[config["model"], config["size"]](**card["network"])
        weights = load_file(folder / WEIGHTS_FILE)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise _damaged(folder / CARD_FILE, error) from error
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        fix = f"Give the module that it was trained from, {card.get('module')}." if own is not None else ""
        raise SolomixError(
            f"The weights in {folder} do not fit the network. {fix or f'Restore its {CARD_FILE}.'}"
        ) from error
    return network, card


def fits(network: nn.Module, folder: Path) -> bool:
    """False if `folder` holds weights, finished or not, of other names or shapes than the network's."""
    shapes = {name: list(tensor.shape) for name, tensor in network.state_dict().items()}
    for name, prefix in ((WEIGHTS_FILE, ""), (CHECKPOINT_FILE, "model/")):
        # Whatever goes on to read a damaged file says so.
        with suppress(OSError, SafetensorError), safe_open(folder / name, "pt") as file:
            keys = [key for key in file.keys() if key.startswith(prefix)]  # noqa: SIM118
            return shapes == {key.removeprefix(prefix): file.get_slice(key).get_shape() for key in keys}
    return True


def text_encoder_of(card: dict[str, Any], location: Path) -> str:
    if (name := card["config"]["text_encoder"]) == OWN:
        raise SolomixError(f"{location} was trained with a text encoder of yours. Pass it as text_encoder.")
    return str(name)


def probe(encoder: TextEncoder) -> list[float]:
    """A few numbers that tell one encoder from another, wherever it is kept."""
    return [round(value, 5) for value in encoder.encode([PROBE_TEXT])[0, :PROBE_VALUES].tolist()]


def agrees(encoder: TextEncoder, expected: list[float]) -> bool:
    found = probe(encoder)
    return len(found) == len(expected) and np.allclose(found, expected, atol=1e-3)


def _damaged(path: Path, error: Exception) -> SolomixError:
    return SolomixError(
        f"{path} or the weights beside it are damaged ({error!r}). "
        f"Delete {CARD_FILE}, and run its `solomix train separator` command again."
    )
