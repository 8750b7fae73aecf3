import signal
from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.curate import print_review
from solomix.cli.options import Workers
from solomix.web import REPORT_FILE

RunFolder = Annotated[
    Path, typer.Argument(metavar="RUN", help="The --out folder of `solomix curate`.", show_default=False)
]
FIGURE_NAMES = ("ROC AUC", "accuracy", "precision", "recall", "log loss")


def review(
    run: RunFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address serves other machines, under a secret link.")
    ] = "127.0.0.1",
) -> None:
    """Check a run's clips by ear, in the browser. Your decisions override the detector's."""
    import solomix

    # Closing the terminal also brings the tables and the report up to date, as Ctrl-C does.
    for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # not under nohup
            signal.signal(getattr(signal, name), signal.default_int_handler)
    reviewed = solomix.review(run, port=port, host=host)
    print()
    print_review(reviewed)
    print(f"Report: {reviewed.folder / REPORT_FILE}")


def tune(
    run: RunFolder,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder for the tuned detector.")],
    detector: Annotated[Path | None, typer.Option(help="Start from this one, not the run's.")] = None,
    workers: Workers = None,
) -> None:
    """Fit the detector to the clips that you marked in `solomix review`."""
    import solomix

    tuning = solomix.tune(run, out, detector=detector, workers=workers)
    scores, change = tuning.scores, tuning.loss_change
    print(
        f"{scores.height:,} labelled clips, {scores['is_single'].sum():,} of them single, from "
        f"{scores['recording'].n_unique():,} recordings.\n"
        f"Each was scored with its recording held out. The threshold is {tuning.threshold:g}.\n"
    )
    print(" " * 8 + "".join(f"{name:>11}" for name in FIGURE_NAMES))
    for name, *figures in tuning.figures.iter_rows():
        print(f"  {name:<6}" + "".join(f"{'-' if each is None else f'{each:.3f}':>11}" for each in figures))
    print(f"\nLog loss changed by {change.mean:+.3f} (95% interval {change.low:+.3f} to {change.high:+.3f}).")
    if change.mean >= 0:
        print(
            f"Tuning did not help, so keep the untuned detector, or mark more clips. Model: {tuning.folder}"
        )
        return
    if change.high >= 0:
        print("That gain could be chance. More labels would tell.")
    print(f"To use it, run your `solomix curate` command again with: --detector {tuning.folder}")
