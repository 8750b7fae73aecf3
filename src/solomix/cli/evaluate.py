from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A trained separator, or a folder of any system's outputs."),
    ],
    mixtures: Annotated[Path, typer.Option(metavar="DIR", help="A set from `solomix mix`, FUSS or ESC-50.")],
    out: Annotated[
        Path, typer.Option(metavar="SCORES.parquet", help="The table of scores. Scoring resumes from it.")
    ],
    split: Annotated[str | None, typer.Option(help="FUSS's split. The default is eval.")] = None,
    device: Annotated[
        str | None, typer.Option(help="Such as cpu or cuda:1. The default is a GPU, if any.")
    ] = None,
    module: Annotated[str | None, typer.Option(help="As for `solomix separate`.")] = None,
    text_encoder: Annotated[str | None, typer.Option(help="As for `solomix separate`.")] = None,
) -> None:
    """Score a separator on mixtures with known stems: SI-SDR, SDR and FUSS's metrics, with intervals."""
    import solomix
    from solomix.evaluation.scores import interval_text

    scores = solomix.evaluate(
        model, mixtures, out, split=split, device=device, module=module, text_encoder=text_encoder
    )
    print(f"{scores.table.height:,} mixtures. Means in dB, with 95% intervals:")
    for metric, count, *interval in scores.summary.iter_rows():
        print(f"  {metric:<26}{interval_text(*interval):<28}of {count:,}")
    print(*scores.notes, f"Report: {scores.report}", sep="\n")
