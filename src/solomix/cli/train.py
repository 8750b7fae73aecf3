from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.options import Sources

app = typer.Typer(help="Train a model.", no_args_is_help=True)


@app.command()
def detector(
    sources: Sources,
    config: Annotated[Path, typer.Option(help="A TOML file, such as configs/detector.toml.")],
    out: Annotated[Path, typer.Option(help="The folder for the model. Training resumes from it.")],
    steps: Annotated[int | None, typer.Option(min=1, help="Replace the config's number of steps.")] = None,
) -> None:
    """Train a single-source detector, for `curate --detector`."""
    from solomix.api.training import train_detector

    card = train_detector(sources, out, config, steps)
    print(f"Validation AUC {card['validation']['auc']:.3f}. Use it with: solomix curate --detector {out}")
