"""Train several arms for equal steps, score them on the same mixtures, and compare them in pairs."""

import dataclasses
import hashlib
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from solomix.comparison.config import Arm, ComparisonConfig, read_comparison_config
from solomix.comparison.held_out import held_out_clips, read_test_clips
from solomix.comparison.report import write_comparison_report
from solomix.comparison.results import COMPARISON, COMPARISON_FILE, TEST_LEVELS, Comparison
from solomix.corpus.manifest_writer import write_manifest
from solomix.corpus.outputs import own_folder
from solomix.corpus.sources import Sources, as_sources
from solomix.curation.curating import curate
from solomix.engine.devices import best_device, using_device
from solomix.engine.local import map_batches
from solomix.engine.process import allow_more_kernels
from solomix.errors import SolomixError, needs_extra
from solomix.evaluation.evaluating import evaluate
from solomix.evaluation.scores import Scores
from solomix.io.folders import exclusive, full_path
from solomix.io.locations import full_location
from solomix.messages import log
from solomix.mixing.mix import mix
from solomix.separation.clips import trainable_clips
from solomix.separation.train import train_separator
from solomix.tables.config_file import Whole, checked
from solomix.training.stored_settings import stored_model

TEST_CLIPS_FILE = "test-clips.parquet"

Job = tuple[Arm, int]  # and a seed


def compare(
    config: str | Path,
    sources: Sources = (),
    *,
    out: str | Path,
    test: Sources = (),
    steps: int | None = None,
    workers: int = 1,
    device: str | None = None,
) -> Comparison:
    """Run the comparison in a TOML `config`, or go on with the one in `out`, and write its tables and report.

    `sources`, `test` and `steps` replace the config's own. With several `workers`, that many arms train
    side by side, on one core each.
    """
    shared, held_out = ([full_location(source) for source in as_sources(each)] for each in (sources, test))
    plan = read_comparison_config(full_path(config), shared, held_out, steps)
    workers, out = checked("workers", workers, Whole, 1, 1_024), own_folder(out, COMPARISON_FILE)
    if (out / COMPARISON_FILE).exists():
        COMPARISON.settings(out / COMPARISON_FILE)  # refuses a damaged table, or a later release's
    with needs_extra("train", "Training"):
        import solomix.separation.fit  # noqa: F401
    with using_device(device):
        best_device()  # a missing GPU is reported before the long work

    test_clips = read_test_clips(plan.test.sources, plan.test.split)
    with exclusive(out):
        if not (out / COMPARISON_FILE).exists():  # from now on the folder is known as ours
            COMPARISON.write(out / COMPARISON_FILE, pl.DataFrame())
        arms = _curated(_with_stored_model(plan.arms, out), out)
        trained_on = {arm.name: _training_clips(arm) for arm in arms}
        training = [(arm.sources, trained_on[arm.name]) for arm in arms]
        test_clips, dropped = held_out_clips(test_clips, plan.test.sources, training)
        used_clips = _mix_tests(test_clips, plan, out)
        with using_device(device):
            for arm in arms:
                _rehearse(arm, out)
            scores = _run_all([(arm, seed) for seed in plan.seeds for arm in arms], plan, out, workers)
        table = pl.concat(
            each.table.drop("stamp").with_columns(arm=pl.lit(arm), seed=seed, levels=pl.lit(levels))
            for (arm, seed, levels), each in scores.items()
        )
        blind = {arm for (arm, _, _), each in scores.items() if not each.settings["takes_query"]}
        settings = {
            "steps": plan.steps,
            "seeds": plan.seeds,
            "pairs": plan.pairs,
            "levels": plan.test.levels,
            "count": plan.test.count,
            "test_clips": used_clips,
            "dropped_clips": dropped,
            "arms": {arm.name: _described(arm, trained_on[arm.name].height) for arm in plan.arms},
            "assigned_arms": [arm.name for arm in arms if arm.name in blind],
        }
        comparison = Comparison(out, table, settings)
        comparison.write()
        write_comparison_report(comparison)
    return comparison


def _with_stored_model(arms: Sequence[Arm], out: Path) -> list[Arm]:
    """Arms that name no model get the one that such arms began with, even if the default has changed."""
    unnamed = [arm for arm in arms if "model" not in arm.options and arm.options.get("size") != "paper"]
    stored = (
        stored_model(folder) for arm in unnamed for folder in (out / "models" / arm.name).glob("seed-*")
    )
    named = {"model": "resunet"} if "resunet" in stored else {}
    return [dataclasses.replace(arm, options=arm.options | named) if arm in unnamed else arm for arm in arms]


def _curated(arms: Sequence[Arm], out: Path) -> list[Arm]:
    """The arms, with a run in place of the sources of those that ask for one."""
    runs = {}
    for sources in dict.fromkeys(arm.sources for arm in arms if arm.curate):
        runs[sources] = (
            out / "curated" / hashlib.sha256(repr(list(map(str, sources))).encode()).hexdigest()[:8]
        )
        curate(sources, runs[sources])
    return [dataclasses.replace(arm, sources=(runs[arm.sources],)) if arm.curate else arm for arm in arms]


def _training_clips(arm: Arm) -> pl.DataFrame:
    option = arm.options.get
    with _blamed_on(arm):
        return trainable_clips(
            arm.sources,
            option("background", ()),
            option("split"),
            bool(option("all_splits")),
            option("keep_multi", True),
        )


def _rehearse(arm: Arm, out: Path) -> None:
    """Train for one step, so that a fault in the last arm does not wait for the others to finish."""
    if not (out / "models" / arm.name).exists():
        log.info(f"Trying one step of {arm.name}.")
        options: dict[str, Any] = arm.options | {"validation_mixtures": 1, "example_clips": 0}
        with _blamed_on(arm), tempfile.TemporaryDirectory(prefix=".", dir=out) as folder:
            train_separator(arm.sources, folder, steps=1, **options)


def _mix_tests(clips: pl.DataFrame, plan: ComparisonConfig, out: Path) -> int:
    """Returns how many of the clips the mixtures use."""
    write_manifest(out / TEST_CLIPS_FILE, clips.drop("clip_id"))
    used: set[str] = set()
    for levels in plan.test.levels:
        options = plan.test.mix_options | TEST_LEVELS[levels].mix_options
        made = mix(out / TEST_CLIPS_FILE, out / "mixtures" / levels, plan.test.count, **options)
        used.update(made.table["clip_ids"].explode())
    return len(used)


def _run_all(
    jobs: list[Job], plan: ComparisonConfig, out: Path, workers: int
) -> dict[tuple[str, int, str], Scores]:
    if workers == 1:
        for number, (arm, seed) in enumerate(jobs, 1):
            log.info(f"{arm.name}, seed {seed}: {number} of {len(jobs)}.")
            _train_and_score(arm, seed, plan, out)
    else:
        log.info(f"Each arm's messages go to {out / 'logs'}.")
        work = partial(_run_with_own_log, plan=plan, out=out)
        with warnings.catch_warnings():
            # joblib replaces a worker that has grown between two jobs. Nothing is lost by that.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            list(map_batches(work, [[job] for job in jobs], "Training arms", workers, ordered=False))
    return {
        (arm.name, seed, levels): Scores.open(_scores_path(out, arm, seed, levels))
        for arm, seed in jobs
        for levels in plan.test.levels
    }


def _run_with_own_log(jobs: Sequence[Job], plan: ComparisonConfig, out: Path) -> None:
    """Several progress bars cannot share one screen."""
    (out / "logs").mkdir(exist_ok=True)
    allow_more_kernels()
    for arm, seed in jobs:
        path = out / "logs" / f"{arm.name}-seed-{seed}.log"
        with path.open("a", buffering=1, encoding="utf-8") as file, redirect_stderr(file):
            log.addHandler(handler := logging.StreamHandler(file))
            log.setLevel(logging.INFO)
            try:
                _train_and_score(arm, seed, plan, out)
            finally:
                log.removeHandler(handler)


def _train_and_score(arm: Arm, seed: int, plan: ComparisonConfig, out: Path) -> None:
    model = out / "models" / arm.name / f"seed-{seed}"
    options: dict[str, Any] = {"example_clips": 0} | arm.options
    with _blamed_on(arm):
        train_separator(arm.sources, model, steps=plan.steps, seed=seed, **options)
        for levels in plan.test.levels:
            scores, module = _scores_path(out, arm, seed, levels), arm.options.get("model")
            evaluate(model, out / "mixtures" / levels, scores, module=module, report=seed == plan.seeds[0])


def _scores_path(out: Path, arm: Arm, seed: int, levels: str) -> Path:
    return out / "scores" / arm.name / f"seed-{seed}" / f"{levels}.parquet"


def _described(arm: Arm, clips: int) -> dict[str, Any]:
    options = dict(arm.options)
    if "judge" in options:  # an endpoint's address may hold a secret
        options["judge"] = re.sub(r"@https?://.*", "", options["judge"])
    return {"sources": list(map(str, arm.sources)), "curate": arm.curate, "options": options, "clips": clips}


@contextmanager
def _blamed_on(arm: Arm) -> Iterator[None]:
    try:
        yield
    except SolomixError as error:
        raise SolomixError(f"Arm {arm.name}: {error}") from error
