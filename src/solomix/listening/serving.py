"""Hold a blind listening test: prepare its sounds, and serve them to voters."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from solomix.corpus.outputs import check_replaceable
from solomix.errors import SolomixError
from solomix.io.folders import exclusive, full_path
from solomix.listening.counting import ITEMS_FILE, RESULTS_FILE, RESULTS_PAGE, VOTES_FILE
from solomix.listening.items import read_items
from solomix.listening.picking import CLAP, Picker
from solomix.listening.preparation import prepare_study
from solomix.listening.study import SOUNDS_FOLDER, STUDY_FILE, Study, code_text
from solomix.listening.systems import open_system
from solomix.messages import counted, log
from solomix.pages import LOOPBACK, new_secret

PORT = 8766  # fixed, so that a voter's link and browser still work after a restart
RATE_LIMITS_HZ = (8_000, 96_000)


def listen(
    a: str | Path | None = None,
    b: str | Path | None = None,
    items: str | Path | None = None,
    *,
    out: str | Path,
    host: str = LOOPBACK,
    port: int = PORT,
    pick: str = CLAP,
    rate_hz: int = 16_000,
    device: str | None = None,
) -> None:
    """Hold a blind test of `a` against `b`, each a model or a folder of outputs, until Ctrl-C.

    With only `out`, go on with the test that is there. `pick` chooses among several outputs for an item
    with no reference: "clap", "clap:MODEL" or "loudest".
    """
    from solomix.listening.app import study_app
    from solomix.pages.server import serve

    with opened_study(a, b, items, out, pick, rate_hz, device) as study:
        for line in voter_lines(study):
            log.info(line)
        serve(study_app(study), "Listening test", host, port, study.settings()["secret"])


def voter_lines(study: Study) -> list[str]:
    """For the organiser alone: each voter's code, votes and name."""
    return [
        f"  {code_text(voter['code'])}  {voter['votes']:>5,} of {counted(study.num_items(), 'vote')}  "
        f"{voter['voter']}{' (simulated)' * voter['is_simulated']}"
        for voter in study.voters()
    ]


@contextmanager
def opened_study(
    a: str | Path | None,
    b: str | Path | None,
    items: str | Path | None,
    out: str | Path,
    pick: str = CLAP,
    rate_hz: int = 16_000,
    device: str | None = None,
) -> Iterator[Study]:
    """The study in `out`, with its sounds made, held against other commands that would change it."""
    folder = full_path(out)
    if (a, b, items) == (None, None, None):
        with Study.open(folder) as study, exclusive(folder):
            study.check_sounds()
            yield study
        return
    if a is None or b is None or items is None:
        raise SolomixError("Give A, B and --items to start a test, or only --out to go on with one.")
    if not RATE_LIMITS_HZ[0] <= rate_hz <= RATE_LIMITS_HZ[1]:
        raise SolomixError("The rate must be between {:,} and {:,} Hz.".format(*RATE_LIMITS_HZ))
    locations = full_path(a), full_path(b)
    _check_out(folder, locations)
    picker, listed = Picker(pick), read_items(full_path(items))
    systems = [open_system(location, listed, device) for location in locations]
    with exclusive(folder), Study(folder) as study:
        prepare_study(study, systems[0], systems[1], listed, picker, rate_hz, new_secret())
        del systems  # a model's memory is not needed while people listen
        yield study


def _check_out(folder: Path, locations: tuple[Path, Path]) -> None:
    for location in locations:
        if folder.resolve().is_relative_to(location.resolve()):
            raise SolomixError(f"{folder} lies in {location}, which is a system. Choose another --out.")
    for name in (SOUNDS_FOLDER, RESULTS_PAGE, RESULTS_FILE, VOTES_FILE, ITEMS_FILE):
        check_replaceable(folder / name, is_ours=(folder / STUDY_FILE).exists())
