"""Formats that hold events, and sets with several channels."""

import json

import numpy as np
import polars as pl
import pytest
import soundfile

import solomix

SCENE = """
seconds = 3
rate_hz = 8000
allow_same_label = true
allow_same_recording = true

[[events]]
count = 4
duration_s = [0.5, 1.5]
level_db = 0
"""


@pytest.fixture(scope="module")
def sets(corpus, tmp_path_factory):
    """Three mixtures of four events of two classes, in mono and in ambisonics with moving sources."""
    folder = tmp_path_factory.mktemp("scenes")
    (folder / "mono.toml").write_text(SCENE)
    moving = (
        "azimuth_deg_per_s = [40, 60]\nmoving_share = 1\nelevation_deg = [-45, 45]\ndistance_m = [1, 2]\n"
    )
    (folder / "foa.toml").write_text(SCENE.replace("count = 4", "count = 1") + moving)
    return {
        name: solomix.mix(
            corpus, folder / name, 3, scene=folder / f"{name}.toml", channels=name, split="train", workers=1
        )
        for name in ("mono", "foa")
    }


def test_desed_lists_each_classs_events_without_overlap(sets, tmp_path):
    out = solomix.export(sets["mono"], tmp_path / "out", format="desed").folder
    events = pl.read_csv(out / "metadata/train.tsv", separator="\t")
    durations = pl.read_csv(out / "metadata/train_durations.tsv", separator="\t")
    assert events.columns == ["filename", "onset", "offset", "event_label"]
    assert len(events) < sets["mono"].table["events"].list.len().sum()
    times_s = np.arange(0.0005, 3, 0.001)
    for (name, duration_s), true in zip(
        durations.rows(), sets["mono"].table["events"].to_list(), strict=True
    ):
        info = soundfile.info(out / "audio/train" / name)
        assert (info.samplerate, info.duration) == (16_000, duration_s)
        for label in {event["label"] for event in true}:
            listed = events.filter(pl.col("event_label").str.strip_prefix("'") == label, filename=name)
            count = sum((start <= times_s) & (times_s < end) for _, start, end, _ in listed.rows())
            spans = [(event["onset_s"], event["offset_s"]) for event in true if event["label"] == label]
            assert np.array_equal(count, np.any([(a <= times_s) & (times_s < b) for a, b in spans], axis=0))


def test_jams_files_are_valid_and_give_the_events(sets, tmp_path):
    jams = pytest.importorskip("jams")
    out = solomix.export(sets["mono"], tmp_path / "out", format="jams").folder
    for path, true in zip(sorted(out.rglob("*.jams")), sets["mono"].table["events"].to_list(), strict=True):
        loaded = jams.load(str(path), validate=True, strict=True)
        assert loaded.file_metadata.duration == soundfile.info(path.with_suffix(".wav")).duration
        spans_s, labels = loaded.annotations["tag_open", 0].to_interval_values()
        assert sorted(zip(*spans_s.round(6).T, labels, strict=True)) == sorted(
            (round(event["onset_s"], 6), round(event["offset_s"], 6), event["label"]) for event in true
        )


def test_seld_gives_the_direction_that_the_audio_has(sets, tmp_path):
    out = solomix.export(sets["foa"], tmp_path / "out", format="seld").folder
    labels = pl.read_csv(out / "classes.csv")["label"].str.strip_prefix("'")
    paths = sorted(out.glob("foa_dev/dev-train/fold3_*.wav"))
    for path, row in zip(paths, sets["foa"].table.to_dicts(), strict=True):
        audio, rate_hz = soundfile.read(path)
        frames = np.loadtxt(out / f"metadata_dev/dev-train/{path.stem}.csv", int, delimiter=",")
        assert rate_hz == 24_000
        assert frames[[0, -1], 0] / 10 == pytest.approx(
            [row["events"][0][f"{end}set_s"] for end in ("on", "off")], abs=0.101
        )
        for frame, number, source, azimuth_deg, elevation_deg, distance_cm in frames[1:-1].tolist():
            w, *others = audio[frame * 2400 :][:2400].T
            y, z, x = (w @ channel for channel in others)
            assert abs((np.degrees(np.arctan2(y, x)) - azimuth_deg + 180) % 360 - 180) < 2
            assert np.degrees(np.arctan2(z, np.hypot(x, y))) == pytest.approx(elevation_deg, abs=2)
            assert (labels[number], source) == (row["labels"][0], 0)
            assert distance_cm == round(100 * row["distance_m"][0])


@pytest.mark.parametrize(
    ("name", "format", "message"), [("mono", "seld", "no direction"), ("foa", "fuss", "is mono")]
)
def test_a_format_that_cannot_hold_the_channels_says_so(sets, tmp_path, name, format, message):
    with pytest.raises(solomix.SolomixError, match=message):
        solomix.export(sets[name], tmp_path / "out", format=format)


def test_channels_and_positions_reach_lhotse_and_audiofolder(sets, tmp_path):
    lhotse, made = pytest.importorskip("lhotse"), sets["foa"]
    out = solomix.export(made, tmp_path / "lhotse", format="lhotse").folder
    cuts = lhotse.load_manifest(out / "cuts_train.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    for cut, mixture, azimuths_deg in zip(cuts, made, made.table["azimuth_deg"].to_list(), strict=True):
        assert np.array_equal(cut.load_audio(), mixture.mixture)
        assert np.array_equal(cut.load_custom("stem0"), mixture.stems[0])
        assert cut.azimuth_deg == azimuths_deg
    out = solomix.export(made, tmp_path / "folder", format="audiofolder").folder
    table = pl.read_parquet(out / "train/metadata.parquet")
    assert table.select("events", "azimuth_deg").equals(made.table.select("events", "azimuth_deg"))
    assert np.array_equal(soundfile.read(out / "train" / table["file_name"][0])[0].T, made[0].mixture)
    assert json.loads(table["recipe"][0]) == json.loads(made.table["recipe"][0])
