"""`solomix items`, `solomix listen` and `solomix votes`."""

from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import SOURCE_KINDS, Device, Host, Port, Seed
from solomix.cli.summary import Summary, command_line
from solomix.io.folders import full_path
from solomix.messages import counted, noun


def items(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE", help=f"Sets from `solomix mix`, or clips with captions: {SOURCE_KINDS}."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="ITEMS", help="A new .csv file.")],
    count: Annotated[
        int,
        typer.Option(metavar="N", min=1, help="Items for each benchmark, which is a source or a setting."),
    ] = 100,
    seed: Seed = 0,
    split: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Draw from this split. The default is the test split, if there is one."
        ),
    ] = None,
    by_setting: Annotated[
        bool, typer.Option("--by-setting", help="Sort items into Indoor+City, Outdoor+Wild and Music.")
    ] = False,
) -> Summary:
    """Draw the items of a listening test: recordings, each with a sound to be separated from it."""
    out = full_path(out)
    drawn = solomix.draw_items(sources, out, count=count, seed=seed, split=split, by_setting=by_setting)
    counts = dict(drawn.group_by("benchmark", maintain_order=True).len().iter_rows())
    lines = [
        *(f"  {benchmark:<20}{number:>7,} {noun(number, 'item')}" for benchmark, number in counts.items()),
        f"Items: {out}. Read the targets and correct any that are poor, then give it to `solomix listen`.",
    ]
    return Summary({"out": out, "items": drawn.height, "benchmarks": counts}, "\n".join(lines))


def listen(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="STUDY", help="The test's folder. Give only this to go on with a test.")
    ],
    a: Annotated[
        Path | None,
        typer.Argument(metavar="A", help="The first system: a trained separator, or a folder of outputs."),
    ] = None,
    b: Annotated[Path | None, typer.Argument(metavar="B", help="The second system.")] = None,
    items: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE",
            help="From `solomix items`, or your own, with the columns audio, caption, target and benchmark.",
        ),
    ] = None,
    port: Port = 8766,
    host: Host = "127.0.0.1",
    pick: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="Which of a system's several outputs is played, for an item with no reference: "
            "clap, clap:HUB_ID_OR_FOLDER or loudest.",
        ),
    ] = "clap",
    rate_hz: Annotated[
        int,
        typer.Option(
            "--rate-hz", "--rate", metavar="HZ", help="The sample rate at which everything is played."
        ),
    ] = 16_000,
    device: Device = None,
) -> Summary:
    """Hold a blind listening test between two systems, in the browser, until Ctrl-C."""
    with context.obj.serving(out=(out := full_path(out))):
        solomix.listen(a, b, items, out=out, host=host, port=port, pick=pick, rate_hz=rate_hz, device=device)
    return Summary({}, f"Stopped. Every vote is saved. For the results: {command_line('votes', out)}")


def votes(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The --out folder of `solomix listen`.")],
    leave_out: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Do not count this voter. Give it once for each voter."),
    ] = None,
) -> Summary:
    """Count a listening test's votes, with intervals and agreement."""
    from solomix.listening import counting
    from solomix.listening.results import finding
    from solomix.listening.serving import voter_lines
    from solomix.listening.study import Study

    study = full_path(study)
    rows = counting.votes(study, leave_out=leave_out or ()).to_dicts()
    lines = ["A: {a}\nB: {b}".format_map(rows[0]) if rows else "Nobody has voted yet."]
    for row in rows:
        if row["benchmark"] is None:
            lines.append(f"Votes of {row['voted_by']}: {finding(row)}")
        agreement = "" if row["agreement"] is None else f", agreement {row['agreement']:.1%}"
        lines.append(
            f"  {row['benchmark'] or 'All benchmarks':<20} A {row['share_a']:6.1%} "
            f"({row['share_a_low']:.1%} to {row['share_a_high']:.1%}), p = {row['p_value']:.2g}, "
            f"{counted(row['votes'], 'vote')} from {counted(row['voters'], 'voter')}{agreement}"
        )
    with Study.open(study) as opened:
        if voters := voter_lines(opened):
            lines += ["Voters, with the codes that let them go on in another browser:", *voters]
    if leave_out:
        lines.append(f"Not counted: {', '.join(leave_out)}.")
    page = study / counting.RESULTS_PAGE
    lines.append(f"Results: {page}, {counting.RESULTS_FILE}, {counting.ITEMS_FILE} and {counting.VOTES_FILE}")
    return Summary({"out": study, "report": page, "results": rows}, "\n".join(lines))
