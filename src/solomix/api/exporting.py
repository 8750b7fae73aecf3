"""Write clips or mixtures in another tool's format."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from solomix.api.outputs import output_path
from solomix.corpus.sources import Sources, as_sources
from solomix.errors import SolomixError
from solomix.exports import FormatName
from solomix.exports.audiofolder import AUDIOFOLDER
from solomix.exports.audiosep import AUDIOSEP
from solomix.exports.format import Format
from solomix.exports.fsd50k import FSD50K
from solomix.exports.fuss import FUSS
from solomix.exports.items import read_items
from solomix.exports.lhotse import LHOTSE
from solomix.exports.licences import allowed_licences
from solomix.exports.webdataset import WEBDATASET
from solomix.exports.writer import Export, write_export
from solomix.mixing.options import MixOptions

FORMATS: dict[FormatName, Format] = {
    "audiofolder": AUDIOFOLDER,
    "webdataset": WEBDATASET,
    "lhotse": LHOTSE,
    "audiosep": AUDIOSEP,
    "fuss": FUSS,
    "fsd50k": FSD50K,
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
        layout = dataclasses.replace(layout, rate_hz=MixOptions(rate_hz=rate_hz).rate_hz)  # checks its range
    allowed = None if licences is None else allowed_licences(licences)
    out = _new_folder(out)
    return write_export(read_items(as_sources(sources), split), layout, out, allowed, workers)


def _new_folder(out: str | Path) -> Path:
    folder = output_path(out).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise SolomixError(f"{folder} exists and is not an empty folder. Choose another --out, or delete it.")
    # The finished export takes the folder's place, which these two do not allow.
    if folder.is_mount() or folder == Path.cwd():
        raise SolomixError(f"{folder} is a mount point or the current folder. Name a new folder inside it.")
    return folder
