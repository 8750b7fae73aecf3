"""Write a mixer's mixtures to a folder, with a table that describes them."""

import hashlib
import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.encode import write_wav
from solomix.audio.space.position import Position
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.engine.choose import Engine
from solomix.engine.local import MAX_BATCHES, in_batches
from solomix.errors import SolomixError
from solomix.io.atomic import draft_beside, published_together, remove_drafts
from solomix.io.locations import full_location
from solomix.mixing.mixer import Mixer
from solomix.mixing.mixture import STEM_FILES
from solomix.mixing.recipe import Recipe
from solomix.mixing.scenes.spec import Scene
from solomix.mixing.sets import POSITION_COLUMNS, PROVENANCE, MixtureSet, mixture_schema, upgraded
from solomix.tables.resumable import ResumableTable

MIXTURES_PER_BATCH = 64
WAV_HEADER_BYTES = 58  # of a float file, as SciPy writes it


def write_mixtures(mixer: Mixer, out: Path, engine: Engine) -> MixtureSet:
    """Write those of the mixer's mixtures that `out` lacks. The caller holds the folder's lock."""
    has_positions = mixer.stage.has_positions or mixer.layout.num_channels > 1
    schema = mixture_schema(has_positions, mixer.options.targets)
    store, settings = ResumableTable(out / MIXTURES_FILE, MIXTURES, schema), _settings(mixer)
    if store.path.exists():
        _check_settings(MIXTURES.settings(store.path), settings, out)
    elif (out / "audio").exists():
        raise SolomixError(f"{out / 'audio'} exists and is not from this command. Choose another --out.")
    else:  # from now on the folder is known as ours, and says how it is being made
        store.replace(pl.DataFrame(schema=schema), settings)

    done = _finished(store.read(), mixer, out)
    remove_drafts(out)
    # Ranges stand for the mixtures after the last that is done, so a huge count needs no memory.
    rest = range(max(done, default=-1) + 1, len(mixer))
    size = max(MIXTURES_PER_BATCH, len(rest) // MAX_BATCHES)
    batches = in_batches([index for index in range(rest.start) if index not in done], MIXTURES_PER_BATCH)
    batches += in_batches(rest, size)
    provenance = dict(zip(mixer.clips["clip_id"], mixer.clips.select(*PROVENANCE).rows(), strict=True))
    provenance |= {clip["clip_id"]: tuple(map(clip.get, PROVENANCE)) for clip in mixer.corpus.out_of_band}
    work = partial(_write_batch, mixer=mixer, out=out, provenance=provenance, schema=schema)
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
    table = upgraded(store.read().unique("index", keep="last").sort("index"), settings)
    store.replace(table, settings)
    return MixtureSet(out, table, settings)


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
    bank, scene = mixer.bank, mixer.options.model_dump()
    clips = repr([bank.clip_ids, bank.num_blocks, bank.lead_samples, bank.scales])
    splits = mixer.clips["split"].drop_nulls().unique()
    settings = {key: value for key, value in scene.items() if key not in ("name", "background")} | {
        "scene": mixer.options.name,
        "scene_background": scene["background"],
        "layout": mixer.layout.name,
        "num_channels": mixer.layout.num_channels,
        "sources": [full_location(source) for source in mixer.sources],
        "background": [full_location(source) for source in mixer.background],
        "split": mixer.split,
        "clips_split": splits[0] if len(splits) == 1 else None,
        "judge": mixer.judge_name,
        "clips": hashlib.sha256(clips.encode()).hexdigest()[:16],
    }
    return json.loads(json.dumps(settings))


def _check_settings(old: dict[str, Any], new: dict[str, Any], out: Path) -> None:
    """A set is only ever extended, never blended with another."""
    old = json.loads(Scene.of().model_dump_json()) | {"layout": "mono", "num_channels": 1} | old
    # Sources may move, and a scene may be renamed. The recipes show whether they give the same mixtures.
    free = ("sources", "background", "scene", "channels", "clips_split")
    if changed := [name for name in new if name not in free and new[name] != old.get(name)]:
        raise _other_settings(out, ", ".join(changed))


def _finished(rows: pl.DataFrame, mixer: Mixer, out: Path) -> set[int]:
    """The mixtures whose files are all whole. Refuses rows that this mixer would not make."""
    # After a kill, rows may be repeated or have gaps, so their number says nothing.
    if (count := max(rows["index"], default=-1) + 1) > len(mixer):
        raise SolomixError(f"{out} already holds {count:,} mixtures. Raise --count, or choose another --out.")
    files = pl.concat_list("mixture", *(column for column in STEM_FILES if column in rows.columns))
    done = set()
    for index, stored, names in rows.select("index", "recipe", files).iter_rows():
        recipe = mixer.recipe(index)
        if not _is_same(recipe, stored):
            raise _other_settings(out, "clips, labels, sampler or judge's answers")
        whole_bytes = WAV_HEADER_BYTES + 4 * recipe.layout.num_channels * recipe.num_samples
        if all(_size_bytes(f"{out}/{name}") >= whole_bytes for name in names):
            done.add(index)
    return done


def _is_same(recipe: Recipe, stored: str) -> bool:
    text = recipe.to_json()
    return text == stored or _holds(json.loads(text), json.loads(stored))


def _holds(new: Any, old: Any) -> bool:
    """Whether `new` says all that `old` does, which may lack the keys of a later version."""
    if isinstance(new, dict) and isinstance(old, dict):
        # The fingerprint of a file changes when it is uploaded. The set's own `clips` covers the audio.
        is_remote = "|r" in f"{new.get('fingerprint')}{old.get('fingerprint')}"
        skipped = ("version", "fingerprint") if is_remote else ("version",)
        return all(_holds(new.get(key), value) for key, value in old.items() if key not in skipped)
    if isinstance(new, list) and isinstance(old, list):
        return len(new) == len(old) and all(map(_holds, new, old))
    return new == old


def _other_settings(out: Path, changed: str) -> SolomixError:
    return SolomixError(
        f"{out} holds mixtures made with other settings ({changed}). Choose another --out, or delete it."
    )


def _size_bytes(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _write_batch(
    indexes: Sequence[int], mixer: Mixer, out: Path, provenance: dict[str, tuple[Any, ...]], schema: pl.Schema
) -> pl.DataFrame:
    parts = []
    for some in in_batches(indexes, MIXTURES_PER_BATCH):
        with published_together():
            parts.append(pl.from_dicts([_write(index, mixer, out, provenance) for index in some], schema))
    return pl.concat(parts)


def _write(index: int, mixer: Mixer, out: Path, provenance: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
    """Returns the mixture's row, with columns that a set may leave out."""
    made = mixer[index]
    recipe, files = made.recipe, made.files(f"audio/{index // 1000:03d}/{index:06d}")
    for each in files.values():
        for name, audio in each.items():
            write_wav(out / name, audio, recipe.rate_hz)
    origins = zip(*(provenance[stem.clip_id] for stem in recipe.stems), strict=True)
    positions = zip(*(at or [None] * len(Position._fields) for at in made.positions), strict=True)
    return {
        **{column: list(names) for column, names in files.items()},
        **dict(zip(PROVENANCE.values(), map(list, origins), strict=True)),
        **dict(zip(POSITION_COLUMNS, map(list, positions), strict=True)),
        "index": index,
        "mixture": next(iter(files["mixture"])),
        "level_db": [float(level_db) for level_db in made.level_db],
        "captions": made.captions,
        "distances": [stem.distance for stem in recipe.stems],
        "activity_s": list(map(np.ndarray.tolist, made.activity_s)),
        "query": recipe.query,
        "query_is_absent": recipe.query_is_absent,
        "gains": list(made.gains),
        "recipe": recipe.to_json(),
        "events": [event._asdict() for event in made.events],
        "duration_s": made.duration_s,
        "onset_s": [stem.onset_sample / recipe.rate_hz for stem in recipe.stems],
    }
