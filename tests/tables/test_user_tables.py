import csv
import random
from pathlib import Path

import polars as pl
import pytest

from solomix.errors import SolomixError
from solomix.tables.user_tables import parse_user_table, read_user_table, to_numbers, write_user_csv

COLUMNS = {"path": ["file", "file_name"], "label": ["class"]}
EXPECTED = [
    {"path": " a, b.wav", "label": "007", "note": None},
    {"path": "é.wav", "label": "NA", "note": "x"},
]


def read(tmp_path, content, name="table[1].csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_user_table(path, COLUMNS, ["path"])


@pytest.mark.parametrize(
    "text",
    [
        'path,label,note\n" a, b.wav",007,\né.wav,NA,x',
        "\ufeff File Name ;CLASS;note\r\n a, b.wav;007;\r\né.wav;NA;x\r\n",
        "file\tlabel\tnote\r a, b.wav\t007\ré.wav\tNA\tx\r",
        'My clips, 2nd try\n\npath,label,note,,\n,,,,\n" a, b.wav",007,,,\n\né.wav,NA,x,,\n',
        "Label\nsep=;\npath;label;note\n a, b.wav;007;\né.wav;NA;x\n",
    ],
)
def test_every_way_of_saving_gives_the_same_cells(tmp_path, text):
    assert read(tmp_path, text).to_dicts() == EXPECTED


@pytest.mark.parametrize(("name", "write"), [("t*.JSONL", "write_ndjson"), ("t*.parquet", "write_parquet")])
def test_typed_formats_keep_their_types(tmp_path, name, write):
    getattr(pl.DataFrame({"File": ["a"], "n": [[1, 2]]}), write)(tmp_path / "table")
    assert read(tmp_path, (tmp_path / "table").read_bytes(), name).to_dicts() == [{"path": "a", "n": [1, 2]}]


def test_a_url_gives_the_format_and_stands_whole_in_messages():
    url = "s3://bucket/lists/clips.JSONL"
    assert parse_user_table(b'{"File": "a"}', url, COLUMNS, ["path"]).to_dicts() == [{"path": "a"}]
    with pytest.raises(SolomixError, match=f"^{url} has no 'path' column"):
        parse_user_table(b'{"name": "a"}', url, COLUMNS, ["path"])


def test_the_canonical_name_wins_and_an_unnamed_column_is_kept(tmp_path):
    assert read(tmp_path, ",file,Path\n0,a,b\n").to_dicts() == [{"column_1": "0", "file": "a", "path": "b"}]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "name,label\na,b\n", "no 'path' column.*file_name"),
        ("t.csv", "file,file_name\na,b\n", "two columns that could be 'path'"),
        ("t.csv", "title\npath,label\na,b\na,b,c\n", "line 4: 3 cells under a header of 2"),
        ("t.csv", 'path,label\na,"b\nc,d\n', "line 2"),
        ("t.csv", "path\né.wav\n".encode("latin-1"), r"not UTF-8 text \(line 2\)"),
        ("t.jsonl", '{"path": "a"}\n{"path": \n', "not a valid .jsonl"),
        ("t.parquet", "path\na\n", "not a valid .parquet"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(SolomixError, match=f"{name}.*{cause}"):
        read(tmp_path, content, name)


def test_numbers_as_people_type_them():
    cells = pl.Series("x", [" 1.5", "2,25", "1,234", "-1e2", None, " "])
    assert to_numbers(cells, Path("t.csv")).to_list() == [1.5, 2.25, 1.234, -100, None, None]


@pytest.mark.parametrize("cell", ["1,234", "1.234,5", "3 s", "nan", "inf"])
def test_unclear_numbers_are_refused(cell):
    with pytest.raises(SolomixError, match=f"t.csv, data row 2: x is '{cell}'"):
        to_numbers(pl.Series("x", ["1", cell]), Path("t.csv"))


def test_only_formulas_are_escaped(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+3", "\t+A1", "dog = pet", "-3.5", "'tis"]
    write_user_csv(tmp_path / "t.csv", pl.DataFrame({"=h": texts, "p": -0.5}))
    with (tmp_path / "t.csv").open(newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=h", "'=1+1", "'@SUM(A1)", "'-2+3", "'\t+A1", "dog = pet", "-3.5", "'tis")
    assert set(second) == {"p", "-0.5"}


def test_any_text_survives_a_round_trip(tmp_path):
    draw = random.Random(0)
    texts = ["".join(draw.choices("'=+-@ \t\r\n\",;a1é", k=draw.randint(1, 5))) for _ in range(2000)]
    table = pl.DataFrame({"path": "a", "label": texts})
    write_user_csv(tmp_path / "t.csv", table)
    assert read_user_table(tmp_path / "t.csv", COLUMNS, ["path"]).equals(table)
