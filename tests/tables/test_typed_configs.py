"""A config as people type it gives the right values, or at once a message that names the cause."""

import tomllib
from pathlib import Path

import pytest

from solomix.comparison.config import read_comparison_config
from solomix.detector.training.config import DetectorConfig, read_config
from solomix.detector.training.paper.config import PaperConfig, read_paper_config
from solomix.errors import SolomixError
from solomix.mixing.options import MixOptions
from solomix.separation.config import Network, SeparatorConfig, separator_config
from solomix.tables.config_file import config_keys, table_of

ARMS = "\n[arms.a]\n[arms.b]\n"


def separator(path):
    with config_keys(path) as keys:
        return separator_config("resunet", "small", 0, keys)


def detector(path):
    return read_config(path, None if "steps" in path.read_text() else 5)


def comparison(path):
    return read_comparison_config(path, [], [], None)


@pytest.fixture
def read(tmp_path):
    def read(reader, content):
        (tmp_path / "a.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / "a.toml")

    return read


def test_windows_line_ends_a_mark_and_spaces_change_nothing(read):
    config = read(separator, "\ufeff  batch_size=3.0  \r\n\r\n[ network ]\r\n\twidths = [ 4, 8, ]")
    assert (config.batch_size, config.network.given) == (3, {"widths": [4, 8]})


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("judge = \u201cllm\u201d", "curly quotes"),
        ("judge = \u2018llm\u2019", "curly quotes"),
        ("base_dbfs = \u201326", "plain minus"),
        ("steps\u00a0= 5", "invisible character"),
        (r'background = "C:\Users\me"', "Windows path"),
        (r'background = "sounds\train\new"', "background holds the control character.*Windows path"),
        (r'background = ["a", "sounds\beds"]', "background holds the control character"),
        ("; a comment", "starts with #"),
        ("steps: 5", "Put = between"),
        ("physical = True", "lower case"),
        ("physical = yes", "true or false"),
        ("seconds = 2,5", "number like"),
        ("seconds = .5", "number like"),
        ("seconds = 2 s", "no unit"),
        ("strategy = random", "text in quotes"),
        ("workers = 2", "each key stands once"),
        ('steps = "5"', "steps must be a whole number.*no quotes"),
        ('physical = "false"', "physical must be true or false"),
        ('strategy = "Random "', "Did you mean 'random'"),
        ("Batch-Size = 5", "Did you mean 'batch_size'"),
        ("outputs = 5", r"belongs under \[network\]"),
        ("[network]\nsteps = 5", "belongs at the top"),
        ("network = {widht = 5}", "Did you mean 'width'"),
        ("network = {outputs = 0}", "network.outputs must be a whole number from 2"),
        ("network = {widths = [4, 0]}", "network.widths must be a list of 2 to 9, with each entry"),
    ],
)
def test_a_slip_is_named_with_its_fix(read, line, fix):
    with pytest.raises(SolomixError, match=f"a.toml is not .*{fix}"):
        read(separator, f"workers = 1\n{line}\n")


def test_a_line_that_is_refused_is_not_repeated(read):
    with pytest.raises(SolomixError, match="line 1") as caught:
        read(separator, "judge = llm:model@https://me:swordfish@host")
    assert "swordfish" not in str(caught.value)


def test_what_is_no_config_is_refused(read, tmp_path):
    with pytest.raises(SolomixError, match="not UTF-8"):
        read(separator, "steps = 5".encode("utf-16"))
    with pytest.raises(SolomixError, match="over 1,000,000 bytes"):
        read(separator, " " * 1_000_001)
    with pytest.raises(SolomixError, match="cannot be read"):
        separator(tmp_path)


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (detector, "[Schedule]\nsteps = 5", "Did you mean 'schedule'"),
        (detector, "[optimizer]", "Did you mean 'optimiser'"),
        (detector, "steps = 5", r"'steps'. It belongs under \[schedule\]"),
        (detector, "[data]\nblocks = 1", r"'blocks' in \[data\]. It belongs under \[network\]"),
        (detector, "data = 5", "data must be a table"),
        (detector, "network.width = 18", "multiple of 4"),
        (detector, "network.channels = [4, 4]", "a list of 3"),
        (detector, "data.interferer_weights.dog = -1", "interferer_weights must be"),
        (detector, "[data]\nsoundfont = 'a'\nsynthesised_share = 0.9", "more than 1"),
        (read_config, "", "steps is missing"),
        (read_paper_config, "Epochs = 3", "Did you mean 'epochs'"),
        (read_paper_config, "preset = 'bundled'", "preset must be"),
        (comparison, f"steps = 1\nsources = 'x'{ARMS}stratgy = 'random'", "Arm b.*Did you mean 'strategy'"),
        (comparison, f"steps = 1\nsources = 'x'{ARMS}model = 'TDCN'", "Arm b.*Did you mean 'tdcn'"),
        (comparison, f"steps = 1\nsources = 'x'{ARMS}model = 'my:net'\nbatch_size = 0", "Arm b: batch_size"),
    ],
)
def test_each_config_names_what_is_wrong(read, reader, text, cause):
    with pytest.raises(SolomixError, match=f"a.toml.*{cause}"):
        read(reader, text)


NEVER_RIGHT = ["nan", "-inf", "-1000", "1" + "0" * 400, "2020-01-01", "[[1], [1, 2]]", "{a = [1]}"]
NEVER_A_NUMBER = ["true", '"1"']
SECTIONS = [
    (name, kind)
    for name, field in DetectorConfig.model_fields.items()
    if (kind := table_of(field.annotation))
]
TEST_KEYS = ["sources", "split", "count", "levels", "seed", "judge", "seconds", "impulse_responses"]
PLACES = [
    *((detector, f"{name}.{key} = VALUE") for name, kind in SECTIONS for key in kind.model_fields),
    *((read_paper_config, f"{key} = VALUE") for key in PaperConfig.model_fields),
    *((separator, f"{key} = VALUE") for key in SeparatorConfig.model_fields if key != "network"),
    *((separator, f"network.{key} = VALUE") for key in Network.model_fields),
    *((comparison, f"steps = 1\nsources = 'x'\ntest.{key} = VALUE{ARMS}") for key in TEST_KEYS),
    *(
        (comparison, f"steps = 1\nsources = 'x'\ntrain.{key} = VALUE{ARMS}")
        for key in ("sources", "curate", "against", "model", "size", "text_encoder", "background", "loss")
    ),
    (comparison, f"steps = 1\nsources = 'x'\nseeds = VALUE{ARMS}"),
]


@pytest.mark.parametrize(("reader", "text"), PLACES)
def test_no_key_takes_nonsense(read, reader, text):
    key = text.partition(" = VALUE")[0].split()[-1].split(".")[-1]
    for value in NEVER_RIGHT:
        with pytest.raises(SolomixError, match=f"not a valid config.*{key}"):
            read(reader, text.replace("VALUE", value))


@pytest.mark.parametrize("value", NEVER_A_NUMBER)
@pytest.mark.parametrize(
    ("reader", "key"), [(detector, "schedule.seed"), (read_paper_config, "seed"), (separator, "seconds")]
)
def test_a_flag_or_text_is_no_number(read, reader, key, value):
    with pytest.raises(SolomixError, match=f"{key} must be"):
        read(reader, f"{key} = {value}")


def test_the_mixer_suggests_an_option_and_keeps_a_flag_as_given():
    with pytest.raises(SolomixError, match="Did you mean 'gamma_db'"):
        MixOptions.of(gamma=3)
    options = MixOptions.of(**tomllib.loads("physical = false\nsame_setting = 1"))
    assert (options.physical, options.same_setting) == (False, True)


def test_a_comparisons_sources_may_be_urls_or_windows_paths(read, tmp_path):
    (tmp_path / "sounds" / "train").mkdir(parents=True)
    text = rf"""steps = 1
        sources = ['s3://bucket/clips', 'sounds\train', '~nobody-here/x']
        test.sources = 's3://bucket/test'
        train.background = 's3://bucket/beds'{ARMS}"""
    plan = read(comparison, text)
    assert plan.arms[0].sources == (
        "s3://bucket/clips",
        tmp_path / "sounds/train",
        tmp_path / "~nobody-here/x",
    )
    assert plan.arms[0].options["background"] == ["s3://bucket/beds"]
    assert plan.test.sources == ("s3://bucket/test",)
    assert read_comparison_config(tmp_path / "a.toml", [Path("own")], [], None).arms[1].sources == (
        Path("own"),
    )
