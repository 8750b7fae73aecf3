"""Train a separator, log it for TensorBoard, and store it."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from solomix.corpus.sources import as_sources
from solomix.errors import SolomixError
from solomix.evaluation.training_record import write_training_record
from solomix.io.atomic import remove_drafts
from solomix.io.folders import exclusive
from solomix.judges.choose import load_judge
from solomix.messages import log
from solomix.models.pretrained.hub import model_name
from solomix.models.pretrained.text_encoders import NAMED_ENCODERS, TextEncoder, load_text_encoder
from solomix.models.separator import files
from solomix.models.separator.folder import CARD_FILE, CHECKPOINT_FILE, LOGS_FOLDER
from solomix.models.separator.user_modules import UserModule, build_module, name_of, takes_query
from solomix.separation.clips import clips_digest, separator_clips
from solomix.separation.config import MODELS, NetworkError, SeparatorConfig, separator_config
from solomix.separation.data import SeparatorData
from solomix.separation.queries import query_facts
from solomix.separation.task import SeparatorTask
from solomix.training.loop import differences, fit, processes, training_device
from solomix.training.stored_settings import stored_settings

AUDIO_EXAMPLES = 4
CHUNK_S = 10.0


def train_separator(
    sources: Sequence[str | Path], out: Path, model: UserModule, size: str, seed: int, keys: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the card. Of several processes, only the first writes."""
    config, own_network = _configured(model, size, seed, keys)
    encoder = (
        load_text_encoder(keys.get("text_encoder") or config.text_encoder) if config.text_encoder else None
    )
    background, judge = as_sources(keys.get("background")), load_judge(keys.get("judge", "default"))
    clips = separator_clips(sources, background, keys.get("split"), config)
    uses_judge = config.mixing.strategy != "random"
    settings = {
        "config": dataclasses.asdict(config)
        | {"mixing": config.mixing.model_dump(), "judge": judge.name if uses_judge else None},
        "module": None if own_network is None else name_of(model),
        "clips": clips_digest(clips),
    }
    if own_network is not None and not files.fits(own_network, out):
        raise SolomixError(
            f"{out} holds the weights of another network than {name_of(model)} as it now is. "
            "Restore the module, or choose another --out."
        )
    if (out / CARD_FILE).exists():
        return _finished(out, settings, encoder if config.text_encoder == files.OWN else None)

    arguments = _network_arguments(config, encoder) if own_network is None else {}
    network = _built_in(config, arguments) if own_network is None else own_network
    encoder_settings = _encoder_settings(out, encoder)

    world = processes()
    with ExitStack() as stack:
        if world.is_main_process:
            stack.enter_context(exclusive(out))
            remove_drafts(out)
            (out / LOGS_FOLDER).mkdir(exist_ok=True)  # from now on the folder is known as a model's
        data = SeparatorData(
            sources, clips, config, encoder, judge=judge, background=background, workers=keys.get("workers")
        )
        task = SeparatorTask(network, data, config, world.num_processes)
        settings |= {"processes": world.num_processes}
        logs = stack.enter_context(SummaryWriter(out / LOGS_FOLDER)) if world.is_main_process else None
        if world.is_main_process:
            log.info("The score below is the improvement in SI-SDR on the validation recordings, in dB.")
        best = fit(
            task,
            task.schedule,
            out / CHECKPOINT_FILE,
            settings | encoder_settings,
            max_gradient_norm=config.max_gradient_norm,
            works_ahead=True,
            watch=logs and partial(_write_logs, logs, task),
        )
        if world.is_main_process:
            with torch.inference_mode():
                score = task.validate(best.to(training_device()))["score"]
            write_training_record(out, clips)
            queries = query_facts(data.training.clips.filter(is_background=False)) if encoder else {}
            card = _card(best, arguments, config, encoder, score) | settings | queries
            card["validation_clips"] = len(data.validation.clips)
            files.save_separator(out, best, card)
        world.wait_for_everyone()
    return files.read_card(out)


def _configured(
    model: UserModule, size: str, seed: int, keys: Mapping[str, Any]
) -> tuple[SeparatorConfig, nn.Module | None]:
    """The config, and the user's own network if there is one."""
    if isinstance(encoder := keys.get("text_encoder"), str | Path):
        keys = {**keys, "text_encoder": encoder if encoder in NAMED_ENCODERS else model_name(encoder)}
    elif encoder is not None:
        keys = {**keys, "text_encoder": files.OWN}
    if isinstance(model, str) and model in MODELS:
        return separator_config(model, model, size, seed, keys), None
    torch.manual_seed(seed)
    network = build_module(model)
    config = separator_config(files.OWN, "resunet" if takes_query(network) else "tdcn", size, seed, keys)
    if config.network:
        raise NetworkError(
            "`network` changes only the built-in models. Set your module's sizes in its factory."
        )
    return config, network


def _network_arguments(config: SeparatorConfig, encoder: TextEncoder | None) -> dict[str, Any]:
    """All of them, so that a later release's defaults cannot change a stored model."""
    signature = inspect.signature(files.NETWORKS[config.model, config.size])
    arguments = {name: parameter.default for name, parameter in signature.parameters.items()}
    given = {"rate_hz": config.mixing.rate_hz}
    if encoder is not None:
        given["query_width"] = encoder.encode([files.PROBE_TEXT]).shape[1]
    free = [name for name in arguments if name not in given]
    if unknown := [name for name in config.network if name not in free]:
        raise NetworkError(f"This network has no setting {unknown[0]!r}. It has: {', '.join(free)}.")
    return arguments | config.network | given


def _built_in(config: SeparatorConfig, arguments: dict[str, Any]) -> nn.Module:
    torch.manual_seed(config.seed)
    try:
        return files.NETWORKS[config.model, config.size](**arguments)
    except (ValueError, TypeError, RuntimeError, LookupError) as error:
        raise NetworkError(f"No network can be built with {config.network} ({error}). Correct it.") from error


def _finished(out: Path, settings: dict[str, Any], own_encoder: TextEncoder | None) -> dict[str, Any]:
    card = files.read_card(out)
    if changed := differences({name: card.get(name) for name in settings}, settings):
        raise SolomixError(f"{out} holds a model trained with {changed}. Choose another --out.")
    if own_encoder is not None:
        _check_same_encoder(out, own_encoder, card["text_probe"])
    log.info(f"{out} is already trained.")
    return card


def _encoder_settings(out: Path, encoder: TextEncoder | None) -> dict[str, Any]:
    """A checkpoint keeps its own probe, as another machine rounds differently. Older ones have none."""
    if encoder is None:
        return {}
    if not (stored := stored_settings(out)):
        return {"text_probe": files.probe(encoder)}
    if "text_probe" not in stored:
        return {}
    _check_same_encoder(out, encoder, stored["text_probe"])
    return {"text_probe": stored["text_probe"]}


def _check_same_encoder(out: Path, encoder: TextEncoder, probe: list[float]) -> None:
    if not files.agrees(encoder, probe):
        raise SolomixError(
            f"{out} holds a model trained with another text encoder. Give that one, or choose another --out."
        )


def _card(
    network: nn.Module,
    arguments: dict[str, Any],
    config: SeparatorConfig,
    encoder: TextEncoder | None,
    score: float,
) -> dict[str, Any]:
    return {
        "takes_query": encoder is not None,
        "rate_hz": config.mixing.rate_hz,
        "chunk_s": config.mixing.seconds
        if config.model == files.OWN
        else max(CHUNK_S, config.mixing.seconds),
        "level_dbfs": config.mixing.base_dbfs,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "network": arguments,
        "text_probe": encoder and files.probe(encoder),
        "validation": {"si_sdr_i": score},
    }


def _write_logs(
    logs: SummaryWriter, task: SeparatorTask, step: int, figures: dict[str, float], model: nn.Module
) -> None:
    for name, value in figures.items():
        logs.add_scalar("validation/si_sdr_i" if name == "score" else f"training/{name}", value, step)
    batch, estimates = task.separated(model, range(AUDIO_EXAMPLES))
    for number, sounds in enumerate(torch.stack([batch.mixture, batch.base, estimates], 1).cpu()):
        query = task.data.validation.recipe(number).query or "unlabelled"
        for name, sound in zip(("mixture", "target", "estimate"), sounds / sounds.abs().max(), strict=True):
            logs.add_audio(f"{number} {query:.40}/{name}", sound, step, task.config.mixing.rate_hz)
    logs.flush()
