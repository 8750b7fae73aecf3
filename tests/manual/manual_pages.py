"""Read the manual: each page's blocks with their markers, its links, anchors and spans of code."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
MARKER = re.compile(r"<!-- (not run|file): (\S.*?) -->\s*", re.DOTALL)
OPERATORS = "();<>|&"


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    text: str
    reason_not_run: str | None
    file: str | None


@dataclass(frozen=True)
class Page:
    path: Path

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.path.read_text(encoding="utf-8"))

    @property
    def blocks(self):
        found = []
        for before, token in zip([None, *self.tokens], self.tokens, strict=False):
            if token.type == "fence":
                marker = before and before.type == "html_block" and MARKER.fullmatch(before.content)
                said = dict([marker.groups()] if marker else [])
                place = f"{self.path.name}:{token.map[0] + 1}"
                found.append(Block(place, token.info, token.content, said.get("not run"), said.get("file")))
        return found

    @property
    def inline(self):
        return [child for token in self.tokens for child in token.children or ()]

    @property
    def code_spans(self):
        return [child.content for child in self.inline if child.type == "code_inline"]

    @property
    def links(self):
        targets = (child.attrs.get("href") or child.attrs.get("src") for child in self.inline)
        return [target for target in targets if target and "://" not in target]

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        pairs = zip(self.tokens, self.tokens[1:], strict=False)
        titles = [title.content for opening, title in pairs if opening.type == "heading_open"]
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


README = Page(ROOT / "README.md")
DOCS = [Page(path) for path in sorted((ROOT / "docs").glob("*.md"))]


def shell_lines(text):
    """The words and operators of each line that is not blank or a comment."""
    lines = []
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.shlex(re.sub(r"\s\d(?=>)", " ", line), posix=True, punctuation_chars=OPERATORS)
        words.whitespace_split = True
        lines.append(list(words))
    return [line for line in lines if line]


def is_operator(word):
    return bool(word) and not word.strip(OPERATORS)


def solomix_commands(text):
    """The arguments of each call of solomix, also in a pipe, a list or another program's arguments."""
    for line in shell_lines(text):
        for _, group in groupby(line, is_operator):
            words = list(group)
            names = [word.rpartition("/")[2] for word in words[:-1]]
            if "solomix" in names:
                yield words[names.index("solomix") + 1 :]
