"""The `solomix` command. Each sub-command imports its work only when it runs, so that help is quick."""

import logging
import sys
from typing import Annotated

import typer

from solomix.cli import (
    cache,
    compare,
    curate,
    demo,
    evaluate,
    export,
    generate,
    judge,
    listen,
    mix,
    review,
    separate,
    split,
    train,
)
from solomix.cli.invocation import RESTARTS, RESUMES, Invocation, as_command

FROM_CHECKPOINT = "Run the same command again to resume from the last checkpoint."
# Each command, with what it says after "Stopped." and its line in the list of commands.
COMMANDS = (
    (demo.demo, RESUMES, "Try solomix on synthesised sounds."),
    (curate.curate, RESUMES, "Find the clips, and the stretches, that hold one source."),
    (review.review, "Every decision is saved.", "Check a run's clips by ear, in the browser."),
    (review.tune, RESTARTS, "Fit the detector to your decisions from `review`."),
    (generate.generate, RESUMES, "Make clean clips from class names."),
    (mix.mix, RESUMES, "Make mixtures and their stems, at realistic levels."),
    (judge.judge, RESUMES, "Say which of two sounds would be further away."),
    (split.split, RESTARTS, "Make training and test splits that do not leak."),
    (split.overlap, RESTARTS, "Count test clips that the training data also holds."),
    (export.export, RESUMES, "Write clips or mixtures in another tool's format."),
    (separate.separate, RESUMES, "Separate recordings with a trained model."),
    (evaluate.evaluate, RESUMES, "Score a separator on mixtures with known stems."),
    (compare.compare, RESUMES, "Train several separators, and compare their scores."),
    (listen.items, RESTARTS, "Draw the items of a listening test."),
    (listen.listen, RESUMES, "Hold a blind listening test between two systems."),
    (listen.votes, RESTARTS, "Count a listening test's votes."),
    (cache.cache, RESTARTS, "List what the cache holds, or prune it."),
)

app = typer.Typer(
    help="Turn real recordings into clean, realistic training data for sound separation.",
    epilog="Start with `solomix demo`, or `solomix curate FOLDER --out RUN`. Each command has a --help.",
    no_args_is_help=True,
    context_settings={"max_content_width": 110, "help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for work, after_stop, line in COMMANDS:
    app.command(short_help=line)(as_command(work, after_stop))
training = typer.Typer(help="Train a detector or a separator.", no_args_is_help=True)
for trainer in (train.detector, train.separator):
    training.command()(as_command(trainer, FROM_CHECKPOINT))
app.add_typer(training, name="train")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"solomix {version('solomix')}", flush=True)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("solomix").setLevel(logging.INFO)
    # Read here, so that arguments which cannot be parsed also get their error as JSON.
    invocation = Invocation(wants_json="--json" in sys.argv)
    sys.exit(invocation.run(lambda: app(prog_name="solomix", obj=invocation)))
