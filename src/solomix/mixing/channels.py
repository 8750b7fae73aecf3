"""Turn a scene's `channels` and `impulse_responses` into a layout and the measured rooms that suit it."""

import json
import re
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from solomix.audio.decode import file_format
from solomix.audio.rooms import read_response
from solomix.audio.space.layouts import MONO, Ambisonics, Array, Head, Layout, Measured, Sofa, Stereo
from solomix.audio.space.sofa import read_sofa
from solomix.corpus.fingerprints import file_fingerprint, file_fingerprints
from solomix.corpus.readers.files import is_audio_name
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.io.locations import locate
from solomix.messages import counted, did_you_mean, log
from solomix.mixing.scenes.spec import LAYOUT_NAMES, Scene
from solomix.tables.config_file import SettingError, config_keys
from solomix.tables.user_tables import read_user_table, to_numbers

NAMED: dict[str, Layout] = {"mono": MONO, "stereo": Stereo(), "binaural": Head(), "foa": Ambisonics()}
ARRAY_COLUMNS = {axis: (f"{axis}_m",) for axis in "xyz"}
ARRAY_FIX = "Give a line of x, y and z, in metres, for each microphone."


class Acoustics(NamedTuple):
    layout: Layout
    responses: list[tuple[str, str]]  # the path and the fingerprint of each

    @property
    def files(self) -> set[tuple[str, str]]:
        sofa = [(self.layout.path, self.layout.fingerprint)] if isinstance(self.layout, Sofa) else []
        return {*self.responses, *sofa}


def acoustics_of(scene: Scene) -> Acoustics:
    channels, rooms = scene.channels, scene.impulse_responses
    if isinstance(channels, str) and channels not in LAYOUT_NAMES:
        if not (file := locate(channels)).exists():
            raise SolomixError(
                f"channels must be one of {', '.join(LAYOUT_NAMES)} or a file, and {channels} does not "
                f"exist.{did_you_mean(file.name, LAYOUT_NAMES)}"
            )
        if file.is_dir() or is_audio_name(file.name):
            if rooms:
                raise SolomixError(
                    "channels and impulse_responses both name rooms. Set channels to measured."
                )
            channels, rooms = "measured", channels
    if rooms:
        return _measured(rooms, channels, scene.rate_hz)
    if channels == "measured":
        raise SolomixError(
            "channels is measured, which needs impulse_responses. Give a file or folder of them."
        )
    layout = _layout(channels or "mono")
    for key, group in zip(scene.named_groups(), scene.events, strict=False):
        if not isinstance(group.distance_m, str) and group.distance_m.low <= layout.radius_m:
            raise SolomixError(
                f"{key}.distance_m can be within the microphones' {layout.radius_m:.2f} m. Raise it."
            )
    return Acoustics(layout, [])


def _layout(channels: Any) -> Layout:
    if not isinstance(channels, str):
        return Array(tuple(map(tuple, channels)))
    if channels in NAMED:
        return NAMED[channels]
    if PurePosixPath(channels).suffix.lower() == ".sofa":
        read_sofa(channels, fingerprint := file_fingerprint(channels))
        return Sofa(channels, fingerprint)
    try:
        return _layout(Scene.of(channels=list(_microphones(Path(channels)))).channels)
    except (SettingError, ValueError, TypeError, OSError) as error:
        raise SolomixError(
            f"{channels} is no microphone array: {str(error).rstrip('.')}. {ARRAY_FIX}"
        ) from None


def _microphones(path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        with config_keys(path, "docs/space.md") as keys:
            return keys.get("channels", [])
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix.lower() == ".json":
        return json.loads(text)
    lines = [line for line in text.splitlines() if line.strip(" \t,;") and not line.startswith("#")]
    if not any(re.search(r"[a-df-z]", line, re.IGNORECASE) for line in lines):  # numbers with no header
        return [[float(cell) for cell in re.split(r"[\s,;]+", line.strip(" \t,;"))] for line in lines]
    table = read_user_table(path, ARRAY_COLUMNS, list(ARRAY_COLUMNS))
    return zip(*(to_numbers(table[axis], path) for axis in ARRAY_COLUMNS), strict=True)


def _measured(rooms: str, channels: Any, rate_hz: int) -> Acoustics:
    paths = read_sources([rooms])["path"].to_list()
    counts = [file_format(path)[1] for path in paths]
    found = ", ".join(f"{files:,} with {count}" for count, files in sorted(Counter(counts).items()))
    wanted = max(counts) if channels == "measured" else _layout(channels or "mono").num_channels
    if channels is None and max(counts) > 1:
        log.warning(
            f"{rooms}: responses of up to {max(counts)} channels are mixed down, as the mixtures are mono. "
            "Pass --channels measured to keep their channels, or --channels mono."
        )
    if wanted > 1 and wanted not in counts:
        raise SolomixError(
            f"channels asks for {wanted}, and no response in {rooms} has as many ({found}). "
            "Give other impulse_responses, or set channels to measured."
        )
    if wanted > 1 and (others := len(counts) - counts.count(wanted)):
        log.warning(
            f"{rooms}: leaving out {counted(others, 'response')} without {wanted} channels ({found})."
        )
        paths = [path for path, count in zip(paths, counts, strict=True) if count == wanted]
    responses = list(zip(paths, file_fingerprints(paths), strict=True))
    for path, fingerprint in responses:
        read_response(path, fingerprint, rate_hz, wanted > 1)
    return Acoustics(Measured(wanted) if wanted > 1 else MONO, responses)
