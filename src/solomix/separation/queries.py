"""The texts that a separator is trained to answer, and how far a user's query is from them."""

from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from solomix.judges.cache import cached_map
from solomix.judges.words import is_telling, stem, without_accents, words_of
from solomix.messages import log
from solomix.mixing.pool import descriptions_of
from solomix.models.pretrained.text_encoders import TextEncoder

MAX_LABELS, MAX_LABEL_CHARACTERS = 1_000, 100
MAX_LABELS_SHOWN = 8
# A cosine. MiniLM gives "chime" and "bell" 0.43, and gives "zzxq" under 0.3 with ten common labels.
NEAR_SIMILARITY = 0.4


def embeddings_of(texts: Sequence[str], encoder: TextEncoder) -> dict[str, np.ndarray]:
    def encode(batch: Sequence[str]) -> list[bytes]:
        return [
            np.asarray(vector, np.float32).tobytes()
            for vector in encoder.encode([normalize("NFC", text) for text in batch])
        ]

    vectors = cached_map(encode, texts, f"queries {encoder.identity}", 64, "Encoding queries")
    return {text: np.frombuffer(vector, np.float32) for text, vector in zip(texts, vectors, strict=True)}


def query_facts(clips: pl.DataFrame) -> dict[str, Any]:
    """For the card. `labels`, commonest first, is None where the model has met open-ended text."""
    counts = descriptions_of(clips).explode().drop_nulls().alias("text").value_counts()
    texts = counts.sort("count", "text", descending=[True, False])["text"]
    short = texts.filter(texts.str.len_chars() <= MAX_LABEL_CHARACTERS)
    is_closed = len(short) == len(texts) <= MAX_LABELS and not clips["captions"].list.len().sum()
    return {"labels": texts.to_list() if is_closed else None, "example_query": short.first()}


def warn_of_unknown_queries(queries: Sequence[str], labels: Sequence[str], encoder: TextEncoder) -> None:
    """A query that shares a word with a label passes.

    An encoder puts "cat" as near to "dog" as many a synonym, so a near query is told its nearest label.
    """
    words = {word for label in labels for word in _word_stems(label)}
    exact = {without_accents(label).casefold() for label in labels}
    for query in queries:
        if without_accents(query).strip().casefold() in exact or not words.isdisjoint(_word_stems(query)):
            continue
        vectors = np.stack(
            [*embeddings_of(labels, encoder).values(), *embeddings_of([query], encoder).values()]
        )
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        similarities = vectors[:-1] @ vectors[-1]
        nearest = [repr(labels[row]) for row in np.argsort(-similarities)[:MAX_LABELS_SHOWN]]
        if similarities.max() >= NEAR_SIMILARITY:
            log.info(f"Of the model's training labels, {query!r} is nearest to {nearest[0]}.")
        else:
            more = f", and {len(labels) - len(nearest):,} more" if len(labels) > len(nearest) else ""
            log.warning(
                f"{query!r} is unlike the model's training labels, so the result may be any sound. "
                f"It knows {', '.join(nearest)}{more}."
            )


def _word_stems(text: str) -> set[str]:
    return {stem(word) for word in words_of(text) if is_telling(word)}
