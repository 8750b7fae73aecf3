"""Choose the detector's training clips, add synthesised ones, and give each a role and a label."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from solomix.audio import levels, synthesis
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus import synthetic
from solomix.corpus.bank import Bank, open_bank
from solomix.corpus.sources import read_sources
from solomix.corpus.splits import assign_splits
from solomix.detector.training.config import Data, DetectorConfig
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.messages import counted, log
from solomix.tables.user_tables import to_numbers
from solomix.training.sources import read_training_clips

STEADY_KINDS = ("background", "texture", "music")


def prepare_clips(
    sources: Sequence[str | Path], config: DetectorConfig, folder: Path
) -> tuple[Bank, pl.DataFrame]:
    """The bank, and a row for each of its clips with `origin`, `kind`, `pc`, `p_clean` and `held_out`."""
    data, seed = config.data, config.schedule.seed
    real = _selected(read_training_clips(sources), data)
    shares = {"train": 1 - data.validation_share, "validation": data.validation_share}
    parts = [
        real.with_columns(origin=pl.lit("real"), held_out=assign_splits(real, shares, seed) == "validation")
    ]
    kinds = dict.fromkeys(synthesis.BACKGROUNDS, "texture") | {synthesis.NOISE_FLOOR: "noise floor"}
    for origin, write in _synthesisers(data, seed).items():
        inputs = seed, data.synthesised_per_voice, data.soundfont, data.phrases_per_instrument
        name = hashlib.sha256(repr(inputs).encode()).hexdigest()[:8]
        corpus = folder / f"{origin}-{name}"
        if not corpus.exists():
            with atomic_path(corpus) as draft:
                write(draft)
        parts.append(
            read_sources([corpus]).with_columns(
                clip_id=f"{origin}:" + pl.col("clip_id"),
                recording=f"{origin}:" + pl.col("clip_id"),
                origin=pl.lit(origin),
                held_out=False,
                kind=pl.col("label").replace_strict(kinds, default="event"),
            )
        )
    bank, clips = open_bank(pl.concat(parts, how="diagonal_relaxed"), [*sources, folder], RATE_HZ)
    teacher = config.teacher
    pc = pl.col("pc").fill_null(teacher.clean_pc)
    return bank, clips.with_columns(
        pl.col("kind").fill_null("event"),
        pc=pc,
        p_clean=1 / (1 + ((pc - teacher.even_odds_pc) / teacher.pc_per_logit).exp()),
        sounding_s=pl.Series(bank.num_blocks) / levels.BLOCKS_PER_S,
    )


def for_training(clips: pl.DataFrame, data: Data) -> pl.DataFrame:
    made = {
        "synthesised": data.synthesised_share,
        "instruments": data.instrument_share if data.soundfont else 0.0,
    }
    share = pl.col("origin").replace_strict(made, default=1 - sum(made.values()), return_dtype=pl.Float64)
    kept, is_floor = ~pl.col("held_out"), pl.col("kind") == "noise floor"
    weight = _balanced(kept & ~is_floor) * (0.4 + pl.col("p_clean"))
    weight = share * weight / weight.sum().over("origin")
    is_steady = pl.col("kind").is_in(STEADY_KINDS)
    # Long steady recordings are few, and each holds many different excerpts.
    as_bed = weight * is_steady * pl.col("sounding_s").clip(5, 30) / (0.4 + pl.col("p_clean"))
    emphasis = pl.Series([float(data.interferer_weights.get(label, 1)) for label in clips["label"]])
    return clips.with_columns(
        as_target=weight,
        as_interferer=weight * (pl.col("kind") != "background") * emphasis,
        as_background=as_bed,
        as_noise_floor=is_floor.cast(pl.Float64),
    )


def for_validation(clips: pl.DataFrame) -> pl.DataFrame:
    """The paper's protocol on the recordings set aside: events of a second or more, over real backgrounds."""
    held_out = pl.col("held_out")
    events = _balanced(held_out & (pl.col("kind") == "event") & (pl.col("sounding_s") >= 1))
    is_bed = held_out & pl.col("kind").is_in(STEADY_KINDS)
    beds = is_bed if clips.select(is_bed.any()).item() else pl.col("kind").is_in(STEADY_KINDS)
    return clips.with_columns(
        as_target=events, as_interferer=events, as_background=_balanced(beds), as_noise_floor=pl.lit(0.0)
    )


def _balanced(chosen: pl.Expr) -> pl.Expr:
    """Weights under which neither a big class nor a crowd of tiny clips takes over."""
    classmates = chosen.sum().over("origin", "label").clip(lower_bound=10)
    return chosen * pl.col("sounding_s").clip(0.2, 5).sqrt() / classmates.sqrt()


def _selected(clips: pl.DataFrame, data: Data) -> pl.DataFrame:
    found = clips.height
    for column, value in data.where.items():
        if column not in clips.columns:
            raise SolomixError(
                f"The config keeps clips by the column '{column}', which the sources lack. "
                "Add it to the manifest, or remove it from `where` in the config."
            )
        clips = clips.filter(pl.col(column).cast(pl.String) == str(value))
    if clips.is_empty():
        raise SolomixError(f"No training clip has {data.where}. Change `where` in the config.")
    log.info(f"Training on {clips.height:,} of {counted(found, 'clip')}.")
    if absent := sorted(set(data.interferer_weights).difference(clips["label"], synthesis.VOICES)):
        log.warning(f"interferer_weights names labels that no source has: {', '.join(absent)}.")
    # A manifest's own columns come as they were typed.
    column_by_name = {column.lower(): column for column in clips.columns}
    pc, kind = (
        clips.get_column(column_by_name.get(name, name), default=pl.Series(name, [None] * clips.height))
        for name in ("pc", "kind")
    )
    return clips.with_columns(
        pc=to_numbers(pc, "The training clips"),
        kind=kind.cast(pl.String).str.strip_chars().str.to_lowercase(),
    )


def _synthesisers(data: Data, seed: int) -> dict[str, Callable[[Path], None]]:
    labels, soundfont = list(synthesis.VOICES), data.soundfont
    writers = {
        "synthesised": lambda out: synthetic.write_voices(out, labels, data.synthesised_per_voice, seed)
    }
    if soundfont:
        takes = data.phrases_per_instrument
        writers["instruments"] = lambda out: synthetic.write_instruments(out, Path(soundfont), takes, seed)
    return writers
