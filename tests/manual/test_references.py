"""What the manual names exists: pages, headings, files, commands, options and functions."""

import ast
import inspect
import re
import runpy
import tomllib
from contextlib import suppress
from urllib.parse import unquote

import pytest
import typer
from manual_pages import DOCS, README, ROOT, Page, solomix_commands

import solomix
from solomix.cli.main import app

COMMAND = typer.main.get_command(app)
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")
FORMATS = (ROOT / "docs" / "formats.md").read_text(encoding="utf-8")
LANGUAGES = {"sh", "python", "toml", "csv", "json", "text"}

every_page = pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.path.name)


def parse(arguments, command=COMMAND):
    """Raises as `solomix ARGUMENTS` would, and runs nothing."""
    names = getattr(command, "commands", {})
    if not names:
        with suppress(typer.Exit):  # --help
            command.make_context(command.name, list(arguments))
    elif found := [at for at, word in enumerate(arguments) if not word.startswith("-")]:
        assert set(arguments[: found[0]]) <= own_options(command), arguments
        assert arguments[found[0]] in names, f"there is no command {arguments[found[0]]!r}"
        parse(arguments[found[0] + 1 :], names[arguments[found[0]]])
    else:
        assert set(arguments) <= own_options(command), arguments


def own_options(command):
    return {"-h", "--help"}.union(*([*each.opts, *each.secondary_opts] for each in command.params))


def all_options(command):
    return own_options(command).union(*map(all_options, getattr(command, "commands", {}).values()))


@every_page
def test_links_resolve(page):
    for link in page.links:
        path, _, anchor = unquote(link).partition("#")
        target = (page.path.parent / path).resolve() if path else page.path
        assert target.exists() and target.is_relative_to(ROOT), link
        assert not anchor or anchor in Page(target).anchors, link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.path.name}" for page in DOCS} <= set(README.links)


@every_page
def test_blocks_parse_whether_or_not_they_run(page):
    for block in page.blocks:
        assert block.language in LANGUAGES, f"{block.place} would never be run"
        if block.language == "sh":
            for arguments in solomix_commands(block.text):
                parse(arguments)
        elif block.language == "toml":
            tomllib.loads(block.text)
        elif block.language == "python":
            for call in ast.walk(ast.parse(block.text, block.place)):
                if isinstance(call, ast.Call) and re.fullmatch(r"solomix\.\w+", ast.unparse(call.func)):
                    keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
                    inspect.signature(getattr(solomix, call.func.attr)).bind(*call.args, **keywords)


@every_page
def test_options_in_the_text_exist(page):
    """An option alone may be any command's, or a benchmark's on a page that runs one."""
    known = all_options(COMMAND)
    if any("benchmarks" in block.text for block in page.blocks):
        scripts = " ".join(path.read_text() for path in (ROOT / "benchmarks").rglob("*.py"))
        known |= set(re.findall(r'"(--[\w-]+)"', scripts))
    for span in page.code_spans:
        command, words = COMMAND, span.removeprefix("solomix ").split()
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        if span.startswith("--"):
            assert set(OPTION.findall(span)) <= known, span
        elif span.startswith("solomix ") or command is not COMMAND:
            assert command is not COMMAND or not words[0][0].islower(), span
            assert set(OPTION.findall(span)) <= all_options(command) | own_options(COMMAND), span


@every_page
def test_the_repositorys_files_that_it_names_exist(page):
    code = "\n".join([*page.code_spans, *(block.text for block in page.blocks)])
    named = re.findall(r"(?<![\w/])(?:benchmarks|configs|scripts|tests)/[\w/-]+(?:\.\w+)?", code)
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_versioned_table_and_database_is_listed_with_its_version():
    source = "\n".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    formats = set(re.findall(r'(?:Table|Database)Format\(\s*"([^"]+)",\s*(\d+)', source))
    listed = re.findall(r"\| `([^`]+)` \| (\d+) \|", FORMATS.partition("## Limits")[0])
    assert formats
    assert formats == set(listed)


def test_the_python_reference_names_everything_public():
    named = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "python.md").read_text()))
    assert set(solomix._HOMES) <= named


def test_the_page_of_settings_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/settings_page.py"


@pytest.mark.parametrize(
    "line",
    [
        "solomix curate a --out b --no-such-option",
        "cd x && .venv/bin/solomix mix a --out b",
        "torchrun --no-python solomix train separator a --out b --size huge > log",
        "solomix curates a --out b",
    ],
)
def test_a_wrong_command_is_found_and_does_not_parse(line):
    [arguments] = solomix_commands(line)
    with pytest.raises(Exception, match=r"no-such-option|count|huge|curates"):
        parse(arguments)
