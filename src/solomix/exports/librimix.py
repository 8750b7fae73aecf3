"""LibriMix's layout: a folder for each kind of mixture and for each source, and a table for each kind."""

from collections.abc import Sequence

import polars as pl

from solomix.errors import SolomixError
from solomix.exports.format import Draft, Format, Written
from solomix.exports.items import Item
from solomix.tables.user_tables import write_user_csv


def _root(item: Item) -> str:
    mode = "min" if item.settings.get("ends_with") == "shortest" else "max"
    return f"wav{(item.rate_hz or 0) / 1000:g}k/{mode}"


def _file(item: Item, folder: str) -> str:
    return f"{_root(item)}/{item.split}/{folder}/{item.key}.wav"


def _sources(item: Item) -> list[int]:
    return list(range(len(item.sounds) - item.has_background))


def _files(item: Item, _: int) -> list[str]:
    sources = [f"s{index + 1}" for index in _sources(item)]
    folders = ["mix_both", *sources, "noise"] if item.has_background else ["mix_clean", *sources]
    return [_file(item, folder) for folder in folders]


def _submixes(item: Item) -> dict[str, list[int]]:
    if not item.has_background:
        return {}
    return {_file(item, "mix_clean"): _sources(item), _file(item, "mix_single"): [0, len(item.sounds) - 1]}


def _check(items: Sequence[Item]) -> None:
    if len({(len(item.sounds), item.has_background) for item in items}) > 1:
        raise SolomixError(
            "LibriMix's mixtures all have the same number of sources, and all or none have a background. "
            "These differ. Mix again with one number for --num-sources, or choose another --format."
        )


def _finish(draft: Draft) -> None:
    tables: dict[str, list[dict[str, object]]] = {}
    for split, written in draft.splits.items():
        for each in written:
            for kind, paths in _paths_by_kind(each).items():
                # Absolute, as in LibriMix, because its loaders open them as they stand.
                row = {
                    "mixture_ID": each.item.key,
                    **{name: str(draft.out / path) for name, path in paths.items()},
                }
                name = f"{_root(each.item)}/metadata/{split}/mixture_{split}_{kind}.csv"
                tables.setdefault(name, []).append(row | {"length": each.num_samples})
    for name, rows in tables.items():
        write_user_csv(draft.folder / name, pl.from_dicts(rows))


def _paths_by_kind(written: Written) -> dict[str, dict[str, str]]:
    item, stems = written.item, written.files[1:]
    sources = {f"source_{index + 1}_path": stems[index] for index in _sources(item)}
    kinds = {"mix_clean": sources}
    if item.has_background:
        noise = {"noise_path": stems[-1]}
        kinds |= {"mix_both": sources | noise, "mix_single": {"source_1_path": stems[0]} | noise}
    return {kind: {"mixture_path": _file(item, kind)} | paths for kind, paths in kinds.items()}


LIBRIMIX = Format(
    _finish,
    _files,
    split_names=("train", "dev", "test"),
    is_16_bit=True,
    takes_clips=False,
    submixes=_submixes,
    check=_check,
)
