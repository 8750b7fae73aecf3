import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import polars as pl
import pytest
import torch
from sounds import LABELS, RATE, save

import solomix
from solomix.comparison import comparing
from solomix.comparison.config import read_comparison_config
from solomix.comparison.results import Comparison
from solomix.models.separator import load_separator
from solomix.models.separator.runner import Separator
from solomix.separation.config import separator_config

CONFIGS = Path(__file__).parents[2] / "configs"
ARMS = """
steps = 2
seeds = [0, 1]
sources = "corpus"
[train]
model = "comparison_arms:TwoFilters"
seconds = 0.25
batch_size = 2
validation_mixtures = 2
workers = 1
[test]
count = 6
seconds = 0.25
[arms.random]
strategy = "random"
[arms.twin]
strategy = "random"
[arms.distance]
"""


def chord(*seed):
    random, time_s = np.random.default_rng(seed), np.arange(RATE // 2) / RATE
    notes = np.sin(2 * np.pi * random.uniform(200, 3000, (4, 1)) * time_s)
    return (notes * np.exp(-random.uniform(0, 9, (4, 1)) * time_s)).sum(axis=0) / 5


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, rows = tmp_path_factory.mktemp("compare"), ["path,label,split,recording"]
    for number, label in enumerate(LABELS):
        for take, split in enumerate(["train"] * 3 + ["dev"]):
            save(home / "corpus" / f"{label}{take}.wav", chord(number, take))
            rows.append(f"{label}{take}.wav,{label},{split},{label}{take}")
    save(home / "corpus" / "later.wav", chord(99))
    save(home / "corpus" / "copy.wav", chord(1, 1) / 3)
    save(home / "corpus" / "after-copy.wav", chord(98))
    rows += ["later.wav,dog,dev,dog0", "copy.wav,rain,dev,upload", "after-copy.wav,rain,dev,upload"]
    (home / "corpus" / "clips.csv").write_text("\n".join(rows))
    (home / "arms.toml").write_text(ARMS)
    return home


@pytest.fixture(scope="module")
def done(home):
    return solomix.compare(home / "arms.toml", out=home / "out")


def test_arms_differ_only_by_what_their_config_says(done):
    assert done.table.height == 3 * 2 * 3 * 6
    assert done.differences.filter(arm="twin").select("mean", "by_seed").unique().rows() == [(0, [0, 0])]
    assert (done.differences.filter(arm="distance")["mean"] != 0).all()
    cards = [json.loads(path.read_text())["config"] for path in done.folder.glob("models/*/*/separator.json")]
    assert sorted((card["steps"], card["seed"]) for card in cards) == [(2, 0)] * 3 + [(2, 1)] * 3
    levels_db = {levels: done.table.filter(levels=levels)["level_db"] for levels in ("equal", "uniform")}
    assert (levels_db["equal"] == 0).all() and (levels_db["uniform"] != 0).all()


def test_no_test_clip_shares_a_recording_or_a_sound_with_training(done):
    assert {*done.table["recording"], *done.table["other_recording"]} == {f"{label}3" for label in LABELS}
    assert done.settings["dropped_clips"] == 3


def test_the_tables_and_the_page_agree(done):
    row = (
        pl.read_csv(done.folder / "differences.csv").filter(arm="distance", levels="judge").row(0, named=True)
    )
    scores = [
        pl.read_parquet(done.folder / "scores" / arm / "seed-1" / "judge.parquet")["si_sdr_i"].mean()
        for arm in ("distance", "random")
    ]
    assert row["seed_1"] == pytest.approx(scores[0] - scores[1])
    for name in ("results.md", "report.html"):
        text = (done.folder / name).read_text()
        assert f"{row['seed_0']:+.2f}, {row['seed_1']:+.2f}" in text and "too few seeds" in text
        assert "by construction" in text and "best assignment" in text
    assert (done.folder / "scores" / "twin" / "seed-0" / "equal.html").exists()
    assert Comparison.open(done.folder).markdown == done.markdown


def test_it_resumes_and_refuses_other_steps(home, done):
    kept = done.folder / "models" / "random" / "seed-0" / "separator.safetensors"
    written_ns = kept.stat().st_mtime_ns
    for part in ("models", "scores"):
        shutil.rmtree(done.folder / part / "distance" / "seed-1")
    assert solomix.compare(home / "arms.toml", out=done.folder).table.equals(done.table)
    assert kept.stat().st_mtime_ns == written_ns
    with pytest.raises(solomix.SolomixError, match=r"Arm random: .*steps"):
        solomix.compare(home / "arms.toml", out=done.folder, steps=3)


def test_two_workers_on_a_url_give_what_one_gives_on_a_path(home, done, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))  # for the arms' module
    url = f"file://{home / 'corpus'}"
    (config := tmp_path / "arms.toml").write_text(ARMS.replace("[0, 1]", "[0]").replace("corpus", url))
    found, expected = (
        solomix.compare(config, out=tmp_path / "out", workers=2).table,
        done.table.filter(seed=0),
    )
    assert found.select("arm", "levels", "mixture").equals(expected.select("arm", "levels", "mixture"))
    np.testing.assert_allclose(found["si_sdr_i"], expected["si_sdr_i"], atol=1e-3)
    assert "step 2" in (tmp_path / "out" / "logs" / "distance-seed-0.log").read_text()


def test_a_remote_source_gives_what_a_local_one_gives(home, done, tmp_path):
    fsspec.filesystem("memory").put(str(home / "corpus"), "/compared/corpus", recursive=True)
    config = ARMS.replace("[0, 1]", "[0]").replace('[arms.twin]\nstrategy = "random"', "")
    (tmp_path / "arms.toml").write_text(config)
    found = solomix.compare(tmp_path / "arms.toml", "memory://compared/corpus", out=tmp_path / "out").table
    expected = done.table.filter(pl.col("arm") != "twin", seed=0)
    np.testing.assert_allclose(found["si_sdr_i"], expected["si_sdr_i"], atol=1e-3)


def test_a_fault_in_the_last_arm_stops_all_before_they_train(home, tmp_path):
    (home / "faulty.toml").write_text(ARMS + "stratgy = 'random'")
    with pytest.raises(solomix.SolomixError, match=r"Arm distance: .*'stratgy'"):
        solomix.compare(home / "faulty.toml", out=tmp_path)
    assert not (tmp_path / "models").exists()


def test_a_curated_arm_trains_on_the_runs_training_clips(home, tmp_path, monkeypatch):
    def curate_all_but_six(*paths):
        scores = solomix.curate(*paths, workers=1).clips.filter(split="train")["p_single"]
        return solomix.curate(*paths, threshold=scores.sort()[6], drop="none", workers=1)

    monkeypatch.setattr(comparing, "curate", curate_all_but_six)
    config = ARMS.replace("[0, 1]", "[0]").replace("[test]", "[test]\nlevels = 'equal'") + "curate = true"
    config += "\n[arms.solo]\ncurate = true\nkeep_multi = false"
    (home / "curated.toml").write_text(config.replace('[arms.twin]\nstrategy = "random"', ""))
    trained = []
    monkeypatch.setattr(
        comparing,
        "train_separator",
        lambda sources, *more, **keys: (
            trained.append(sources) or solomix.train_separator(sources, *more, **keys)
        ),
    )
    comparison = solomix.compare(home / "curated.toml", out=tmp_path)
    assert trained[-3:] == [(home / "corpus",), *[tuple(tmp_path.glob("curated/*"))] * 2]
    assert {name: arm["clips"] for name, arm in comparison.settings["arms"].items()} == {
        "random": 18,
        "distance": 18,
        "solo": 12,
    }
    assert "no interval" in comparison.markdown and "too few seeds" in comparison.markdown


def test_sources_with_nothing_held_out_and_foreign_folders_are_refused(home, awkward_corpus, tmp_path):
    with pytest.raises(solomix.SolomixError, match=r"also trained on.*--test"):
        solomix.compare(home / "arms.toml", awkward_corpus, out=tmp_path)
    with pytest.raises(solomix.SolomixError, match="not from this command"):
        solomix.compare(home / "arms.toml", out=home)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[arms.distance]", "[arms.distance]\nsteps = 9", "cannot have its own 'steps'"),
        ("[arms.distance]", "[arms.distance]\nagainst = 'rnd'", "'rnd', but the arms are"),
        ("[arms.distance]", '[arms."../up"]', "short name"),
        ("[arms.distance]", "[arms.Twin]", "different names"),
        ("[arms.distance]", "[arms.distance]\nsplit = 3", "split must be a name"),
        ("[0, 1]", "3", "seeds must be a list"),
        ("[0, 1]", "[1, 1]", "no repeats"),
        ("steps = 2", "", "steps is missing"),
        ('sources = "corpus"', "", "nothing to train on"),
        ("count = 6", "cuont = 6", "no setting 'cuont'.*Did you mean 'count'"),
        ("count = 6", "levels = ['loud']", "levels must be some of equal.*'loud'"),
        ("count = 6", "num_sources = 1", "two or more sources"),
    ],
)
def test_bad_configs_name_the_file_and_the_cause(tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(ARMS.replace(old, new))
    with pytest.raises(solomix.SolomixError, match=f"bad.toml.*{message}"):
        solomix.compare(tmp_path / "bad.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "arms", "pairs"), [("small", 8, 6), ("paper", 6, 4)])
def test_the_shipped_configs_are_valid(name, arms, pairs):
    plan = read_comparison_config(CONFIGS / f"compare-{name}.toml", [Path("corpus")], [], None)
    assert (len(plan.arms), len(plan.pairs), len(plan.seeds)) == (arms, pairs, 3)
    for arm in plan.arms:
        keys = dict(arm.options)
        model = keys.pop("model")
        assert separator_config(model, keys.pop("size"), 0, keys).strategy in arm.name


def test_the_tests_levels_follow_the_trainings_unless_it_has_its_own(tmp_path):
    text = 'steps = 1\n[train]\njudge = "llm"\ngamma_db = 6\n[arms.a]\n[arms.b]\n[test]\ngamma_db = 9'
    (tmp_path / "arms.toml").write_text(text)
    plan = read_comparison_config(tmp_path / "arms.toml", [Path("corpus")], [], None)
    assert plan.test.mix_options == {"judge": "llm", "gamma_db": 9}


def test_a_model_scores_as_its_separated_files_do(done, tmp_path):
    model, mixtures = done.folder / "models" / "random" / "seed-0", done.folder / "mixtures" / "uniform"
    solomix.separate(load_separator(model, module="comparison_arms:TwoFilters"), mixtures, tmp_path / "out")
    scores = solomix.evaluate(tmp_path / "out", mixtures, tmp_path / "scores.parquet", report=False)
    expected = done.table.filter(arm="random", seed=0, levels="uniform")["si_sdr_i"]
    assert scores.table["si_sdr_i"].to_list() == pytest.approx(expected.to_list())


def test_a_queried_model_is_asked_for_each_base(done, tmp_path):
    class OnlyDogs(torch.nn.Module):
        def forward(self, mixture, query):
            return mixture * query

    class IsDog:
        identity = "is dog"

        def encode(self, texts):
            return np.array([[text == "dog"] for text in texts], np.float32)

    model, mixtures = Separator(OnlyDogs(), text_encoder=IsDog()), done.folder / "mixtures" / "equal"
    table = solomix.evaluate(model, mixtures, tmp_path / "scores.parquet", report=False).table
    assert table.filter(~pl.col("is_silent")).select("label", "si_sdr_i").rows() == [("dog", 0)]
