"""The parts of a URL. Nothing here makes a request."""

import re

from solomix.errors import SolomixError

WEB_SCHEMES = ("http", "https")
URL_START = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# A Hugging Face repository at some revision, or else a bucket or a host.
ROOT = re.compile(
    r"hf://((datasets|spaces|buckets)/)?[^/]+/[^/@]+(@refs/(convert|pr)/[^/]+|@[^/]+)?|[^/]*//[^/]*"
)
# It matches in "a.wav?download=1", but not in "what?.wav", where the question mark is part of the name.
QUERY = re.compile(r"\?(?![^=]*\.\w+$).*")
SECRET = re.compile(r"(?i)^\w+://[^/@]*:[^/@]*@|^https?://.*[?&][\w-]*(signature|sig|token|key)=")


def scheme_of(url: str) -> str:
    return url.partition("://")[0]


def is_web(url: str) -> bool:
    return scheme_of(url) in WEB_SCHEMES


def root_of(url: str) -> str:
    """The highest folder that can hold files, such as "s3://bucket" or "hf://datasets/owner/name"."""
    return root[0] if (root := ROOT.match(url)) else url


def without_query(location: str) -> str:
    """A path or a URL that ends with its file's name. Only a web address can have a query."""
    return QUERY.sub("", location) if is_web(location) else location


def as_requested(url: str) -> str:
    """A web address with "#" and "?" quoted where they are part of a name. fsspec quotes the rest."""
    if not is_web(url):
        return url
    path = without_query(url)
    return (path.replace("?", "%3F") + url[len(path) :]).replace("#", "%23")


def check_no_secret(url: str) -> None:
    """A clip's URL is stored and shown, so it must not hold credentials."""
    if SECRET.search(url):
        raise SolomixError(
            f"A {scheme_of(url)} URL holds a password or a token, which would be saved with its clips. "
            "Take it out, and put the credentials in the environment or in fsspec's configuration."
        )
