"""Published test sets that come as clips and a rule for mixing them. Each is first mixed into a set."""

from pathlib import Path
from typing import Any

import polars as pl

from solomix.audio.decode import file_duration_s
from solomix.corpus.readers.corpora import ESC50
from solomix.corpus.readers.folder import layout_at
from solomix.errors import SolomixError
from solomix.messages import log
from solomix.mixing.mix import mix
from solomix.mixing.recipe import Recipe, Stem
from solomix.tables.user_tables import read_user_table, to_numbers

# Each clip against one of another class, at equal energy over their five seconds.
ESC50_PROTOCOL: dict[str, Any] = {"seconds": 5, "strategy": "random", "gamma_db": 0, "measure": "window"}
LASS_LIST, LASS_AUDIO, LASS_RATE_HZ = "lass_synthetic_validation.csv", "lass_validation", 16_000
LASS_COLUMNS = ("source", "noise", "snr", "caption")


def mixed_by_protocol(place: Path, home: Path) -> Path:
    """The set that `place` stands for, in a folder of `home`. Any other `place` comes back as it is."""
    if (place / LASS_LIST).is_file() or (place.name == LASS_LIST and place.is_file()):
        return _mix_lass(place if place.is_dir() else place.parent, home / "lass-mixtures")
    if place.is_dir() and layout_at(place) is ESC50:
        log.info(f"Each of ESC-50's clips is mixed once, at 0 dB, in {home / 'esc50-mixtures'}.")
        return mix(place, home / "esc50-mixtures", **ESC50_PROTOCOL).folder
    return place


def _mix_lass(folder: Path, out: Path) -> Path:
    """DCASE 2024 task 9 lists a source, a noise, and their ratio of mean powers over the whole clips."""
    rows = read_user_table(folder / LASS_LIST, dict.fromkeys(LASS_COLUMNS, ()), LASS_COLUMNS)
    rows = rows.select(LASS_COLUMNS).with_columns(to_numbers(rows["snr"], folder / LASS_LIST))
    if rows.is_empty() or rows.drop_nulls().height < rows.height:
        raise SolomixError(f"{folder / LASS_LIST} has no rows, or an empty cell. Download it again.")
    paths = {name: folder / LASS_AUDIO / f"{name}.wav" for name in sorted({*rows["source"], *rows["noise"]})}
    lengths = {name: round(file_duration_s(path) * LASS_RATE_HZ) for name, path in paths.items()}
    recipes = [
        Recipe(
            (
                Stem(source, 0, lengths[source], 0, caption=caption),
                Stem(noise, 0, lengths[noise], 0, -snr_db),
            ),
            lengths[source],
            LASS_RATE_HZ,
            "window",
            query=caption,
        )
        for source, noise, snr_db, caption in rows.iter_rows()
    ]
    log.info(f"The pairs of {folder / LASS_LIST} are mixed in {out}.")
    clips = pl.DataFrame({"clip_id": list(paths), "path": list(map(str, paths.values()))})
    return mix(clips, out, recipes=recipes, rate_hz=LASS_RATE_HZ).folder
