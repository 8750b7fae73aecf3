import base64
import random
import unicodedata
import uuid

import pytest
from empty_files import make, rows

from solomix.corpus.readers.labels import label_of_file, labels_in
from solomix.corpus.sources import read_sources


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (
            "dog bark",
            "dog_bark_01|Dog Bark (2)|DogBark03|dogBark-take2|12-dog-bark|dog.bark.00007|DOG_BARK_B",
        ),
        ("dog bark", "dog bark - Copy|dog_bark_v2_final|dog_bark_48kHz_24bit_L|123__ann-b__dog-bark-1"),
        ("rain", "rain_2023-05-01|20230501_060000_rain|ZOOM0001_rain|rec_07_rain|rain_9f3a2bc1|RAIN001"),
        ("piano", "piano_C4|Piano_Bb3|piano-F#2-rr1"),
        ("kazoo", "kazoo|kazoo_0001|Kazoo 7"),
        ("paper clip", "paper_clip_1"),
        ("copy machine", "copy_machine_1"),
        ("café", f"café_1|{unicodedata.normalize('NFD', 'Café 2')}"),
        ("雨", "雨_01|雨02"),
        ("बारिश", "बारिश_01"),
        (
            None,
            "rec_0001|0001|a|1-100032-A-0|ZOOM0001_Tr1|TASCAM_0042S12|STE-003|DR0000_0192|GOPR0412|XC12345",
        ),
        (None, "New Recording 12|Voice Memo 3|Untitled|audio (4)|Track 07|AUD-20230501-WA0003|MVI_1234|s1"),
        (None, "20230501_060000|SMM01234_20230501_060000|NorthRidge_2023-05-01T06-00-00|5E90A4D4|sample-12"),
        (None, "WhatsApp Audio 2023-05-01 at 6.00.00 PM|Y-0RWZT-miFs_420.000_430.000|--PJHxphWEs_30.000"),
    ],
)
def test_a_files_name_gives_its_sound_or_nothing(label, names):
    assert {name: label_of_file(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), label)


def test_random_ids_are_no_labels():
    rng = random.Random(0)
    for _ in range(300):
        assert label_of_file(str(uuid.UUID(bytes=rng.randbytes(16)))) is None
        assert label_of_file(rng.randbytes(16).hex()) is None
    videos = [base64.urlsafe_b64encode(rng.randbytes(8)).decode()[:11] for _ in range(1000)]
    assert sum(label_of_file(video) is not None for video in videos) < 20  # a few do spell words


def test_folders_that_name_no_sound_are_passed_over(tmp_path):
    expected = [
        ("101 - Dog/1-100032-A.wav", "dog"),
        ("2023-05-01/0001.wav", None),
        ("Sea_Waves/day2/wav/1.wav", "Sea_Waves"),
        (unicodedata.normalize("NFD", "café/1.wav"), "café"),
        ("fold1/rain_02.wav", "rain"),
        ("recordings/dog_bark_01.wav", "dog bark"),
        ("test_1.wav", None),
        ("train_1.wav", None),
    ]
    assert rows(make(tmp_path, *dict(expected)), "clip_id", "label") == expected


def test_a_source_may_be_one_class(tmp_path):
    make(tmp_path, "dog/1.wav", "train/1.wav", "monday/1.wav")
    clips = read_sources([tmp_path / name for name in ("dog", "train", "monday")])
    assert clips["label"].to_list() == ["dog", None, None]


def test_numbered_classes_are_no_labels_but_are_told_apart(tmp_path):
    make(tmp_path, "0/1.wav", "0/2.wav", "class_7/1.wav")
    assert rows(tmp_path, "label", "may_be") == [(None, "0"), (None, "0"), (None, "class_7")]


@pytest.mark.parametrize(
    "cell",
    [
        "Dog,Chink, clink",
        "Dog; Chink, clink",
        "Dog|Chink, clink",
        "['Dog', 'Chink, clink']",
        "['Dog' 'Chink, clink']",
        '["Dog","Chink, clink"]',
        "[Dog, Chink, clink]",
        "/m/0bt9lr,/m/07q7njn",
    ],
)
def test_several_labels_in_a_cell(cell):
    assert labels_in(cell) == ["Dog", "Chink, clink"]


def test_a_column_of_single_labels_is_parted_only_into_known_ones(tmp_path):
    cells = ["Dog,Speech", "door, old", "kazoo", "kazoo;Rain", "['a', 'b']", "[]", "[noise]x", "Chink, clink"]
    text = "path,label\n" + "".join(f'{number}.wav,"{cell}"\n' for number, cell in enumerate(cells))
    make(tmp_path, *(f"{number}.wav" for number in range(len(cells))), texts={"m.csv": text})
    expected = [["Dog", "Speech"], ["door, old"], ["kazoo"], ["kazoo", "Rain"], ["a", "b"], []]
    expected += [["[noise]x"], ["Chink, clink"]]
    assert rows(tmp_path / "m.csv", "label", "labels") == [
        (next(iter(each), None), each) for each in expected
    ]
