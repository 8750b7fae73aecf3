import shutil

import pytest
from sounds import save, tone
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.detector.model import BUNDLED


@pytest.fixture
def given(tmp_path):
    for name, seconds in {"train/dog/a": 1, "train/dog/b": 3, "test/dog/c": 1}.items():
        save(tmp_path / "corpus" / f"{name}.wav", tone(400 * seconds + len(name), seconds))
    (tmp_path / "truth.csv").write_text("clip_id,single\na,1")
    return {
        "threshold": 0.0,
        "max_duration_s": 2,
        "split": "train",
        "detector": shutil.copytree(BUNDLED, tmp_path / "mine"),
        "truth": tmp_path / "truth.csv",
        "clip_list": tmp_path / "truth.csv",
    }


def curate(home, **settings):
    return solomix.curate(home / "corpus", home / "run", workers=1, **settings)


def test_settings_given_one_at_a_time_add_up(given, tmp_path, caplog):
    for name, value in given.items():
        curate(tmp_path, **{name: value})
    kept = curate(tmp_path)
    at_once = solomix.curate(tmp_path / "corpus", tmp_path / "other", workers=1, **given)
    assert kept.settings == at_once.settings and kept.clips.equals(at_once.clips)
    assert kept.clips.select("verdict", "truly_single").rows() == [("single", True), ("skipped", None)]
    assert (
        f"keeps --threshold 0.0 --max-duration 2.0 --split train --detector {given['detector']}"
        in caplog.text
    )


def test_a_setting_can_be_reset_by_either_of_its_names(given, tmp_path):
    curate(tmp_path, **given)
    run = curate(tmp_path, reset=["max_duration_s", "detector", "split"])
    assert run.clips["verdict"].to_list() == ["single"] * 3 and run.settings["detector_path"] is None
    command = ["curate", str(tmp_path / "corpus"), "--out", str(run.folder), "--reset", "truth, clip-list"]
    assert "Settings: --threshold 0.0\n" in CliRunner().invoke(app, command).stdout
    with pytest.raises(solomix.SolomixError, match="Did you mean 'threshold'"):
        curate(tmp_path, reset="treshold")
