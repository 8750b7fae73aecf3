import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from solomix.cli.options import Sources, Split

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
        list[str] | None, typer.Option(help="For the preset: a source of backgrounds.")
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


@app.command()
def separator(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="MODEL", help="The folder for the model. Training resumes from it.")
    ],
    model: Annotated[
        str, typer.Option(help="resunet (queried by text), tdcn (MixIT), or your package.module:factory.")
    ] = "resunet",
    size: Annotated[Literal["small", "paper"], typer.Option(help="small learns on a CPU.")] = "small",
    steps: Annotated[
        int | None, typer.Option(min=1, help="The default is 1,500, or 200,000 for paper.")
    ] = None,
    seed: int = 0,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of settings. Options replace them.")
    ] = None,
    strategy: Annotated[
        Literal["distance", "random", "shuffled"] | None,
        typer.Option(help="What sets levels. The default is distance."),
    ] = None,
    judge: Annotated[str | None, typer.Option(help="As for `solomix judge`.")] = None,
    gamma_db: Annotated[
        float | None, typer.Option(help="The largest difference from the base's level.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="The length of each mixture.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Mixtures a step, in each process.")] = None,
    text_encoder: Annotated[
        str | None, typer.Option(help="minilm, clap, or a CLAP model's hub id or folder.")
    ] = None,
    background: Annotated[
        list[str] | None, typer.Option(help="A source of beds to put under mixtures.")
    ] = None,
    split: Split = None,
) -> None:
    """Train a separation model on fresh mixtures of the training split."""
    arguments = {name: value for name, value in locals().items() if value is not None}
    from solomix.api.training import train_separator

    card = train_separator(**arguments)
    if os.environ.get("RANK", "0") != "0":  # of torchrun's processes, one speaks
        return
    query = " --query TEXT" if card["takes_query"] else ""
    module = f" --module {card['module']}" if card["module"] else ""
    print(f"SI-SDR improves by {card['validation']['si_sdr_i']:.1f} dB on the validation recordings.")
    print(f"Use it with: solomix separate {out} AUDIO --out DIR{query}{module}")
