"""A separator's mixtures: fresh ones of the training recordings, and fixed ones of recordings set aside."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from solomix.errors import SolomixError
from solomix.messages import counted, log
from solomix.mixing.mixer import Mixer
from solomix.mixing.pool import descriptions_of
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.render import render
from solomix.models.pretrained.text_encoders import TextEncoder
from solomix.separation.config import SeparatorConfig
from solomix.separation.queries import embeddings_of


class Batch(NamedTuple):
    mixture: Tensor
    target: Tensor  # the base, or silence if the query names a sound that is absent
    base: Tensor
    query: Tensor | None
    step: int


class StemBatch(NamedTuple):
    """Mixtures as their stems, with a query for each stem that is not a background."""

    stems: Tensor  # (mixtures, stems, samples), filled up with silence
    queries: Tensor  # (mixtures, queries, width)
    is_present: Tensor  # (mixtures, queries): 0 where the right answer is silence
    weights: Tensor  # (mixtures, queries): how much each counts, and 0 where there is no query


class SeparatorData:
    def __init__(
        self,
        sources: Sequence[str | Path],
        clips: pl.DataFrame,
        config: SeparatorConfig,
        encoder: TextEncoder | None,
        **mixer_arguments: Any,
    ) -> None:
        options = config.mix_options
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
            f"Training on {counted(len(self.training.clips), 'clip')}; "
            f"validating on {len(self.validation.clips):,}."
        )

    def batch(self, mixer: Mixer, indexes: range, step: int = 0) -> Batch:
        made = [mixer[index] for index in indexes]
        parts = zip(*[(each.mixture, each.target, each.stems[0]) for each in made], strict=True)
        mixture, target, base = (torch.from_numpy(np.stack(part)) for part in parts)
        if self.embeddings is None:
            return Batch(mixture, target, base, None, step)
        queries = np.stack([self.embeddings[each.query or ""] for each in made])
        return Batch(mixture, target, base, torch.from_numpy(queries), step)

    def stem_batch(self, indexes: range) -> StemBatch:
        mixer, embeddings = self.training, self.embeddings
        assert embeddings is not None
        shape = len(indexes), mixer.options.num_sources[1]
        stems = np.zeros((len(indexes), mixer.max_stems, mixer.options.num_samples), np.float32)
        queries = np.zeros((*shape, len(next(iter(embeddings.values())))), np.float32)
        is_present, weights = np.ones(shape, np.float32), np.zeros(shape, np.float32)
        unused_sum = np.empty(stems.shape[2], np.float32)
        target_weights = mixer.corpus.pool.target_weights
        for row, recipe in enumerate(map(mixer.recipe, indexes)):
            render(recipe, mixer.bank, (unused_sum, stems[row, : len(recipe.stems)]))
            texts = [stem.caption for stem in recipe.stems if stem.distance != BACKGROUND]
            texts[0], is_present[row, 0] = recipe.query, not recipe.query_is_absent
            for number, text in enumerate(texts):
                if text and (number == 0 or texts.count(text) == 1):
                    queries[row, number], weights[row, number] = embeddings[text], 1
                    if target_weights and number:  # the base was drawn by its weight
                        weights[row, number] = target_weights[mixer.bank.rows[recipe.stems[number].clip_id]]
        return StemBatch(*map(torch.from_numpy, (stems, queries, is_present, weights)))


def _embeddings(encoder: TextEncoder, clips: pl.DataFrame) -> dict[str, np.ndarray]:
    texts = descriptions_of(clips.filter(is_background=False)).explode().drop_nulls()
    return embeddings_of(texts.unique().sort().to_list(), encoder)
