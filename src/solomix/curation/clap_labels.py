"""Hold each clip's and segment's sound against its labels, with CLAP.

A label is ranked among a fixed list of rival classes, not among the corpus's other labels, so that a
clip's result never depends on what is curated with it.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from solomix.audio.decode import stream_audio
from solomix.corpus.alike import ancestry, too_alike
from solomix.corpus.fingerprints import stamped
from solomix.corpus.fsd50k_classes import single_source_classes
from solomix.corpus.readers.rows import stretch_id
from solomix.curation.measures import Measure
from solomix.engine.choose import Engine
from solomix.engine.local import in_batches, map_batches
from solomix.models.pretrained.hub import fingerprint
from solomix.models.pretrained.text_encoders import ClapEncoder
from solomix.tables.versioned import TableFormat

if TYPE_CHECKING:
    from solomix.models.pretrained.clap import ClapAudioEncoder

VECTOR = {"vector": pl.List(pl.Float32)}
SOUND_VECTORS = Measure("clap_sounds.parquet", TableFormat("CLAP sound vectors", 1), VECTOR)
LABEL_VECTORS = Measure("clap_labels.parquet", TableFormat("CLAP label vectors", 1), VECTOR)
PROMPT = "The sound of {}"
DOUBTED_PAST_RANK = 10
CONFIRMED_TO_RANK = 3
MATCH_SCHEMA = {
    "clip_id": pl.String,
    "label": pl.String,
    "label_similarity": pl.Float64,
    "label_rank": pl.Int64,
    "sounds_like": pl.String,
}


def clap_labels(
    run: Path, clips: pl.DataFrame, segments: pl.DataFrame, model: str, engine: Engine
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """New columns for the clips that have a label, and `segments` with the labels that are confirmed."""
    own = pl.concat_list("label", "labels").list.drop_nulls().list.unique(maintain_order=True)
    clips = clips.with_columns(labels=own).filter(pl.col("labels").list.len() > 0)
    segment_id = stretch_id(pl.col("clip_id"))
    parts = segments.join(clips.select("clip_id", "labels"), "clip_id").with_columns(clip_id=segment_id)
    # A manifest may list the very stretch that was also found as a segment.
    parts = parts.with_columns(clip_id="segment:" + pl.col("clip_id"))
    place = ("clip_id", "path", "start_s", "end_s", "labels")
    matches = _matches(run, pl.concat([clips.select(place), parts.select(place)]), model, engine)

    confirmed = matches.filter(pl.col("label_rank") <= CONFIRMED_TO_RANK)
    label = ("segment:" + segment_id).replace_strict(
        confirmed["clip_id"], confirmed["label"], default=None, return_dtype=pl.String
    )
    matches = matches.join(clips, "clip_id", "semi")
    is_doubtful = pl.col("label_rank") > DOUBTED_PAST_RANK
    return matches.with_columns(label_doubtful=is_doubtful), segments.with_columns(label=label)


def clap_model(model: str) -> "ClapAudioEncoder":
    from solomix.models.pretrained.clap import load_clap_audio

    return load_clap_audio(model)


def _matches(run: Path, sounds: pl.DataFrame, model: str, engine: Engine) -> pl.DataFrame:
    """For each sound: the nearest of its labels, that label's rank, and the nearest class of all."""
    classes = single_source_classes()
    labels = sorted({*classes, *sounds["labels"].explode().drop_nulls()})
    vector_of = _label_vectors(run, labels, model)
    class_vectors = np.stack([vector_of[name] for name in classes])
    load, measure = partial(clap_model, model), partial(_sound_vector, model)
    found = SOUND_VECTORS.by_large_model(run, stamped(sounds), fingerprint(model), load, measure, engine)
    found = found.select("clip_id", "vector", labels=sounds["labels"]).drop_nulls("vector")

    @cache
    def is_rival(label: str) -> np.ndarray:
        # Sounding more like "Bark" than like "Dog" is no reason to doubt "Dog".
        return np.array([not too_alike(ancestry(label), ancestry(name)) for name in classes])

    rows = []
    for clip_id, stored, own in found.iter_rows():
        vector = np.array(stored, np.float32)
        similarity, label = max((float(vector_of[name] @ vector), name) for name in own)
        rivals = np.where(is_rival(label), class_vectors @ vector, -np.inf)
        rank = 1 + int(np.count_nonzero(rivals > similarity))
        rows.append((clip_id, label, similarity, rank, label if rank == 1 else classes[rivals.argmax()]))
    return pl.DataFrame(rows, MATCH_SCHEMA, orient="row")


def _sound_vector(model: str, path: str, start_s: float | None, end_s: float | None) -> tuple[list[float]]:
    encoder = clap_model(model)
    return (encoder.encode(stream_audio(path, encoder.rate_hz, start_s, end_s)).tolist(),)


def _label_vectors(run: Path, labels: list[str], model: str) -> dict[str, np.ndarray]:
    encoder = ClapEncoder(model)

    def encoded(prompts: Sequence[str]) -> pl.DataFrame:
        columns = {"stamp": prompts, "scorer": encoder.identity, "vector": encoder.encode(prompts).tolist()}
        return pl.DataFrame(columns, LABEL_VECTORS.schema)

    prompts = [PROMPT.format(label.replace("_", " ")) for label in labels]
    found, _ = LABEL_VECTORS.updated(
        run,
        pl.DataFrame({"clip_id": labels, "stamp": prompts}),
        encoder.identity,
        lambda new: map_batches(encoded, in_batches(new["stamp"].to_list(), 32), "Encoding labels", 1),
    )
    return dict(zip(labels, (vector.to_numpy() for vector in found["vector"]), strict=True))
