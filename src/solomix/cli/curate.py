from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from solomix.cli.options import Sources, Split, Workers
from solomix.web import REPORT_FILE
from solomix.wording import duration

if TYPE_CHECKING:
    from solomix.curation.run import Run

Threshold = Annotated[float, typer.Option(help="Keep clips whose p_single is at least this.")]
Detector = Annotated[
    Path | None, typer.Option(help="One that you trained or tuned, instead of the bundled one.")
]


def curate(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the results. A run resumes from it.")
    ],
    threshold: Threshold = 0.5,
    max_duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Skip longer clips. FSD50K-Solo uses 30.")
    ] = None,
    split: Split = None,
    detector: Detector = None,
    audiobox: Annotated[
        bool | None, typer.Option(help="Add Audiobox's complexity and quality. A run remembers this.")
    ] = None,
    clap: Annotated[
        bool | None, typer.Option(help="Choose and check labels with CLAP. A run remembers this.")
    ] = None,
    clap_model: Annotated[
        str | None, typer.Option(metavar="ID_OR_FOLDER", help="Another CLAP model. Implies --clap.")
    ] = None,
    truth: Annotated[
        Path | None, typer.Option(help="Your own verdicts, to measure against: columns clip_id and single.")
    ] = None,
    clip_list: Annotated[
        Path | None, typer.Option(help="A list of clips, to compare with those kept.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Find the clips, and the stretches of clips, that hold one source."""
    import solomix

    run = solomix.curate(
        sources,
        out,
        threshold=threshold,
        max_duration_s=max_duration,
        split=split,
        detector=detector,
        audiobox=audiobox,
        clap=False if clap is False else clap_model or clap,
        truth=truth,
        clip_list=clip_list,
        workers=workers,
    )
    print_run(run)


def print_run(run: "Run") -> None:
    figures = run.summary
    print(
        f"{figures['clips']:,} clips, {duration(figures['total_s'])} ({run.newly_scored:,} scored just now)"
    )
    notes = {
        "single": f"{duration(figures['kept_s'])} kept",
        "multi": f"{duration(figures['recovered_s'])} recovered in {figures['segments']:,} solo segments",
        "skipped": "silent, too short or too long"
        if run.settings.get("max_duration_s")
        else "silent or too short",
        "error": "unreadable; the report says why",
    }
    if any(decision.verdict == "unsure" for decision in run.decisions.values()):
        notes["skipped"] = f"marked unsure, {notes['skipped']}"
    for verdict, note in notes.items():
        if figures[verdict] or verdict in ("single", "multi"):
            print(f"  {verdict:<8}{figures[verdict]:>9,}  {note}")
    if run.settings.get("clap"):
        print(
            f"CLAP doubts the label of {run.clips['label_doubtful'].sum():,} clips, "
            f"and confirms one for {run.segments['label'].count():,} segments."
        )
    print_review(run)
    print(f"Report: {run.folder / REPORT_FILE}")


def print_review(run: "Run") -> None:
    if counts := run.review_summary:
        print(
            "Reviewed by ear: {single:,} single, {multi:,} multi and {unsure:,} unsure. "
            "That overrules the detector on {overruled:,}.".format_map(counts)
        )
    if found := run.precision:
        print(
            f"The detector's precision is {found.precision:.0%} (95% interval {found.low:.0%} to "
            f"{found.high:.0%}), from a random sample of {found.sampled:,} of the clips that it keeps."
        )
