import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from sounds import RATE, save, tone
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.errors import SolomixError
from solomix.models.separator import load_separator
from solomix.separation.band_task import BandTask
from solomix.separation.task import SeparatorSchedule, SeparatorTask

QUICK = {"seconds": 0.25, "batch_size": 6, "validation_mixtures": 12, "strategy": "random", "workers": 1}
TINY = {
    ("melmask", "small"): {"bands": 16, "width": 16, "hidden": 16, "dilations": 1, "film_width": 16},
    ("resunet", "small"): {"widths": [4, 8], "bands": 16, "film_width": 16},
    ("resunet", "paper"): {"widths": [2, 2, 2]},
    ("tdcn", "small"): {"bands": 16, "width": 16, "hidden": 16, "repeats": 2, "dilations": 1},
    ("tdcn", "paper"): {"filters": 8, "width": 8, "hidden": 8, "repeats": 2, "dilations": 1},
}
OWN_MODULE = """
import torch

class Filters(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = self.tied = torch.nn.Conv1d(1, 2, 5, padding="same")

    def forward(self, mixture):
        return self.filters(mixture[:, None])
"""


@pytest.fixture(scope="module")
def train(tones, word_encoder):
    def train(out, model="resunet", size="small", **settings):
        settings = QUICK | {"text_encoder": word_encoder(), "network": TINY.get((model, size))} | settings
        return solomix.train_separator(settings.pop("sources", tones), out, model, size, **settings)

    return train


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    train(out := tmp_path_factory.mktemp("trained"), steps=60, learning_rate=0.03, validate_every=30)
    return out


@pytest.mark.parametrize("model", ["resunet", "melmask"])
def test_a_queried_model_learns_to_follow_its_query(train, trained, tmp_path, word_encoder, model):
    if model == "melmask":
        train(trained := tmp_path, model, steps=60, learning_rate=0.03, precision="float32")
    separator = load_separator(trained, text_encoder=word_encoder())
    sources = {"dog": tone(205, 1, peak=0.2), "bird": tone(3100, 1, peak=0.2)}
    for query, source in sources.items():
        error = separator(sum(sources.values()), RATE, query)[0] - source
        assert np.square(error).sum() < np.square(source).sum() / 10
    assert separator.card["validation"]["si_sdr_i"] > 10


def test_a_folder_keeps_the_model_that_was_the_default_when_it_began(train, tmp_path):
    sizes = {"steps": 1, "network": {"bands": 16}}
    assert train(tmp_path / "new", None, **sizes)["config"]["model"] == "melmask"
    assert train(tmp_path / "old", "resunet", **sizes) == train(tmp_path / "old", None, **sizes)
    assert (
        train(tmp_path / "widths", None, steps=1, network={"widths": [2, 2]})["config"]["model"] == "resunet"
    )


def test_every_named_stem_is_asked_for(train, tmp_path, monkeypatch, word_encoder):
    seen, batch = [], BandTask.batch
    monkeypatch.setattr(BandTask, "batch", lambda task, at: seen.append(task) or batch(task, at))
    train(tmp_path, "melmask", steps=1, num_sources=(1, 2), absent_share=0.5)
    made, mixer = seen[0].data.stem_batch(range(20)), seen[0].data.training
    for index, (stems, queries, is_present, weights) in enumerate(zip(*made, strict=True)):
        mixture = mixer[index]
        count = len(mixture.stems)
        np.testing.assert_array_equal(stems, np.pad(mixture.stems, ((0, 2 - count), (0, 0))))
        np.testing.assert_array_equal(
            queries[:count], word_encoder().encode([mixture.query, *mixture.captions[1:]])
        )
        assert weights.tolist() == [1, count - 1] and is_present[0] == mixture.target.any()


def test_an_example_serves_as_the_query(trained, tmp_path, word_encoder):
    sources = {"low": tone(205, 1, peak=0.2), "high": tone(3100, 1, peak=0.2)}
    save(mixture := tmp_path / "both.wav", sum(sources.values()))
    for name, hz in ("low", 212), ("high", 3150):
        save(tmp_path / f"{name}.wav", tone(hz, 0.6))
    separate = partial(solomix.separate, trained, mixture, tmp_path / "out", text_encoder=word_encoder())
    written = separate(like=[tmp_path / f"{name}.wav" for name in sources])
    assert [path.name for path in written] == ["like-low.wav", "like-high.wav"]
    for path, source in zip(written, sources.values(), strict=True):
        assert solomix.si_sdr(soundfile.read(path)[0], source) > 10
    save(tmp_path / "low.wav", tone(900, 0.6))
    with pytest.raises(SolomixError, match="is not from this model, query and recording"):
        separate(like=tmp_path / "low.wav")
    save(tmp_path / "short.wav", tone(200, 0.1))
    with pytest.raises(SolomixError, match=r"short\.wav lasts 0\.1 s"):
        separate(like=tmp_path / "short.wav")
    with pytest.raises(SolomixError, match="takes no example"):
        solomix.separate(torch.nn.Identity(), mixture, tmp_path / "out", like=mixture)


def test_mixit_learns(train, tmp_path):
    before = train(tmp_path / "before", "tdcn", steps=1, learning_rate=1e-9)
    after = train(tmp_path / "after", "tdcn", steps=40, learning_rate=0.03)
    assert after["validation"]["si_sdr_i"] > before["validation"]["si_sdr_i"] + 8


def test_tensorboard_gets_scores_and_audio(trained):
    events = EventAccumulator(str(trained / "logs")).Reload()
    assert [event.step for event in events.Scalars("validation/si_sdr_i")] == [30, 60]
    assert "training/data_wait_share" in events.Tags()["scalars"]
    assert {tag.rpartition("/")[2] for tag in events.Tags()["audio"]} == {"mixture", "target", "estimate"}


@pytest.mark.parametrize(
    ("model", "size", "settings"),
    [
        ("melmask", "small", {"absent_share": 0.3, "num_sources": (1, 2), "precision": "bfloat16"}),
        ("resunet", "small", {"absent_share": 0.3, "precision": "bfloat16"}),
        ("resunet", "small", {"speed_change": 0.25}),
        ("resunet", "paper", {}),
        ("tdcn", "small", {"sparsity_weight": 23, "sparsity_from_step": 4, "num_sources": (1, 3)}),
        ("tdcn", "paper", {"loss": "efficient_mixit", "precision": "bfloat16"}),
    ],
)
def test_a_stopped_run_resumes_exactly(
    train, tmp_path, monkeypatch, caplog, request, word_encoder, model, size, settings
):
    settings |= {"steps": 5, "validate_every": 2, "batch_size": 2, "validation_mixtures": 2}
    kind, steps = BandTask if model == "melmask" else SeparatorTask, itertools.count()
    whole, loss = train(tmp_path / "whole", model, size, **settings), kind.loss

    def interrupted(task, network, batch):
        if next(steps) == 2:
            signal.raise_signal(signal.SIGINT)
        return loss(task, network, batch)

    # A background job starts with Ctrl-C ignored.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(kind, "loss", interrupted)
        train(tmp_path / "resumed", model, size, **settings)
    with pytest.raises(SolomixError, match="no finished separator"):
        load_separator(tmp_path / "resumed")
    with caplog.at_level("INFO", "solomix"):
        assert train(tmp_path / "resumed", model, size, **settings) == whole
    assert "Resuming from step 3." in caplog.text
    one, other = (load_file(tmp_path / run / "checkpoint.safetensors") for run in ("whole", "resumed"))
    assert one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
    separator = load_separator(tmp_path / "resumed", text_encoder=word_encoder())
    assert separator(tone(200, 0.1), RATE, "dog").shape == (separator.num_outputs, 1_600)


def test_mixtures_are_fresh_and_no_recording_leaks(train, tmp_path, monkeypatch):
    seen, batch = {}, SeparatorTask.batch
    monkeypatch.setattr(
        SeparatorTask, "batch", lambda task, at: seen.setdefault(at, (task, batch(task, at)))[1]
    )
    train(tmp_path, "tdcn", steps=8)
    data, mixtures = seen[0][0].data, torch.cat([made.mixture for _, made in seen.values()])
    assert len(mixtures.unique(dim=0)) == 8 * 6
    training, validation = data.training.clips, data.validation.clips
    assert len(training) + len(validation) == 36 and {*training["split"], *validation["split"]} == {"train"}
    assert not set(training["recording"]) & set(validation["recording"])


def test_a_background_is_mixed_in_from_its_training_split_alone(train, tmp_path, monkeypatch):
    for split in ("train", "test"):
        save(tmp_path / "backgrounds" / f"{split}.wav", tone(6000, 0.5))
    (tmp_path / "backgrounds" / "clips.csv").write_text(
        "file,label,split\ntrain.wav,hum,train\ntest.wav,hum,test"
    )
    seen, batch = [], SeparatorTask.batch
    monkeypatch.setattr(SeparatorTask, "batch", lambda task, at: seen.append(task) or batch(task, at))
    train(tmp_path / "model", "tdcn", steps=1, background=tmp_path / "backgrounds")
    mixer = seen[0].data.training
    assert {mixer.recipe(index).stems[2].clip_id for index in range(20)} == {"background:train.wav"}


def test_a_finished_model_is_returned_at_once_and_never_replaced(
    train, trained, tones, tmp_path, monkeypatch, word_encoder
):
    monkeypatch.delattr(SeparatorTask, "__init__")
    same = {"steps": 60, "learning_rate": 0.03, "validate_every": 30}
    moved = shutil.copytree(tones, tmp_path / "moved")
    assert train(trained, **same, sources=moved) == json.loads((trained / "separator.json").read_text())
    with pytest.raises(SolomixError, match=r"gamma_db was 15\.0, not 5\.0"):
        train(trained, **same, gamma_db=5)
    with pytest.raises(SolomixError, match="another text encoder"):
        train(trained, **same, text_encoder=word_encoder(1))
    save(moved / "dog0.wav", tone(201, 0.6))
    with pytest.raises(SolomixError, match="audio was"):
        train(trained, **same, sources=moved)
    (moved / "dog0.wav").write_bytes((moved / "dog0.wav").read_bytes()[:-100])
    with pytest.raises(SolomixError, match="clips was"):
        train(trained, **same, sources=moved)


def test_a_users_module_is_imported_only_when_the_user_names_it(tones, tmp_path, monkeypatch):
    (tmp_path / "my_filters.py").write_text(OWN_MODULE)
    (tmp_path / "quick.toml").write_text("seconds = 0.25\nvalidation_mixtures = 2\nsteps = 9\nworkers = 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    command = "train separator --model my_filters:Filters --config quick.toml --steps 2 --out model"
    assert CliRunner().invoke(app, [*command.split(), str(tones)], catch_exceptions=False).exit_code == 0
    del sys.modules["my_filters"]
    with pytest.raises(SolomixError, match=r"your own module \(my_filters:Filters\)"):
        load_separator("model")
    assert "my_filters" not in sys.modules
    command = "separate --module my_filters:Filters --out parts model"
    CliRunner().invoke(app, [*command.split(), str(tones / "dog0.wav")], catch_exceptions=False)
    assert sorted(path.name for path in (tmp_path / "parts" / "dog0").iterdir()) == ["1.wav", "2.wav"]
    with pytest.raises(SolomixError, match="do not fit"):
        load_separator("model", module=torch.nn.PReLU)


def test_a_module_of_another_size_is_not_taken_for_the_trained_one(train, tmp_path):
    class Filters(torch.nn.Conv1d):
        def forward(self, mixture):
            return super().forward(mixture[:, None])

    short, long = (Filters(1, 2, taps, padding="same") for taps in (3, 5))
    card = train(tmp_path, short, steps=1)
    for is_finished in (True, False):
        for path in () if is_finished else tmp_path.glob("separator.*"):
            path.unlink()
        with pytest.raises(SolomixError, match="weights of another network"):
            train(tmp_path, long, steps=1)
        assert train(tmp_path, short, steps=1) == card


def test_a_users_queried_module_is_trained_as_a_copy_with_minilm(tones, tmp_path):
    class Gain(torch.nn.Linear):
        def forward(self, mixture, query_embedding):
            return mixture * super().forward(query_embedding)

    mine = Gain(384, 1)
    before = mine.weight.clone()
    card = solomix.train_separator(tones, tmp_path, mine, steps=3, **QUICK)
    separator = load_separator(tmp_path, module=mine)
    assert card["config"]["text_encoder"] == "minilm" and separator.takes_query
    assert torch.equal(mine.weight, before) and not torch.equal(separator.network.weight, before)
    assert not np.allclose(separator(tone(200, 0.1), RATE, "dog"), separator(tone(200, 0.1), RATE, "rain"))


def test_a_model_refuses_another_text_encoder_a_newer_version_and_damage(trained, tmp_path, word_encoder):
    with pytest.raises(SolomixError, match="not the one that the model was trained with"):
        load_separator(trained, text_encoder=word_encoder(1))(tone(200, 0.1), RATE, "dog")
    card = json.loads((trained / "separator.json").read_text())
    for change, message in (({"version": 2}, "newer"), ({"rate_hz": None}, "damaged"), ({}, "damaged")):
        (tmp_path / "separator.json").write_text(json.dumps(card | change))
        with pytest.raises(SolomixError, match=message):
            load_separator(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "unet"}, "There is no model 'unet'"),
        ({"model": "nowhere:make"}, "cannot be imported"),
        ({"model": torch.nn.Identity()}, "no weights"),
        ({"model": torch.nn.PReLU()}, "two outputs or more"),
        ({"model": "melmask", "size": "paper"}, "melmask has no size 'paper'"),
        ({"size": "big"}, "size must be one of"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"config": {"model": "os:getcwd"}}, "no setting 'model'"),
        ({"loss": "mixit"}, "loss must be one of snr, l1"),
        ({"network": {"depth": 3}}, "no setting 'depth'"),
        ({"network": {"bands": 17}}, "multiple of"),
        ({"model": "tdcn", "network": {"outputs": 17}}, "efficient_mixit"),
        ({"split": 3}, "split must be a name"),
        ({"workers": "two"}, "workers must be a whole number"),
        ({"judge": 3}, "judge must be"),
        ({"background": [3]}, "background must be"),
        ({"impulse_responses": True}, "impulse_responses must be"),
        ({"split": "dev"}, "only held-out splits"),
        ({"split": "dev", "all_splits": True}, "at least 8 recordings"),
    ],
)
def test_mistakes_are_named(train, tmp_path, settings, message):
    with pytest.raises(SolomixError, match=message):
        train(tmp_path, **settings)


def test_divergence_stops_training_before_it_is_saved(train, tmp_path, monkeypatch):
    loss = SeparatorTask.loss
    monkeypatch.setattr(SeparatorTask, "loss", lambda *arguments: loss(*arguments) * np.nan)
    with pytest.raises(SolomixError, match="diverged at step 1"):
        train(tmp_path, steps=1)
    assert not list(tmp_path.glob("*.safetensors"))


def test_the_papers_learning_rates():
    stairs, halving = (SeparatorSchedule(10**7, shape=shape) for shape in ("audiosep", "halving"))
    steps = (0, 9_999, 10_000, 29_999, 30_000, 10**6)
    assert [stairs.rate_factor(step) for step in steps] == pytest.approx([1e-3, 1e-3, 0.01, 0.1, 1, 1])
    assert [halving.rate_factor(step) for step in (0, 1_999_999, 4_000_000)] == [1, 1, 0.25]


def test_two_processes_learn_what_one_does_from_a_double_batch(train, tones, tmp_path):
    network = ", ".join(f"{name} = {value}" for name, value in TINY["tdcn", "small"].items())
    (tmp_path / "tiny.toml").write_text(f"validation_mixtures = 2\nworkers = 1\nnetwork = {{{network}}}")
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 --no-python"
    options = (
        "--model tdcn --steps 4 --batch-size 3 --seconds 0.25 --strategy random --config tiny.toml --out two"
    )
    command = [Path(sys.executable).with_name("solomix"), "train", "separator", tones, *options.split()]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, *torchrun.split(), *command], cwd=tmp_path, env=environment, check=True)
    train(tmp_path / "one", "tdcn", steps=4)
    train(tmp_path / "half", "tdcn", steps=4, batch_size=3)
    two, one, half = (load_file(tmp_path / run / "separator.safetensors") for run in ("two", "one", "half"))
    name = "masker.first.weight"
    assert (two[name] - one[name]).norm() < (two[name] - half[name]).norm() / 20
    assert load_separator(tmp_path / "two").card["processes"] == 2
