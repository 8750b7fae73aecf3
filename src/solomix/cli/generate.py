from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import Detector, Device, Seed, Threshold
from solomix.cli.summary import Summary
from solomix.messages import counted


def generate(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the clips. Generating resumes from it.")
    ],
    classes: Annotated[
        list[str] | None,
        typer.Argument(metavar="CLASS", help="Names of sounds. The default is FSD50K's single-source ones."),
    ] = None,
    per_class: Annotated[
        int, typer.Option(metavar="N", help="Clips to make of each class, before screening.")
    ] = 30,
    seconds: Annotated[float, typer.Option(help="The length of each clip.")] = 20.0,
    seed: Seed = 0,
    steps: Annotated[int, typer.Option(metavar="N", help="Diffusion steps for each clip.")] = 100,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ID_OR_FOLDER", help="Another Stable Audio model, not Stable Audio Open 1.0 from the hub."
        ),
    ] = None,
    threshold: Threshold = 0.5,
    detector: Detector = None,
    device: Device = None,
) -> Summary:
    """Make clean clips from class names with Stable Audio Open, and keep those that the detector passes."""
    from solomix.corpus.generated import REJECTED_FILE

    made = solomix.generate(
        out,
        classes or None,
        per_class=per_class,
        seconds=seconds,
        seed=seed,
        steps=steps,
        model=model,
        threshold=threshold,
        detector=detector,
        device=device,
    )
    facts = {
        "out": made.folder,
        "clips": made.takes.height,
        "newly_made": made.newly_made,
        "kept": made.kept.height,
        "rejected": made.rejected.height,
        "reasons": made.folder / REJECTED_FILE,
    }
    text = (
        "{counted_clips} ({newly_made:,} made just now)\n"
        "  kept    {kept:>9,}  in {out}, which any command takes as a source\n"
        "  rejected{rejected:>9,}  set aside; {reasons} says where and why"
    )
    return Summary(facts, text.format(counted_clips=counted(made.takes.height, "clip"), **facts))
