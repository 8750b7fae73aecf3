"""Blind listening tests: draw the items, serve them to voters, and count the votes."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import polars as pl

from solomix.corpus.outputs import check_replaceable, new_table_file
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.corpus.splits import TEST_SPLITS
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.io.folders import exclusive, full_path
from solomix.io.locations import Url, locate
from solomix.listening.drawing import clip_items, first_of_each, mixture_items
from solomix.listening.items import Item, items_table, read_items, write_items
from solomix.listening.picking import CLAP, Picker
from solomix.listening.preparation import prepare_study
from solomix.listening.report import write_votes_report
from solomix.listening.results import vote_results
from solomix.listening.study import SOUNDS_FOLDER, STUDY_FILE, Study
from solomix.listening.systems import open_system
from solomix.messages import counted, log
from solomix.mixing.writer import MixtureSet
from solomix.pages import LOOPBACK, new_secret
from solomix.tables.user_tables import write_user_csv

PORT = 8766  # fixed, so that a voter's link and browser still work after a restart
RATE_LIMITS_HZ = (8_000, 96_000)
RESULTS_PAGE, RESULTS_FILE, VOTES_FILE = "results.html", "results.csv", "votes.csv"


def draw_items(
    sources: Sources,
    out: str | Path | None = None,
    *,
    count: int = 100,
    seed: int = 0,
    split: str | None = None,
    by_setting: bool = False,
) -> pl.DataFrame:
    """Draw `count` items for each benchmark from captioned corpora or mixture sets, and write the CSV `out`.

    A benchmark is a source, or a value of its `benchmark` column. With `by_setting`, it is Indoor+City,
    Outdoor+Wild or Music. A corpus that has a test split gives only that, unless `split` names another.
    """
    if count < 1:
        raise SolomixError(f"The count must be 1 or more, not {count}.")
    out = None if out is None else new_table_file(out, [".csv"])
    rng, sources = random.Random(seed), as_sources(sources)
    drawn = list(chain.from_iterable(_candidates(source, split, rng, by_setting) for source in sources))
    if not drawn:
        raise SolomixError(
            f"No item could be drawn from {', '.join(map(str, sources))}. A clip needs a caption that names "
            "two sounds, or two labels; a mixture needs a query. Add those, or write the items yourself, "
            "with the columns audio, caption, target and benchmark."
        )
    rng.shuffle(drawn)  # several sources may feed one benchmark
    table = items_table(first_of_each(dict.fromkeys(drawn), count))
    if out is not None:
        write_items(out, table)
    return table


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
        for voter in study.voters():
            code = "-".join(voter["code"][at : at + 4] for at in (0, 4, 8))
            name = voter["voter"] + " (simulated)" * voter["is_simulated"]
            log.info(f"  {code}  {voter['votes']:>5,} of {counted(study.num_items(), 'vote')}  {name}")
        serve(study_app(study), "Listening test", host, port, study.settings()["secret"])


def votes(study: str | Path) -> pl.DataFrame:
    """The results so far: a row for all votes and one for each benchmark, with simulated voters apart.

    They are also written into the study as results.html and results.csv, beside votes.csv.
    """
    folder = full_path(study)
    with Study.open(folder) as opened:
        cast, settings, num_items = opened.votes(), opened.settings(), opened.num_items()
    results = vote_results(cast).with_columns(a=pl.lit(settings["a"]), b=pl.lit(settings["b"]))
    write_user_csv(folder / VOTES_FILE, cast)
    write_user_csv(folder / RESULTS_FILE, results.with_columns(pl.col(pl.Float64).round_sig_figs(4)))
    write_votes_report(folder / RESULTS_PAGE, settings, num_items, results, cast)
    return results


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
    for name in (SOUNDS_FOLDER, RESULTS_PAGE, RESULTS_FILE, VOTES_FILE):
        check_replaceable(folder / name, is_ours=(folder / STUDY_FILE).exists())


def _candidates(
    source: str | Path, split: str | None, rng: random.Random, by_setting: bool
) -> Iterator[Item]:
    if MIXTURES.matches((folder := locate(source)) / MIXTURES_FILE):
        if isinstance(folder, Url):
            raise SolomixError(
                f"{source} is a remote mixture set. Copy it to this machine, and give its path."
            )
        return mixture_items(MixtureSet.open(folder), rng, by_setting)
    clips = read_sources(source, split)
    is_test = pl.col("split").is_in(TEST_SPLITS).fill_null(False)
    kept = clips.filter(is_test | ~is_test.any().over("corpus"))
    if len(kept) < len(clips):
        log.info(f"{source}: drawing from the test split. Name another with --split.")
    return clip_items(kept, rng, by_setting)
