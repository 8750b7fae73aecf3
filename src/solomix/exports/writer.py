"""Write items in a format, leaving out, with a reason, those that cannot go in."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import polars as pl

from solomix.audio.decode import DECODER_VERSION, OutOfBand
from solomix.corpus.fingerprints import file_fingerprints
from solomix.corpus.readers.records import joined
from solomix.corpus.splits import TEST_SPLITS, TRAINING_SPLITS, VALIDATION_SPLITS
from solomix.engine.local import in_batches, map_batches
from solomix.errors import SolomixError
from solomix.exports import LEFT_OUT_FILE
from solomix.exports.conversion import write_audio
from solomix.exports.format import Draft, Format, Written
from solomix.exports.items import Item, unique_name
from solomix.exports.licences import licence_name
from solomix.exports.provenance import write_attribution, write_folder_manifest
from solomix.exports.published import published
from solomix.messages import log, noun
from solomix.tables.resumable import resumable_folder
from solomix.tables.user_tables import write_user_csv

MOST_FOR_THREADS = 2_000  # processes scale further, but take a second to start
ITEMS_PER_BATCH = 32
UNREADABLE, TOO_HIGH = "unreadable audio", "the sound is too high for the rate"


class Export(NamedTuple):
    folder: Path
    counts: dict[str, int]  # by split
    left_out: dict[str, int]  # by reason
    kinds: dict[str, int]  # by "clip", "segment" or "mixture"

    def __fspath__(self) -> str:
        return str(self.folder)


class LeftOut(NamedTuple):
    key: str
    clip_id: str | None
    reason: str
    detail: str | None


def write_export(
    items: Sequence[Item], layout: Format, out: Path, licences: Collection[str] | None, workers: int | None
) -> Export:
    """Make the folder `out`, whole or not at all. The audio of an interrupted attempt is used again."""
    names = _split_names({item.split for item in items}, layout)
    numbers: dict[str, count[int]] = defaultdict(count)
    jobs, left_out = [], []
    examples: dict[str, str] = {}  # by reason. Unlike the export's own list, they give whole paths
    for item in items:
        if reason := _licence_objection(item, licences) or layout.objection(item):
            left_out.append(_left_out(item, reason, joined(sound.licence for sound in item.sounds)))
        else:
            item = item._replace(split=names[item.split], rate_hz=layout.rate_hz or item.rate_hz)
            jobs.append((item, layout.files(item, next(numbers[item.split]))))
    layout.check([item for item, _ in jobs])

    with resumable_folder(out, _plan(jobs, layout)) as folder:
        splits: dict[str, list[Written]] = {}
        work = partial(write_audio, folder=folder, layout=layout)
        is_short = len(jobs) <= MOST_FOR_THREADS
        batches = map_batches(work, in_batches(jobs, ITEMS_PER_BATCH), "Exporting", workers, threads=is_short)
        for result in chain.from_iterable(batches):
            if isinstance(result, Written):
                splits.setdefault(result.item.split, []).append(result)
            else:
                item, error = result
                reason = TOO_HIGH if isinstance(error, OutOfBand) else UNREADABLE
                left_out.append(_left_out(item, reason, f"{published(error.args[0])}: {error.reason}"))
                examples.setdefault(reason, f", such as {error}")
        if not splits:
            reasons = _summary(left_out, examples)
            raise SolomixError(f"Nothing can be exported. Check the source, --licence and --format.{reasons}")
        layout.finish(Draft(folder, out, splits, workers))
        written = list(chain.from_iterable(splits.values()))
        write_attribution(folder, written)
        if layout.has_loose_files:
            write_folder_manifest(folder, written)
        if left_out:
            schema = dict.fromkeys(LeftOut._fields, pl.String)
            write_user_csv(folder / LEFT_OUT_FILE, pl.DataFrame(left_out, schema, orient="row"))

    if left_out:
        log.warning(
            f"{len(left_out):,} of {len(items):,} {noun(len(left_out), 'is', 'are')} left out, and listed "
            f"in {out / LEFT_OUT_FILE}:{_summary(left_out, examples)}"
        )
    if unknown := sum(not all(licence_name(sound.licence) for sound in each.item.sounds) for each in written):
        log.warning(
            f"{unknown:,} of those exported {noun(unknown, 'has', 'have')} no known licence. "
            "Check before you share them."
        )
    counts = {split: len(members) for split, members in splits.items()}
    kinds = dict(sorted(Counter(each.item.kind for each in written).items()))
    return Export(out, counts, dict(Counter(each.reason for each in left_out)), kinds)


def _plan(jobs: Sequence[tuple[Item, list[str]]], layout: Format) -> str:
    """A digest of all that decides which files are written, and their samples."""
    digest = hashlib.sha256(f"{layout.finish.__module__} {layout.rate_hz} {DECODER_VERSION}".encode())
    fingerprints = iter(file_fingerprints([sound.path for item, _ in jobs for sound in item.sounds]))
    for item, files in jobs:
        stretches = [(next(fingerprints), sound.start_s, sound.end_s) for sound in item.sounds]
        digest.update(repr((item.split, files, stretches)).encode())
    return digest.hexdigest()[:16]


def _licence_objection(item: Item, allowed: Collection[str] | None) -> str | None:
    for sound in item.sounds:
        if allowed is not None and (name := licence_name(sound.licence)) not in allowed:
            return f"the licence is {name or 'missing or unknown'}"
    return None


def _left_out(item: Item, reason: str, detail: str | None) -> LeftOut:
    return LeftOut(item.key, joined(sound.clip_id for sound in item.sounds), reason, detail)


def _summary(left_out: Sequence[LeftOut], examples: dict[str, str]) -> str:
    return "".join(
        f"\n  {number:,}: {reason}{examples.get(reason, '')}"
        for reason, number in Counter(each.reason for each in left_out).most_common()
    )


def _split_names(splits: Collection[str], layout: Format) -> dict[str, str]:
    """The export's name for each split. Clips with none never join a split that others have."""
    usual = {"": "train" if len(splits) == 1 else "unsplit", "all": "all_clips"}  # `datasets` reserves "all"
    roles = (TRAINING_SPLITS, VALIDATION_SPLITS, TEST_SPLITS)
    for name, spellings in zip(layout.split_names or (), roles, strict=False):
        usual |= dict.fromkeys(spellings, name)
    names = {}
    for split in sorted(splits):
        names[split] = usual.get(
            split, split if re.fullmatch(r"[a-z0-9_]{1,48}", split) else unique_name(split)
        )
        if names[split] != split:
            subject = f"The split '{split}'" if split else "What has no split"
            log.warning(f"{subject} is written as '{names[split]}'.")
    return names
