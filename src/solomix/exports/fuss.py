"""FUSS's layout: each mixture beside a folder of its sources, and a list for each split."""

from solomix.exports.format import Draft, Format
from solomix.exports.items import Item
from solomix.messages import log
from solomix.mixing.recipe import BACKGROUND

DURATION_S = 10
MAX_SOURCES = 4


def _files(item: Item, number: int) -> list[str]:
    example = f"{item.split}/example{number:05d}"
    # Every FUSS example has one background. Where a mixture has none, its base stands for it.
    distances = item.mixture["distances"] if item.mixture else []
    roles = [f"foreground{index}" for index in range(len(item.sounds) - 1)]
    roles.insert(distances.index(BACKGROUND) if BACKGROUND in distances else 0, "background0")
    return [f"{example}.wav", *(f"{example}_sources/{role}_sound.wav" for role in roles)]


def _finish(draft: Draft) -> None:
    unusual = 0
    for split, written in draft.splits.items():
        lines = (
            "\t".join([each.files[0], *sorted(each.files[1:], key=lambda file: "/foreground" in file)]) + "\n"
            for each in written
        )
        (draft.folder / f"{split}_example_list.txt").write_text("".join(lines), encoding="ascii")
        unusual += sum(
            each.num_samples != DURATION_S * each.rate_hz or len(each.item.sounds) > MAX_SOURCES
            for each in written
        )
    if unusual:
        log.warning(
            f"{unusual:,} of the examples are not {DURATION_S} s long or have over {MAX_SOURCES} sources, "
            "unlike FUSS's own. They are written whole; set the length and the sources in your loader."
        )


FUSS = Format(
    _finish, _files, split_names=("train", "validation", "eval"), rate_hz=16_000, is_16_bit=True, is_mono=True
)
