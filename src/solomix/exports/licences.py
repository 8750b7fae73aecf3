"""Recognise a licence however it is spelt, and never guess at one."""

import re
from collections.abc import Iterable
from functools import cache

from solomix.errors import SolomixError

LICENCES = (
    *("CC0", "CC-BY", "CC-BY-SA", "CC-BY-ND", "CC-BY-NC", "CC-BY-NC-SA", "CC-BY-NC-ND"),
    *("CC-Sampling+", "CC-NC-Sampling+"),
)
DEED = re.compile(
    r"(?:https?://)?(?:www\.)?creativecommons\.org/(?:licenses|publicdomain)/([\w+-]+)(?:/\S*)?"
)
VERSION = re.compile(r"\bv?[1-4]\.\d\b|\b(?:international|unported|generic|universal|licen[cs]e)\b")
# Applied in order, to the name without its spaces and hyphens.
SHORTENINGS = {
    "creativecommons": "cc",
    "^(?=attribution|sampling)": "cc",
    "attribution": "by",
    "noncommercial": "nc",
    "sharealike": "sa",
    "noderiv(ative)?s": "nd",
    "plus$": "+",
    "^(cczero|ccmark|publicdomain(mark)?)$": "cc0",
}


@cache
def licence_name(text: str | None) -> str | None:
    """One of LICENCES, whatever its version. Anything else gives None, as does a choice of two."""
    text = (text or "").strip().lower()
    deed = DEED.fullmatch(text)
    name = re.sub(r"[\s_-]", "", f"cc{deed[1]}" if deed else VERSION.sub("", text))
    for long, short in SHORTENINGS.items():
        name = re.sub(long, short, name)
    return next((known for known in LICENCES if known.lower().replace("-", "") == name), None)


def allowed_licences(texts: str | Iterable[str]) -> set[str]:
    """The licences that a user named, one by one or joined by commas."""
    allowed = set()
    for text in (texts if isinstance(texts, str) else ",".join(texts)).split(","):
        if (name := licence_name(text)) is None:
            raise SolomixError(f"{text!r} is not a licence that solomix knows. Use: {', '.join(LICENCES)}.")
        allowed.add(name)
    return allowed
