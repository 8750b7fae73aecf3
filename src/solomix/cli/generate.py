from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.curate import Detector, Threshold


def generate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the clips. It resumes from it.")],
    classes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CLASS]...", help="Names of sounds. The default is FSD50K's single-source ones."
        ),
    ] = None,
    per_class: Annotated[int, typer.Option(help="Clips to make of each class, before screening.")] = 30,
    seconds: Annotated[float, typer.Option(help="The length of each clip.")] = 20.0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same clips.")] = 0,
    steps: Annotated[int, typer.Option(help="Diffusion steps.")] = 100,
    model: Annotated[
        str | None,
        typer.Option(metavar="ID_OR_FOLDER", help="Instead of Stable Audio Open 1.0 from the hub."),
    ] = None,
    threshold: Threshold = 0.5,
    detector: Detector = None,
) -> None:
    """Make clean clips from class names with Stable Audio Open, and screen them."""
    import solomix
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
    )
    print(f"{made.takes.height:,} clips ({made.newly_made:,} made just now)")
    print(f"  kept    {made.kept.height:>9,}  in {made.folder}, which any command takes as a source")
    print(
        f"  rejected{made.rejected.height:>9,}  set aside; {made.folder / REJECTED_FILE} says where and why"
    )
