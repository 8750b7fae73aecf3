import shlex
from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.curate import BY_EAR, review_summary, steps_after_run
from solomix.cli.options import Host, Port, Workers
from solomix.cli.summary import Summary, command_line, next_steps
from solomix.io.folders import full_path
from solomix.messages import counted

RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="The --out folder of `solomix curate`.", show_default=False)
]
FIGURE_NAMES = ("ROC AUC", "accuracy", "precision", "recall", "log loss")


def review(context: typer.Context, run: RunFolder, port: Port = 0, host: Host = "127.0.0.1") -> Summary:
    """Check a run's clips by ear, in the browser, until Ctrl-C. Your decisions override the detector's."""
    with context.obj.serving(out=full_path(run)):
        reviewed = solomix.review(run, port=port, host=host)
    facts, text = review_summary(reviewed)
    steps = steps_after_run(reviewed)
    steps.pop(BY_EAR, None)
    if facts["review"] and facts["review"]["single"] and facts["review"]["multi"]:
        steps["tune the detector"] = command_line("tune", reviewed.folder, "--out", "MODEL")
    state = (
        "Every decision is saved."
        if facts["review"]
        else "Nothing is marked, so the detector's verdicts stand."
    )
    return Summary(facts, f"\nStopped. {state}\n{text}" + (f"\n{next_steps(steps)}" if steps else ""))


def tune(
    run: RunFolder,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder for the tuned detector.")],
    detector: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Start from this detector, not the one that made the run."),
    ] = None,
    workers: Workers = None,
) -> Summary:
    """Fit the detector to the clips that you marked in `solomix review`."""
    tuning = solomix.tune(run, out, detector=detector, workers=workers)
    scores, change = tuning.scores, tuning.loss_change
    facts = {
        "out": tuning.folder,
        "clips": scores.height,
        "single": scores["is_single"].sum(),
        "recordings": scores["recording"].n_unique(),
        "threshold": tuning.threshold,
        "figures": tuning.figures.to_dicts(),
        "loss_change": change._asdict(),
        "helped": bool(change.mean < 0),
    }
    lines = [
        f"{counted(scores.height, 'labelled clip')}, {scores['is_single'].sum():,} of them single, "
        f"from {counted(scores['recording'].n_unique(), 'recording')}.",
        f"Each was scored with its recording held out. The threshold is {tuning.threshold:g}.\n",
        " " * 8 + "".join(f"{name:>11}" for name in FIGURE_NAMES),
    ]
    for name, *figures in tuning.figures.iter_rows():
        lines.append(
            f"  {name:<6}" + "".join(f"{'-' if each is None else f'{each:.3f}':>11}" for each in figures)
        )
    lines.append("\nLog loss changed by {:+.3f} (95% interval {:+.3f} to {:+.3f}).".format(*change))
    if not facts["helped"]:
        lines.append(
            f"Tuning did not help, so keep the untuned detector, or mark more clips. Model: {tuning.folder}"
        )
    else:
        if change.high >= 0:
            lines.append("That gain could be chance. More labels would tell.")
        option = shlex.join(["--detector", str(tuning.folder)])
        lines.append(f"To use it, run your `solomix curate` command again with: {option}")
    return Summary(facts, "\n".join(lines))
