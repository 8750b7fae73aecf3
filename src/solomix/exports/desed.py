"""DESED's layout: a folder of mixtures for each split, and tab-separated lists of events and durations."""

from collections.abc import Iterator

import polars as pl

from solomix.exports.format import Draft, Format, has_unlabelled_event
from solomix.exports.items import Item
from solomix.tables.user_tables import write_user_csv

EVENT_SCHEMA = {"filename": str, "onset": float, "offset": float, "event_label": str}


def _files(item: Item, _: int) -> list[str]:
    return [f"audio/{item.split}/{item.key}.wav"]


def _finish(draft: Draft) -> None:
    for split, written in draft.splits.items():
        events: list[tuple[object, ...]] = []
        durations = []
        for each in written:
            name = f"{each.item.key}.wav"
            # A file with no events has a row with its name alone.
            events += [(name, *event) for event in sorted(_merged(each.item))] or [(name, None, None, None)]
            durations.append((name, each.num_samples / each.rate_hz))
        for suffix, table in {
            "": pl.DataFrame(events, EVENT_SCHEMA, orient="row"),
            "_durations": pl.DataFrame(durations, ["filename", "duration"], orient="row"),
        }.items():
            write_user_csv(draft.folder / f"metadata/{split}{suffix}.tsv", table, separator="\t")


def _merged(item: Item) -> Iterator[tuple[float, float, str]]:
    """Events of one class that overlap become one, since DESED's scoring tools refuse them otherwise."""
    spans: dict[str, list[list[float]]] = {}
    for event in sorted(item.events, key=lambda event: event["onset_s"]):
        own = spans.setdefault(event["label"], [])
        if own and event["onset_s"] <= own[-1][1]:
            own[-1][1] = max(own[-1][1], event["offset_s"])
        else:
            own.append([event["onset_s"], event["offset_s"]])
    return ((onset_s, offset_s, label) for label, own in spans.items() for onset_s, offset_s in own)


DESED = Format(
    _finish,
    _files,
    has_unlabelled_event,
    ("train", "validation", "eval"),
    rate_hz=16_000,
    is_16_bit=True,
    takes_clips=False,
)
