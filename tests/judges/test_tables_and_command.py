import csv
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from solomix.errors import SolomixError
from solomix.judges.choose import load_judge
from solomix.judges.judging import judge

pytestmark = pytest.mark.usefixtures("no_encoder")


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_answer_words_imply_the_other_order_unless_it_is_given(table):
    path = table(
        "\ufeffMy answers\r\nBase;Candidate;Answer\r\ndog bark;007; Far \r\n007;7;close\r\n7;007;same\r\n"
    )
    answers = load_judge(load_judge(path).name).prepare(["007", "cat", "Dog_Bark", "7"], 0)
    assert answers.known.tolist() == [True, False, True, True]
    assert [answers.partners(base).tolist() for base in range(4)] == [[2, 3], [], [0], [0]]
    assert (answers.chances(2, 0), answers.chances(0, 2)) == ((1, 0, 0), (0, 0, 1))
    assert (answers.chances(0, 3), answers.chances(3, 0)) == ((0, 0, 1), (0, 1, 0))


def test_levels_give_the_chances_of_a_normal_difference(table):
    path = table("Label;Level (dB);Spread\n12345;62,5;3\nrain;55;\n")
    chances = load_judge(path).ask([("12345", "rain"), ("rain", "dog")])
    expected = np.diff(norm(-7.5, np.hypot(3, 5)).cdf([-np.inf, -4, 4, np.inf]))
    np.testing.assert_allclose(chances, [expected, [np.nan] * 3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base,candidate\ndog,rain", "not a judge's table"),
        ("base,candidate,answer\n", "no row with an answer"),
        ("base,candidate,answer\ndog,rain,far\ncat,rain,loud", "row 2: the answer is 'loud'"),
        ("base,candidate,answer\ndog,,far", "row 1: candidate is empty"),
        ("base,candidate,answer\ndog,rain,far\nDog,rain,close", "rows 1 and 2 disagree"),
        ("base,candidate,p_far,p_same,p_close\ndog,rain,50,30,20", "add up to 1"),
        ("base,candidate,p_far,p_same,p_close\ndog,rain,1.5,-0.5,0", "from 0 to 1"),
        ("base,candidate,p_far,p_same,p_close\ndog,rain,1,,", "three numbers"),
        ("sound,level_db\ndog,loud", "not clearly a number"),
        ("sound,level_db,spread_db\ndog,3,0", "must be above 0"),
    ],
)
def test_a_faulty_table_is_named_with_the_cause(table, text, message):
    with pytest.raises(SolomixError, match=rf"table\.csv.*{message}"):
        load_judge(table(text))


def test_an_unknown_judge_lists_the_names():
    with pytest.raises(SolomixError, match=r"'defualt'.*llm:HUB_ID_OR_FOLDER"):
        load_judge("defualt")


def test_answers_serve_as_a_judge_again(tmp_path):
    pairs = [("=dog", 'rain, "heavy"'), ("speech", "traffic"), ("12345", "dog"), ("speech", "traffic")]
    first = judge(pairs, tmp_path / "answers.csv")
    again = judge(tmp_path / "answers.csv", judge=tmp_path / "answers.csv")
    assert again[:, :2].rows() == pairs
    np.testing.assert_allclose(again[:, 2:].to_numpy(), first[:, 2:].to_numpy(), atol=2e-6)


def test_the_command_says_what_it_could_not_judge(table, tmp_path):
    pairs, out = table("base,candidate,note\nspeech,distant traffic,x\nZOOM0012,dog,y\n"), tmp_path / "a.csv"
    command = [sys.executable, "-c", "from solomix.cli.main import main; main()", "judge"]
    done = subprocess.run(
        [*command, "--pairs", pairs, "--out", out], capture_output=True, text=True, check=True
    )
    header, judged, unknown = csv.reader(out.read_text().splitlines())
    assert header == ["base", "candidate", "p_far", "p_same", "p_close"]
    assert float(judged[2]) == pytest.approx(norm(-22, np.hypot(5, 5)).cdf(-4), abs=1e-6)
    assert unknown == ["ZOOM0012", "dog", "", "", ""]
    assert "no answer for 1 of 2 pairs, such as ('ZOOM0012', 'dog')" in done.stderr


def test_nothing_is_written_when_nothing_is_judged(tmp_path):
    with pytest.raises(SolomixError, match="no answer for 1 of 1"):
        judge([("001", "002")], tmp_path / "answers.csv")
    assert not (tmp_path / "answers.csv").exists()


@pytest.mark.parametrize("out", ["pairs.csv", "link.csv", "mine.csv"])
def test_inputs_are_never_overwritten(table, tmp_path, out):
    text = "base,candidate,answer\ndog,rain,far\n"
    pairs, mine = table(text, "pairs.csv"), table(text, "mine.csv")
    (tmp_path / "link.csv").symlink_to(pairs)
    with pytest.raises(SolomixError, match="would overwrite"):
        judge(pairs, tmp_path / out, mine)
    assert pairs.read_text() == mine.read_text() == text


def test_one_bare_pair_is_not_read_as_letters():
    with pytest.raises(SolomixError, match="not a pair"):
        judge(("ox", "tv"))


def test_pairs_may_be_an_iterator_an_array_or_a_frame():
    pairs = [("dog", "rain"), ("cat", "wind")]
    frame = pl.DataFrame({"candidate": ["rain", "wind"], "base": ["dog", "cat"]})
    for given in (iter(pairs), np.array(pairs), frame):
        assert judge(given).equals(judge(pairs))


def test_paths_may_start_at_the_home_folder(table, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table("base,candidate\ndog,rain\n")
    judge("~/table.csv", "~/answers.csv")
    assert pl.read_csv(tmp_path / "answers.csv").row(0)[:2] == ("dog", "rain")


def test_an_empty_table_says_what_it_needs(table):
    with pytest.raises(SolomixError, match="It needs a header and rows"):
        load_judge(table(""))
