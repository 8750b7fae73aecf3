"""The `solomix` command. Each sub-command imports its work only when it runs, so that help is quick."""

import logging
import sys

import typer

from solomix.cli import (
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
from solomix.errors import SolomixError

app = typer.Typer(
    help="Turn real recordings into clean, realistic training data for sound separation.",
    no_args_is_help=True,
    context_settings={"max_content_width": 110, "help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(curate.curate)
app.command()(review.review)
app.command()(review.tune)
app.command()(generate.generate)
app.command()(mix.mix)
app.command()(judge.judge)
app.command()(split.split)
app.command()(split.overlap)
app.command()(export.export)
app.add_typer(train.app, name="train")
app.command()(separate.separate)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(listen.items)
app.command()(listen.listen)
app.command()(listen.votes)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("solomix").setLevel(logging.INFO)
    try:
        app()
    except SolomixError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free space, then run again.")
