"""`solomix generate` through the real StableAudioPipeline, on a tiny checkpoint with random weights."""

import csv
import json

import numpy as np
import pytest
import soundfile
import soxr
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.corpus.fsd50k_classes import single_source_classes
from solomix.corpus.ontology import find_class
from solomix.corpus.sources import read_sources

torch = pytest.importorskip("torch")
diffusers = pytest.importorskip("diffusers")
transformers = pytest.importorskip("transformers")

RATE = 8_000
CLASSES = ["Bark", "Gull, seagull"]


@pytest.fixture(scope="module")
def options(stable_audio):
    return {"model": stable_audio, "seconds": 1.0, "steps": 3, "per_class": 2, "threshold": 0.0}


@pytest.fixture
def calls(monkeypatch):
    """The prompts and the result of each real call of the pipeline."""
    seen, call = [], diffusers.StableAudioPipeline.__call__

    def watched(pipeline, prompt, **options):
        made = call(pipeline, prompt, **options)
        seen.append((prompt, options["negative_prompt"], made.audios[0]))
        return made

    monkeypatch.setattr(diffusers.StableAudioPipeline, "__call__", watched)
    return seen


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.wav")}


def test_the_json_summary_counts_the_files(tmp_path, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    result = CliRunner().invoke(app, ["generate", "Bark", f"--out={tmp_path}", *flags, "--json"])
    counts = {"clips": 2, "newly_made": 2, "kept": len(contents(tmp_path)), "rejected": 0}
    paths = {"out": str(tmp_path), "reasons": str(tmp_path / "rejected.csv")}
    assert json.loads(result.stdout) == counts | paths


def test_the_papers_prompts_give_a_source_that_can_move(tmp_path, options, calls):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    result = CliRunner().invoke(app, ["generate", *CLASSES, f"--out={tmp_path / 'a'}", *flags])
    assert "4 clips (4 made just now)" in result.output
    assert [call[:2] for call in calls] == 2 * [
        ("The sound of Bark without any noise", "Bad quality"),
        ("The sound of Gull, seagull without any noise", "Bad quality"),
    ]
    clips = read_sources((tmp_path / "a").rename(tmp_path / "moved"))
    assert clips["label"].to_list() == ["Bark", "Bark", "Gull, seagull", "Gull, seagull"]
    audio, rate = soundfile.read(clips["path"][0])
    expected = soxr.resample(calls[0][2].mean(axis=0), RATE, 16_000)
    assert (rate, len(audio)) == (16_000, 16_000)
    np.testing.assert_allclose(audio, expected / max(1, np.abs(expected).max() / 0.99), atol=1e-4)


def test_a_clip_depends_on_its_seed_class_and_number_alone(tmp_path, options, calls, monkeypatch):
    whole = contents(solomix.generate(tmp_path / "whole", CLASSES, **options).folder)
    assert len(set(whole.values())) == 4
    reseeded = solomix.generate(tmp_path / "reseeded", "Bark", **options, seed=1)
    assert not set(contents(reseeded.folder).values()) & set(whole.values())

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("solomix.generation.generating.detect", interrupt)
        solomix.generate(tmp_path / "pieces", CLASSES[1], **options)
    with pytest.raises(solomix.SolomixError, match="No audio files"):
        read_sources(tmp_path / "pieces")  # the one clip made is not screened yet
    assert solomix.generate(tmp_path / "pieces", CLASSES[1], **options).newly_made == 1
    assert solomix.generate(tmp_path / "pieces", CLASSES[0], **options).kept.height == 4
    assert contents(tmp_path / "pieces") == whole
    with pytest.raises(solomix.SolomixError, match="was made with --seed 0"):
        solomix.generate(tmp_path / "whole", CLASSES, **options, seed=1)


def test_rejected_clips_are_set_aside_listed_and_can_return(tmp_path, options, calls):
    solomix.generate(tmp_path, CLASSES, **options)
    before = contents(tmp_path)
    chances = {name: solomix.detect(tmp_path / name).p_single for name in before}
    worst = min(chances, key=chances.get)
    solomix.generate(tmp_path, CLASSES, **options | {"threshold": sorted(chances.values())[1]})
    assert set(read_sources(tmp_path)["clip_id"]) == set(before) - {worst}
    (row,) = csv.DictReader((tmp_path / "rejected.csv").read_text().splitlines())
    assert (tmp_path / row["file"]).read_bytes() == before[worst]
    assert row["reason"] == solomix.detect(tmp_path / row["file"], threshold=1).reason
    solomix.generate(tmp_path, CLASSES, **options)
    assert contents(tmp_path) == before and len(calls) == 4


@pytest.mark.parametrize(
    ("classes", "changes", "message"),
    [
        (["Bark", "bark!"], {}, "would share a folder"),
        (["../"], {}, "has no letters"),
        (["Bark"], {"per_class": 0}, "one clip a class"),
        (["Bark"], {"seconds": 2}, r"at most 1\.2 s"),
        (["Bark"], {"model": None}, "stabilityai/stable-audio-open-1.0 and run `hf auth login`"),
    ],
)
def test_bad_requests_are_refused(tmp_path, options, no_hub, classes, changes, message):
    with pytest.raises(solomix.SolomixError, match=message):
        solomix.generate(tmp_path / "out", classes, **options | changes)


def test_someones_own_folder_is_left_alone(tmp_path, options):
    (tmp_path / "clips.csv").write_text("mine")
    with pytest.raises(solomix.SolomixError, match="is not empty"):
        solomix.generate(tmp_path, CLASSES, **options)
    assert (tmp_path / "clips.csv").read_text() == "mine"


def test_the_default_classes_are_fsd50ks_and_agree_with_the_papers_examples(real_data):
    with (real_data / "layouts/fsd50k/FSD50K.ground_truth/vocabulary.csv").open() as file:
        names = {find_class(mid).name for _, _, mid in csv.reader(file)}
    classes = set(single_source_classes())
    assert {"Bark", "Siren", "Shatter"} < classes < names - {"Crowd", "Subway, metro, underground", "Music"}


def test_numpy_arguments_give_the_same_clips(tmp_path, options):
    plain = options | {"per_class": 1, "seed": 3}
    typed = plain | {name: np.array(plain[name])[()] for name in ("per_class", "seed", "steps", "seconds")}
    expected = contents(solomix.generate(tmp_path / "plain", CLASSES, **plain).folder)
    assert contents(solomix.generate(tmp_path / "typed", np.array(CLASSES), **typed).folder) == expected
