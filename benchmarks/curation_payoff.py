"""Does a separator gain from curation, or from the judge? Train it on versions of one labelled corpus.

    python -m benchmarks.curation_payoff TRAIN TEST --out FOLDER [--background SOURCE] [--only spoiled,clean]

`spoiled` adds a second source to some clips of TRAIN. It trains on that corpus, on its run, on the clips that
were not spoiled, and on TRAIN itself. `clean` trains on TRAIN and on its run. `judge` trains on TRAIN with
each strategy for levels. Every arm has the same steps and seeds, and is scored on the same mixtures of TEST.
Running it again goes on where it stopped.
"""

import argparse
import logging
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import torch

import solomix
from benchmarks.spoiling import spoil
from solomix.comparison.results import TEST_LEVELS
from solomix.corpus.manifest_writer import write_manifest
from solomix.corpus.sources import read_sources
from solomix.evaluation.intervals import mean_interval
from solomix.evaluation.scores import interval_text
from solomix.io.atomic import write_text
from solomix.models.separator import load_separator
from solomix.separation.queries import embeddings_of
from solomix.tables.versioned import write_parquet

SPOILED_SHARE = 0.45
QUICK = {"validation_mixtures": 16, "example_clips": 0}  # neither changes the weights
TEST_S, BATCH_SIZE = 4, 20
# Each arm's corpus, and its settings.
ARMS = {
    "untouched": ("untouched", {}),
    "spoiled": ("spoiled", {}),
    "perfect filter": ("unspoiled", {}),
    "run of spoiled": ("spoiled-run", {}),
    "run of spoiled, solo only": ("spoiled-run", {"keep_multi": False}),
    "run of untouched": ("untouched-run", {}),
    "run of untouched, solo only": ("untouched-run", {"keep_multi": False}),
    "random levels": ("untouched", {"strategy": "random"}),
    "shuffled levels": ("untouched", {"strategy": "shuffled"}),
}
# The first arm of an experiment is the one that the others are set against.
EXPERIMENTS = {
    "spoiled": ["spoiled", "untouched", "perfect filter", "run of spoiled", "run of spoiled, solo only"],
    "clean": ["untouched", "run of untouched", "run of untouched, solo only"],
    "judge": ["untouched", "random levels", "shuffled levels"],
}


class Trial:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.out = args, args.out.absolute()
        self.corpus, self.test_set = cache(self._corpus), cache(self._test_set)

    def _corpus(self, name: str) -> Path:
        if name.endswith("-run"):
            source = self.corpus(name.removesuffix("-run"))
            return solomix.curate(source, self.out / name, detector=self.args.detector, workers=1).folder
        if (path := self.out / f"{name}.parquet").exists():
            return path
        if name == "untouched":
            write_manifest(path, read_sources(self.args.train))
        elif name == "spoiled":
            backgrounds = read_sources(self.args.background) if self.args.background else None
            spoil(read_sources(self.corpus("untouched")), backgrounds, SPOILED_SHARE, self.out)
        else:
            write_manifest(
                path, read_sources(self.corpus("spoiled")).filter(pl.col("added_snr_db").is_null())
            )
        return path

    def _test_set(self, levels: str) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        """A row for each mixture, the mixtures, and their bases."""
        options = TEST_LEVELS[levels].mix_options
        mixer = solomix.Mixer(self.args.test, TEST_S, length=self.args.count, workers=1, **options)
        recordings = dict(mixer.clips.select("clip_id", "recording").iter_rows())
        mixtures, bases = np.empty((2, len(mixer), mixer.options.num_samples), np.float32)
        rows = []
        for number, made in enumerate(mixer):
            mixtures[number], bases[number] = made.mixture, made.target
            rows.append((made.query, *(recordings[stem.clip_id] for stem in made.recipe.stems)))
        return pl.DataFrame(rows, ["query", "recording", "other_recording"], orient="row"), mixtures, bases

    def scores(self, arm: str, seed: int, levels: str) -> pl.DataFrame:
        folder = self.out / "models" / arm / f"{self.args.steps}-steps-seed-{seed}"
        if not (path := folder / f"scores-{levels}-{self.args.count}.parquet").exists():
            corpus, settings = ARMS[arm]
            settings = {"strategy": self.args.strategy, "workers": 1} | QUICK | settings
            steps = self.args.steps
            solomix.train_separator(
                self.corpus(corpus), folder, steps=steps, seed=seed, validate_every=steps, **settings
            )
            rows, mixtures, bases = self.test_set(levels)
            gains = improvements(folder, mixtures, bases, rows["query"].to_list())
            write_parquet(path, rows.with_columns(si_sdr_i=gains, seed=seed))
        return pl.read_parquet(path)

    def table(self, experiment: str) -> str:
        arms = [arm for arm in EXPERIMENTS[experiment] if arm not in self.args.skip]
        lines = [f"| {experiment} | Test levels | SI-SDRi in dB | Against {arms[0]} |", "|---|---|--:|--:|"]
        for levels in TEST_LEVELS if experiment == "judge" else ["equal"]:
            by_seed = [[self.scores(arm, seed, levels) for arm in arms] for seed in range(self.args.seeds)]
            tables = list(map(pl.concat, zip(*by_seed, strict=True)))
            for arm, table in zip(arms, tables, strict=True):
                gains, groups = table["si_sdr_i"], table.select("seed", "recording", "other_recording")
                cells = [arm, TEST_LEVELS[levels].title, interval_text(*mean_interval(gains, *groups))]
                difference = mean_interval(gains - tables[0]["si_sdr_i"], *groups)
                cells.append("" if arm == arms[0] else interval_text(*difference, "+"))
                lines.append(f"| {' | '.join(cells)} |")
        return "\n".join(lines) + "\n"


@torch.inference_mode()
def improvements(model: Path, mixtures: np.ndarray, bases: np.ndarray, queries: list[str]) -> np.ndarray:
    """SI-SDRi, as `solomix evaluate` gives it, but from memory and in batches."""
    separator = load_separator(model, "cpu")
    known = embeddings_of(sorted(set(queries)), separator.checked_encoder)
    inputs = torch.from_numpy(mixtures), torch.from_numpy(np.stack([known[query] for query in queries]))
    batches = zip(*(each.split(BATCH_SIZE) for each in inputs), strict=True)
    outputs = torch.cat([separator.network(*batch) for batch in batches]).numpy()
    return solomix.si_sdr(outputs, bases) - solomix.si_sdr(mixtures, bases)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", help="labelled clips")
    parser.add_argument("test", help="other recordings of the same classes")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--background", help="what half of the spoiled clips get, in place of another class")
    parser.add_argument("--only", default=",".join(EXPERIMENTS), help="experiments, joined by commas")
    parser.add_argument("--skip", action="append", default=[], choices=ARMS, help="an arm to leave out")
    parser.add_argument("--detector")
    parser.add_argument("--strategy", default="distance")
    parser.add_argument("--steps", type=int, default=1_000)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--count", type=int, default=600, help="test mixtures")
    args = parser.parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    trial = Trial(args)
    for experiment in args.only.split(","):
        write_text(trial.out / f"{experiment}.md", table := trial.table(experiment))
        print(table, flush=True)


if __name__ == "__main__":
    main()
