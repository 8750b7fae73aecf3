"""Check an output folder before any work is done."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from solomix.errors import SolomixError
from solomix.store.tables import TableFormat
from solomix.web import REPORT_FILE


def checked_output(out: str | Path, sources: Sequence[str | Path], tables: Mapping[str, TableFormat]) -> Path:
    """Refuse a folder that is a source, or where writing would replace a file that is not this command's."""
    out = Path(out).expanduser()
    if any(Path(source).expanduser().resolve() == out.resolve() for source in sources):
        raise SolomixError(f"{out} is both a source and the output. Choose another --out.")
    is_ours = {name: table.matches(out / name) for name, table in tables.items()}
    for name in filter(is_ours.get, tables):
        tables[name].settings(out / name)  # refuses a later release's table
    for name, may_replace in (is_ours | {REPORT_FILE: any(is_ours.values())}).items():
        if (out / name).exists() and not may_replace:
            raise SolomixError(
                f"{out / name} is damaged or is not from this command. Move it, or choose another --out."
            )
    return out
