"""Train a separator, log it for TensorBoard, and store it."""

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
from solomix.models.seeding import seeded
from solomix.models.separator import files
from solomix.models.separator.code_fingerprint import code_fingerprint
from solomix.models.separator.folder import CARD_FILE, CHECKPOINT_FILE, LOGS_FOLDER
from solomix.models.separator.user_modules import (
    UserModule,
    build_module,
    declared_rate_hz,
    name_of,
    resolved,
    takes_query,
)
from solomix.separation.band_task import BandTask
from solomix.separation.clips import audio_digest, clips_digest, separator_clips
from solomix.separation.config import MODELS, SeparatorConfig, separator_config
from solomix.separation.data import SeparatorData
from solomix.separation.examples import fit_examples
from solomix.separation.queries import query_facts
from solomix.separation.task import SeparatorTask
from solomix.tables.config_file import SettingError
from solomix.training.loop import differences, fit, processes
from solomix.training.stored_settings import stored_settings

AUDIO_EXAMPLES = 4
CHUNK_S = 10.0


def train_separator(
    sources: Sequence[str | Path], out: Path, model: UserModule, size: str, seed: int, keys: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the card. Of several processes, only the first writes."""
    own_network, added = None, dict[str, Any]()
    if model in MODELS:
        config = separator_config(model, size, seed, keys)
    else:
        own_network, config = _users_network(model, size, seed, keys)
        added["module_fingerprint"] = code_fingerprint(own_network, _factory_of(model))
    encoder = load_text_encoder(config.text_encoder) if config.text_encoder else None
    background, judge = as_sources(config.background), load_judge(config.judge)
    stored = stored_settings(out)
    if stored and "keep_multi" not in stored:  # release 0.1.0 always left multi-source clips out
        config = config.model_copy(update={"keep_multi": False})
    else:
        added["keep_multi"] = config.keep_multi
    clips = separator_clips(sources, background, config.split, config)
    # Where either the stored training or this one has remote files, their contents cannot be compared.
    audio = audio_digest(clips)
    added["audio"] = audio if audio and stored.get("audio", audio) else stored.get("audio")
    uses_judge = config.strategy != "random"
    if uses_judge and judge.fingerprint:
        added["judge_fingerprint"] = judge.fingerprint
    names = {
        "model": model if own_network is None else files.OWN,
        "size": size,
        "text_encoder": _encoder_name(config.text_encoder),
        "judge": judge.name if uses_judge else None,
    }
    settings: dict[str, Any] = {
        "config": names | config.for_card(),
        "module": None if own_network is None else name_of(model),
        "clips": clips_digest(clips),
    }
    # Release 0.1.0 recorded none of these, so its trainings cannot be checked against them.
    settings |= {name: value for name, value in added.items() if not stored or name in stored}
    if own_network is not None:
        _check_same_network(out, own_network, settings, stored)
    if (out / CARD_FILE).exists():
        return _finished(out, settings, encoder if names["text_encoder"] == files.OWN else None)

    network, arguments = _built_in(model, size, config, encoder) if own_network is None else (own_network, {})
    if encoder is not None:
        # A resumed training keeps its first probe, since another machine rounds differently.
        probe = stored.get("text_probe") or files.probe(encoder)
        _check_same_encoder(out, encoder, probe)
        settings["text_probe"] = probe

    world = processes()
    with ExitStack() as stack:
        if world.is_first:
            stack.enter_context(exclusive(out))
            remove_drafts(out)
            (out / LOGS_FOLDER).mkdir(exist_ok=True)  # from now on the folder is known as a model's
        data = SeparatorData(
            sources, clips, config, encoder, judge=judge, background=background, workers=config.workers
        )
        kind: Any = BandTask if model == "melmask" else SeparatorTask
        task = kind(network, data, config, world.count)
        settings |= {"processes": world.count}
        logs = stack.enter_context(SummaryWriter(out / LOGS_FOLDER)) if world.is_first else None
        if world.is_first:
            log.info("The score below is the improvement in SI-SDR on the validation recordings, in dB.")
        best = fit(
            task,
            task.schedule,
            out / CHECKPOINT_FILE,
            settings,
            max_gradient_norm=config.max_gradient_norm,
            works_ahead=True,
            watch=logs and partial(_write_logs, logs, task),
        )
        if world.is_first:
            with torch.inference_mode(), seeded(seed, world.device):
                score = task.validate(best.to(world.device))["score"]
            write_training_record(out, clips)
            if data.embeddings and config.example_clips:
                fit_examples(out, data.training.clips, data.embeddings, config.example_clips)
            queries = query_facts(data.training.clips.filter(is_background=False)) if encoder else {}
            card = _card(best, arguments, config, encoder, score) | settings | queries
            card["validation_clips"] = len(data.validation.clips)
            files.save_separator(out, best, card)
        world.wait_for_all()
    return files.read_card(out)


def _users_network(
    model: UserModule, size: str, seed: int, keys: Mapping[str, Any]
) -> tuple[nn.Module, SeparatorConfig]:
    with seeded(seed):
        network = build_module(model)
    rate_hz = declared_rate_hz(network)
    keys = {"rate_hz": rate_hz, **keys} if rate_hz else keys
    config = separator_config(model, size, seed, keys, takes_query(network))
    if rate_hz and rate_hz != config.rate_hz:
        fault = f"rate_hz is {config.rate_hz:,}, but {name_of(model)} works at {rate_hz:,} Hz. Leave it out."
        raise SettingError(fault, "rate_hz")
    if config.network.given:
        fault = "`network` changes only the built-in models. Set your module's sizes in its factory."
        raise SettingError(fault, "network")
    return network, config


def _factory_of(model: UserModule) -> Any:
    return None if isinstance(factory := resolved(model), nn.Module) else factory


def _encoder_name(encoder: Any) -> str | None:
    if isinstance(encoder, str | Path):
        return str(encoder) if encoder in NAMED_ENCODERS else model_name(encoder)
    return None if encoder is None else files.OWN


def _built_in(
    model: Any, size: str, config: SeparatorConfig, encoder: TextEncoder | None
) -> tuple[nn.Module, dict[str, Any]]:
    """The network and all its arguments, so that a later release's defaults cannot change a stored model."""
    kind, sizes, fixed = files.NETWORKS[model, size], config.network.given, {"rate_hz": config.rate_hz}
    if encoder is not None:
        fixed["query_width"] = encoder.encode([files.PROBE_TEXT]).shape[1]
    defaults = {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}
    free = [name for name in defaults if name not in fixed]
    if unknown := [name for name in sizes if name not in free]:
        raise SettingError(
            f"This network has no setting {unknown[0]!r}. It has: {', '.join(free)}.", "network"
        )
    arguments = defaults | sizes | fixed
    try:
        with seeded(config.seed):
            return kind(**arguments), arguments
    except (ValueError, TypeError, RuntimeError, LookupError) as error:
        raise SettingError(
            f"No network can be built with {sizes} ({error}). Correct it.", "network"
        ) from error


def _check_same_network(
    out: Path, network: nn.Module, settings: dict[str, Any], stored: dict[str, Any]
) -> None:
    is_edited = settings.get("module_fingerprint") != stored.get("module_fingerprint")
    if (stored and is_edited) or not files.fits(network, out):
        raise SolomixError(
            f"{out} holds the weights of another network than {settings['module']} as it now is. Restore "
            "the module, or choose another --out, or delete that folder to train it again."
        )
    if stored and "module_fingerprint" not in stored:
        log.warning(f"{out} has no record of its network's code. If you have edited that, use another --out.")


def _finished(out: Path, settings: dict[str, Any], own_encoder: TextEncoder | None) -> dict[str, Any]:
    card = files.read_card(out)
    if changed := differences({name: card.get(name) for name in settings}, settings):
        raise SolomixError(f"{out} holds a model trained with {changed}. Choose another --out.")
    if own_encoder is not None:
        _check_same_encoder(out, own_encoder, card["text_probe"])
    log.info(f"{out} is already trained.")
    return card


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
        "rate_hz": config.rate_hz,
        # A user's module has no arguments here, and may work only at the length that it trained on.
        "chunk_s": max(CHUNK_S, config.seconds) if arguments else config.seconds,
        "level_dbfs": config.base_dbfs,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "network": arguments,
        "text_probe": None,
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
            logs.add_audio(f"{number} {query:.40}/{name}", sound, step, task.config.rate_hz)
    logs.flush()
