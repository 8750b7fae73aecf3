"""The audit's part of a run's report: for each flag, how many clips have it, and examples to play."""

from pathlib import Path
from typing import Any

import polars as pl

from solomix.audio.decode import DecodeError
from solomix.corpus.flags import FLAGS
from solomix.pages.players import Player, read_to_play

EXAMPLES_PER_FLAG = 4
EXAMPLE_S = 10.0
# For each flag, the order that puts its worst clips first.
WORST_FIRST = {
    "clipped": -pl.col("clipped_share"),
    "narrowband": pl.col("bandwidth_hz"),
    "noisy": pl.col("snr_db"),
    "dropouts": -pl.col("dropouts"),
    "truncated": pl.col("cut_off_s"),
    "wrong_label": -pl.col("label_doubt"),
}
# For each flag that is about two clips, the column that names the other.
PARTNERS = {"duplicate": "duplicate_of", "overlapping": "copy_group"}


def flag_sections(clips: pl.DataFrame) -> list[dict[str, Any]]:
    """An example is a list of sounds: the flagged clip, after the clip that it repeats if there is one."""
    sections = []
    for flag in FLAGS:
        if (flagged := clips.filter(pl.col("flags").list.contains(flag))).is_empty():
            continue
        shown = flagged.unique(PARTNERS.get(flag, "clip_id"), keep="first", maintain_order=True)
        shown = shown.sort(WORST_FIRST.get(flag, "dropped"), maintain_order=True)
        examples = []
        for clip in shown.head(EXAMPLES_PER_FLAG // (1 + (flag in PARTNERS))).iter_rows(named=True):
            others = clips.filter(clip_id=clip[PARTNERS[flag]]).to_dicts() if flag in PARTNERS else []
            reason = clip["flag_reasons"][clip["flags"].index(flag)]
            examples.append(
                [*(_sound(each, "the best of its group") for each in others), _sound(clip, reason)]
            )
        counts = {"count": flagged.height, "dropped": flagged["dropped"].sum()}
        sections.append({"flag": flag, "examples": examples} | counts)
    return sections


def _sound(clip: dict[str, Any], note: str) -> dict[str, Any]:
    start_s, sound = clip["start_s"] or 0.0, clip | {"note": note, "player": None}
    try:
        audio, rate_hz = read_to_play(clip["path"], start_s, start_s + min(EXAMPLE_S, clip["duration_s"]))
    except DecodeError as error:
        return sound | {"problem": error.reason}
    if not len(audio):
        return sound | {"problem": "has changed since it was scored"}
    return sound | {"player": Player.of(audio, rate_hz, Path(clip["path"]).name, from_s=start_s)}
