"""What the readers of known corpora share."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from solomix.io.locations import Location
from solomix.tables.user_tables import parse_user_table


@dataclass(frozen=True)
class Layout:
    """A known corpus, recognised by any one of its `markers`: paths from its root.

    `read(root)` lists every clip in the metadata, present or not: `file`, a path from the root, and
    whichever columns of the clip table the corpus has.
    """

    name: str
    markers: tuple[str, ...]
    read: Callable[[Location], pl.DataFrame]
    marker_text: bytes = b""  # for a marker whose name is too common: a word in its first line

    def is_at(self, root: Location) -> bool:
        return any(self._is_marker(root / marker) for marker in self.markers)

    def _is_marker(self, path: Location) -> bool:
        try:
            if not self.marker_text:
                return path.exists()
            if not path.is_file():
                return False
            with path.open("rb") as file:
                return self.marker_text in file.readline()
        except OSError:
            return False


def read_columns(path: Location, *names: str, encoding: str = "utf-8-sig") -> pl.DataFrame:
    """These columns of a metadata file. A partial download may lack the file, which gives no rows."""
    if not path.exists():
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    return parse_user_table(path.read_bytes(), str(path), dict.fromkeys(names, ()), names, encoding).select(
        names
    )


def freesound_recording(sound_id: pl.Expr) -> pl.Expr:
    """Null unless the id is a number: Clotho has "Not found" for some."""
    return "freesound:" + sound_id.str.extract(r"^(\d+)$")


def freesound_credit(sound_id: pl.Expr, author: pl.Expr | None = None) -> pl.Expr:
    link = "https://freesound.org/s/" + sound_id.str.extract(r"^(\d+)$") + "/"
    return link if author is None else pl.concat_str(author, link, separator=" ", ignore_nulls=True)


def spaced(label: str) -> pl.Expr:
    return pl.col(label).str.replace_all("_", " ")
