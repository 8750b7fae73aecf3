import os
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from solomix.cli.options import (
    GAMMA_HELP,
    JUDGE_HELP,
    STRATEGY_HELP,
    Background,
    Device,
    Seed,
    Sources,
    Split,
    Strategy,
)
from solomix.cli.summary import Summary, command_line
from solomix.io.folders import full_path
from solomix.messages import counted

TEST_FIGURES = {"precision": "precision", "recall": "recall", "f1": "F1", "accuracy": "accuracy"}
# Under these, a model has learnt next to nothing.
LEAST_USEFUL_AUC, LEAST_USEFUL_GAIN_DB = 0.6, 0.5
FEW_VALIDATION_CLIPS = 30


def detector(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="MODEL", help="The folder for the model. Training resumes from it.")
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="TOML", help="The settings, such as configs/detector.toml.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Replace the config's number of steps.")
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="paper", help="Train FSD50K-Solo's Bi-LSTM on a frozen encoder. Give this or --config."
        ),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="ID_OR_PATH",
            help="For the preset: BEATs weights, yamnet, a Whisper model or facebook/audiobox-aesthetics.",
        ),
    ] = None,
    background: Annotated[
        list[str] | None, typer.Option(metavar="SOURCE", help="For the preset: clips to use as backgrounds.")
    ] = None,
    device: Device = None,
) -> Summary:
    """Train a detector, for `curate --detector`."""
    from solomix.detector.training.train import train_detector

    card = train_detector(
        sources,
        out,
        config,
        steps,
        preset=preset,
        encoder=encoder,
        background=background or (),
        device=device,
    )
    out, auc = full_path(out), card["validation"]["auc"]
    use = command_line("curate", "SOURCE", "--out", "RUN", "--detector", out)
    lines = [f"Validation AUC {auc:.3f}.", f"Use it with: {use}"]
    if not auc >= LEAST_USEFUL_AUC:
        lines[1] = f"That is little or no better than chance. Train for longer, in a new --out. Model: {out}"
    if test := card.get("test"):
        figures = ", ".join(f"{title} {test[name]:.2%}" for name, title in TEST_FIGURES.items())
        lines.insert(0, f"On {counted(test['examples'], 'test example')}: {figures}.")
    return Summary({"out": out, "validation": card["validation"], "test": test}, "\n".join(lines))


def separator(
    sources: Sources,
    out: Annotated[
        Path, typer.Option(metavar="MODEL", help="The folder for the model. Training resumes from it.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="melmask or resunet (give the sound that a text asks for), tdcn (gives every sound), "
            "or your package.module:factory. The default is melmask, or resunet for --size paper.",
        ),
    ] = None,
    size: Annotated[
        Literal["small", "paper"],
        typer.Option(help="small learns on a CPU; paper is the published size, for a GPU."),
    ] = "small",
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="Training steps. The default is 5,000 for melmask, else 1,500, or 200,000 for --size paper.",
        ),
    ] = None,
    seed: Seed = 0,
    config: Annotated[
        Path | None,
        typer.Option(metavar="TOML", help="A file of settings. Options given here replace its own."),
    ] = None,
    strategy: Annotated[
        Strategy | None,
        typer.Option(help=f"{STRATEGY_HELP} The default is distance."),
    ] = None,
    judge: Annotated[str | None, typer.Option(metavar="NAME", help=JUDGE_HELP)] = None,
    gamma_db: Annotated[float | None, typer.Option(metavar="DB", help=GAMMA_HELP)] = None,
    seconds: Annotated[float | None, typer.Option(help="The length of each mixture.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Mixtures a step, in each process.")
    ] = None,
    text_encoder: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="What reads the queries: minilm, clap, or a CLAP model's hub id or folder."
        ),
    ] = None,
    background: Background = None,
    split: Split = None,
    device: Device = None,
) -> Summary | None:
    """Train a separator on fresh mixtures of the training split."""
    arguments = {name: value for name, value in locals().items() if value is not None}
    from solomix.engine.process import allow_more_kernels
    from solomix.separation.train import train_separator

    allow_more_kernels()
    card = train_separator(**arguments)
    if os.environ.get("RANK", "0") != "0":  # of torchrun's processes, one speaks
        return None
    out = full_path(out)
    facts = {"out": out} | {key: card[key] for key in ("validation", "takes_query", "module")}
    return Summary(facts, _separator_text(card, out))


def _separator_text(card: dict[str, Any], out: Path) -> str:
    query = ["--query", card.get("example_query") or "TEXT"] if card["takes_query"] else []
    module = ["--module", card["module"]] if card["module"] else []
    use = command_line("separate", out, "AUDIO", "--out", "DIR", *query, *module)
    gain_db, clips = card["validation"]["si_sdr_i"], card.get("validation_clips")
    if gain_db >= LEAST_USEFUL_GAIN_DB:
        lines = [f"SI-SDR improves by {gain_db:.1f} dB on the validation recordings.", f"Use it with: {use}"]
    else:
        lines = [
            f"SI-SDR changes by {gain_db:+z.1f} dB on the validation recordings, which is "
            f"{'hardly' if round(gain_db, 1) > 0 else 'no'} better than the mixture itself.",
            f"Train for more than {counted(card['config']['steps'], 'step')}, or on more recordings, "
            "in a new --out.",
            f"To hear it anyway: {use}",
        ]
    if clips is not None and clips < FEW_VALIDATION_CLIPS:
        few = counted(clips, "clip")
        lines.insert(1, f"That is from only {few}, and may be far off. Check it with `solomix evaluate`.")
    return "\n".join(lines)
