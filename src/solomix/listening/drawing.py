"""Draw the items of a listening test: recordings of several sounds, each with one of them as its target."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from solomix.corpus import ontology
from solomix.corpus.outputs import new_table_file
from solomix.corpus.readers.files import real_paths
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.corpus.splits import TEST_SPLITS, split_role
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.io.locations import Url, locate
from solomix.judges.by_words import SCATTERED, profile_by_words
from solomix.judges.sound_table import SETTING_MASKS
from solomix.listening.items import Item, items_table, write_items
from solomix.messages import counted, log
from solomix.mixing.sets import MixtureSet

# "and" parts two sounds only before a new subject: "a machine whines and squeals" is one.
SUBJECT = f"an?|the|some|someone|somebody|another|wind|water|rain|thunder|music|traffic|{SCATTERED.pattern}"
NEW_SOUND = re.compile(
    r"(?:;|,? (?:and )?(?:as well as|as|while|whilst|followed by)) "
    rf"|(?:,|,? (?:and then|and|then|before|after)) (?=(?:{SUBJECT})\b)",
    re.IGNORECASE,
)
LEAD_IN = re.compile(r"^(?:as|while|whilst|before|after|first|then) ", re.IGNORECASE)
NO_SUBJECT = re.compile(r"(?:it|its|they|he|she|if|though|in|on|at|\w+ing)\b", re.IGNORECASE)
SETTINGS_BY_BENCHMARK = {
    "Indoor+City": ("home", "office", "venue", "street", "transit", "worksite"),
    "Outdoor+Wild": ("nature", "farm", "shore"),
    "Music": ("stage",),
}

Row = dict[str, Any]


def draw_items(
    sources: Sources,
    out: str | Path | None = None,
    *,
    count: int = 100,
    seed: int = 0,
    split: str | None = None,
    by_setting: bool = False,
) -> pl.DataFrame:
    """Draw `count` items for each benchmark from captioned corpora or mixture sets, and write the CSV `out`.

    A benchmark is a source, or a value of its `benchmark` column. With `by_setting`, it is Indoor+City,
    Outdoor+Wild or Music. A corpus gives only its test split, or else its other held-out ones, unless `split`
    names one.
    """
    if count < 1:
        raise SolomixError(f"The count must be 1 or more, not {count}.")
    out = None if out is None else new_table_file(out, [".csv"])
    rng, sources = random.Random(seed), as_sources(sources)
    drawn = list(chain.from_iterable(_candidates(source, split, rng, by_setting) for source in sources))
    if not drawn:
        raise SolomixError(
            f"No item could be drawn from {', '.join(map(str, sources))}. A clip needs a caption that names "
            "two sounds, or two labels; a mixture needs a query. Add those, or write the items yourself, "
            "with the columns audio, caption, target and benchmark."
        )
    rng.shuffle(drawn)  # several sources may feed one benchmark
    table = items_table(first_of_each(dict.fromkeys(drawn), count))
    if out is not None:
        write_items(out, table)
    return table


def _candidates(
    source: str | Path, split: str | None, rng: random.Random, by_setting: bool
) -> Iterator[Item]:
    if MIXTURES.matches((folder := locate(source)) / MIXTURES_FILE):
        if isinstance(folder, Url):
            raise SolomixError(
                f"{source} is a remote mixture set. Copy it to this machine, and give its path."
            )
        return mixture_items(MixtureSet.open(folder), rng, by_setting)
    clips = read_sources(source, split)
    held_out = [name for name in clips["split"].drop_nulls().unique() if split_role(name) == "held out"]
    kept = clips
    for names in (TEST_SPLITS, held_out):
        is_wanted = pl.col("split").is_in(pl.Series(names, dtype=pl.String).implode()).fill_null(False)
        kept = kept.filter(is_wanted | ~is_wanted.any().over("corpus"))
    if len(kept) < len(clips):
        splits = " and ".join(kept["split"].drop_nulls().unique().sort())
        log.info(f"{source}: drawing from the {splits} split. Name another with --split.")
    return clip_items(kept, rng, by_setting)


def clip_items(clips: pl.DataFrame, rng: random.Random, by_setting: bool) -> Iterator[Item]:
    """In random order, an item for each recording whose captions or labels name two sounds or more."""
    is_there = [real is not None for real in real_paths(clips["path"])]
    named = [name for name in clips.columns if name.casefold() == "benchmark"]
    rows = clips.filter(is_there).with_columns(benchmark=pl.coalesce(*named, "corpus")).to_dicts()
    rng.shuffle(rows)
    used = set()
    for clip in rows:
        if clip["recording"] in used or not (described := _described(clip, rng)):
            continue
        caption, sounds = described
        if benchmark := _setting(sounds) if by_setting else clip["benchmark"]:
            used.add(clip["recording"])
            yield Item(clip["path"], caption, rng.choice(sounds), benchmark, clip["start_s"], clip["end_s"])


def mixture_items(mixtures: MixtureSet, rng: random.Random, by_setting: bool) -> Iterator[Item]:
    """In random order, an item for each mixture that holds the sound of its query."""
    folder = mixtures.folder
    usable = mixtures.table.filter(pl.col("query").is_not_null(), ~pl.col("query_is_absent"))
    rows = usable.select("mixture", "stems", "captions", "query").rows()
    rng.shuffle(rows)
    for mixture, stems, captions, query in rows:
        sounds = [caption or "another sound" for caption in captions]
        if benchmark := _setting(sounds) if by_setting else folder.name:
            yield Item(
                str(folder / mixture), " + ".join(sounds), query, benchmark, reference=str(folder / stems[0])
            )


def first_of_each(items: Iterable[Item], count: int) -> list[Item]:
    """The first `count` items of each benchmark."""
    seen: Counter[str] = Counter()
    taken = []
    for item in items:
        seen[item.benchmark] += 1
        if seen[item.benchmark] <= count:
            taken.append(item)
    for benchmark, found in seen.items():
        if found < count:
            log.warning(
                f"{benchmark}: only {found:,} of the {counted(count, 'item')} asked for could be drawn."
            )
    return sorted(taken, key=lambda item: item.benchmark)


def sounds_in(caption: str) -> list[str]:
    """The parts of a caption that each name a sound of their own."""
    lines = NEW_SOUND.sub("\n", " ".join(caption.split())).splitlines()
    parts = (LEAD_IN.sub("", line.strip(" .,")) for line in lines)
    sounds = [part for part in parts if not NO_SUBJECT.match(part) and profile_by_words(part)]
    return [sound[0].upper() + sound[1:] for sound in sounds]


def _described(clip: Row, rng: random.Random) -> tuple[str, list[str]] | None:
    """A caption, and the two or more sounds that could be its target."""
    for caption in rng.sample(clip["captions"], len(clip["captions"])):
        if len(sounds := sounds_in(caption)) > 1:
            return caption, sounds
    # FSD50K gives a bark the labels Dog and Animal as well.
    classes = {label: ontology.find_class(label) for label in clip["labels"]}
    specific = ontology.most_specific(filter(None, classes.values()))
    sounds = [label.replace("_", " ") for label, sound in classes.items() if not sound or sound in specific]
    return (next(iter(clip["captions"]), " + ".join(sounds)), sounds) if len(sounds) > 1 else None


def _setting(sounds: list[str]) -> str | None:
    """The benchmark whose settings most of the sounds occur in, unless two are tied."""
    masks = [profile.settings for profile in map(profile_by_words, sounds) if profile]
    support = Counter(
        {
            benchmark: sum(any(mask & SETTING_MASKS[name] for name in names) for mask in masks)
            for benchmark, names in SETTINGS_BY_BENCHMARK.items()
        }
    )
    (best, most), (_, next_most) = support.most_common(2)
    return best if most > next_most else None
