"""Accents in either of Unicode's forms, and a manifest's own columns, as people type them."""

import unicodedata

import polars as pl
import pytest
from sounds import save, tone

from solomix import SolomixError
from solomix.corpus.sources import read_sources
from solomix.curation.references import read_list, read_truth
from solomix.detector.training.clips import _selected
from solomix.detector.training.config import Data

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))


def manifest(folder, header, *rows):
    for number in range(len(rows)):
        save(folder / f"{number}.wav", tone(300, 0.2))
    lines = [f"path,{header}", *(f"{number}.wav,{row}" for number, row in enumerate(rows))]
    (folder / "clips.csv").write_text("\n".join(lines), encoding="utf-8")
    return read_sources(folder / "clips.csv")


def test_both_forms_of_an_accent_are_one_label_and_one_recording(tmp_path):
    clips = manifest(tmp_path, "label,recording", f"{COMPOSED},{COMPOSED}", f" {DECOMPOSED},{DECOMPOSED}")
    assert clips["label"].to_list() == [COMPOSED] * 2 and clips["recording"].n_unique() == 1


@pytest.mark.parametrize(("stored", "typed"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_a_verdict_finds_its_file_in_the_other_form(tmp_path, stored, typed):
    for name in (stored, "other"):
        save(tmp_path / "clips" / f"{name}.wav", tone(300, 0.2))
    clips = read_sources(tmp_path / "clips")
    (tmp_path / "truth.csv").write_text(f"clip_id,single\n{typed}.wav,1", encoding="utf-8")
    (tmp_path / "list.txt").write_text(f"{typed}.wav", encoding="utf-8")
    assert read_truth(tmp_path / "truth.csv", clips).to_list() == [True, None]
    assert read_list(tmp_path / "list.txt", clips).to_list() == [True, False]


def test_of_two_files_that_differ_only_in_form_the_exact_one_is_meant(tmp_path):
    clips = manifest(tmp_path, "label", "a", "b")
    clips = clips.with_columns(clip_id=pl.Series([f"{COMPOSED}.wav", f"{DECOMPOSED}.wav"]))
    (tmp_path / "truth.csv").write_text(f"clip_id,single\n{DECOMPOSED}.wav,1", encoding="utf-8")
    assert read_truth(tmp_path / "truth.csv", clips).to_list() == [None, True]


def test_the_detectors_columns_are_read_in_any_case(tmp_path, caplog):
    clips = manifest(tmp_path, "label,PC,Kind", "dog,2.5, Background ", "cat,,EVENT")
    selected = _selected(clips, Data.of(interferer_weights={"cat": 2, "dgo": 2}))
    assert selected.select("pc", "kind").rows() == [(2.5, "background"), (None, "event")]
    assert "labels that no source has: dgo." in caplog.text
    assert _selected(clips.drop("PC", "Kind"), Data()).select("pc", "kind").rows() == [(None, None)] * 2
    with pytest.raises(SolomixError, match="high"):
        _selected(clips.with_columns(PC=pl.lit("high")), Data())


def test_a_workbook_is_told_to_become_a_csv_file(tmp_path):
    (tmp_path / "clips.xlsx").touch()
    with pytest.raises(SolomixError, match="CSV UTF-8"):
        read_sources(tmp_path / "clips.xlsx")
