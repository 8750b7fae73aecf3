"""Write docs/settings.md from the config models. Run it after any change to a setting."""

import inspect
import json
import pkgutil
from pathlib import Path

from solomix.separation.config import PRESETS, SeparatorConfig
from solomix.tables.config_file import Settings, allowed, table_of

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
OPENING = """\
# Settings

<!-- Written by scripts/settings_page.py. Edit the config models, and run it again. -->

This page lists every key that a config takes, with its default and its range. A config is a TOML file:

```toml
batch_size = 8
num_sources = [2, 4]

[network]
outputs = 8
```

A config is checked before any audio is read, and a wrong key or value is named with its fix. Write a
Windows path with forward slashes, or in single quotes.
"""
# The heading, the page that explains the feature, and the model.
CONFIGS = [
    ("The mixer", "mixing.md", "solomix.mixing.options:MixOptions"),
    ("A scene", "scenes.md", "solomix.mixing.scenes.spec:Scene"),
    ("A detector", "detector.md", "solomix.detector.training.config:DetectorConfig"),
    ("The paper's classifier", "paper-classifier.md", "solomix.detector.training.paper.config:PaperConfig"),
    ("A separator", "separators.md", "solomix.separation.config:SeparatorConfig"),
    ("A comparison", "evaluating.md", "solomix.comparison.config:ComparisonSettings"),
]


def page() -> str:
    parts, shown = [OPENING], set()
    for heading, guide, name in CONFIGS:
        model = pkgutil.resolve_name(name)
        parts += [f"## {heading}\n\nSee [the guide]({guide}).\n", *tables(model, shown)]
        parts += [presets()] * (model is SeparatorConfig)
    return "\n".join(parts)


def tables(model: type[Settings], shown: set[type[Settings]], place: str = "") -> list[str]:
    """The model's keys, then those of each [table] inside it. No key is listed twice."""
    shown.add(model)
    inherited = {name for base in model.__mro__[1:] if base in shown for name in base.model_fields}
    own = inspect.get_annotations(model)
    fields = {
        name: field for name, field in model.model_fields.items() if name in own or name not in inherited
    }
    rows = [
        [
            f"`{name}`",
            "required" if field.is_required() else toml(field.default),
            allowed(field),
            field.description,
        ]
        for name, field in fields.items()
    ]
    parts = [f"{inspect.cleandoc(model.__doc__)}\n"] if model.__doc__ else []
    parts.append(table(["Key", "Default", "Takes", "Meaning"], rows))
    inner = {name: table_of(field.annotation) for name, field in fields.items()}
    for kind in dict.fromkeys(filter(None, inner.values())):
        if kind not in shown:
            names = [f"{place}{name}" for name in inner if inner[name] is kind]
            heading = " and ".join(f"`{name}`" for name in names)
            parts += [f"### Under {heading}\n", *tables(kind, shown, f"{names[0]}.")]
    return parts


def presets() -> str:
    fields = SeparatorConfig.model_fields
    keys = dict.fromkeys(key for preset in PRESETS.values() for key in preset)
    rows = [
        [f"`{key}`", *(toml(each.get(key, fields[key].default)) for each in PRESETS.values())] for key in keys
    ]
    return "### Presets\n\n" + table(["Key", *(f"`{model}`, `{size}`" for model, size in PRESETS)], rows)


def toml(value: object) -> str:
    is_empty = isinstance(value, dict | list | tuple) and not value
    return (
        ""
        if is_empty or not isinstance(value, int | float | str | list | tuple)
        else f"`{json.dumps(value)}`"
    )


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
