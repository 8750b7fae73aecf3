"""FSD50K-Solo's examples: clips split 8:1:1, and in each part as many targets alone as mixed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.bank import Bank, open_bank
from solomix.corpus.readers.corpora import TAU
from solomix.corpus.splits import assign_splits
from solomix.detector.classifier import prepared
from solomix.detector.training.sampler import TARGET_RANGE_S, SoloSampler
from solomix.errors import SolomixError
from solomix.messages import counted, log
from solomix.mixing.render import render
from solomix.training.sources import read_training_clips

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
SCENE_KINDS = ("texture", "music", "field")  # the paper leaves out complex scenes
MIN_LABELS = 3  # a target and two interferers
MAX_COPIES = 4


def split_clips(
    sources: Sequence[str | Path], background: Sequence[str | Path], seed: int
) -> tuple[Bank, pl.DataFrame]:
    """The bank, and for each of its clips `is_background` and `part`, which is null if all parts share it."""
    everything = [*sources, *background]
    clips = read_training_clips(everything)
    kind = pl.col("kind").cast(pl.String).fill_null("") if "kind" in clips.columns else pl.lit("")
    is_background = (kind == "background") | (pl.col("corpus") == TAU.name)
    if background:
        is_background |= pl.col("path").is_in(read_training_clips(background)["path"].implode())
    clips = clips.with_columns(is_background=is_background).filter(is_background | ~kind.is_in(SCENE_KINDS))
    named = ", ".join(map(str, sources))
    if not clips["is_background"].any():
        raise SolomixError(
            f"{named} holds no backgrounds, and half of the mixtures need one. Add --background with TAU or "
            "a folder of ambiences, or give some clips the kind 'background' in a manifest."
        )
    bank, clips = open_bank(clips, RATE_HZ)
    is_long_enough = pl.Series(bank.num_blocks) >= TARGET_RANGE_S[0] * levels.BLOCKS_PER_S
    is_background = pl.col("is_background")
    clips = clips.with_columns(
        is_event=~is_background & is_long_enough, part=assign_splits(clips, SHARES, seed)
    )
    events, backgrounds = clips.filter("is_event"), clips.filter(is_background)
    for part in SHARES:
        # Otherwise the sampler would quietly make only the mixtures that need fewer events.
        if events.filter(part=part).n_unique(pl.coalesce("label", "recording")) < MIN_LABELS:
            raise SolomixError(
                f"{named} has {counted(len(events), 'event')} of a second or more, and the {part} part "
                "of their 8:1:1 "
                f"split has fewer than {MIN_LABELS} labels. Give a hundred events or more, of several labels."
            )
    if backgrounds["part"].n_unique() < len(SHARES):
        log.warning(
            f"{counted(len(backgrounds), 'background is', 'backgrounds are')} too few to split, "
            "so test scores may be too high."
        )
        clips = clips.with_columns(part=pl.when(~is_background).then("part"))
    log.info(
        f"Using {len(events):,} events of a second or more, and {counted(len(backgrounds), 'background')}."
    )
    return bank, clips


class Examples:
    """One part's examples. An even index is a target alone, and the next is that target with interference."""

    def __init__(self, bank: Bank, clips: pl.DataFrame, part: str, pairs: int, seed: int) -> None:
        self.bank = bank
        self.is_single = np.tile([True, False], round(pairs * SHARES[part]))
        in_part = pl.col("part").fill_null(part) == part
        events, backgrounds = (
            (in_part & pl.col(name)).cast(pl.Float64) for name in ("is_event", "is_background")
        )
        roles = clips.with_columns(
            as_target=events, as_interferer=events, as_background=backgrounds, as_noise_floor=pl.lit(0.0)
        )
        own_seed = seed * len(SHARES) + list(SHARES).index(part)
        self.sampler = SoloSampler(bank, roles, own_seed)

    def __len__(self) -> int:
        return len(self.is_single)

    def audio(self, index: int, copies: int = 1) -> np.ndarray:
        made = render(self.sampler(index // 2).recipe, self.bank)
        audio = prepared(made.stems[0] if self.is_single[index] else made.mixture)
        return np.tile(audio, copies)[: round(TARGET_RANGE_S[1] * RATE_HZ)]


def draw_copies(count: int, repeat_chance: float, seed: int, draw: int) -> np.ndarray:
    """How often each of `count` examples is played. The first ones' draws do not depend on `count`."""
    is_repeated, share = np.random.default_rng([seed, draw]).random((count, 2)).T
    return np.where(is_repeated < repeat_chance, 1 + (share * MAX_COPIES).astype(int), 1)
