"""A separator's mixtures: fresh ones of the training recordings, and fixed ones of recordings set aside."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from solomix.corpus.splits import assign_splits
from solomix.corpus.stamps import file_stamp
from solomix.distance.cache import cached_map
from solomix.engine.progress import log
from solomix.errors import SolomixError
from solomix.mixing.cast import descriptions_of
from solomix.mixing.mixer import Mixer, read_clips
from solomix.models.text_encoders import TextEncoder
from solomix.train.separator_config import SeparatorConfig
from solomix.train.sources import training_part

VALIDATION_SHARE = 0.08
VALIDATION_RECORDINGS = (6, 300)  # the least and the most that are asked for
MIN_RECORDINGS = 8
SPLIT_TRIES = 20


class Batch(NamedTuple):
    mixture: Tensor
    target: Tensor  # the base, or silence if the query names a sound that is absent
    base: Tensor
    query: Tensor | None
    step: int


def separator_clips(
    sources: Sequence[str | Path],
    background: Sequence[str | Path],
    split: str | None,
    config: SeparatorConfig,
) -> pl.DataFrame:
    """The clips to learn from, with `is_validation`. That does not depend on the seed, so runs compare."""
    named = ", ".join(map(str, sources))
    clips = read_clips(sources, background, split)
    clips = clips if config.all_splits else training_part(clips, named)
    if background and not clips["is_background"].any():
        raise SolomixError("The background holds only held-out splits. Give its training split.")
    is_event = ~pl.col("is_background")
    if config.text_encoder and not descriptions_of(clips.filter(is_event)).list.len().sum():
        raise SolomixError(f"{named} has no labels or captions to query. Add them, or use --model tdcn.")
    count = clips.filter(is_event)["recording"].n_unique()
    share = float(np.clip(VALIDATION_SHARE * count, *VALIDATION_RECORDINGS)) / max(
        count, 2 * VALIDATION_RECORDINGS[0]
    )
    kinds = pl.col("recording") if config.mixing.allow_same_label else pl.coalesce("label", "recording")
    for seed in range(SPLIT_TRIES if count >= MIN_RECORDINGS else 0):
        parts = assign_splits(clips, {"train": 1 - share, "validation": share}, seed)
        clips = clips.with_columns(is_validation=parts == "validation")
        sides = [clips.filter(is_event, is_validation=side) for side in (False, True)]
        keeps_a_bed = not background or clips.filter(is_validation=False)["is_background"].any()
        if keeps_a_bed and all(min(side.n_unique(kinds), side.n_unique("recording")) > 1 for side in sides):
            return clips
    raise SolomixError(
        f"{named} has {count} recording(s) to train on. Training and validation each need two kinds of sound "
        f"from recordings of their own: give at least {MIN_RECORDINGS} recordings, with several labels."
    )


def clips_digest(clips: pl.DataFrame) -> str:
    """Changes with the clips, their descriptions or their files' sizes, but not when the corpus moves."""
    sizes = [file_stamp(path).partition("|")[0] for path in clips["path"].to_list()]
    rows = clips.select("clip_id", "start_s", "end_s", "label", "captions", "is_validation").rows()
    return hashlib.sha256(repr((rows, sizes)).encode()).hexdigest()[:16]


class SeparatorData:
    def __init__(
        self,
        sources: Sequence[str | Path],
        clips: pl.DataFrame,
        config: SeparatorConfig,
        encoder: TextEncoder | None,
        **mixer_arguments: Any,
    ) -> None:
        options = dataclasses.asdict(config.mixing)
        self.embeddings = None if encoder is None else _embeddings(encoder, clips)
        self.training = Mixer(sources, clips=clips.filter(is_validation=False), **mixer_arguments, **options)
        # Whatever levels a model trains on, it is validated on pairs at 0 dB.
        kept = ("seconds", "rate_hz", "measure", "base_dbfs", "allow_same_label")
        held_out = clips.filter(is_validation=True, is_background=False)
        pairs = {name: options[name] for name in kept}
        pairs.update(strategy="random", gamma_db=0)
        self.validation = Mixer(sources, clips=held_out, workers=mixer_arguments.get("workers"), **pairs)
        for mixer in (self.training, self.validation) if encoder else ():
            if not descriptions_of(mixer.clips.filter(is_background=False)).list.len().sum():
                raise SolomixError(
                    "Too few clips have a label to train and validate a queried model. Label more."
                )
        log.info(
            f"Training on {len(self.training.clips):,} clips; validating on {len(self.validation.clips):,}."
        )

    def batch(self, mixer: Mixer, indexes: range, step: int = 0) -> Batch:
        made = [mixer[index] for index in indexes]
        parts = zip(*[(each.mixture, each.target, each.stems[0]) for each in made], strict=True)
        mixture, target, base = (torch.from_numpy(np.stack(part)) for part in parts)
        if self.embeddings is None:
            return Batch(mixture, target, base, None, step)
        queries = np.stack([self.embeddings[each.query or ""] for each in made])
        return Batch(mixture, target, base, torch.from_numpy(queries), step)


def _embeddings(encoder: TextEncoder, clips: pl.DataFrame) -> dict[str, np.ndarray]:
    def encode(texts: Sequence[str]) -> list[bytes]:
        return [np.asarray(vector, np.float32).tobytes() for vector in encoder.encode(texts)]

    texts = (
        descriptions_of(clips.filter(is_background=False)).explode().drop_nulls().unique().sort().to_list()
    )
    vectors = cached_map(encode, texts, f"queries {encoder.identity}", 64, "Encoding queries")
    return {text: np.frombuffer(vector, np.float32) for text, vector in zip(texts, vectors, strict=True)}
