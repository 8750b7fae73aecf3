"""The bundled table of sounds: how loud each usually is, how much that varies, and where it occurs."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from solomix.tables.user_tables import read_user_table

TABLE_PATH = Path(__file__).with_name("sounds.tsv")
COLUMNS = ("sound", "level_db", "spread_db", "settings", "aliases")
SETTINGS = ("home", "office", "venue", "street", "transit", "nature", "farm", "shore", "worksite", "stage")
SETTING_MASKS = {name: 1 << bit for bit, name in enumerate(SETTINGS)} | {"anywhere": 2 ** len(SETTINGS) - 1}


class Profile(NamedTuple):
    level_db: float
    spread_db: float
    settings: int  # a bit for each of SETTINGS


class Sound(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    profile: Profile


@cache
def sounds() -> dict[str, Sound]:
    """Every row, by its name."""
    table = read_user_table(TABLE_PATH, dict.fromkeys(COLUMNS, ()), COLUMNS)
    return {
        name: Sound(
            name,
            tuple(aliases.split(", ")) if aliases else (),
            Profile(float(level_db), float(spread_db), sum(SETTING_MASKS[word] for word in settings.split())),
        )
        for name, level_db, spread_db, settings, aliases in table.select(COLUMNS).iter_rows()
    }


@cache
def phrases() -> dict[str, Profile]:
    """Everything that a sound is called. Where two phrases read alike, the earlier one is meant."""
    rows = sounds().values()
    called = [(alias, sound) for sound in rows for alias in sound.aliases]
    called += [(sound.name, sound) for sound in rows]
    called += [(part, sound) for sound in rows for part in sound.name.split(", ")]
    profiles: dict[str, Profile] = {}
    for phrase, sound in called:
        profiles.setdefault(phrase.casefold(), sound.profile)
    return profiles
