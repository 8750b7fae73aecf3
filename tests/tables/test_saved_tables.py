"""Each kind of table, saved as people save it, gives the same values or a message that names the cause."""

import csv
import io
import zipfile

import polars as pl
import pytest

from solomix.corpus.readers.manifest import read_manifest
from solomix.curation.references import read_list, read_truth
from solomix.errors import SolomixError
from solomix.judges.user_table import read_table_judge
from solomix.listening.items import read_items

CLIPS = pl.DataFrame({"clip_id": ["a.wav", "b, c.wav", "d.wav"]}).with_columns(path="/x/" + pl.col("clip_id"))


def manifest(path):
    return read_manifest(path).select(pl.col("path").str.split("/").list.last(), "end_s", "label").rows()


def pairs(path):
    return read_table_judge(path).ask([("dog", "rain, heavy"), ("car", "bird")]).tolist()


def levels(path):
    return read_table_judge(path).levels(["dog", "rain, heavy"])[0].tolist()


def items(path):
    (path.parent / "a.wav").touch()
    return [(item.caption, item.target) for item in read_items(path)]


# The reader, the rows, and what they mean.
KINDS = {
    "manifest": (
        manifest,
        [["path", "end_s", "label"], ["a.wav", "2.5", "rain, heavy"], ["b.wav", "", "dog"]],
        [("a.wav", 2.5, "rain, heavy"), ("b.wav", None, "dog")],
    ),
    "pairs": (
        pairs,
        [["base", "candidate", "answer"], ["dog", "rain, heavy", "far"], ["bird", "car", "far"]],
        [[1, 0, 0], [0, 0, 1]],
    ),
    "levels": (levels, [["sound", "level_db"], ["dog", "80.5"], ["rain, heavy", "55"]], [80.5, 55]),
    "truth": (
        lambda path: read_truth(path, CLIPS).to_list(),
        [["clip", "single"], ["a.wav", "yes"], ["b, c.wav", "no"]],
        [True, False, None],
    ),
    "list": (
        lambda path: read_list(path, CLIPS).to_list(),
        [["note", "clip"], ["x", "b, c.wav"], ["y", "d.wav"]],
        [False, True, True],
    ),
    "items": (
        items,
        [["audio", "caption", "target"], ["a.wav", "A dog, and rain", "dog"], ["a.wav", "Rain", "rain"]],
        [("A dog, and rain", "dog"), ("Rain", "rain")],
    ),
}


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def typed(rows):
    return "\n".join(", ".join(f'"{cell}"' for cell in row) for row in rows)


WAYS = {
    "clean": saved,
    "tabs": lambda rows: saved(rows, delimiter="\t"),
    "excel": lambda rows: "\ufeffsep=;\r\n" + saved(rows, delimiter=";", lineterminator="\r\n"),
    "title": lambda rows: saved([["My table, second try"], [], *rows]),
    "empty rows": lambda rows: saved([each for row in rows for each in (row, [""] * 5, [])]),
    "capitals": lambda rows: saved([[f" {cell.upper()} " for cell in rows[0]], *rows[1:]]),
    "spaces": lambda rows: saved([[f" {cell} " for cell in row] for row in rows]),
    "a space before each quote": typed,
    "a delimiter after each row": lambda rows: saved([rows[0], *([*row, ""] for row in rows[1:])]),
}


@pytest.fixture(params=KINDS.values(), ids=KINDS)
def kind(request):
    return request.param


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_way_of_saving_gives_the_same_values(tmp_path, kind, way):
    read, rows, expected = kind
    (path := tmp_path / "Table.CSV").write_bytes(way(rows).encode())
    assert read(path) == expected


@pytest.mark.parametrize("word", ["Total", "TOTAL:", "Grand total", "Average"])
def test_a_row_of_totals_is_never_taken_as_data(tmp_path, kind, word):
    read, rows, _ = kind
    (path := tmp_path / "table.csv").write_text(saved([*rows, [word, "1"], []]))
    with pytest.raises(SolomixError, match=f"table.csv ends with .* totals: '{word}'"):
        read(path)


@pytest.mark.parametrize("name", ["table.xlsx", "renamed.csv"])
def test_a_workbook_is_called_one(tmp_path, kind, name):
    with zipfile.ZipFile(tmp_path / name, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(SolomixError, match=f"{name} is a spreadsheet's workbook.*CSV UTF-8"):
        kind[0](tmp_path / name)


@pytest.mark.parametrize("caption", ["A dog barks, twice", "\u201cA dog barks, twice\u201d"])
def test_a_stray_comma_does_not_move_text_into_an_empty_cell(tmp_path, caption):
    (path := tmp_path / "clips.csv").write_bytes(
        f"path,caption,label\na.wav,{caption},\nb.wav,Rain,\n".encode()
    )
    with pytest.raises(SolomixError, match="line 2: 4 cells under a header of 3"):
        read_manifest(path)


def test_a_judge_knows_a_sound_whatever_its_quotes_and_letters(tmp_path):
    text = "sound;level_db\n\u201cBaby\u2019s cry\u201d;70,5\n\uff23\uff41\uff52;75\nNote: all at 1 m;\n"
    (path := tmp_path / "levels.csv").write_bytes(text.encode())
    assert read_table_judge(path).levels(["baby's cry", "car"])[0].tolist() == [70.5, 75]
