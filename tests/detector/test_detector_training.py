import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from sounds import RATE, save, tone
from typer.testing import CliRunner

import solomix
from solomix import SolomixError
from solomix.audio import synthesis
from solomix.audio.spectrogram import relative_level
from solomix.cli.main import app
from solomix.detector.inputs import band_power
from solomix.detector.judgement import CAUSES
from solomix.detector.model import BUNDLED, load_detector
from solomix.detector.training.clips import for_training, for_validation, prepare_clips, with_soft_labels
from solomix.detector.training.config import read_config
from solomix.detector.training.examples import NO_SOURCE, Recorder, Renderer, solo_frames
from solomix.detector.training.network import DetectorNetwork, blended
from solomix.detector.training.sampler import ONLY_ALONE, TALKER, SoloSampler, Variety
from solomix.detector.training.task import TRAINING_VARIETY, DetectorTask
from solomix.mixing.render import render
from solomix.training.muon import Muon

CONFIG = """
[data]
where = { open = 1 }
validation_share = 0.4
validation_pairs = 24
synthesised_per_voice = 1
[network]
channels = [4, 4, 4]
width = 16
blocks = 1
[optimiser]
pairs_per_batch = 2
learning_rate = 0.01
[schedule]
steps = 30
validate_every = 10
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("training"), ["path,label,kind,split,open,credit"]
    for number, label in enumerate([label for label in synthesis.VOICES if label != "hiss"] * 4):
        audio = np.resize(synthesis.synthesise(label, np.random.default_rng(number)), 2 * RATE)
        save(folder / "corpus" / f"{number}.wav", audio)
        kind = "background" if label in synthesis.BACKGROUNDS else "event"
        rows.append(
            f"{number}.wav,{label},{kind},{'dev' if number == 0 else 'train'},{int(number != 1)},by {number}"
        )
    (folder / "corpus" / "clips.csv").write_text("\n".join(rows))
    (folder / "config.toml").write_text(CONFIG)
    return folder


def train(folder, name, **options):
    return solomix.train_detector(folder / "corpus", folder / name, folder / "config.toml", **options)


@pytest.fixture(scope="module")
def trained(folder):
    train(folder, "model")
    return folder / "model"


@pytest.fixture(scope="module")
def prepared(folder):
    config = read_config(folder / "config.toml")
    bank, clips = prepare_clips([folder / "corpus"], config, folder / "model" / "sounds")
    return bank, with_soft_labels(clips, config.teacher), config


def test_the_command_gives_the_cards_figures_as_json_and_refuses_other_steps(trained, folder):
    line = ["train", "detector", folder / "corpus", "--config", folder / "config.toml", "--out", trained]
    done = CliRunner().invoke(app, [*map(str, line), "--json"], catch_exceptions=False)
    facts = json.loads(done.stdout)
    assert set(facts) == {"out", "validation", "test"} and facts["out"] == str(trained)
    assert facts["validation"]["auc"] == load_detector(trained).card["validation"]["auc"]
    with pytest.raises(SolomixError, match=r"of 30 steps, not 31\. The learning rate's schedule"):
        train(folder, "model", steps=31)


def test_the_exported_model_is_the_trained_network_at_any_length(trained, folder):
    network = DetectorNetwork([4, 4, 4], 16, 1, 0.1).eval()
    weights = load_file(trained / "checkpoint.safetensors")
    network.load_state_dict({key[5:]: value for key, value in weights.items() if key.startswith("best/")})
    network.half().float()  # the file holds 16-bit weights
    logits, chances = [], []
    for seconds in (0.05, 1, 7.3, 34):
        power = band_power(audio := tone(100 * seconds + 100, seconds))
        with torch.inference_mode():
            level = torch.from_numpy(relative_level(power))[None]
            expected = network(level, torch.ones(1, len(power) // 4)).small
        p_single, p_frames, *_ = load_detector(trained)(audio, power)
        np.testing.assert_allclose(p_frames, expected.solo[0].sigmoid(), atol=1e-4)
        logits.append(blended(expected, 1.0).item())
        chances.append(np.log(p_single / (1 - p_single)))
    assert abs(np.corrcoef(logits, chances)[0, 1]) > 0.999  # calibration is a straight line between them
    assert str(folder.parent).encode() not in (trained / "detector.onnx").read_bytes()
    assert (
        solomix.curate(folder / "corpus", folder / "run", detector=trained).clips["p_single"].null_count()
        == 0
    )


def test_in_8_bits_a_finished_training_gives_nearly_the_same_chances(trained, folder):
    shutil.copytree(trained, folder / "int8")
    (folder / "int8.toml").write_text(f"int8 = true{CONFIG}")
    solomix.train_detector(folder / "corpus", folder / "int8", folder / "int8.toml")
    audio = synthesis.synthesise("siren", np.random.default_rng(0))
    exact, rounded = (load_detector(path)(audio, band_power(audio)) for path in (trained, folder / "int8"))
    assert 0 < abs(exact.p_single - rounded.p_single) < 0.02
    np.testing.assert_allclose(rounded.p_frames, exact.p_frames, atol=0.02)


def test_only_open_training_clips_are_used_and_credited(trained):
    assert set(pl.read_csv(trained / "credits.csv")["credit"]) == {f"by {number}" for number in range(2, 40)}


def test_a_killed_run_resumes_to_the_same_weights(trained, folder, monkeypatch):
    batch, asked = DetectorTask.batch, []

    def batch_until_killed(task, index):
        asked.append(index)
        if len(asked) == 26:
            raise KeyboardInterrupt
        return batch(task, index)

    monkeypatch.setattr(DetectorTask, "batch", batch_until_killed)
    with pytest.raises(KeyboardInterrupt):
        train(folder, "resumed")
    train(folder, "resumed")
    assert asked == [*range(26), *range(20, 30)]
    whole, resumed = (load_file(path / "checkpoint.safetensors") for path in (trained, folder / "resumed"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)
    with pytest.raises(SolomixError, match="of 30 steps, not 31"):
        train(folder, "resumed", steps=31)


def test_training_and_validation_share_no_recording(prepared):
    bank, clips, config = prepared
    used = []
    for roles, variety in (
        (for_training(clips, config.data), TRAINING_VARIETY),
        (for_validation(clips), None),
    ):
        sampler = SoloSampler(bank, roles, 0, variety)
        used.append({stem.clip_id for index in range(300) for stem in sampler(index).recipe.stems})
    assert min(map(len, used)) > 8 and not used[0] & used[1]


def test_synthetic_targets_meet_synthetic_events_from_the_given_index_on(prepared):
    bank, clips, config = prepared
    roles, origins = for_training(clips, config.data), clips["origin"].to_list()
    plain, late = (
        SoloSampler(bank, roles, 0, Variety(True)),
        SoloSampler(bank, roles, 0, Variety(True, pair_chance=0.65, first_pair=50)),
    )
    assert all(plain(index) == late(index) for index in range(50))
    shares = []
    for sampler in (plain, late):
        pairs = [[origins[row] for row in sampler(index).source_rows[:2]] for index in range(50, 900)]
        shares.append(np.mean([second != "real" for first, second in pairs if first != "real"]))
    assert shares[0] < 0.3 and shares[1] > 0.55


def test_scenes_hold_events_that_never_meet_the_target(prepared):
    bank, clips, config = prepared
    apart = []
    for first_scene in (10**6, 0):
        sampler = SoloSampler(
            bank, for_training(clips, config.data), 0, Variety(True, 0.3, first_scene=first_scene)
        )
        examples = [sampler(index) for index in range(200)]
        sounding = [render(example.recipe, bank).stems != 0 for example in examples]
        apart.append(
            sum(
                not (
                    stems[np.equal(each.source_of_stem, 0)].any(0) & stems[each.source_of_stem.index(1)]
                ).any()
                for each, stems in zip(examples, sounding, strict=True)
            )
        )
    assert apart[1] > apart[0] + 5


def test_a_talker_meets_other_talkers_but_never_their_own_recording(prepared):
    bank, clips, config = prepared
    is_talker = pl.col("label") == "animal"
    clips = clips.with_columns(
        family=pl.when(is_talker).then(pl.lit(TALKER)).otherwise("family"), held_out=False
    )
    sampler = SoloSampler(bank, for_training(clips, config.data), 0, Variety(pair_chance=1))
    examples = [clips[list(sampler(index).source_rows)] for index in range(300)]
    talkers = [each for each in examples if each["family"][0] == TALKER]
    assert len(talkers) > 15
    assert all(set(each["label"]) == {"animal"} and each["recording"].is_unique().all() for each in talkers)


def test_in_turns_the_target_alone_takes_the_other_sources_place(prepared):
    bank, clips, config = prepared
    sampler = SoloSampler(bank, for_training(clips, config.data), 0, Variety(turns_chance=1))
    for example in map(sampler, range(20)):
        stems = dict(reversed([*zip(example.source_of_stem, example.recipe.stems, strict=True)]))
        assert stems[ONLY_ALONE].onset_sample == stems[1].onset_sample > stems[0].num_samples
        pair = Renderer(bank)(example, Recorder())
        assert CAUSES[pair.cause] == "one after another" and pair.alone.is_solo.all()
        assert set(pair.alone.source) <= {NO_SOURCE, 0} and {0, 1} <= set(pair.mixed.source)


def test_unfamiliar_classes_are_never_trained_on(folder, prepared):
    config = prepared[2]
    config = config.model_copy(
        update={"data": config.data.model_copy(update={"unfamiliar_labels": ["bell"]})}
    )
    _, clips = prepare_clips([folder / "corpus"], config, folder / "model" / "sounds")
    bells = for_training(with_soft_labels(clips, config.teacher), config.data).filter(
        label="bell", origin="real"
    )
    assert bells.height == 4 and bells.select("^as_.*$").to_numpy().max() == 0


def test_plain_examples_follow_the_papers_protocol(prepared):
    bank, clips, _ = prepared
    sampler, snr_db, counts = SoloSampler(bank, for_validation(clips), 0), [], []
    for index in range(300):
        made = render(sampler(index).recipe, bank)
        target, *others = np.sum(made.stems.astype(float) ** 2, axis=1)
        snr_db.append(10 * np.log10(target / sum(others)))
        counts.append(len(others))
    np.testing.assert_allclose(np.quantile(snr_db, [0, 0.5, 1]), [-10, 2.5, 15], atol=1.5)
    assert set(counts) == {1, 2} and np.mean(counts) == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize(
    ("first", "second", "solo"),
    [
        ("####......", "..#####...", "++--++++++"),
        ("###.......", "......####", "++-----+++"),
        ("####......", "....######", "+++--+++++"),
        ("#..#......", "##########", "----++++++"),
        ("#........#", "..........", "++++++++++"),
    ],
)
def test_frames_are_solo_outside_overlaps_and_hand_overs(first, second, solo):
    powers = np.array([[float(mark == "#") for mark in marks] for marks in (first, second)])
    assert "".join("+" if flag else "-" for flag in solo_frames(powers)) == solo


def test_a_misspelt_config_key_is_named(tmp_path):
    (tmp_path / "a.toml").write_text("[schedule]\nstep = 5")
    with pytest.raises(SolomixError, match=r"a\.toml.*'step'"):
        read_config(tmp_path / "a.toml")


def test_the_bundled_detector_is_small_and_came_from_the_committed_config(request):
    committed, stored = (
        read_config(request.config.rootpath / "configs" / "detector.toml"),
        load_detector().card,
    )
    assert (
        committed.model_dump(exclude={"int8"}) | {"clips": stored["settings"]["clips"]} == stored["settings"]
    )
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 10e6
    assert json.dumps(stored).encode() in (BUNDLED / "large.onnx").read_bytes()


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_steps_as_pytorchs_own_does(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimisers = (
        Muon([ours], 0.01, 0.1),
        torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(5):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()  # theirs rounds to bfloat16
