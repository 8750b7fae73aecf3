import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from beats_checkpoints import tiny_checkpoint, write_beats
from sounds import RATE, save, silence, tone
from transformers import get_cosine_schedule_with_warmup
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.detector.classifier import prepared
from solomix.detector.classifier_network import ClassifierNetwork
from solomix.detector.inputs import band_power
from solomix.detector.model import load_detector
from solomix.detector.training.paper.config import PaperConfig
from solomix.detector.training.paper.examples import SHARES, Examples, draw_copies, split_clips
from solomix.detector.training.paper.task import PaperTask
from solomix.errors import SolomixError
from solomix.models.pretrained.encoders import Encoder

SMALL = {"pool_frames": 8, "lstm_width": 16, "mlp_width": 16, "pairs": 150, "epochs": 8}
SMALL |= {"learning_rate": 0.01, "redraw_repeats": False}
PITCHES_HZ = {"bass": 150, "cello": 400, "flute": 1_000, "piccolo": 2_300, "whistle": 5_000}


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE)).astype(np.float32)


def write_config(path, **keys):
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items()))
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    for label, hz in PITCHES_HZ.items():
        for take in range(40):
            save(folder / "tones" / label / f"{take}.wav", tone(hz * (1 + take / 300), 1.1))
    for take in range(40):
        save(folder / "beds" / f"hiss{take}.wav", noise(1, take))
    write_beats(folder / "beats.pt")
    write_config(folder / "small.toml", **SMALL)
    return folder


def train(home, out):
    options = {"preset": "paper", "encoder": home / "beats.pt", "config": home / "small.toml"}
    options |= {"background": home / "beds", "out": out}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    return CliRunner().invoke(
        app, ["train", "detector", str(home / "tones"), *arguments], catch_exceptions=False
    )


@pytest.fixture(scope="module")
def printed(home):
    return train(home, home / "model").stdout


@pytest.fixture(scope="module")
def model(home, printed):
    return home / "model"


@pytest.fixture(scope="module")
def parts(home):
    bank, clips = split_clips([home / "tones"], [home / "beds"], 0)
    return {name: Examples(bank, clips, name, SMALL["pairs"], 0) for name in SHARES}


class TestExamples:
    def test_parts_are_8_1_1_and_share_no_clip(self, parts):
        assert [len(examples) for examples in parts.values()] == [240, 30, 30]
        used = [
            {stem.clip_id for index in range(100) for stem in examples.sampler(index).recipe.stems}
            for examples in parts.values()
        ]
        assert sum(map(len, used)) == len(set.union(*used))

    def test_a_single_is_one_tone_and_its_twin_adds_interference_within_the_snr_range(self, parts):
        snrs_db = []
        for index in range(0, 200, 2):
            alone, mixed = parts["train"].audio(index), parts["train"].audio(index + 1)
            assert 10 * np.log10([np.mean(alone**2), np.mean(mixed**2)]) == pytest.approx(-26, abs=0.01)
            powers = [
                abs(np.fft.rfft(each * np.hanning(len(each)), 2 * RATE)) ** 2 for each in (alone, mixed)
            ]
            near = abs(np.arange(RATE + 1) - powers[0].argmax()) <= 6
            assert powers[0][near].sum() > 0.999 * powers[0].sum()
            snrs_db.append(10 * np.log10(powers[1][near].sum() / powers[1][~near].sum()))
        assert -10.5 < min(snrs_db) < -8 and 13 < max(snrs_db) < 15.5

    def test_half_are_played_one_to_four_times_and_cut_to_ten_seconds(self, parts):
        shares = np.bincount(draw_copies(20_000, 0.5, 0, 0)) / 20_000
        assert shares == pytest.approx([0, 5 / 8, 1 / 8, 1 / 8, 1 / 8], abs=0.01)
        once = parts["train"].audio(1)
        np.testing.assert_array_equal(parts["train"].audio(1, 3), np.concatenate([once] * 3))
        assert len(parts["train"].audio(1, 20)) == 10 * RATE

    def test_level_and_surrounding_silence_change_nothing(self):
        padded = np.concatenate([silence(1), noise(1) / 50, silence(2)])
        np.testing.assert_allclose(prepared(padded), prepared(noise(1)), atol=1e-4)

    def test_backgrounds_come_from_kind_or_from_tau_and_scenes_are_left_out(self, home, tmp_path, caplog):
        paths = sorted(map(str, (home / "tones").rglob("*.wav")))
        kinds = ["background", "music", *[None] * (len(paths) - 2)]
        pl.DataFrame({"path": paths, "kind": kinds}).write_csv(tmp_path / "some.csv")
        street = save(tmp_path / "tau/audio/street.wav", noise(1))
        (tmp_path / "tau/meta.csv").write_text(
            "filename\tscene_label\tidentifier\naudio/street.wav\tbus\ta\n"
        )
        _, clips = split_clips([tmp_path / "some.csv", tmp_path / "tau"], [], 0)
        beds = clips.filter("is_background")
        assert beds.select("path", "part").rows() == [(paths[0], None), (str(street), None)]
        assert set(clips.filter("is_event")["path"]) == set(paths[2:])
        assert "too few to split" in caplog.text


class TestTraining:
    def test_the_preset_is_the_papers(self):
        config = PaperConfig()
        network = ClassifierNetwork(768, config.lstm_width, config.mlp_width, config.dropout)
        lstm, mlp = 2 * 4 * 512 * (768 + 512 + 2), 1024 * 512 + 512 + 512 + 1
        assert sum(weight.numel() for weight in network.parameters()) == lstm + mlp
        assert (config.learning_rate, config.weight_decay, config.epochs) == (1e-4, 0.01, 20)

    @pytest.mark.parametrize("lstm_width", [0, 4])
    def test_a_score_does_not_depend_on_its_batch(self, lstm_width):
        network, clips = (
            ClassifierNetwork(6, lstm_width, 32, 0.5).eval(),
            [torch.randn(n, 6) for n in (3, 90, 1)],
        )
        torch.testing.assert_close(network(clips), torch.cat([network([clip]) for clip in clips]))

    def test_epochs_see_each_example_once_under_the_papers_schedule(self, home, parts):
        config = PaperConfig.of(**SMALL | {"epochs": 5})
        task = PaperTask(parts, Encoder(str(home / "beats.pt"), 8, False), config)
        epochs = [
            [clip.float().sum().item() for step in steps for clip in task.batch(step).features]
            for steps in (range(8), range(8, 16))
        ]
        assert len(epochs[0]) == 240 and epochs[0] != epochs[1] and sorted(epochs[0]) == sorted(epochs[1])
        reference = get_cosine_schedule_with_warmup(task.optimisers[0], 4, 40).lr_lambdas[0]
        assert task.schedule.steps == 40
        assert [task.schedule.rate_factor(step) for step in range(40)] == pytest.approx(
            [reference(step) for step in range(40)]
        )

    def test_table_one_is_what_the_stored_detector_gets_on_the_test_part(self, model, printed, parts):
        kept = np.array(
            [
                solomix.detect(parts["test"].audio(i), RATE, detector=model).verdict == "single"
                for i in range(30)
            ]
        )
        hits, false_alarms = kept[0::2].sum(), kept[1::2].sum()
        accuracy = (hits + 15 - false_alarms) / 30
        assert accuracy >= 0.85
        assert (
            f"On 30 test examples: precision {hits / kept.sum():.2%}, recall {hits / 15:.2%}, "
            f"F1 {2 * hits / (15 + kept.sum()):.2%}, accuracy {accuracy:.2%}."
        ) in printed

    def test_an_interrupted_run_ends_with_the_same_weights_and_encodes_nothing_again(
        self, home, model, tmp_path, monkeypatch
    ):
        batch = PaperTask.batch
        monkeypatch.setattr(Encoder, "__call__", None)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(PaperTask, "batch", lambda task, step: batch(task, step) if step < 19 else 1 / 0)
            train(home, tmp_path)
        train(home, tmp_path)
        name = "classifier.safetensors"
        assert (tmp_path / name).read_bytes() == (model / name).read_bytes()

    @pytest.mark.parametrize(
        ("options", "keys", "message"),
        [
            ({"preset": None}, None, "Say what to train"),
            ({"preset": "beats"}, None, "no preset 'beats'"),
            ({"preset": None}, {}, "belong to --preset paper"),
            ({"steps": 5}, None, "counts epochs"),
            ({"encoder": None}, None, "no BEATs checkpoint at BEATs_iter3_plus_AS2M.pt"),
            ({"config": "absent.toml"}, None, "absent.toml does not exist"),
            ({"preset": None}, {"preset": "paper", "epoch": 3}, r"own\.toml.*Did you mean 'epochs'"),
            ({}, {"epochs": "3"}, "epochs must be a whole number"),
            ({}, {"repeat_chance": 50}, "repeat_chance must be a number from 0 to 1"),
            ({"background": ()}, SMALL, "tones holds no backgrounds"),
            ({"sources": "tones/bass/0.wav"}, SMALL, "has 1 event of.*a hundred events or more"),
            ({"sources": "tones/bass"}, SMALL, "test part.*fewer than 3 labels"),
        ],
    )
    def test_bad_input_is_explained(self, home, tmp_path, monkeypatch, options, keys, message):
        monkeypatch.chdir(home)
        given = {"sources": "tones", "preset": "paper", "encoder": "beats.pt", "background": "beds"}
        given["config"] = None if keys is None else write_config(tmp_path / "own.toml", **keys)
        with pytest.raises(SolomixError, match=message):
            solomix.train_detector(out=tmp_path / "model", **given | options)


class TestAsDetector:
    def test_curate_gives_verdicts_and_recovers_the_solo_stretch(self, model, tmp_path):
        solo = tone(1_050, 2.08)
        save(tmp_path / "in/solo.wav", solo)
        save(tmp_path / "in/late.wav", np.concatenate([tone(1_050, 6.24) + noise(6.24), solo]))
        save(tmp_path / "in/click.wav", np.concatenate([silence(1), [0.5], silence(1)]))
        run = solomix.curate(tmp_path / "in", tmp_path / "run", detector=model, workers=1)
        assert run.clips["verdict"].to_list()[1:] == ["multi", "single"]
        assert run.clips["p_single"].is_finite().all()
        stretches = run.segments.select("start_s", "end_s").rows()
        assert stretches == [pytest.approx((6.24, 8.32), abs=0.01)]

    def test_a_frame_takes_the_mean_of_the_windows_over_it(self, model):
        def score(audio):
            return load_detector(model)(audio, band_power(audio))[:2]

        audio = np.concatenate([noise(0.4), tone(1_050, 1.2)])  # 20 frames
        first, last = score(audio[: 13 * 1_280])[0], score(audio[7 * 1_280 :])[0]
        expected = [first] * 7 + [(first + last) / 2] * 6 + [last] * 7
        assert abs(first - last) > 0.01
        np.testing.assert_allclose(score(audio)[1], expected, atol=1e-5)
        assert (score(np.concatenate([noise(1), silence(1.12), noise(1)]))[1][13:26] == 1).all()

    @pytest.mark.parametrize(
        ("fault", "message"),
        [
            ("newer", "newer solomix"),
            ("cut off", "damaged"),
            ("moved", "If the encoder has moved"),
            ("swapped", "not the encoder that this detector was trained on"),
        ],
    )
    def test_a_model_that_cannot_be_trusted_is_refused(self, model, tmp_path, fault, message):
        card = json.loads((model / "classifier.json").read_text())
        weights = shutil.copy(model / "classifier.safetensors", tmp_path / "classifier.safetensors")
        write_beats(tmp_path / "swapped.pt", tiny_checkpoint(seed=1))
        card["version"] += fault == "newer"
        if fault == "cut off":
            weights.write_bytes(weights.read_bytes()[:-9])
        if fault in ("moved", "swapped"):
            card["config"]["encoder"] = str(tmp_path / f"{fault}.pt")
        (tmp_path / "classifier.json").write_text(json.dumps(card))
        with pytest.raises(SolomixError, match=message):
            load_detector(tmp_path)
