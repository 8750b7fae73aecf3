"""How well a detector tells one source from several, on mixtures and on recordings that people rated.

    python -m benchmarks.detector_accuracy BENCH --make ESC-50 UrbanSound8K TAU [--split dev]
    python -m benchmarks.detector_accuracy BENCH [--detector large]

--make fills BENCH with audio/ and truth.csv, from audio that the detector has not trained on. Its mixtures
follow FSD50K-Solo's protocol, so the sources need labelled events, and backgrounds: TAU, or clips whose
`kind` is background. Clips with a `rating` (1 or 0) or UrbanSound8K's `salience` are also tested untouched.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

import solomix
from solomix.audio.decode import read_audio
from solomix.audio.encode import write_wav
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.bank import open_bank
from solomix.corpus.readers.corpora import TAU
from solomix.corpus.sources import read_sources
from solomix.detector.training.sampler import SoloSampler
from solomix.mixing.render import render

RESAMPLES = 2_000
CALIBRATION_BINS = 10


def read_test_clips(sources, split):
    """With a `kind` and a `rating` for every clip."""
    clips = read_sources(sources, split)
    known = {
        name: pl.col(name) if name in clips.columns else pl.lit(None)
        for name in ("kind", "rating", "salience")
    }
    is_foreground = (known["salience"].cast(pl.Float64) == 1).cast(pl.Float64)
    kind = (
        pl.when(corpus=TAU.name)
        .then(pl.lit("background"))
        .when(is_foreground.is_not_null())
        .then(pl.lit("field"))
    )
    return clips.with_columns(
        kind=pl.coalesce(known["kind"], kind, pl.lit("event")),
        rating=pl.coalesce(known["rating"].cast(pl.Float64), is_foreground),
    )


def examples(clips, pairs):
    for clip in clips.drop_nulls("rating").iter_rows(named=True):
        audio = read_audio(clip["path"], RATE_HZ, clip["start_s"], clip["end_s"])
        yield audio, clip["corpus"].lower(), clip["label"], clip["clip_id"], int(clip["rating"])
    bank, clips = open_bank(clips.filter(pl.col("rating").ne_missing(0)), RATE_HZ)
    events = ((clips["kind"] == "event") & (pl.Series(bank.num_blocks) >= 50)).cast(pl.Float64)
    backgrounds = (clips["kind"] == "background").cast(pl.Float64)
    roles = clips.with_columns(
        as_target=events, as_interferer=events, as_background=backgrounds, as_noise_floor=0.0
    )
    for example in map(SoloSampler(bank, roles, seed=0), range(pairs)):
        made, target = render(example.recipe, bank), clips.row(example.source_rows[0], named=True)
        for audio, is_single in ((made.stems[0], 1), (made.mixture, 0)):
            yield audio, "mixtures", target["label"], target["clip_id"], is_single


def make(bench, sources, split, pairs):
    rows = []
    for number, (audio, *facts) in enumerate(examples(read_test_clips(sources, split), pairs)):
        write_wav(bench / "audio" / (name := f"{number:05d}.wav"), audio, RATE_HZ)
        rows.append((name, *facts))
    pl.DataFrame(rows, ["name", "set", "label", "source", "single"], orient="row").write_csv(
        bench / "truth.csv"
    )


def resampled_aucs(truth, scores):
    """ROC AUC on these rows, then on resamples of their source clips that are the same for every system."""
    single, own = truth["single"].to_numpy() == 1, scores[truth["row"].to_numpy()]
    wins = (1 + np.sign(own[single, None] - own[~single])) / 2
    # UrbanSound8K's salience follows its class, so there only classmates are compared.
    labels = truth["label"].to_numpy()
    compared = (labels[single, None] == labels[~single]) | (truth["set"][0] != "urbansound8k")
    sources, source_of_row = np.unique(truth["source"].to_numpy(), return_inverse=True)
    count = len(sources)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), draws])[:, source_of_row]
    won, met = (
        (weights[:, single] @ pairs * weights[:, ~single]).sum(1) for pairs in (wins * compared, compared)
    )
    return won / met


def score(bench, detector):
    """A row for each set. A clip that is skipped counts as not single."""
    truth = pl.read_csv(bench / "truth.csv", infer_schema_length=None).with_row_index("row")
    found = [solomix.detect(bench / "audio" / name, detector=detector) for name in truth["name"]]
    scores, table = np.array([each.p_single or 0 for each in found]), []
    for (name,), rows in truth.group_by("set", maintain_order=True):
        aucs, chances, single = resampled_aucs(rows, scores), scores[rows["row"]], rows["single"].to_numpy()
        kept, bins = chances >= 0.5, (chances * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
        figures = {
            "auc": aucs[0],
            "margin": 1.96 * np.nanstd(aucs),
            "accuracy": np.mean(kept == single),
            "precision": single[kept].mean(),
            "recall": kept[single == 1].mean(),
            "calibration_error": np.abs(np.bincount(bins, chances - single)).sum() / len(rows),
        }
        table.append({"set": name, "clips": len(rows)} | figures)
    return pl.DataFrame(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("--make", nargs="+", type=Path, metavar="SOURCE")
    parser.add_argument("--split")
    parser.add_argument("--pairs", type=int, default=300)
    parser.add_argument("--detector")
    args = parser.parse_args()
    if args.make:
        make(args.bench, args.make, args.split, args.pairs)
    else:
        with pl.Config(float_precision=3, tbl_cols=-1, tbl_width_chars=120):
            print(score(args.bench, args.detector))


if __name__ == "__main__":
    main()
