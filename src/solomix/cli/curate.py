from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import solomix
from solomix.cli.options import Detector, Device, Engine, RayAddress, Sources, Split, Workers
from solomix.cli.summary import Facts, Summary, command_line, next_steps
from solomix.io.folders import REPORT_FILE
from solomix.messages import counted, duration

if TYPE_CHECKING:
    from solomix.curation.run import Run

BY_EAR = "check it by ear"


def curate(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the results. A run resumes from it.")
    ],
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Keep clips whose chance of holding one source is at least this. A new run takes 0.5.",
        ),
    ] = None,
    max_duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Skip longer clips. FSD50K-Solo uses 30.")
    ] = None,
    drop: Annotated[
        str | None,
        typer.Option(
            metavar="FLAG,...",
            help="As a source, leave out clips with these flags: duplicate, overlapping, clipped, "
            "narrowband, noisy, dropouts, truncated, wrong_label, or none. "
            "A new run takes duplicate,clipped.",
        ),
    ] = None,
    split: Split = None,
    detector: Detector = None,
    audiobox: Annotated[
        bool | None,
        typer.Option(help="Add Audiobox Aesthetics' scores for complexity and quality."),
    ] = None,
    clap: Annotated[
        bool | None,
        typer.Option(help="Check labels against the sound with CLAP, and label segments."),
    ] = None,
    clap_model: Annotated[
        str | None, typer.Option(metavar="ID_OR_FOLDER", help="Another CLAP model. Implies --clap.")
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Your own verdicts, to measure against: columns clip_id and single."
        ),
    ] = None,
    clip_list: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A list of clips, such as a published subset. The report compares it with those kept.",
        ),
    ] = None,
    reset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,...", help="Give these settings their defaults again, as in max-duration,truth."
        ),
    ] = None,
    workers: Workers = None,
    engine: Engine = "local",
    ray_address: RayAddress = None,
    device: Device = None,
) -> Summary:
    """Find the clips, and the stretches of clips, that hold one source. Flag copies, damage and wrong labels.

    Writes clips.parquet, segments.parquet and report.html into RUN, which other commands take as a SOURCE.
    A run keeps each setting until you give it again or reset it. Your audio is never changed.
    """
    run = solomix.curate(
        sources,
        out,
        threshold=threshold,
        max_duration_s=max_duration,
        drop=drop,
        split=split,
        detector=detector,
        audiobox=audiobox,
        clap=False if clap is False else clap_model or clap,
        truth=truth,
        clip_list=clip_list,
        reset=reset or (),
        workers=workers,
        engine=engine,
        ray_address=ray_address,
        device=device,
    )
    facts, text = run_summary(run)
    steps = steps_after_run(run)
    return Summary(facts, f"{text}\n{next_steps(steps)}" if steps else text)


def steps_after_run(run: "Run") -> dict[str, str]:
    """Only those that the run has clips for."""
    counts, steps = run.summary, {}
    if counts["single"] or counts["multi"]:
        steps[BY_EAR] = command_line("review", run.folder)
    if counts["single"] or counts["segments"]:
        steps["mix what it keeps"] = command_line("mix", run.folder, "--count", 100, "--out", "DIR")
        steps["export that"] = command_line("export", run.folder, "--format", "audiofolder", "--out", "DIR")
    return steps


def run_summary(run: "Run") -> Summary:
    from solomix.curation.settings import as_options

    facts = {"out": run.folder, **run.summary, "newly_scored": run.newly_scored, "clap": None}
    facts |= {"settings": run.settings, "audit": run.audit_summary}
    if run.settings.get("clap"):
        facts["clap"] = {
            "doubted_clips": run.clips["label_doubtful"].sum(),
            "labelled_segments": run.segments["label"].count(),
        }
    review = review_summary(run)
    facts |= review.facts
    used = f"Settings: {as_options(run.settings) or 'the defaults'}"
    return Summary(
        facts, "\n".join([*_run_lines(facts, run.settings.get("max_duration_s")), used, review.text])
    )


def review_summary(run: "Run") -> Summary:
    """What a person's decisions changed, if there are any, and where the report is."""
    counts, found, lines = run.review_summary, run.precision, []
    if counts:
        lines.append(
            "Reviewed by ear: {single:,} single, {multi:,} multi and {unsure:,} unsure. "
            "That overrules the detector on {overruled:,}.".format_map(counts)
        )
        if "kept" in counts:
            lines.append(
                "You kept {kept:,}, dropped {dropped:,} and relabelled {relabelled:,}.".format_map(counts)
            )
    if found:
        lines.append(
            f"The detector's precision is {found.precision:.0%} (95% interval {found.low:.0%} to "
            f"{found.high:.0%}), from a random sample of {found.sampled:,} of the clips that it keeps."
        )
    facts = {"review": counts, "precision": found and found._asdict(), "report": run.folder / REPORT_FILE}
    return Summary(facts, "\n".join([*lines, f"Report: {facts['report']}"]))


def _audit_lines(audit: Facts) -> Iterator[str]:
    if flags := [f"{count:,} {name}" for name, count in audit["flags"].items() if count]:
        yield f"Flags: {', '.join(flags)}"
        yield f"As a source, the run leaves out {counted(audit['dropped'], 'flagged clip')}. See --drop."
    if audit["labelled_clips"] or audit["labelled_segments"]:
        yield (
            f"Model-labelled: {counted(audit['labelled_clips'], 'clip')} and "
            f"{counted(audit['labelled_segments'], 'segment')}."
        )


def _run_lines(facts: Facts, max_duration_s: float | None) -> Iterator[str]:
    total = duration(facts["total_s"])
    yield f"{counted(facts['clips'], 'clip')}, {total} ({facts['newly_scored']:,} scored just now)"
    segments = counted(facts["segments"], "solo segment")
    notes = {
        "single": f"{duration(facts['kept_s'])} kept",
        "multi": f"{duration(facts['recovered_s'])} recovered in {segments}",
        "skipped": f"silent, too short{', too long' if max_duration_s else ''} or above 8,000 Hz",
        "error": "unreadable; the report says why",
    }
    if facts["review"] and facts["review"]["unsure"]:
        notes["skipped"] = f"marked unsure, {notes['skipped']}"
    for verdict, note in notes.items():
        if facts[verdict] or verdict in ("single", "multi"):
            yield f"  {verdict:<8}{facts[verdict]:>9,}  {note}"
    yield from _audit_lines(facts["audit"]) if facts["audit"] else ()
    if facts["clap"]:
        yield (
            f"CLAP doubts the label of {counted(facts['clap']['doubted_clips'], 'clip')}, "
            f"and confirms one for {counted(facts['clap']['labelled_segments'], 'segment')}."
        )
