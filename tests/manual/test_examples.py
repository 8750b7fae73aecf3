"""Every example of the manual runs, unless a comment above it says why it cannot."""

import re
import shutil
from contextlib import contextmanager

import pytest
from manual_inputs import INPUTS
from manual_pages import DOCS, README, Page
from manual_running import run_blocks

from solomix.errors import SolomixError
from solomix.models.pretrained.text_encoders import MiniLmEncoder

# What the README's job makes and other pages go on from.
PRODUCTS = ("runs/first", "splits.csv", "test-set", "models/a", "models/b")


@contextmanager
def working_in(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)  # as if the reader's own package were installed
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # starting workers costs more than these jobs do
        yield


def needs(page, name):
    """Whether an example names it before any makes it."""
    text = "\n".join(block.text for block in page.blocks if not block.reason_not_run)
    first = re.search(rf"(--out )?(?<![\w/-]){re.escape(name)}(?![\w-])", text)
    return first and not first[1]


@pytest.fixture(scope="module")
def after_readme(tmp_path_factory):
    """The README starts from a folder of recordings and nothing else."""
    try:
        MiniLmEncoder().encode(["dog"])
    except SolomixError:
        pytest.skip("the sentence encoder cannot be downloaded")
    folder = tmp_path_factory.mktemp("readme")
    INPUTS["recordings"](folder / "recordings")
    with working_in(folder):
        run_blocks(README.blocks, {})
    return folder


def test_the_readme_does_a_whole_job(after_readme):
    results = ("solo/attribution.csv", "scores.parquet", "study/results.html", "runs/first/review.sqlite")
    assert [name for name in (*PRODUCTS, *results) if not (after_readme / name).exists()] == []
    assert list(after_readme.glob("parts/*/*.wav"))


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.path.name)
def test_a_pages_examples_run(page, tmp_path, request):
    for name, write in INPUTS.items():
        if needs(page, name):
            write(tmp_path / name)
    for name in PRODUCTS:
        if needs(page, name):
            made = request.getfixturevalue("after_readme") / name
            if name == "splits.csv":  # its paths are relative
                INPUTS["recordings"](tmp_path / "recordings")
            (shutil.copytree if made.is_dir() else shutil.copy)(made, tmp_path / name)
    with working_in(tmp_path):
        run_blocks(page.blocks, {})


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "solomix curate nowhere --out run", "nowhere"),
        ("sh", "false | cat\necho done", "exit status 1"),
        ("sh", "echo s3://bucket", "names a server"),
        ("python", "import solomix\nsolomix.nothing", "nothing"),
    ],
)
def test_a_broken_example_fails_unless_it_is_marked(tmp_path, language, text, complaint):
    block = f"```{language}\n{text}\n```\n"
    (tmp_path / "page.md").write_text(f"<!-- not run: a reason -->\n{block}\n{block}")
    marked, unmarked = Page(tmp_path / "page.md").blocks
    with working_in(tmp_path):
        run_blocks([marked], {})
        with pytest.raises(Exception, match=complaint):
            run_blocks([unmarked], {})
