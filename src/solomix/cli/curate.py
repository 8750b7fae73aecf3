from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from solomix.cli.options import Sources, Split, Workers
from solomix.web import REPORT_FILE
from solomix.wording import duration

if TYPE_CHECKING:
    from solomix.curation.run import Run


def curate(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the results. A run resumes from it.")
    ],
    threshold: Annotated[float, typer.Option(help="Keep clips whose p_single is at least this.")] = 0.5,
    split: Split = None,
    detector: Annotated[
        Path | None, typer.Option(help="One that you trained, instead of the bundled one.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Find the clips, and the stretches of clips, that hold one source."""
    import solomix

    print_run(
        solomix.curate(sources, out, threshold=threshold, split=split, detector=detector, workers=workers)
    )


def print_run(run: "Run") -> None:
    figures = run.summary
    print(
        f"{figures['clips']:,} clips, {duration(figures['total_s'])} ({run.newly_scored:,} scored just now)"
    )
    notes = {
        "single": f"{duration(figures['kept_s'])} kept",
        "multi": f"{duration(figures['recovered_s'])} recovered in {figures['segments']:,} solo segments",
        "skipped": "silent or too short",
        "error": "unreadable; the report says why",
    }
    for verdict, note in notes.items():
        if figures[verdict] or verdict in ("single", "multi"):
            print(f"  {verdict:<8}{figures[verdict]:>9,}  {note}")
    print(f"Report: {run.folder / REPORT_FILE}")
