"""Find clips that hold the same sound, whole or in part, from their signatures.

Sorting brings landmarks with nearly equal bits together, which names a few pairs of clips in n log n time.
A pair is then confirmed if enough of its landmarks agree at one offset.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from solomix.corpus.signatures import BAND_COUNT, LANDMARK, PLACES_PER_TICK, SOUND_BANDS, TICK_S

PAIR_SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        "other_row": pl.Int64,
        "offset_s": pl.Float64,  # the time in `row` at which `other_row` starts; negative if it starts before
        "share": pl.Float64,  # how much of the sound of `row` is also in `other_row`, from 0 to 1
        "other_share": pl.Float64,
    }
)
ROWS_AT_ONCE = 10_000
SORT_ROTATIONS = range(0, 64, 8)  # a neighbour in a sort shares the leading bits, so each byte leads once
MAX_CANDIDATE_BITS = 12  # unrelated landmarks differ in 32 bits, give or take 4
MAX_MATCH_BITS = 16  # a match scores a point for each bit fewer
MAX_DRIFT_TICKS = 2
MAX_SUPPORT_BITS = 22
MIN_SCORE, MIN_MATCHES, MIN_UNSUPPORTED_MATCHES = 16, 2, 7
MIN_SCORE_PER_ROOT = 3.0  # times the square root of the number of landmarks in the overlap
SEARCH_LANDMARKS = 150  # on each side of a candidate, in which the best offset is sought
MATCH_REACH_TICKS = round(1 / TICK_S)  # sound within a second of a match counts as shared
MIN_SINGLE_VOTES = 1_000
MAX_TRIES = 16  # for one clip, among pairs that would not join two groups


class _Landmarks(NamedTuple):
    ticks: np.ndarray
    bands: np.ndarray
    bits: np.ndarray

    @classmethod
    def of(cls, signature: bytes) -> "_Landmarks":
        records = np.frombuffer(signature, LANDMARK)
        return cls(*np.divmod(records["place"].astype(np.int64), PLACES_PER_TICK), records["bits"].copy())

    def around(self, tick: int) -> "_Landmarks":
        at = self.ticks.searchsorted(tick)
        return _Landmarks(*(each[max(0, at - SEARCH_LANDMARKS) : at + SEARCH_LANDMARKS] for each in self))


def find_copies(signatures: pl.Series | Sequence[bytes | None]) -> pl.DataFrame:
    """The pairs of rows that share a sound, as PAIR_SCHEMA. `row` is the one with no fewer landmarks.

    Of many copies of one sound, enough pairs are listed to link them all, and not every pair.
    """
    signatures = pl.Series(signatures, dtype=pl.Binary).fill_null(b"")
    if signatures.is_empty():
        return PAIR_SCHEMA.to_frame()
    parents, tries, pairs = list(range(len(signatures))), Counter[int](), []

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for row, other_row, tick, other_tick in _candidates(signatures).iter_rows():
        is_linked = root(row) == root(other_row)
        if tries[other_row] >= (MAX_TRIES // 4 if is_linked else MAX_TRIES):
            continue
        overlap = _overlap(
            _Landmarks.of(signatures[row]), _Landmarks.of(signatures[other_row]), tick, other_tick
        )
        tries[other_row] += is_linked or overlap is None
        if overlap:
            pairs.append((row, other_row, *overlap))
            parents[root(other_row)] = root(row)
    return pl.DataFrame(pairs, PAIR_SCHEMA, orient="row").sort("row", "other_row")


def linked_groups(count: int, pairs: pl.DataFrame) -> np.ndarray:
    """A group number for each of `count` rows, shared by those that `row` and `other_row` link."""
    from scipy.sparse import coo_array, csgraph

    ends = pairs["row"].to_numpy(), pairs["other_row"].to_numpy()
    links = coo_array((np.ones(pairs.height, bool), ends), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _candidates(signatures: pl.Series) -> pl.DataFrame:
    """Pairs of rows, the likeliest first, each with the time in both of their most alike landmarks."""
    counts = signatures.bin.size().to_numpy() // LANDMARK.itemsize
    found = [_band_candidates(signatures, counts, band) for band in range(BAND_COUNT)]
    best = pl.col("tick", "other_tick", "distance").get(pl.col("distance").arg_min())
    pairs = pl.concat(found).group_by("row", "other_row").agg(best, pl.col("votes").sum())
    pairs = pairs.sort(-pl.col("votes"), "distance", "row", "other_row")
    # One alike landmark is often chance, and more often in a larger corpus, so only the best such are tried.
    count = (pairs["votes"] > 1).sum() + max(MIN_SINGLE_VOTES, len(signatures) // 50)
    return pairs.head(int(count)).select("row", "other_row", "tick", "other_tick")


def _band_candidates(signatures: pl.Series, counts: np.ndarray, band: int) -> pl.DataFrame:
    rows, ticks, bits = _sorted_band(signatures, counts, band)
    one, other = _near_landmarks(bits)
    extra = counts[rows[one]].astype(int) - counts[rows[other]]
    is_first = (extra > 0) | (extra == 0) & (rows[one] < rows[other])
    one, other = np.where(is_first, one, other), np.where(is_first, other, one)
    hits = pl.DataFrame(
        {"row": rows[one], "other_row": rows[other], "tick": ticks[one], "other_tick": ticks[other]}
    )
    hits = hits.with_columns(distance=np.bitwise_count(bits[one] ^ bits[other]))
    pairs = hits.filter(pl.col("row") != pl.col("other_row")).group_by("row", "other_row")
    return pairs.agg(pl.all().get(pl.col("distance").arg_min()), votes=pl.len().cast(pl.Int32))


def _sorted_band(signatures: pl.Series, counts: np.ndarray, band: int) -> list[np.ndarray]:
    """The row, tick and bits of every landmark in one band, in order of their bits."""
    parts = []
    for start in range(0, len(signatures), ROWS_AT_ONCE):
        records = np.frombuffer(b"".join(signatures.slice(start, ROWS_AT_ONCE)), LANDMARK)
        own_counts = counts[start : start + ROWS_AT_ONCE]
        rows = np.arange(start, start + len(own_counts), dtype=np.int32).repeat(own_counts)
        at = np.flatnonzero(records["place"] & (PLACES_PER_TICK - 1) == band)
        parts.append((rows[at], records["place"][at] // PLACES_PER_TICK, records["bits"][at]))
    rows, ticks, bits = map(np.concat, zip(*parts, strict=True))
    order = np.argsort(bits)
    return [rows[order], ticks[order], bits[order]]


def _near_landmarks(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the sorted `bits` of pairs that are nearly equal. Each pair is given once."""
    repeats = np.flatnonzero(bits[1:] == bits[:-1])
    distinct, near = np.delete(bits, repeats), []
    for rotation in SORT_ROTATIONS:
        keys = _rotated(distinct, rotation)
        keys.sort()
        at = np.flatnonzero(np.bitwise_count(keys[1:] ^ keys[:-1]) <= MAX_CANDIDATE_BITS)
        near.append(np.sort(_rotated(np.stack([keys[at], keys[at + 1]]), -rotation), axis=0))
    lower, higher = np.concat(near, axis=1)
    pairs = pl.DataFrame({"lower": lower, "higher": higher}).unique().sort(pl.all())
    one, other = (bits.searchsorted(column.to_numpy()) for column in pairs)
    return np.concat([repeats, one]), np.concat([repeats + 1, other])


def _rotated(bits: np.ndarray, count: int) -> np.ndarray:
    return bits << np.uint64(count % 64) | bits >> np.uint64(-count % 64)


def _overlap(one: _Landmarks, other: _Landmarks, tick: int, other_tick: int) -> tuple[float, ...] | None:
    """The offset in seconds and the two shares, if the clips hold the same sound near these ticks."""
    offset = _best_offset(one.around(tick), other.around(other_tick))
    other = other._replace(ticks=other.ticks + offset)
    # Landmarks of one band lie far apart, so each has one possible partner.
    keys, wanted = (one.bands << 32) + one.ticks, (other.bands << 32) + other.ticks
    order = keys.argsort()
    partners = order[keys[order].searchsorted(wanted - MAX_DRIFT_TICKS).clip(max=len(keys) - 1)]
    scores = MAX_MATCH_BITS - np.bitwise_count(one.bits[partners] ^ other.bits).astype(int)
    is_aligned = np.abs(keys[partners] - wanted) <= MAX_DRIFT_TICKS
    is_match = is_aligned & (scores > 0)
    # Beeps of different pitch can match in the bands that come from the waveform's sign. So a few matches
    # count only if a band of the sound itself also roughly agrees.
    has_support = (
        is_aligned & (other.bands < SOUND_BANDS) & (scores >= MAX_MATCH_BITS - MAX_SUPPORT_BITS)
    ).any()

    start = max(one.ticks[0], other.ticks[0]) - MAX_DRIFT_TICKS
    end = min(one.ticks[-1], other.ticks[-1]) + MAX_DRIFT_TICKS
    inside = [each.ticks[(each.ticks >= start) & (each.ticks <= end)] for each in (one, other)]
    needed = max(MIN_SCORE, MIN_SCORE_PER_ROOT * min(map(len, inside)) ** 0.5)
    if scores[is_match].sum() < needed or is_match.sum() < (
        MIN_MATCHES if has_support else MIN_UNSUPPORTED_MATCHES
    ):
        return None
    matches = other.ticks[is_match]
    shared = [
        np.count_nonzero(
            matches.searchsorted(ticks - MATCH_REACH_TICKS) < matches.searchsorted(ticks + MATCH_REACH_TICKS)
        )
        for ticks in inside
    ]
    return offset * TICK_S, shared[0] / len(one.ticks), shared[1] / len(other.ticks)


def _best_offset(one: _Landmarks, other: _Landmarks) -> int:
    """The offset in ticks with the highest score. A looped sound also matches at others, over less of it."""
    distances = np.bitwise_count(one.bits[:, None] ^ other.bits)
    at, other_at = np.nonzero((distances < MAX_MATCH_BITS) & (one.bands[:, None] == other.bands))
    offsets = one.ticks[at] - other.ticks[other_at]
    scores = np.bincount(offsets - offsets.min(), MAX_MATCH_BITS - distances[at, other_at])
    return int(np.convolve(scores, [1, 2, 1])[1:-1].argmax() + offsets.min())
