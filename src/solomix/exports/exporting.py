"""Write clips or mixtures in another tool's format."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from solomix.corpus.outputs import new_folder
from solomix.corpus.sources import Sources, as_sources
from solomix.errors import SolomixError
from solomix.exports import FormatName
from solomix.exports.audiofolder import AUDIOFOLDER
from solomix.exports.audiosep import AUDIOSEP
from solomix.exports.desed import DESED
from solomix.exports.format import Format
from solomix.exports.fsd50k import FSD50K
from solomix.exports.fuss import FUSS
from solomix.exports.items import read_items
from solomix.exports.jams import JAMS
from solomix.exports.lhotse import LHOTSE
from solomix.exports.librimix import LIBRIMIX
from solomix.exports.licences import allowed_licences
from solomix.exports.seld import SELD
from solomix.exports.webdataset import WEBDATASET
from solomix.exports.writer import Export, write_export
from solomix.tables.config_file import Whole, checked

FORMATS: dict[FormatName, Format] = {
    "audiofolder": AUDIOFOLDER,
    "webdataset": WEBDATASET,
    "lhotse": LHOTSE,
    "audiosep": AUDIOSEP,
    "fuss": FUSS,
    "fsd50k": FSD50K,
    "desed": DESED,
    "jams": JAMS,
    "librimix": LIBRIMIX,
    "seld": SELD,
}


def export(
    sources: Sources,
    out: str | Path,
    *,
    format: FormatName,
    licences: str | Iterable[str] | None = None,
    rate_hz: int | None = None,
    split: str | None = None,
    workers: int | None = None,
) -> Export:
    """Write the clips of `sources`, or the mixtures of mixture sets, into the new folder `out`.

    `licences`, such as ["CC0", "CC-BY"], keeps only items whose every sound is known to have one of them.
    """
    if format not in FORMATS:
        raise SolomixError(f"There is no format {format!r}. Choose one of: {', '.join(FORMATS)}.")
    layout = FORMATS[format]
    if rate_hz is not None:
        layout = dataclasses.replace(layout, rate_hz=checked("rate_hz", rate_hz, Whole, 4_000, 192_000))
    allowed = None if licences is None else allowed_licences(licences)
    out = new_folder(out)
    items = read_items(as_sources(sources), split)
    if not layout.takes_clips and items[0].mixture is None:
        raise SolomixError(f"The format {format} holds mixtures, not clips. Export a set from `solomix mix`.")
    if layout.is_mono and any(item.num_channels > 1 for item in items):
        raise SolomixError(
            f"The format {format} is mono. Choose another --format, or mix again with --channels mono."
        )
    return write_export(items, layout, out, allowed, workers)
