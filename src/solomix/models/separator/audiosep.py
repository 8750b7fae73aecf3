"""Open AudioSep's released checkpoint, or its DCASE 2024 baseline: the separator and its text encoder."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from solomix.errors import SolomixError, needs_extra
from solomix.models.pretrained.hub import fetching
from solomix.models.seeding import seeded
from solomix.models.separator.resunet import ResUNet30

ROBERTA_ID = "FacebookAI/roberta-base"  # only its vocabulary and its sizes are fetched
CHUNK_S = 10.0
RATE_HZ_BY_BINS = {513: 16_000, 1025: 32_000}
TEXT_PREFIX = "query_encoder.model."
HOW_TO_OBTAIN = (
    "Give a folder from `solomix train separator`, or audiosep_base_4M_steps.ckpt "
    "from the Hugging Face Space Audio-AGI/AudioSep."
)
ENCODERS = [*(f"encoder_block{number}" for number in range(1, 7)), "conv_block7a"]


class AudioSepTextEncoder:
    """The CLAP text network inside the checkpoint. Any other CLAP would ask for the wrong sounds."""

    identity = "the checkpoint's own CLAP"

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> np.ndarray:
        tokenizer, roberta, projection = self._model
        tokens = [tokenizer(text, truncation=True, max_length=512, return_tensors="pt") for text in texts]
        pooled = torch.cat([roberta(one["input_ids"]).pooler_output for one in tokens])
        return nn.functional.normalize(projection(pooled)).numpy()

    @cached_property
    def _model(self) -> tuple[Any, Any, nn.Module]:
        with needs_extra("llm", "AudioSep's text encoder"):
            import transformers

        with fetching(ROBERTA_ID):
            tokenizer = transformers.AutoTokenizer.from_pretrained(ROBERTA_ID, trust_remote_code=False)
            config = transformers.RobertaConfig.from_pretrained(ROBERTA_ID)
        try:
            width, hidden = self.weights["text_projection.0.weight"].shape
            with seeded(0):  # building a network draws random weights
                roberta = transformers.RobertaModel(config)
                projection = nn.Sequential(nn.Linear(hidden, width), nn.ReLU(), nn.Linear(width, width))
            for prefix, part in (("text_branch.", roberta), ("text_projection.", projection)):
                part.load_state_dict({name: self.weights[prefix + name] for name in part.state_dict()})
        except (LookupError, RuntimeError) as error:
            raise SolomixError(
                "The checkpoint's text encoder is not CLAP's RoBERTa. Name the right one with --text-encoder."
            ) from error
        return tokenizer, roberta.eval(), projection


def load_audiosep(path: Path, needs_text: bool) -> tuple[ResUNet30, AudioSepTextEncoder]:
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a cut-off download or a web page fails in many ways
        raise SolomixError(
            f"{path} is not a model, is damaged, or holds more than tensors and plain settings. "
            f"{HOW_TO_OBTAIN}"
        ) from error
    try:
        stored = checkpoint.get("state_dict", checkpoint)
        weights = {name.removeprefix("ss_model."): tensor for name, tensor in stored.items()}
        network = ResUNet30(
            RATE_HZ_BY_BINS[len(weights["base.bn0.weight"])],
            weights["film.decoder_block1->beta1.weight"].shape[1],
            [len(weights[f"base.{block}.conv_block1.conv1.weight"]) for block in ENCODERS],
        )
        network.load_state_dict({name: weights[released_name(name)] for name in network.state_dict()})
    except (LookupError, AttributeError, TypeError, RuntimeError) as error:
        raise SolomixError(
            f"{path} is not an AudioSep checkpoint ({error!r:.200}). {HOW_TO_OBTAIN}"
        ) from error
    text = {
        name.removeprefix(TEXT_PREFIX): weights[name]
        for name in weights
        if name.startswith(TEXT_PREFIX + "text_")
    }
    if needs_text and not text:
        raise SolomixError(
            f"{path} holds no text encoder. Name the CLAP that it was trained with, using --text-encoder."
        )
    return network, AudioSepTextEncoder(text)


def released_name(name: str) -> str:
    """What the checkpoint calls one of ResUNet30's tensors."""
    name = re.sub(r"^unet\.down\.(\d)", lambda found: f"{ENCODERS[int(found[1])]}.conv_block1", name)
    name = re.sub(r"^unet\.up\.(\d)", lambda found: f"decoder_block{int(found[1]) + 1}", name)
    for ours, theirs in (
        ("bin_norm.", "bn0."),
        ("first.", "pre_conv."),
        ("last.", "after_conv."),
        (".block.", ".conv_block2."),
        (".film.", ".film1."),
        (".conv.", ".conv1."),
    ):
        name = name.replace(ours, theirs)
    if found := re.fullmatch(r"(.+)\.film(\d)\.shift\.(\w+)", name):
        return f"film.{found[1].replace('.', '->')}->beta{found[2]}.{found[3]}"
    return "base." + re.sub(r"film(\d)\.norm", r"bn\1", name)
