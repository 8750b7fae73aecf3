"""Choose the detector's training clips, add synthesised ones, and give each a role and a label."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from solomix.audio import levels, speech, synthesis
from solomix.audio.encode import write_wav
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus import synthetic
from solomix.corpus.bank import Bank, open_bank
from solomix.corpus.sources import read_sources
from solomix.corpus.splits import assign_splits
from solomix.detector.training.config import Data, DetectorConfig, Teacher
from solomix.detector.training.sampler import INSTRUMENT, STEADY_KINDS, SYNTHESISED, TALKER
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.messages import counted, log
from solomix.tables.user_tables import to_numbers
from solomix.training.sources import read_training_clips

REAL, NOISE_FLOOR = "real", "noise floor"


def prepare_clips(
    sources: Sequence[str | Path], config: DetectorConfig, folder: Path
) -> tuple[Bank, pl.DataFrame]:
    """The bank, and a row for each of its clips with `origin`, `family`, `kind`, `pc` and `held_out`."""
    data, seed = config.data, config.schedule.seed
    label = pl.col("label")
    families = dict.fromkeys(data.instrument_labels, INSTRUMENT) | dict.fromkeys(data.talker_labels, TALKER)
    family = label.replace_strict(families, default=REAL, return_dtype=pl.String).fill_null(REAL)
    parts = [_selected(read_training_clips(sources), data).with_columns(origin=pl.lit(REAL), family=family)]
    kinds = dict.fromkeys(synthesis.BACKGROUNDS, "texture") | {synthesis.NOISE_FLOOR: NOISE_FLOOR}
    for origin, (inputs, write) in _synthesisers(data, seed).items():
        corpus = folder / f"{origin}-{hashlib.sha256(repr((seed, inputs)).encode()).hexdigest()[:8]}"
        if not corpus.exists():
            with atomic_path(corpus) as draft:
                write(draft)
        parts.append(
            read_sources([corpus]).with_columns(
                clip_id=f"{origin}:" + pl.col("clip_id"),
                recording=f"{origin}:" + (label if origin == TALKER else pl.col("clip_id")),
                origin=pl.lit(origin),
                family=pl.lit(origin),
                kind=label.replace_strict(kinds, default="event"),
                **{"label": pl.lit("speech"), "labels": pl.lit(["speech"])} if origin == TALKER else {},
            )
        )
    shares = {"train": 1 - data.validation_share, "validation": data.validation_share}
    parts = [part.with_columns(held_out=assign_splits(part, shares, seed) == "validation") for part in parts]
    bank, clips = open_bank(pl.concat(parts, how="diagonal_relaxed"), RATE_HZ)
    is_unfamiliar = label.is_in(data.unfamiliar_labels).fill_null(False) & (pl.col("origin") == REAL)
    return bank, clips.with_columns(
        pl.col("kind").fill_null("event"),
        is_unfamiliar=is_unfamiliar,
        held_out=pl.col("held_out") | is_unfamiliar,
        sounding_s=pl.Series(bank.num_blocks) / levels.BLOCKS_PER_S,
    )


def with_soft_labels(clips: pl.DataFrame, teacher: Teacher) -> pl.DataFrame:
    """Adds `p_clean`, the chance that a clip holds one source to begin with."""
    pc = pl.col("pc").fill_null(teacher.clean_pc)
    return clips.with_columns(
        pc, p_clean=1 / (1 + ((pc - teacher.even_odds_pc) / teacher.pc_per_logit).exp())
    )


def for_training(clips: pl.DataFrame, data: Data) -> pl.DataFrame:
    shares = {
        SYNTHESISED: data.synthesised_share,
        INSTRUMENT: data.instrument_share,
        TALKER: data.talker_share,
    }
    shares = {family: share for family, share in shares.items() if family in clips["family"]}
    share = pl.col("family").replace_strict(
        shares, default=max(0.0, 1 - sum(shares.values())), return_dtype=pl.Float64
    )
    kept, kind, seconds = ~pl.col("held_out"), pl.col("kind"), pl.col("sounding_s")
    by_corpus = pl.Series([data.corpus_weights.get(corpus, 1.0) for corpus in clips["corpus"]])
    by_label = pl.Series([data.interferer_weights.get(label, 1.0) for label in clips["label"]])
    # Talkers share a label, so each counts by how long they speak.
    as_talker, as_other = kept * seconds.clip(0, 8), _balanced(kept & (kind != NOISE_FLOOR))
    weight = pl.when(family=TALKER).then(as_talker).otherwise(as_other)
    clips = clips.with_columns(as_target=weight * by_corpus * (0.4 + pl.col("p_clean")))
    weight = (share * pl.col("as_target") / pl.col("as_target").sum().over("family")).fill_nan(0)
    return clips.with_columns(
        as_target=weight,
        as_interferer=weight * (kind != "background") * by_label,
        # Long steady recordings are few, and each holds many different excerpts.
        as_background=weight * kind.is_in(STEADY_KINDS) * seconds.clip(5, 30) / (0.4 + pl.col("p_clean")),
        as_noise_floor=kept * ((kind == NOISE_FLOOR) + (kind == "background") * pl.col("p_clean")),
    )


def for_validation(clips: pl.DataFrame, is_target: pl.Expr | None = None) -> pl.DataFrame:
    """Events of a second or more that were set aside, over real backgrounds. Targets are real by default."""
    held_out, is_real = pl.col("held_out"), pl.col("origin") == REAL
    is_event = held_out & (pl.col("kind") == "event") & (pl.col("sounding_s") >= 1)
    is_target = is_real if is_target is None else is_target
    is_steady = pl.col("kind").is_in(STEADY_KINDS)
    if clips.select((is_steady & is_real & held_out).any()).item():
        is_steady &= is_real & held_out
    return clips.with_columns(
        as_target=_balanced(is_event & is_target),
        as_interferer=_balanced(is_event & (is_real | is_target)),
        as_background=_balanced(is_steady),
        as_noise_floor=pl.lit(0.0),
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
    labels = {*clips["label"], *synthesis.VOICES}
    for key, known in (
        ("interferer_weights", labels),
        ("instrument_labels", labels),
        ("unfamiliar_labels", labels),
        ("corpus_weights", set(clips["corpus"])),
    ):
        if absent := sorted(set(getattr(data, key)) - known):
            what = "corpora" if key == "corpus_weights" else "labels"
            log.warning(f"{key} names {what} that no source has: {', '.join(absent)}.")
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


def _synthesisers(data: Data, seed: int) -> dict[str, tuple[object, Callable[[Path], None]]]:
    """For each family of made sounds, the settings that it depends on and a function that writes it."""
    takes, phrases, sentences = (
        data.synthesised_per_voice,
        data.phrases_per_instrument,
        data.sentences_per_voice,
    )
    writers: dict[str, tuple[object, Callable[[Path], None]]] = {
        SYNTHESISED: (takes, lambda out: synthetic.write_voices(out, list(synthesis.VOICES), takes, seed))
    }
    if soundfont := data.soundfont:
        writers[INSTRUMENT] = (
            (soundfont, phrases),
            lambda out: synthetic.write_instruments(out, Path(soundfont), phrases, seed),
        )
    if sentences:
        writers[TALKER] = sentences, lambda out: _write_sentences(out, sentences, seed)
    return writers


def _write_sentences(folder: Path, count: int, seed: int) -> None:
    for voice in speech.VOICES:
        rng = np.random.default_rng([seed, zlib.crc32(voice.encode())])
        for take in range(count):
            write_wav(folder / voice / f"{take:03d}.wav", speech.speak(voice, rng), RATE_HZ)
