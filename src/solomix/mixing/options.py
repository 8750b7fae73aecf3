"""The choices that shape a mixer's mixtures."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from solomix.corpus.sources import as_source
from solomix.errors import SolomixError
from solomix.io.locations import full_location
from solomix.mixing.recipe import Measure
from solomix.tables.config_file import Flag, Number, Settings, Span, Whole, setting

Strategy = Literal["distance", "random", "shuffled"]
MAX_SOURCES = 32


def _located(source: Any) -> str:
    try:
        return full_location(as_source(source))
    except SolomixError as error:
        raise ValueError from error


# Absolute, so that stored settings and recipes hold in any working folder.
Located = Annotated[str, BeforeValidator(_located), "a path or a URL"]


class MixOptions(Settings):
    """The options of the default scene: a base, and other sounds that overlap it."""

    seconds: Number = setting(10.0, "The length of each mixture, in seconds.", 0.1, 600)
    seed: Whole = setting(0, "The seed of every random choice.", 0, 2**32 - 1)
    rate_hz: Whole = setting(16_000, "The mixtures' sample rate.", 4_000, 192_000)
    num_sources: Span[Annotated[Whole, Field(ge=1, le=MAX_SOURCES)]] = setting(
        2, "The number of sounds in a mixture, without the background, or the least and the most."
    )
    strategy: Strategy = setting("distance", "How the level of each added sound is chosen.")
    gamma_db: Number = setting(15.0, "The largest difference from the base's level, in dB.", 0, 60)
    measure: Measure = setting("active", "What a level is measured on.")
    base_dbfs: Number = setting(-26.0, "The base's level, unless the mixture would clip.", -60, 0)
    background_db: Span[Annotated[Number, Field(ge=-60, le=60)]] = setting(
        (-25.0, -10.0), "The range of the background's level, in dB from the base's."
    )
    absent_share: Number = setting(0.0, "The share of mixtures whose query names an absent sound.", 0, 1)
    allow_same_label: Flag = setting(False, "Whether two sounds of a mixture may share a label.")
    same_setting: Flag = setting(False, "Whether to mix only sounds that occur in one kind of place.")
    keep_multi: Flag = setting(
        False, "Whether a run's multi-source clips are mixed in too. They are seldom the base."
    )
    physical: Flag = setting(False, "Whether to render distance with air and a simulated room.")
    impulse_responses: Located | None = setting(None, "A file or folder of measured rooms to use instead.")

    @property
    def num_samples(self) -> int:
        return round(self.seconds * self.rate_hz)
