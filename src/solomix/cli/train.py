from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.options import Sources

app = typer.Typer(help="Train a model.", no_args_is_help=True)

TEST_FIGURES = {"precision": "precision", "recall": "recall", "f1": "F1", "accuracy": "accuracy"}


@app.command()
def detector(
    sources: Sources,
    out: Annotated[Path, typer.Option(help="The folder for the model. Training resumes from it.")],
    config: Annotated[Path | None, typer.Option(help="A TOML file, such as configs/detector.toml.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Replace the config's number of steps.")] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="paper", help="FSD50K-Solo's Bi-LSTM on a frozen encoder.")
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            help="For the preset: a BEATs checkpoint, a Whisper model or facebook/audiobox-aesthetics."
        ),
    ] = None,
    background: Annotated[
        list[Path] | None, typer.Option(help="For the preset: a source of backgrounds.")
    ] = None,
) -> None:
    """Train a single-source detector, for `curate --detector`."""
    from solomix.api.training import train_detector

    card = train_detector(
        sources, out, config, steps, preset=preset, encoder=encoder, background=background or ()
    )
    if test := card.get("test"):
        figures = ", ".join(f"{title} {test[name]:.2%}" for name, title in TEST_FIGURES.items())
        print(f"On {test['examples']:,} test examples: {figures}.")
    print(f"Validation AUC {card['validation']['auc']:.3f}. Use it with: solomix curate --detector {out}")
