from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from solomix.cli.options import (
    GAMMA_HELP,
    JUDGE_HELP,
    STRATEGY_HELP,
    Background,
    Engine,
    RayAddress,
    Seed,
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
    from solomix.mixing.writer import MixtureSet


def mix(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the mixtures. A set resumes from it.")
    ],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many mixtures to make.")],
    seed: Seed = 0,
    strategy: Annotated[Strategy, typer.Option(help=STRATEGY_HELP)] = "distance",
    seconds: Annotated[float, typer.Option(help="The length of each mixture.")] = 10.0,
    rate_hz: Annotated[int, typer.Option(metavar="HZ", help="The mixtures' sample rate.")] = 16_000,
    num_sources: Annotated[
        str, typer.Option(metavar="N|N-M", help="Sounds in each mixture, or a range such as 1-4.")
    ] = "2",
    gamma_db: Annotated[float, typer.Option(metavar="DB", help=GAMMA_HELP)] = 15.0,
    measure: Annotated[
        Literal["active", "window", "lufs"],
        typer.Option(
            help="How a level is measured: while the sound is active, over the whole mixture, or as loudness."
        ),
    ] = "active",
    base_dbfs: Annotated[
        float, typer.Option(metavar="DB", help="The base's level, unless the mixture would clip.")
    ] = -26.0,
    judge: Annotated[str, typer.Option(metavar="NAME", help=JUDGE_HELP)] = "default",
    background: Background = None,
    background_db: Annotated[
        tuple[float, float],
        typer.Option(metavar="LOW HIGH", help="The range of the background's level, in dB from the base's."),
    ] = (
        -25.0,
        -10.0,
    ),
    absent_share: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="The share of mixtures, from 0 to 1, whose query names a sound that is not there.",
        ),
    ] = 0.0,
    allow_same_label: Annotated[
        bool, typer.Option("--allow-same-label", help="Let a mixture hold two sounds with the same label.")
    ] = False,
    same_setting: Annotated[
        bool, typer.Option("--same-setting", help="Mix only sounds that are heard in the same kind of place.")
    ] = False,
    physical: Annotated[
        bool, typer.Option("--physical", help="Add air absorption and a simulated room.")
    ] = False,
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
    arguments: dict[str, Any] = locals() | {"num_sources": _count_or_range(num_sources)}
    import solomix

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
    total_s = count * mixtures.settings["seconds"]
    return Summary(
        {"out": mixtures.folder, "report": report, "mixtures": count, "total_s": total_s},
        f"{counted(count, 'mixture')} with stems, {duration(total_s)}\nReport: {report}",
    )
