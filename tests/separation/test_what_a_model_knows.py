"""A model's record of its labels, its recordings and its settings, and what users are told from it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sounds import save, tone
from typer.testing import CliRunner

import solomix
from solomix import SolomixError
from solomix.cli.main import app
from solomix.listening import systems as study_systems
from solomix.separation import fit as separator
from solomix.separation.queries import query_facts, warn_of_unknown_queries

QUICK = {"seconds": 0.25, "batch_size": 2, "validation_mixtures": 2, "strategy": "random", "workers": 1}
TINY = {"widths": [4, 8], "bands": 16, "film_width": 16}
MIXING = {"seconds": 0.5, "strategy": "random", "workers": 1}


@pytest.fixture(scope="module")
def train(tones, word_encoder):
    def train(out, sources=tones, encoder_seed=0, steps=2):
        encoder = word_encoder(encoder_seed)
        return solomix.train_separator(sources, out, steps=steps, network=TINY, text_encoder=encoder, **QUICK)

    return train


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    train(out := tmp_path_factory.mktemp("model"))
    return out


@pytest.fixture
def unfinished(model, tmp_path):
    return shutil.copytree(model, tmp_path / "unfinished", ignore=shutil.ignore_patterns("separator.*"))


def clips_of(labels, captions=None):
    schema = {"label": pl.String, "captions": pl.List(pl.String)}
    return pl.DataFrame({"label": labels, "captions": captions or [[]] * len(labels)}, schema)


def test_the_card_lists_labels_but_never_open_ended_text():
    facts = query_facts(clips_of(["rain", "dog", None, "rain", "cat"]))
    assert facts == {"labels": ["rain", "cat", "dog"], "example_query": "rain"}
    many = [f"sound {number}" for number in range(100_000)]
    for clips in (clips_of(many), clips_of(["dog"] * len(many), [[text] for text in many])):
        assert query_facts(clips) == {"labels": None, "example_query": "sound 0"}
    assert query_facts(clips_of(["dog"], [["A dog barks."]]))["labels"] is None


def test_only_a_query_unlike_every_label_is_warned_of(caplog):
    class Encoder:
        identity = "four words"

        def encode(self, texts):
            vectors = {"dog": [1, 0, 0], "crying_baby": [0, 1, 0], "puppy": [4, 0, 3], "zzxq": [0, 1, 5]}
            return np.array([vectors[text] for text in texts], np.float32)

    queries = ["Dog", "two dogs bark", "a baby cries", "puppy", "zzxq"]
    with caplog.at_level("INFO", "solomix"):
        warn_of_unknown_queries(queries, ["dog", "crying_baby"], Encoder())
    near, far = caplog.records
    assert near.levelname == "INFO" and "'puppy' is nearest to 'dog'" in near.message
    assert far.levelname == "WARNING" and far.message.endswith("It knows 'crying_baby', 'dog'.")


def test_separate_and_evaluate_use_the_record_and_an_older_model_has_none(
    model, tones, tmp_path, word_encoder, caplog
):
    card = json.loads((model / "separator.json").read_text())
    assert sorted(card["labels"]) == ["bell", "bird", "dog"] and card["example_query"] == card["labels"][0]
    assert card["validation_clips"] == 12  # six recordings of two clips
    older = shutil.copytree(model, tmp_path / "older", ignore=shutil.ignore_patterns("heard.parquet"))
    del card["labels"], card["example_query"]
    (older / "separator.json").write_text(json.dumps(card))
    solomix.mix(tones, tmp_path / "set", 3, split="train", **MIXING)
    for folder, is_told in ((model, True), (older, False)):
        caplog.clear()
        caplog.set_level("INFO", "solomix")
        solomix.separate(folder, tones / "dog0.wav", tmp_path / "parts", "zzxq", text_encoder=word_encoder())
        scores = solomix.evaluate(
            folder, tmp_path / "set", tmp_path / "s.parquet", text_encoder=word_encoder()
        )
        assert ("'zzxq' is" in caplog.text) == is_told
        assert any("3 of the 3 mixtures" in note for note in scores.notes) == is_told


def test_leaked_mixtures_are_counted_by_recording(model, tones, tmp_path, word_encoder):
    table = solomix.mix(tones, tmp_path / "set", 3, split="dev", **MIXING).table
    scores = solomix.evaluate(model, tmp_path / "set", tmp_path / "s.parquet", text_encoder=word_encoder())
    assert table.height == 3 and scores.settings["leaked_mixtures"] == 0 and not scores.notes


def test_files_that_name_no_recording_go_by_their_path_and_not_by_their_name(train, tmp_path, word_encoder):
    for folder in ("trained", "other"):
        for label, hz in {"dog": 200, "bell": 900}.items():
            for take in range(8):
                save(tmp_path / folder / label / f"{take}.wav", tone(hz + take, 0.6, peak=1 / len(folder)))
    (tmp_path / "link").symlink_to(tmp_path / "trained")
    train(tmp_path / "model", tmp_path / "link")
    for name, sources in {"a": ["trained"], "b": ["other"], "c": ["other", "trained"]}.items():
        made = solomix.mix([tmp_path / source for source in sources], tmp_path / name, 12, **MIXING)
        clips = solomix.Mixer([tmp_path / source for source in sources], **MIXING).clips
        trained_on = set(clips.filter(pl.col("path").str.starts_with(str(tmp_path / "trained")))["clip_id"])
        scores = solomix.evaluate(
            tmp_path / "model", made.folder, tmp_path / "s.parquet", text_encoder=word_encoder(), report=False
        )
        expected = sum(not trained_on.isdisjoint(ids) for ids in made.table["clip_ids"])
        assert scores.settings["leaked_mixtures"] == expected and not scores.settings["unchecked_mixtures"]

    def notes_on(mixtures):
        options = {"text_encoder": word_encoder(), "report": False}
        return solomix.evaluate(tmp_path / "model", mixtures, tmp_path / "s.parquet", **options).notes

    (tmp_path / "trained").rename(tmp_path / "moved")
    assert "12 of the 12" in notes_on(tmp_path / "a")[0]
    assert "12 of the 12" in notes_on(solomix.mix(tmp_path / "moved", tmp_path / "d", 12, **MIXING))[0]


def test_other_steps_are_refused_with_the_reason_and_without_pytorch(model, unfinished, tones):
    program = "import sys; sys.modules['torch'] = None; from solomix.cli.main import main; main()"
    for out in (model, unfinished):
        line = [sys.executable, "-c", program, "train", "separator", tones, "--steps", "3", "--out", out]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        assert "of 2 steps, not 3. The learning rate's schedule depends on the total" in done.stderr


def test_resuming_refuses_another_text_encoder(train, unfinished):
    with pytest.raises(SolomixError, match="another text encoder"):
        train(unfinished, encoder_seed=1)
    assert train(unfinished)["takes_query"]


def test_a_model_stopped_before_its_first_checkpoint_is_called_unfinished(
    train, tones, tmp_path, monkeypatch
):
    def stop(*_, **__):
        raise KeyboardInterrupt

    solomix.mix(tones, tmp_path / "set", 2, split="dev", **MIXING)
    for stage in ("fit", "SeparatorData"):
        monkeypatch.setattr(separator, stage, stop)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / stage)
        with pytest.raises(SolomixError, match="Run its training command again"):
            solomix.evaluate(tmp_path / stage, tmp_path / "set", tmp_path / "s.parquet")
        with pytest.raises(SolomixError, match="Run its training command again"):
            study_systems.open_system(tmp_path / stage, [])


@pytest.mark.parametrize(
    ("line", "options", "message", "is_the_files"),
    [
        ("learning_rate = 5", {}, "learning_rate must be", True),
        ("network = {outputs = 17}", {}, "efficient_mixit", True),
        ("network = {widths = [4, 8]}", {}, "no setting 'widths'", True),
        ("batch_size = 2", {"seconds": 0}, "seconds must be", False),
        ("seconds = 0", {"seconds": 1, "gamma_db": -1}, "gamma_db must be", False),
    ],
)
def test_a_bad_value_is_traced_to_its_file_before_any_work(
    tones, tmp_path, line, options, message, is_the_files
):
    (config := tmp_path / "settings.toml").write_text(line)
    with pytest.raises(SolomixError, match=message) as caught:
        solomix.train_separator(tones, tmp_path / "out", "tdcn", config=config, **options)
    assert (str(config) in str(caught.value)) == is_the_files and not (tmp_path / "out").exists()


def test_separate_prints_its_files(tones, tmp_path):
    solomix.train_separator(tones, tmp_path / "model", "tdcn", steps=1, network={"outputs": 2}, **QUICK)
    line = ["separate", tmp_path / "model", tones / "dog0.wav", "--out", tmp_path / "parts"]
    first, *files = CliRunner().invoke(app, list(map(str, line))).stdout.splitlines()
    assert first == f"2 separated sounds in {tmp_path / 'parts'}"
    assert files == [f"  {path}" for path in sorted(tmp_path.glob("parts/dog0/*.wav"))]
