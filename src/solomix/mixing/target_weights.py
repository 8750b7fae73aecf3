"""How often each clip is the target, where a run's multi-source clips are kept.

Dropping those clips shrinks a corpus, and can empty a class that the detector misjudges. So they stay as
interference, and within each class the turns as target go mostly to the clips that are likeliest to be solo.
"""

import polars as pl

from solomix.corpus.table import P_SOLO

FLOOR = 0.05
PRIOR_CLIPS = 2  # a class with about this few clips says little of how the detector treats its sound


def target_weights(clips: pl.DataFrame) -> list[float] | None:
    """About 1 on average in each class, and exactly 1 for a clip of no run. None if no clip is from a run."""
    if clips.schema.get(P_SOLO) != pl.Float64:
        return None
    # Clips over the threshold count alike. Ranking them too would waste most of a clean corpus.
    chance = FLOOR + (1 - FLOOR) * (2 * pl.col(P_SOLO)).clip(0, 1) ** 2
    typical = (chance.sum().over("label") + PRIOR_CLIPS * chance.mean()) / (
        chance.count().over("label") + PRIOR_CLIPS
    )
    return clips.select((chance / typical).round(3).fill_null(1.0)).to_series().to_list()
