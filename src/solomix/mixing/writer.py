"""Write a mixer's mixtures to a folder, with a table that describes them."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from solomix.audio.encode import write_wav
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.engine.choose import Engine
from solomix.engine.local import MAX_BATCHES, in_batches
from solomix.errors import SolomixError
from solomix.io.atomic import draft_beside, published_together, remove_drafts
from solomix.io.folders import full_path
from solomix.io.locations import full_location
from solomix.messages import counted
from solomix.mixing.mixer import Mixer
from solomix.mixing.render import render
from solomix.tables.resumable import ResumableTable

# Columns of the clip table that each mixture repeats for its stems, so that a set stands on its own.
PROVENANCE = {
    "clip_id": "clip_ids",
    "label": "labels",
    "recording": "recordings",
    "licence": "licences",
    "credit": "credits",
}
MIXTURES_PER_BATCH = 64
TEXTS = pl.List(pl.String)
MIXTURE_SCHEMA = pl.Schema(
    {
        "index": pl.Int64(),
        "mixture": pl.String(),
        "stems": TEXTS,
        "level_db": pl.List(pl.Float64),
        "captions": TEXTS,
        "distances": TEXTS,
        "activity_s": pl.List(pl.List(pl.List(pl.Float64))),
        "query": pl.String(),
        "query_is_absent": pl.Boolean(),
        "gains": pl.List(pl.Float64),
        "recipe": pl.String(),
    }
    | dict.fromkeys(PROVENANCE.values(), TEXTS)
)


@dataclass(frozen=True, repr=False)
class MixtureSet:
    folder: Path
    table: pl.DataFrame
    settings: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "MixtureSet":
        path = full_path(folder) / MIXTURES_FILE
        return cls(path.parent, MIXTURES.read(path), MIXTURES.settings(path))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"MixtureSet({str(self.folder)!r}, {counted(self.table.height, 'mixture')})"


def write_mixtures(mixer: Mixer, out: Path, engine: Engine) -> MixtureSet:
    """Write those of the mixer's mixtures that `out` lacks. The caller holds the folder's lock."""
    store, settings = ResumableTable(out / MIXTURES_FILE, MIXTURES, MIXTURE_SCHEMA), _settings(mixer)
    if store.path.exists():
        _check_same(store.read(), MIXTURES.settings(store.path), settings, mixer, out)
    elif (out / "audio").exists():
        raise SolomixError(f"{out / 'audio'} exists and is not from this command. Choose another --out.")
    else:  # from now on the folder is known as ours, and says how it is being made
        store.replace(pl.DataFrame(schema=MIXTURE_SCHEMA), settings)

    remove_drafts(out)
    files = store.read().select("index", pl.concat_list("mixture", "stems")).iter_rows()
    done = {index for index, names in files if all(_is_written(f"{out}/{name}") for name in names)}
    pending = [index for index in range(len(mixer)) if index not in done]
    work = partial(_write_batch, mixer=mixer, out=out, provenance=mixer.clips.select(*PROVENANCE).rows())
    batches = in_batches(pending, max(MIXTURES_PER_BATCH, len(pending) // MAX_BATCHES))
    (mark := draft_beside(store.path)).touch()  # a node's own folder of the same name would not have it
    try:
        check_node = partial(_check_shared, mark=mark, bank=mixer.bank.folder)
        name_of = partial(_named, mixer=mixer)
        store.extend(
            engine.map(work, batches, "Mixing", check_node=check_node, name_of=name_of, threads=True)
        )
    finally:
        mark.unlink()
    remove_drafts(out)  # those of a worker that was killed
    table = store.read().unique("index", keep="last").sort("index")
    store.replace(table, settings)
    return MixtureSet(out, table, settings)


def _is_written(path: str) -> bool:
    """A power cut could leave a file of an earlier release empty, since it did not flush them."""
    return os.path.exists(path) and os.path.getsize(path) > 0


def _named(index: int, mixer: Mixer) -> str:
    return f"A clip of mixture {index} ({', '.join(stem.clip_id for stem in mixer.recipe(index).stems)})"


def _check_shared(_: Sequence[int], mark: Path, bank: Path) -> None:
    if not mark.exists():
        raise SolomixError(f"{mark.parent} is not shared with it. Put --out on a disk that all nodes mount.")
    if not bank.exists():
        raise SolomixError(
            f"The decoded clips in {bank} are not shared with it. "
            "Set SOLOMIX_CACHE to a folder on a disk that every node mounts."
        )


def _settings(mixer: Mixer) -> dict[str, Any]:
    bank = mixer.bank
    clips = repr([bank.clip_ids, bank.num_blocks, bank.lead_samples, bank.scales])
    settings = mixer.options.model_dump() | {
        "sources": [full_location(source) for source in mixer.sources],
        "background": [full_location(source) for source in mixer.background],
        "split": mixer.split,
        "judge": mixer.judge_name,
        "clips": hashlib.sha256(clips.encode()).hexdigest()[:16],
    }
    return json.loads(json.dumps(settings))


def _check_same(
    done: pl.DataFrame, old: dict[str, Any], new: dict[str, Any], mixer: Mixer, out: Path
) -> None:
    """A set is only ever extended, never blended with another or cut short."""
    changed = [name for name in new if name not in ("sources", "background") and new[name] != old.get(name)]
    # After a kill, rows may be repeated or have gaps, so their number says nothing.
    if not changed and (count := max(done["index"], default=-1) + 1) > len(mixer):
        raise SolomixError(f"{out} already holds {count:,} mixtures. Raise --count, or choose another --out.")
    if not changed and any(
        mixer.recipe(index).to_json() != recipe
        for index, recipe in done.select("index", "recipe").iter_rows()
    ):
        changed = ["labels or judge's answers"]
    if changed:
        raise SolomixError(
            f"{out} holds mixtures made with other settings ({', '.join(changed)}). "
            "Choose another --out, or delete it."
        )


@published_together()
def _write_batch(
    indexes: Sequence[int], mixer: Mixer, out: Path, provenance: list[tuple[Any, ...]]
) -> pl.DataFrame:
    rows = []
    for index in indexes:
        made = render(recipe := mixer.recipe(index), mixer.bank)
        name = f"audio/{index // 1000:03d}/{index:06d}"
        files = [f"{name}.wav", *(f"{name}-stem{number}.wav" for number in range(len(made.stems)))]
        for file, audio in zip(files, (made.mixture, *made.stems), strict=True):
            write_wav(out / file, audio, recipe.rate_hz)
        origins = zip(*(provenance[mixer.bank.rows[stem.clip_id]] for stem in recipe.stems), strict=True)
        rows.append(
            {
                "index": index,
                "mixture": files[0],
                "stems": files[1:],
                "level_db": made.level_db,
                "captions": made.captions,
                "distances": [stem.distance for stem in recipe.stems],
                "activity_s": [times.tolist() for times in made.activity_s],
                "query": recipe.query,
                "query_is_absent": recipe.query_is_absent,
                "gains": list(made.gains),
                "recipe": recipe.to_json(),
            }
            | dict(zip(PROVENANCE.values(), map(list, origins), strict=True))
        )
    return pl.from_dicts(rows, MIXTURE_SCHEMA)
