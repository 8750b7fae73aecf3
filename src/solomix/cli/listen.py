"""`solomix items`, `solomix listen` and `solomix votes`."""

from pathlib import Path
from typing import Annotated

import typer


def items(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE", help="Captioned corpora, manifests or mixture sets.")
    ],
    out: Annotated[Path, typer.Option(metavar="ITEMS", help="A new .csv file.")],
    count: Annotated[int, typer.Option(min=1, help="Items for each benchmark.")] = 100,
    seed: int = 0,
    split: Annotated[str | None, typer.Option(help="The default is the test split, if there is one.")] = None,
    by_setting: Annotated[
        bool, typer.Option("--by-setting", help="Sort items into Indoor+City, Outdoor+Wild and Music.")
    ] = False,
) -> None:
    """Draw the items of a listening test."""
    import solomix

    drawn = solomix.draw_items(sources, out, count=count, seed=seed, split=split, by_setting=by_setting)
    for benchmark, number in drawn.group_by("benchmark", maintain_order=True).len().iter_rows():
        print(f"  {benchmark:<20}{number:>7,} items")
    print(f"Items: {out}. Read the targets and correct any that are poor, then give it to `solomix listen`.")


def listen(
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The test's folder. Given alone, it reopens.")],
    a: Annotated[Path | None, typer.Argument(help="A model, or a folder of outputs.")] = None,
    b: Annotated[Path | None, typer.Argument(help="The other.")] = None,
    items: Annotated[
        Path | None, typer.Option(help="A table with the columns audio, caption, target and benchmark.")
    ] = None,
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8766,
    host: Annotated[
        str, typer.Option(help="0.0.0.0 serves other machines, behind an unguessable link.")
    ] = "127.0.0.1",
    pick: Annotated[
        str,
        typer.Option(
            help="Which of a system's several outputs is heard, for an item with no reference: "
            "clap, clap:HUB_ID_OR_FOLDER or loudest."
        ),
    ] = "clap",
    rate: Annotated[int, typer.Option(help="The rate in Hz at which everything is played.")] = 16_000,
    device: Annotated[str | None, typer.Option(help="Where models run, such as cpu or cuda.")] = None,
) -> None:
    """Hold a blind listening test between two systems."""
    import solomix

    solomix.listen(a, b, items, out=out, host=host, port=port, pick=pick, rate_hz=rate, device=device)
    print(f"Every vote is saved. For the results: solomix votes {out}")


def votes(study: Annotated[Path, typer.Argument(help="The folder of a listening test.")]) -> None:
    """Count a listening test's votes, with intervals and agreement."""
    from solomix.api import listening

    results = listening.votes(study)
    if results.is_empty():
        print("Nobody has voted yet.")
    else:
        print(f"A: {results['a'][0]}\nB: {results['b'][0]}")
    for row in results.iter_rows(named=True):
        if row["benchmark"] is None:
            print(f"Votes of {row['voted_by']}:")
        agreement = "" if row["agreement"] is None else f", agreement {row['agreement']:.1%}"
        print(
            f"  {row['benchmark'] or 'All benchmarks':<20} A {row['share_a']:6.1%} "
            f"({row['share_a_low']:.1%} to {row['share_a_high']:.1%}), p = {row['p_value']:.2g}, "
            f"{row['votes']:,} votes from {row['voters']:,}{agreement}"
        )
    print(f"Results: {study / listening.RESULTS_PAGE}, {listening.RESULTS_FILE} and {listening.VOTES_FILE}")
