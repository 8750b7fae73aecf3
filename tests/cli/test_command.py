"""The command as users run it, in a process where PyTorch cannot be imported."""

import subprocess
import sys

import polars as pl
import pytest

WITHOUT_PYTORCH = """
import sys

class Missing:
    def find_spec(self, name, *rest):
        if name in ("torch", "transformers", "sklearn", "pyarrow", "pandas"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Missing())
from solomix.cli.main import main
main()
"""


def solomix(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_PYTORCH, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_demo_curates_and_mixes(tmp_path):
    done = solomix(tmp_path, "demo")
    assert done.returncode == 0, done.stderr
    assert all(
        (tmp_path / line.split()[1]).is_file() for line in done.stdout.splitlines() if "Report" in line
    )
    clips = pl.read_parquet(tmp_path / "solomix-demo/run/clips.parquet").drop_nulls("p_single")
    is_right = clips["path"].str.contains("-with-") == (clips["verdict"] == "multi")
    assert clips.height == 90 and is_right.mean() > 0.85
    mixtures = pl.read_parquet(tmp_path / "solomix-demo/mixtures/mixtures.parquet")
    kept = set(clips.filter(verdict="single")["clip_id"])
    assert mixtures.height == 24
    for base, label in mixtures.select(pl.col("clip_ids", "labels").list.first()).iter_rows():
        is_labelled_segment = "@" in base and label in base  # as in siren/012-with-bell.wav@5.9-7.3
        assert base in kept or is_labelled_segment
    assert "(0 scored just now)" in solomix(tmp_path, "demo").stdout


def test_mix_takes_its_options(tmp_path, awkward_corpus):
    options = [
        "--count",
        12,
        "--num-sources",
        "1-3",
        "--seconds",
        0.5,
        "--strategy",
        "random",
        "--gamma-db",
        3,
    ]
    assert solomix(tmp_path, "mix", awkward_corpus, "--out", "set", *options).returncode == 0
    level_db = pl.read_parquet(tmp_path / "set/mixtures.parquet")["level_db"]
    assert set(level_db.list.len()) == {1, 2, 3} and 2 < level_db.explode().abs().max() <= 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("curate nowhere --out run", "nowhere does not exist"),
        ("mix . --out set --count 1 --num-sources two", "a range such as 1-4"),
        ("train detector . --preset paper --out model", 'pip install ".['),
    ],
)
def test_a_fault_is_one_message_and_no_traceback(tmp_path, arguments, message):
    done = solomix(tmp_path, *arguments.split())
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["", "curate", "train separator"])
def test_help_loads_no_heavy_library(command):
    line = [sys.executable, "-X", "importtime", "-m", "solomix", *command.split(), "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = set(done.stderr.split())
    assert done.stdout.startswith(f"Usage: solomix {command}") and "typer" in loaded
    assert not {"numpy", "polars", "torch", "rich"} & loaded  # Typer itself imports pydantic
