"""Drawing a table of items, and reading one."""

import polars as pl
import pytest
from sounds import save, tone, write_awkward_corpus

import solomix
from solomix.listening.drawing import sounds_in
from solomix.listening.items import Item, read_items


@pytest.mark.parametrize(
    ("caption", "sounds"),
    [
        ("A woman talks nearby as water pours.", ["A woman talks nearby", "Water pours"]),
        ("While birds chirp, a dog barks and growls", ["Birds chirp", "A dog barks and growls"]),
        ("A door slams, followed by footsteps and then a bell", ["A door slams", "Footsteps", "A bell"]),
        ("A machine whines and squeals while stamping", ["A machine whines and squeals"]),
        ("A train rumbles as it passes", ["A train rumbles"]),
    ],
)
def test_a_caption_is_cut_where_a_new_source_begins(caption, sounds):
    assert sounds_in(caption) == sounds


def corpus(folder, **columns):
    names = [f"{number}.wav" for number in range(len(next(iter(columns.values()))))]
    for name in names:
        save(folder / name, tone(300, 0.2))
    pl.DataFrame({"path": names, **columns}).write_csv(folder / "clips.csv")
    return folder


def test_items_come_from_the_test_split_and_from_different_recordings(tmp_path, caplog):
    source = corpus(
        tmp_path / "caps",
        caption=["A dog barks as rain falls"] * 19 + ["A dog barks"],
        split=["train"] * 6 + ["test"] * 14,
        recording=[f"r{min(number, 15) + (number == 19)}" for number in range(20)],
    )
    drawn = solomix.draw_items(source, tmp_path / "items.csv")
    numbers = sorted(int(path.rpartition("/")[2][:-4]) for path in drawn["audio"])
    assert numbers[:9] == list(range(6, 15)) and len(numbers) == 10 and numbers[9] in range(15, 19)
    assert set(drawn["target"]) == {"A dog barks", "Rain falls"}
    assert "only 10 of the 100" in caplog.text
    assert str(tmp_path) not in (tmp_path / "items.csv").read_text()
    assert [item[:4] for item in read_items(tmp_path / "items.csv")] == drawn.rows()

    first, again, other = (solomix.draw_items(source, count=4, seed=seed) for seed in (0, 0, 1))
    assert len(first) == 4 and first.equals(again) and not first.equals(other)
    assert len(solomix.draw_items(source, split="train")) == 6
    with pytest.raises(solomix.SolomixError, match="already exists"):
        solomix.draw_items(source, tmp_path / "items.csv")


def test_duets_need_two_labels_that_are_not_one_sound(tmp_path):
    labels = ["violin;cello", "Bark;Dog;Animal", "flute", "erhu;tuba"]
    drawn = solomix.draw_items(corpus(tmp_path, labels=labels, Benchmark=["Music", "Dogs", "Music", "Odd"]))
    assert drawn.select("benchmark", "caption").rows() == [
        ("Music", "violin + cello"),
        ("Odd", "erhu + tuba"),
    ]
    assert all(target in caption.split(" + ") for caption, target in drawn.select("caption", "target").rows())
    with pytest.raises(solomix.SolomixError, match="No item could be drawn"):
        solomix.draw_items(tmp_path / "2.wav")


def test_settings_give_the_papers_benchmarks(tmp_path):
    captions = ["A printer runs as a telephone rings", "A frog croaks while crickets chirp"]
    drawn = solomix.draw_items(corpus(tmp_path, caption=captions), by_setting=True)
    assert drawn.select("benchmark", "caption").rows() == list(
        zip(["Indoor+City", "Outdoor+Wild"], captions, strict=True)
    )


def test_a_mixture_set_gives_its_queries_and_references(tmp_path):
    source = write_awkward_corpus(tmp_path / "corpus", per_label=1)
    made = solomix.mix(source, tmp_path / "set", 8, seconds=1, strategy="random", absent_share=0.4, workers=1)
    present = made.table.filter(~pl.col("query_is_absent"))
    assert 0 < len(present) < 8
    solomix.draw_items(made.folder, tmp_path / "items.csv")
    assert {(item.audio, item.target, item.reference) for item in read_items(tmp_path / "items.csv")} == {
        (str(made.folder / mixture), query, str(made.folder / stems[0]))
        for mixture, query, stems in present.select("mixture", "query", "stems").rows()
    }


def test_a_table_from_a_spreadsheet_reads_like_a_clean_one(tmp_path):
    audio = str(save(tmp_path / "a.wav", tone(300, 2)))
    (tmp_path / "items.csv").write_text(
        "My test\n\nFile;Caption;Target caption;Benchmark name;Start;End\n"
        "a.wav;Dog, rain; dog ;Wild;0,5;1,5\n;;;;;\na.wav;Dog,\xa0rain;rain;wild;;\n",
        encoding="utf-8",
    )
    assert read_items(tmp_path / "items.csv") == [
        Item(audio, "Dog, rain", "dog", "Wild", 0.5, 1.5),
        Item(audio, "Dog, rain", "rain", "Wild"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("audio,caption\na.wav,x", "no 'target' column"),
        ("audio,caption,target\n", "has 0 items"),
        ("audio,caption,target\na.wav,x,y\na.wav,x, ", "row 2 has no target"),
        ("audio,caption,target\na.wav,x,y\na.wav,x,y", "row 2 repeats"),
        ("audio,caption,target\nb.wav,x,y", "do not exist: .*b.wav"),
        ("audio,caption,target,reference\na.wav,x,y,c.wav", "do not exist: .*c.wav"),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, text, message):
    save(tmp_path / "a.wav", tone(300, 0.2))
    (tmp_path / "items.csv").write_text(text)
    with pytest.raises(solomix.SolomixError, match=message):
        read_items(tmp_path / "items.csv")


@pytest.mark.parametrize("names", [["fit", "holdout"], ["train-clean-100", "test-clean"], ["val", "test"]])
def test_items_come_from_a_held_out_split_of_any_name(tmp_path, names):
    source = corpus(tmp_path, labels=["dog;rain"] * 2, split=names)
    assert solomix.draw_items(source)["audio"].to_list() == [str(tmp_path / "1.wav")]
