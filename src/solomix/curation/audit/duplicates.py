"""Among clips that share sound, name the best and point the others at it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

import numpy as np
import polars as pl

from solomix.corpus.alike import ancestry, too_alike
from solomix.corpus.copies import find_copies, linked_groups
from solomix.curation.audit.embeddings import ROWS_AT_ONCE, as_matrix, centre_of, cosines

MAX_OWN_SHARE = 0.4  # a duplicate has at most this much sound that the kept clip lacks
MIN_EXCERPT_GAP = 0.1  # between the two clips' shared parts, for one to be an excerpt of the other
MIN_COSINE_DESPITE_LABELS = 0.9

Links = dict[int, list[tuple[int, float]]]  # by row: other rows, and the share of each that this one lacks


def duplicates(clips: pl.DataFrame, signatures: pl.Series) -> pl.DataFrame:
    """For each clip: `copy_group`, `duplicate_of`, and whether it `stands_in` for a clip that is not solo.

    `clips` has the verdicts, the measures, `fingerprint`, `embedding`, and the booleans
    `clipped` and `narrowband`.
    """
    shares = ("row", "other_row", "share", "other_share")
    pairs = pl.concat([find_copies(signatures).select(shares), _same_bytes(clips)])
    links: Links = defaultdict(list)
    is_excerpt = np.zeros(clips.height, bool)
    for row, other_row, share, other_share in pairs.filter(_are_one_sound(clips, pairs)).iter_rows():
        for one, other, own, others in (
            (row, other_row, share, other_share),
            (other_row, row, other_share, share),
        ):
            links[other].append((one, 1 - own))
            is_excerpt[one] |= own >= 1 - MAX_OWN_SHARE and own > others + MIN_EXCERPT_GAP
    ranked = _best_first(
        clips.drop("embedding").with_columns(is_excerpt=is_excerpt), {*pairs["row"], *pairs["other_row"]}
    )
    is_single, labels = (clips["verdict"] == "single").to_numpy(), clips["label"].to_list()

    def may_relay(keeper: int, between: int, other: int) -> bool:
        """A mixture shares sound with each of its sources, but they are not copies of each other."""
        is_mixture = not is_single[between] and (is_single[keeper] or is_single[other])
        return not is_mixture and _agree(labels[keeper], labels[other])

    keepers = _keepers(ranked, links, may_relay)
    # A solo clip whose sound is in a recording that is not would be lost with it, so one such clip stays.
    orphans = [row for row in ranked if is_single[row] and not is_single[keepers[row]]]
    stand_ins = [row for row, keeper in _keepers(orphans, links, may_relay).items() if row == keeper]

    groups, best_of = linked_groups(clips.height, pairs), dict[int, int]()
    best, kept = np.full((2, clips.height), np.nan)
    for row in ranked:
        best[row] = best_of.setdefault(groups[row], row)
        kept[row] = np.nan if keepers[row] == row else keepers[row]
    best_ids, kept_ids = (
        clips["clip_id"].gather(pl.Series(rows).fill_nan(None).cast(pl.Int64)) for rows in (best, kept)
    )
    stands_in = np.isin(np.arange(clips.height), stand_ins)
    return pl.DataFrame({"copy_group": best_ids, "duplicate_of": kept_ids, "stands_in": stands_in})


def _same_bytes(clips: pl.DataFrame) -> pl.DataFrame:
    """A steady tone has no landmarks, but an exact copy of it is still a copy."""
    rows = clips.select("fingerprint", other_row=pl.int_range(pl.len()))
    rows = rows.select(row=pl.col("other_row").first().over("fingerprint"), other_row="other_row")
    return rows.filter(pl.col("row") != pl.col("other_row")).with_columns(share=1.0, other_share=1.0)


def _are_one_sound(clips: pl.DataFrame, pairs: pl.DataFrame) -> np.ndarray:
    """A dog and a bell over the same rain share sound from start to end, but neither repeats the other.

    So clips whose labels disagree are copies only if the detector also finds them nearly equal.
    """
    ends = [clips.select("label", "embedding")[pairs[name]] for name in ("row", "other_row")]
    labels = zip(*(end["label"].to_list() for end in ends), strict=True)
    agree = np.array([_agree(*pair) for pair in labels], bool)
    rows = np.flatnonzero(~agree & np.all([end["embedding"].is_not_null() for end in ends], axis=0))
    if len(rows):
        sample = clips["embedding"].drop_nulls().gather_every(1 + clips.height // ROWS_AT_ONCE)
        ones, others = (as_matrix(end["embedding"][rows]) for end in ends)
        agree[rows] = cosines(ones, others, centre_of(as_matrix(sample))) >= MIN_COSINE_DESPITE_LABELS
    return agree


def _agree(label: str | None, other: str | None) -> bool:
    return not (label and other) or too_alike(ancestry(label), ancestry(other))


def _best_first(clips: pl.DataFrame, rows: Iterable[int]) -> list[int]:
    merits = (
        "clipped",
        "narrowband",
        pl.col("dropouts") > 0,
        "is_excerpt",
        pl.col("verdict") != "single",
        pl.col("label").is_null(),
        -(pl.col("bandwidth_hz").log(2) * 4).round(),  # to a quarter of an octave
        -pl.col("loudness_lufs").round(),
        pl.col("duration_s").round(1),  # the same sound without added silence
        pl.col("clip_id").str.len_chars(),  # "a.wav" before "a (copy).wav"
        "clip_id",
    )
    return clips.with_row_index("row")[list(rows)].sort(merits, nulls_last=True)["row"].to_list()


def _keepers(
    ranked: Collection[int], links: Links, may_relay: Callable[[int, int, int], bool]
) -> dict[int, int]:
    """For each row, the best one that holds most of its sound, which may be itself.

    What each link lacks is added up, so that a chain of overlapping slices does not collapse into its first.
    """
    keepers, allowed = dict[int, int](), set(ranked)
    for keeper in ranked:
        if keeper in keepers:
            continue
        keepers[keeper], reached = keeper, [(keeper, 0.0)]
        for row, lacking in reached:
            for other, more in links[row]:
                is_free = other in allowed and other not in keepers and lacking + more <= MAX_OWN_SHARE
                if is_free and (row == keeper or may_relay(keeper, row, other)):
                    keepers[other] = keeper
                    reached.append((other, lacking + more))
    return keepers
