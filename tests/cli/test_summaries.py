"""Arguments on their way to the API, and summaries on their way back."""

import json
import math
import re
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.cli.summary import as_json
from solomix.detector.training import train as detector_training
from solomix.judges import judging
from solomix.listening import serving as listening
from solomix.separation import train as training

MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
KEYS = {
    name: set(re.findall(r"`(\w+)`", keys))
    for name, keys in re.findall(r"^\| `([a-z ]+)` \| (`.*) \|$", MANUAL, re.MULTILINE)
}
URL = "s3://bucket/clips"


def leaves(group, prefix=""):
    for name, command in group.commands.items():
        yield from leaves(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


COMMANDS = dict(leaves(typer.main.get_command(app)))


def summary(command, *arguments):
    done = CliRunner().invoke(app, [*command.split(), *map(str, arguments), "--json"], catch_exceptions=False)
    facts = json.loads(done.stdout, parse_constant=pytest.fail)
    assert done.stdout.count("\n") == 1 and set(facts) == KEYS[command]
    return facts


def test_every_command_is_in_the_manual_takes_json_and_explains_each_argument():
    assert set(COMMANDS) == set(KEYS)
    for name, command in COMMANDS.items():
        assert any("--json" in each.opts for each in command.params), name
        assert command.help and all(each.help for each in command.params), name


@pytest.mark.parametrize(
    ("line", "home", "function", "keywords"),
    [
        (
            "curate @ --ray-address h:1 --device cuda:1",
            solomix,
            "curate",
            {"ray_address": "h:1", "device": "cuda:1"},
        ),
        (
            "mix @ --background @ --count 1 --engine ray",
            solomix,
            "mix",
            {"engine": "ray", "ray_address": None},
        ),
        ("split @", solomix, "split", {}),
        ("overlap @ @", solomix, "overlap", {}),
        ("export @ --format fuss", solomix, "export", {}),
        ("items @", solomix, "draw_items", {}),
        ("separate model @", solomix, "separate", {"device": None}),
        ("compare arms.toml @ --test @ --device cpu", solomix, "compare", {"device": "cpu"}),
        ("generate --device cpu", solomix, "generate", {"device": "cpu"}),
        ("judge --pairs p.csv --device cpu", judging, "judge", {"device": "cpu"}),
        (
            "train detector @ --background @ --device cpu",
            detector_training,
            "train_detector",
            {"device": "cpu"},
        ),
        ("train separator @ --background @ --device cpu", training, "train_separator", {"device": "cpu"}),
    ],
)
def test_urls_and_shared_options_reach_the_api_unchanged(monkeypatch, line, home, function, keywords):
    def called(*positional, **named):
        raise LookupError(positional, named)

    monkeypatch.setattr(home, function, called)
    positional, named = (
        CliRunner().invoke(app, [*line.replace("@", URL).split(), "--out", "out"]).exception.args
    )
    assert [value in (URL, [URL]) for value in (*positional, *named.values())].count(True) == line.count("@")
    assert keywords.items() <= named.items()


def test_summaries_agree_with_the_files_that_were_written(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = summary("curate", corpus, "--out", "run", "--workers", 1, "--threshold", 0)
    clips = pl.read_parquet("run/clips.parquet")
    assert (run["clips"], run["single"], run["total_s"]) == (12, clips.filter(verdict="single").height, 12)
    assert run["report"] == str(tmp_path / "run" / "report.html") and run["review"] is None

    mixed = summary("mix", corpus, "--out", "set", "--count", 5, "--seconds", 1, "--workers", 1)
    assert (mixed["mixtures"], mixed["total_s"]) == (pl.read_parquet("set/mixtures.parquet").height, 5)

    split = summary("split", corpus, "--out", "split.csv", "--fractions", "2:1", "--workers", 1)
    assert split["splits"] == dict(pl.read_csv("split.csv")["split"].value_counts().iter_rows())
    assert summary("overlap", corpus, corpus) == {"out": None, "clips": 12, "recordings": 12}

    export = summary("export", "run", "--format", "audiofolder", "--out", "solo", "--workers", 1)
    assert export["exported"] == len(list(Path("solo").rglob("*.wav"))) == 12
    assert Path(export["credits"]).is_file()

    assert summary("items", "set", "--out", "items.csv")["items"] == pl.read_csv("items.csv").height

    Path("pairs.csv").write_text("base,candidate\nDog,Rain\nThunder,Cat\n")
    judged = summary("judge", "--pairs", "pairs.csv", "--out", "answers.csv")
    assert judged["far"] == pytest.approx(pl.read_csv("answers.csv")["p_far"].mean())


def test_the_summaries_of_a_separators_life(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("quick.toml").write_text("seconds = 0.25\nvalidation_mixtures = 2\nbatch_size = 2\nworkers = 1")
    options = ["--model", "tdcn", "--config", "quick.toml", "--steps", 1]
    assert summary("train separator", corpus, "--out", "model", *options)["takes_query"] is False

    files = summary("separate", "model", corpus / "dog" / "0.wav", "--out", "parts")["files"]
    assert files and set(map(Path, files)) == set(tmp_path.glob("parts/0/*.wav"))

    solomix.mix(corpus, "set", 3, seconds=0.5, workers=1)
    first = summary("evaluate", "model", "--mixtures", "set", "--out", "scores.parquet")["metrics"][0]
    assert first["metric"] == "SI-SDRi"
    assert first["mean"] == pytest.approx(pl.read_parquet("scores.parquet")["si_sdr_i"].mean())

    solomix.draw_items("set", "items.csv")
    with listening.opened_study("model", "model", "items.csv", "study", pick="loudest"):
        assert summary("votes", "study")["results"] == []


def test_json_has_no_nan_or_infinity():
    facts = {"rows": [{"low": -math.inf, "ends": (math.nan, 1.5)}], "out": Path("/a")}
    assert json.loads(as_json(facts)) == {"rows": [{"low": None, "ends": [None, 1.5]}], "out": "/a"}
