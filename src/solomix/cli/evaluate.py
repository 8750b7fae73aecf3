from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import Device, Module, TextEncoder
from solomix.cli.summary import Summary
from solomix.messages import counted


def evaluate(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A trained separator, or a folder of any system's outputs."),
    ],
    mixtures: Annotated[
        Path,
        typer.Option(
            metavar="SET",
            help="The mixtures to score on: a set from `solomix mix` or its export, a table of mixtures and "
            "references, FUSS, ESC-50, LibriMix or DCASE 2024 task 9.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="SCORES.parquet", help="The table of scores. Scoring resumes from it.")
    ],
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The split of an export, or of FUSS (default eval).")
    ] = None,
    speech: Annotated[
        str | None, typer.Option(metavar="stoi,pesq", help="Add these speech measures.")
    ] = None,
    device: Device = None,
    module: Module = None,
    text_encoder: TextEncoder = None,
) -> Summary:
    """Score a separator on mixtures with known stems: SI-SDR, SDR and FUSS's metrics, with intervals."""
    from solomix.evaluation.scores import interval_text

    scores = solomix.evaluate(
        model,
        mixtures,
        out,
        split=split,
        speech=speech or (),
        device=device,
        module=module,
        text_encoder=text_encoder,
    )
    facts = {
        "out": scores.path,
        "report": scores.report,
        "mixtures": scores.table.height,
        "metrics": scores.summary.to_dicts(),
        "notes": scores.notes,
    }
    lines = [f"{counted(scores.table.height, 'mixture')}. Means in dB, with 95% intervals:"]
    for metric, count, *interval in scores.summary.iter_rows():
        lines.append(f"  {metric:<26}{interval_text(*interval):<28}of {count:,}")
    return Summary(facts, "\n".join([*lines, *scores.notes, f"Report: {scores.report}"]))
