"""Find a scene by name or path, and lay a mixer's own options over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.io.locations import is_url
from solomix.messages import did_you_mean
from solomix.mixing.scenes.spec import LAYOUT_NAMES, Scene
from solomix.tables.config_file import config_keys

READY_SCENES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
ALIASES = {"librimix-min": "librimix"}

SceneLike = Scene | Mapping[str, Any] | str | Path


def load_scene(scene: SceneLike | None, **options: Any) -> Scene:
    """An option that is not None replaces the scene's own value."""
    options = {name: value for name, value in options.items() if value is not None}
    if scene is None or (isinstance(scene, str) and scene == "default"):
        return Scene.of(**options)
    if isinstance(scene, Mapping):
        scene = Scene.of(**scene)
    elif not isinstance(scene, Scene):
        scene = _read(scene)
    keys = scene.model_dump(exclude_unset=True)
    if "impulse_responses" in options:
        keys.pop("room", None)
    if "background_db" in options and scene.background:
        keys["background"].pop("level_db", None)
    if "num_sources" in options and not scene.is_default:
        if len(scene.events) != 1:
            raise SolomixError("num_sources needs a scene with one group of events. Set each group's count.")
        keys["events"][0]["count"] = Scene.of(num_sources=options["num_sources"]).num_sources
    return Scene.of(**keys | options)


def _read(name: str | Path) -> Scene:
    path = READY_SCENES.get(ALIASES.get(str(name).lower(), str(name).lower())) or full_path(str(name))
    if not path.is_file():
        raise SolomixError(
            f"The scene {str(name)!r} is neither a file nor one of {', '.join(READY_SCENES)}."
            + did_you_mean(name, READY_SCENES)
        )
    with config_keys(path, "docs/scenes.md") as keys:
        groups = keys.get("events")
        for table in (keys, keys.get("background"), *(groups if isinstance(groups, list) else ())):
            for key in ("source", "impulse_responses", "channels"):
                if isinstance(table, dict) and key in table:
                    is_name = key == "channels" and table[key] in LAYOUT_NAMES
                    table[key] = table[key] if is_name else _beside(path, table[key])
        return Scene.of(**{"name": path.stem} | keys)


def _beside(file: Path, value: Any) -> Any:
    """A relative path starts from the scene's own folder."""
    if isinstance(value, list):
        return [_beside(file, each) for each in value]
    if not isinstance(value, str) or not value or is_url(value) or value.startswith("~"):
        return value
    return str(file.parent / value.replace("\\", "/"))
