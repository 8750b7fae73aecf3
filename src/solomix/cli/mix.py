from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from solomix.cli.options import Sources, Split, Workers
from solomix.errors import SolomixError
from solomix.web import REPORT_FILE
from solomix.wording import duration

if TYPE_CHECKING:
    from solomix.mixing.writer import MixtureSet


def mix(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the mixtures. A set resumes from it.")
    ],
    count: Annotated[int, typer.Option(min=1, help="How many mixtures to make.")],
    seed: int = 0,
    strategy: Annotated[
        Literal["distance", "random", "shuffled"], typer.Option(help="What sets levels.")
    ] = "distance",
    seconds: float = 10.0,
    rate_hz: int = 16_000,
    num_sources: Annotated[
        str, typer.Option(metavar="N|N-M", help="Sources in each mixture, or a range.")
    ] = "2",
    gamma_db: Annotated[float, typer.Option(help="The largest difference from the base's level.")] = 15.0,
    measure: Annotated[
        Literal["active", "window", "lufs"], typer.Option(help="How level is measured.")
    ] = "active",
    base_dbfs: Annotated[
        float, typer.Option(help="The base's level, unless the mixture would clip.")
    ] = -26.0,
    judge: Annotated[str, typer.Option(help="As for `solomix judge`.")] = "default",
    background: Annotated[
        list[str] | None, typer.Option(help="A source of beds to put under mixtures.")
    ] = None,
    background_db: Annotated[tuple[float, float], typer.Option(help="The bed's range of levels.")] = (
        -25.0,
        -10.0,
    ),
    absent_share: Annotated[float, typer.Option(help="The share of queries whose sound is absent.")] = 0.0,
    allow_same_label: Annotated[
        bool, typer.Option("--allow-same-label", help="Let sources share a label.")
    ] = False,
    same_setting: Annotated[
        bool, typer.Option("--same-setting", help="Pair only sounds of one setting.")
    ] = False,
    physical: Annotated[
        bool, typer.Option("--physical", help="Add air absorption and a simulated room.")
    ] = False,
    impulse_responses: Annotated[Path | None, typer.Option(help="Like --physical, with these rooms.")] = None,
    split: Split = None,
    workers: Workers = None,
) -> None:
    """Make mixtures with their stems, each source at the level it would have in the world."""
    arguments: dict[str, Any] = locals() | {"num_sources": _count_or_range(num_sources)}
    import solomix

    print_mixtures(solomix.mix(**arguments))


def _count_or_range(text: str) -> int | tuple[int, int]:
    least, is_range, most = text.partition("-")
    try:
        return (int(least), int(most)) if is_range else int(least)
    except ValueError:
        raise SolomixError(f"--num-sources takes a number or a range such as 1-4, not {text!r}.") from None


def print_mixtures(mixtures: "MixtureSet") -> None:
    count = mixtures.table.height
    print(f"{count:,} mixtures with their stems, {duration(count * mixtures.settings['seconds'])}")
    print(f"Report: {mixtures.folder / REPORT_FILE}")
