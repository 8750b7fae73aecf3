"""The paper's tables and duration rule."""

import json

import numpy as np
import polars as pl
import pytest
from sounds import save, tone
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.corpus.sources import read_sources
from solomix.curation.analysis import analyse
from solomix.curation.references import read_list, read_truth

BARK, DOG, SIREN = "/m/05tny_", "/m/0bt9lr", "/m/03kmc9"
CLIPS = pl.DataFrame({"clip_id": ["dog/1.wav", "dog/2.wav", "cat/2.wav", "cat/7.flac"]}).with_columns(
    path="/data/" + pl.col("clip_id")
)
NO_SEGMENTS = pl.DataFrame(schema={"clip_id": pl.String, "start_s": pl.Float64, "end_s": pl.Float64})


def test_tables_match_scikit_learn_and_numpy():
    metrics = pytest.importorskip("sklearn.metrics")
    rng, count = np.random.default_rng(0), 600
    verdict = rng.choice(["single", "multi", "skipped"], count, p=[0.6, 0.3, 0.1])
    split, label = rng.choice(["train", "val", "eval"], count), rng.geometric(0.08, count).astype(str)
    truth, is_known, pc = rng.random(count) < 0.4, rng.random(count) < 0.8, rng.normal(3, 1, count)
    clips = pl.DataFrame(
        {"verdict": verdict, "split": split, "label": label, "pc": pc, "pq": 2 * pc}
    ).with_columns(
        clip_id=pl.row_index().cast(pl.String),
        corpus=pl.lit("FSD50K"),
        duration_s=1.0,
        truly_single=pl.when(pl.Series(is_known)).then(pl.Series(truth)),
    )
    found = analyse(clips, NO_SEGMENTS, {"truth": "mine.csv", "audiobox": True})

    sets = {"FSD50K dev": split != "eval", "FSD50K eval": split == "eval", "All": split != ""}
    assert found.agreement["set"].to_list() == list(sets)
    for name, is_in in sets.items():
        is_judged = is_in & (verdict != "skipped")
        pair = truth[is_judged & is_known], verdict[is_judged & is_known] == "single"
        expected = (
            *metrics.precision_recall_fscore_support(*pair, average="binary")[:3],
            metrics.accuracy_score(*pair),
        )
        assert found.agreement.filter(set=name).row(0)[1:] == pytest.approx((len(pair[0]), *expected))
        multi = pc[is_in & (verdict == "multi")]
        row = (
            found.by_verdict.filter(set=name, verdict="multi")
            .select("share", "pc", "pc_two_sigma", "pq")
            .row(0)
        )
        assert row == pytest.approx(
            (len(multi) / is_judged.sum(), multi.mean(), 2 * multi.std(ddof=1), 2 * multi.mean())
        )
    totals = sorted((-np.sum(label == name), name) for name in set(label))[:20]
    assert found.largest_classes.select("label", "total", "kept").rows() == [
        (name, -total, np.sum((label == name) & (verdict == "single"))) for total, name in totals
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n7\n", [True, False, False, True]),
        ("fname,labels\n1,Dog\n99,Cat\n", [True, False, False, False]),
        ("File;Is single\ndog\\2.wav;yes\n/data/cat/2.wav;MS\n", [False, True, False, False]),
    ],
)
def test_a_list_names_clips_in_any_usual_way(tmp_path, caplog, text, expected):
    (tmp_path / "list.txt").write_text(text)
    assert read_list(tmp_path / "list.txt", CLIPS).to_list() == expected
    assert ("not in this run: '99'" in caplog.text) == ("99" in text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,single\n2.wav,1\n", r"row 1: '2\.wav' could be 'dog/2\.wav', 'cat/2\.wav'"),
        ("file,single\n1,1\n7,maybe\n", "row 2: 'maybe' is no verdict"),
        ("file,single\n1,1\n1.wav,0\n", "both single and multi"),
        ("file,single\n8,1\n", "no answer for any clip"),
        ("file,label\n1,dog\n", "no 'single' column"),
    ],
)
def test_unclear_verdicts_are_refused(tmp_path, text, message):
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(solomix.SolomixError, match=message):
        read_truth(tmp_path / "truth.csv", CLIPS)


def test_one_command_applies_the_duration_rules_and_compares_with_the_raters(tmp_path):
    root, out = tmp_path / "fsd50k", tmp_path / "solo"
    clips = {  # seconds, labels, ratings
        "1": (0.49, [BARK, DOG], {BARK: [1, 1]}),
        "2": (0.5, [BARK, DOG], {BARK: [1.0, 0.5, 1]}),
        "3": (30.0, [BARK, DOG, SIREN], {BARK: [1, 1], SIREN: [1, 0.5]}),
        "4": (30.01, [SIREN], {SIREN: [1, 1]}),
        "5": (1.0, [DOG], {BARK: [1, 1]}),
    }
    for name, (seconds, _, _) in clips.items():
        save(root / f"FSD50K.dev_audio/{name}.wav", tone(440, seconds, 44_100), 44_100)
    rows = [f'{name},,"{",".join(mids)}",train' for name, (_, mids, _) in clips.items()]
    files = {
        "FSD50K.ground_truth/dev.csv": "\n".join(["fname,labels,mids,split", *rows]),
        "FSD50K.metadata/pp_pnp_ratings_FSD50K.json": json.dumps(
            {name: clip[2] for name, clip in clips.items()}
        ),
        "mine.csv": "fname,single\n2,1\n3,0\n4,1\n5,\n",
        "released.txt": "2\n5\n",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    flags = [
        "--max-duration=30",
        "--threshold=0",
        f"--truth={root / 'mine.csv'}",
        f"--clip-list={root / 'released.txt'}",
    ]
    assert CliRunner().invoke(app, ["curate", str(root), f"--out={out}", *flags]).exit_code == 0

    run = solomix.Run.open(out)
    assert run.clips["verdict"].to_list() == ["skipped", "single", "single", "skipped", "single"]
    assert run.clips["reason"][3] == "lasts 30.01 s, over the 30 s allowed"
    assert run.clips["pp_votes"].to_list() == [2, 2, 1, 2, None]
    assert run.analysis.pp_overlap.rows() == [("FSD50K dev", 2, 1, 1, 0, 0, 1 / 2)]
    assert run.analysis.list_overlap.rows() == [("FSD50K dev", 3, 2, 1, 0, 0, 2 / 3)]
    assert run.analysis.agreement.rows() == [("FSD50K dev", 2, 1 / 2, 1, 2 / 3, 1 / 2)]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "66.7%" in page.split("Against your verdicts")[1].split("<h2>")[0]

    longer = solomix.curate(root, out, reset="max-duration,truth")
    assert (longer.newly_scored, longer.clips["verdict"][3], longer.analysis.agreement) == (0, "single", None)


def test_the_raters_keep_about_as_much_of_dev_as_the_paper_says(real_data):
    dev = read_sources(real_data / "layouts/fsd50k", keep_absent=True).filter(pl.col("split") != "eval")
    assert (dev["pp_votes"] >= 2).sum() / dev.height == pytest.approx(0.6058, abs=0.01)


def test_a_bare_list_may_name_files_with_commas(tmp_path):
    names = ["a, b.wav", "c; d.wav", "e,f.wav", "g.wav"]
    (tmp_path / "list.txt").write_text('a, b.wav\r\nc; d.wav\r\n"e,f.wav"\r\n')
    clips = pl.DataFrame({"clip_id": names, "path": names})
    assert read_list(tmp_path / "list.txt", clips).to_list() == [True, True, True, False]
