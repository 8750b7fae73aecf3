from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import solomix
from solomix.cli.options import (
    GAMMA_HELP,
    JUDGE_HELP,
    STRATEGY_HELP,
    Background,
    Engine,
    RayAddress,
    Sources,
    Split,
    Strategy,
    Workers,
)
from solomix.cli.summary import Summary, command_line, next_steps
from solomix.errors import SolomixError
from solomix.io.folders import REPORT_FILE
from solomix.messages import counted, duration

if TYPE_CHECKING:
    from solomix.mixing.sets import MixtureSet


def _option(default: str, meaning: str, metavar: str | None = None) -> Any:
    """An option that is None unless given, so that a scene's own value holds."""
    return typer.Option(metavar=metavar, help=f"{meaning} The default is {default}.", show_default=False)


def mix(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the mixtures. A set resumes from it.")
    ],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many mixtures to make.")],
    scene: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE.toml",
            help="desed, fuss, librimix, librimix-max, lass, seld or your own. Options replace its keys.",
        ),
    ] = None,
    channels: Annotated[
        str | None,
        _option(
            "mono",
            "mono, stereo, binaural, foa, measured (as --impulse-responses), a SOFA file or an array's file.",
            "NAME|FILE",
        ),
    ] = None,
    targets: Annotated[
        str | None,
        typer.Option(
            metavar="dry,early", help="Also write each stem without its echoes, or with the early ones."
        ),
    ] = None,
    seed: Annotated[int | None, _option("0", "The same seed gives the same mixtures.", "N")] = None,
    strategy: Annotated[Strategy | None, _option("distance", STRATEGY_HELP)] = None,
    seconds: Annotated[float | None, _option("10", "The length of each mixture.")] = None,
    rate_hz: Annotated[int | None, _option("16000", "The mixtures' sample rate.", "HZ")] = None,
    num_sources: Annotated[
        str | None, _option("2", "Sounds in each mixture, or a range such as 1-4.", "N|N-M")
    ] = None,
    gamma_db: Annotated[float | None, _option("15", GAMMA_HELP, "DB")] = None,
    measure: Annotated[
        Literal["active", "window", "lufs"] | None,
        _option(
            "active",
            "How a level is measured: while the sound is active, over the whole mixture, or as loudness.",
        ),
    ] = None,
    base_dbfs: Annotated[
        float | None, _option("-26", "The base's level, unless the mixture would clip.", "DB")
    ] = None,
    judge: Annotated[str, typer.Option(metavar="NAME", help=JUDGE_HELP)] = "default",
    background: Background = None,
    background_db: Annotated[
        tuple[float, float] | None,
        _option("-25 to -10", "The range of the background's level, in dB from the base's.", "LOW HIGH"),
    ] = None,
    absent_share: Annotated[
        float | None,
        _option(
            "0", "The share of mixtures, from 0 to 1, whose query names a sound that is not there.", "SHARE"
        ),
    ] = None,
    allow_same_label: Annotated[
        bool | None,
        typer.Option("--allow-same-label", help="Let a mixture hold two sounds with the same label."),
    ] = None,
    same_setting: Annotated[
        bool | None,
        typer.Option("--same-setting", help="Mix only sounds that occur in the same kind of place."),
    ] = None,
    keep_multi: Annotated[
        bool | None,
        typer.Option("--keep-multi", help="Also mix in a run's multi-source clips, mostly as interference."),
    ] = None,
    physical: Annotated[
        bool | None, typer.Option("--physical", help="Add air absorption and a simulated room.")
    ] = None,
    impulse_responses: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="Like --physical, with the recorded rooms in this folder or URL."),
    ] = None,
    split: Split = None,
    workers: Workers = None,
    engine: Engine = "local",
    ray_address: RayAddress = None,
) -> Summary:
    """Make mixtures with their stems, each source at the level it would have in the world."""
    arguments: dict[str, Any] = locals() | {
        "num_sources": None if num_sources is None else _count_or_range(num_sources),
        "targets": None if targets is None else targets.replace(",", " ").split(),
    }

    facts, text = mixtures_summary(solomix.mix(**arguments))
    made = facts["out"]
    steps = {
        "score a separator": command_line("evaluate", "MODEL", "--mixtures", made, "--out", "scores.parquet"),
        "export the set": command_line("export", made, "--format", "webdataset", "--out", "DIR"),
    }
    return Summary(facts, f"{text}\n{next_steps(steps)}")


def _count_or_range(text: str) -> int | tuple[int, int]:
    least, is_range, most = text.partition("-")
    try:
        return (int(least), int(most)) if is_range else int(least)
    except ValueError:
        raise SolomixError(f"--num-sources takes a number or a range such as 1-4, not {text!r}.") from None


def mixtures_summary(mixtures: "MixtureSet") -> Summary:
    count, report = mixtures.table.height, mixtures.folder / REPORT_FILE
    total_s = float(mixtures.table["duration_s"].sum())
    return Summary(
        {"out": mixtures.folder, "report": report, "mixtures": count, "total_s": total_s},
        f"{counted(count, 'mixture')} with stems, {duration(total_s)}\nReport: {report}",
    )
