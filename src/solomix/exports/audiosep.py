"""AudioSep's datafile: a list of sounds with their captions, which its training loop mixes itself."""

import json
from pathlib import Path

from solomix.exports.format import Draft, Format, Written
from solomix.exports.items import Item


def _objection(item: Item) -> str | None:
    return None if item.sounds[0].descriptions else "no caption or label, which AudioSep needs"


def _finish(draft: Draft) -> None:
    for split, written in draft.splits.items():
        data = [entry for each in written for entry in _entries(each, draft.out)]
        # ASCII and absolute, because AudioSep reads in the system's encoding and from its own folder.
        (draft.folder / f"{split}.json").write_text(json.dumps({"data": data}, indent=1), encoding="ascii")


def _entries(written: Written, out: Path) -> list[dict[str, str]]:
    """A mixture gives its base with the base's own caption. Its query may name a sound that is absent."""
    whole, *stems = (str(out / file) for file in written.files)
    paths = {"wav": stems[0], "mixture": whole} if stems else {"wav": whole}
    return [paths | {"caption": caption} for caption in written.item.sounds[0].descriptions]


# Its loader swaps a clip for a random other one if it has fewer samples than a second at the model's rate.
AUDIOSEP = Format(_finish, objection=_objection, rate_hz=32_000, min_duration_s=1.0, is_mono=True)
