"""What every command refuses as its output, before it writes anything."""

from pathlib import Path

import pytest
from sounds import save, tone
from typer.testing import CliRunner

import solomix
from solomix import SolomixError
from solomix.cli.main import app
from solomix.corpus.outputs import own_folder
from solomix.io.folders import full_path

ARMS = "steps = 1\n[arms.a]\n[arms.b]"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("outputs")
    save(home / "clips" / "dog" / "0.wav", tone(300, 1))
    solomix.curate(home / "clips", home / "run", workers=1)
    (home / "arms.toml").write_text(ARMS)
    (home / "pairs.csv").write_text("base,candidate\ndog,rain")
    return home


@pytest.mark.parametrize(
    "line",
    [
        "demo --out @",
        "curate clips --out @",
        "curate clips --out other --truth @.csv",
        "curate clips --out other --detector @",
        "review @",
        "tune run --out @",
        "generate dog --out @",
        "mix clips --count 1 --out @",
        "judge --pairs pairs.csv --out @.csv",
        "judge --pairs @.csv --out answers.csv",
        "split clips --out @.csv",
        "overlap clips clips --out @.csv",
        "export clips --format fuss --out @",
        "train detector clips --preset paper --out @",
        "train detector clips --config @.toml --out model",
        "train separator clips --out @",
        "separate model clips --out @",
        "evaluate clips --mixtures clips --out @.parquet",
        "evaluate clips --mixtures @ --out scores.parquet",
        "compare arms.toml clips --out @",
        "items clips --out @.csv",
        "listen --out @",
        "votes @",
    ],
)
def test_a_url_is_never_taken_for_a_local_path(home, monkeypatch, line):
    monkeypatch.chdir(home)
    before = set(home.iterdir())
    error = CliRunner().invoke(app, line.replace("@", "memory://name:secret@bucket/x").split()).exception
    assert isinstance(error, SolomixError) and str(error).startswith("memory://... is a URL")
    assert "secret" not in str(error) and set(home.iterdir()) == before


def test_what_counts_as_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in ("s3://b/x", Path("s3://b/x"), Path("s3://"), "file:///x", "git+ssh://h/x", "zip::s3://b/x"):
        with pytest.raises(SolomixError, match="is a URL"):
            full_path(url)
    for name in ("take:2", "run-12:30/x", "a/s3:/x", "C:/x"):
        assert full_path(name) == tmp_path / name


def test_a_folder_is_taken_only_if_it_is_empty_or_marked(tmp_path):
    (tmp_path / ".DS_Store").touch()
    assert (
        own_folder(tmp_path, "mark") == tmp_path and own_folder(tmp_path / "new", "mark") == tmp_path / "new"
    )
    (tmp_path / "mine.txt").touch()
    with pytest.raises(SolomixError, match="is not empty and is not from this command"):
        own_folder(tmp_path, "mark")
    with pytest.raises(SolomixError, match="is a file"):
        own_folder(tmp_path / "mine.txt", "mark")
    (tmp_path / "mark").touch()
    assert own_folder(tmp_path, "mark") == tmp_path


def test_items_names_the_one_fault_of_its_output(home):
    with pytest.raises(SolomixError, match=r"pairs\.csv already exists\. Choose another"):
        solomix.draw_items(home / "clips", home / "pairs.csv")
    with pytest.raises(SolomixError, match=r"End its name with \.csv\.$"):
        solomix.draw_items(home / "clips", home / "items.txt")
