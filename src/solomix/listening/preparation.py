"""Make a study from two systems and a table of items, or find that it is already made."""

import hashlib
import secrets
import shutil

from solomix.errors import SolomixError
from solomix.listening.items import Item, digest_of_files
from solomix.listening.picking import Picker
from solomix.listening.sounds import write_sounds
from solomix.listening.study import SOUNDS_FOLDER, Study
from solomix.listening.systems import System
from solomix.tables.resumable import resumable_folder


def prepare_study(
    study: Study, a: System, b: System, items: list[Item], picker: Picker, rate_hz: int, secret: str
) -> None:
    """Refuses to change a study that has votes. The caller holds the folder's lock."""
    files = [file for item in items for file in (item.audio, item.reference) if file]
    texts = [(item.caption, item.target, item.benchmark, item.start_s, item.end_s) for item in items]
    plan = {
        "A": a.digest,
        "B": b.digest,
        "the items": _digest([texts, digest_of_files(files)]),
        "--pick": picker.rule,
        "--rate": rate_hz,
    }
    sounds, old = study.folder / SOUNDS_FOLDER, study.settings()
    if changed := [name for name in plan if plan[name] != old.get("plan", {}).get(name)]:
        if study.has_votes():
            raise SolomixError(
                f"{study.folder} has votes, and this is not the test that they were for: "
                f"{', '.join(changed)} changed. Choose another --out, or go on with the old test: "
                f"solomix listen --out {study.folder}"
            )
        if old and sounds.exists():
            shutil.rmtree(sounds)
        settings = {
            "a": str(a.location),
            "b": str(b.location),
            "pick": picker.rule,
            "rate_hz": rate_hz,
            "plan": plan,
            "id": secrets.token_hex(8),  # browsers remember their voter under it
            "secret": secret,  # in the link, which outlasts a restart
        }
        study.begin(settings, [item._asdict() for item in items])
    if sounds.exists():
        write_sounds(sounds, items, (a, b), picker, rate_hz)
    else:
        with resumable_folder(sounds, _digest(plan)) as draft:
            write_sounds(draft, items, (a, b), picker, rate_hz)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
