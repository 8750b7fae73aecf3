"""Change one thing at a time in the paper's classifier, and score each version beside two baselines.

    python -m benchmarks.ablations SOURCE BENCH --out FOLDER

SOURCE is trained on, and needs the columns `kind` and `pc`. BENCH is made by benchmarks.detector_accuracy.
Running it again goes on from the checkpoints in FOLDER and from the cached features.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import polars as pl
import torch

from benchmarks.detector_accuracy import resampled_aucs
from solomix.audio.decode import read_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.manifest_writer import write_manifest
from solomix.detector.classifier import ClassifierDetector, prepared
from solomix.detector.inputs import band_power
from solomix.detector.model import CLASSIFIER_FILE
from solomix.detector.training.paper.config import read_paper_config
from solomix.detector.training.paper.feature_cache import cached_features, read_features
from solomix.detector.training.paper.fit import train_classifier
from solomix.engine.local import in_batches
from solomix.engine.progress import progress_bar
from solomix.io.atomic import write_text
from solomix.messages import log
from solomix.models.pretrained.audiobox import AUDIOBOX_ID, load_audiobox
from solomix.training.sources import read_training_clips

SCREEN_BELOW_PC = 2.2
MIN_CLIPS_IN_A_CLASS = 10


def replace(config, **changes):
    return config.model_copy(update=changes)


def classifier_scores(folder: Path, sounds: list[np.ndarray]) -> np.ndarray:
    detector, logits = ClassifierDetector(folder / CLASSIFIER_FILE), []
    with progress_bar("Scoring", len(sounds)) as advance, torch.inference_mode():
        for batch in in_batches(sounds, 64):
            features = [read_features(cached_features(detector.encoder, sound)) for sound in batch]
            logits += detector.network(features).tolist()
            advance(len(batch))
    return np.array(logits)


def estimated_snr_db(sound: np.ndarray) -> float:
    """Mean power over a noise floor, which is the tenth percentile of each band's power."""
    power = band_power(sound)
    return float(10 * np.log10(power.mean(axis=0).sum() / (np.percentile(power, 10, axis=0).sum() + 1e-10)))


def table(scores: dict[str, np.ndarray], columns: dict[str, pl.DataFrame]) -> str:
    """Markdown. The first row's margins are its own; the others' are of their difference from it."""
    titles = [f"{title} ({len(rows)})" for title, rows in columns.items()]
    lines, base = [["System", *titles], ["---", *["--:"] * len(columns)]], {}
    for name, values in scores.items():
        lines.append([name])
        for title, rows in columns.items():
            aucs = resampled_aucs(rows, values)
            lines[-1].append(f"{aucs[0]:.3f} ± {1.96 * np.std(aucs - base.get(title, 0)):.3f}")
            base.setdefault(title, aucs)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--config", type=Path, default=Path(__file__).parents[1] / "configs/paper-cpu.toml")
    parser.add_argument("--pairs", type=int, default=400, help="for each version but the config's own")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)

    clips, is_event = read_training_clips([args.source]), pl.col("kind") == "event"
    sizes = clips.filter(is_event)["label"].value_counts()
    classes = sizes.filter(pl.col("count") >= MIN_CLIPS_IN_A_CLASS)["label"].sort().to_list()
    seen, unseen = classes[0::2], classes[1::2]
    subsets = {
        "screened": ~is_event | (pl.col("pc").cast(pl.Float64) < SCREEN_BELOW_PC),
        "unseen": ~is_event | ~pl.col("label").is_in(unseen),
    }
    sources = {name: args.out / f"{name}.parquet" for name in subsets}
    for name, is_kept in subsets.items():
        write_manifest(sources[name], clips.filter(is_kept))

    whole = read_paper_config(args.config)
    base = replace(whole, pairs=args.pairs)
    versions = {
        "base": (f"Base: {base.encoder}, {base.pairs:,} pairs", base),
        "seed": ("Base with another seed and split", replace(base, seed=base.seed + 1)),
        "pooling": ("Mean pooling, no Bi-LSTM", replace(base, lstm_width=0)),
        "no-repeats": ("No repeat augmentation", replace(base, repeat_chance=0)),
        "screened": (f"Events screened, `pc` < {SCREEN_BELOW_PC}", base),
        "unseen": ("Classes B left out of training", base),
        "whole": (f"{whole.pairs:,} pairs", whole),
        "wavlm": ("Audiobox's WavLM as the encoder", replace(base, encoder=AUDIOBOX_ID)),
    }
    truth = pl.read_csv(args.bench / "truth.csv").with_row_index("row")
    files = [args.bench / "audio" / name for name in truth["name"]]
    sounds = [prepared(read_audio(path, RATE_HZ)) for path in files]
    sets = {name: rows for (name,), rows in truth.group_by("set", maintain_order=True)}
    mixtures = sets.pop("mixtures")
    columns = {
        "Mixtures": mixtures,
        "Classes A": mixtures.filter(pl.col("label").is_in(seen)),
        "Classes B": mixtures.filter(pl.col("label").is_in(unseen)),
    } | {f"{name}, rated": rows for name, rows in sets.items()}
    baselines = {
        "Audiobox PC": -np.array([load_audiobox().scores([read_audio(path, RATE_HZ)]).pc for path in files]),
        "Estimated SNR": np.array([estimated_snr_db(sound) for sound in sounds]),
    }

    scores = {}
    for name, (title, config) in versions.items():
        log.info(title)
        train_classifier([sources.get(name, args.source)], [], config, args.out / name)
        scores[title] = classifier_scores(args.out / name, sounds)
        write_text(args.out / "ablations.md", table(scores | baselines, columns))
    print((args.out / "ablations.md").read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
