"""Ask a judge about pairs of sounds."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from solomix.engine.devices import using_device
from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.judges.choose import load_judge
from solomix.judges.judge import CHANCE_COLUMNS, Judge, Pair
from solomix.judges.user_table import PAIR_COLUMNS, pairs_in
from solomix.messages import counted, log
from solomix.tables.user_tables import read_user_table, write_user_csv


def judge(
    pairs: str | Path | pl.DataFrame | Iterable[Pair],
    out: str | Path | None = None,
    judge: str | Path | Judge = "default",
    *,
    device: str | None = None,
) -> pl.DataFrame:
    """The chances that each candidate sound is far, same or close beside its base.

    `pairs` is a table with the columns base and candidate, or a list of (base, candidate). The result has
    those columns, then p_far, p_same and p_close, and is also written to the CSV file `out`. A pair that
    the judge cannot answer keeps its row, with empty chances and a warning. `device` is for a local LLM.
    """
    chosen, out = load_judge(judge), None if out is None else full_path(out)
    questions = _read_pairs(full_path(pairs)) if isinstance(pairs, str | Path) else _checked(pairs)
    if out is not None:
        # Not `full_path`, which would refuse the judge "llm:/folder" as a URL.
        inputs = [Path(name).expanduser() for name in (pairs, chosen.name) if isinstance(name, str | Path)]
        _check_out(out, inputs)

    with using_device(device):
        chances = chosen.ask(questions)
    _report_unanswered(chosen, questions, chances)
    answers = pl.DataFrame(questions, schema=dict.fromkeys(PAIR_COLUMNS, pl.String), orient="row")
    answers = answers.hstack(
        pl.DataFrame(chances.round(6), list(CHANCE_COLUMNS), orient="row").fill_nan(None)
    )
    if out is not None:
        write_user_csv(out, answers)
    return answers


def _read_pairs(path: Path) -> list[Pair]:
    pairs = pairs_in(read_user_table(path, PAIR_COLUMNS, required=list(PAIR_COLUMNS)), path)
    if not pairs:
        raise SolomixError(f"{path} has a header but no pairs. Add a row for each base and candidate.")
    return pairs


def _checked(pairs: pl.DataFrame | Iterable[Pair]) -> list[Pair]:
    if isinstance(pairs, pl.DataFrame):
        if not set(PAIR_COLUMNS) <= set(pairs.columns):
            raise SolomixError(f"The pairs need the columns base and candidate, not {pairs.columns}.")
        pairs = pairs.select(*PAIR_COLUMNS).rows()
    pairs = list(pairs)
    for pair in pairs:
        is_row = isinstance(pair, tuple | list | np.ndarray)
        if not is_row or [isinstance(text, str) for text in pair] != [True, True]:
            raise SolomixError(f"{pair!r} is not a pair of descriptions. Give a list like [('dog', 'rain')].")
    return [(str(base), str(candidate)) for base, candidate in pairs]


def _check_out(out: Path, inputs: Sequence[Path]) -> None:
    if out.exists() and any(path.is_file() and out.samefile(path) for path in inputs):
        raise SolomixError(f"{out} is an input, and the answers would overwrite it. Choose another output.")
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise SolomixError(f"The answers are a CSV file, and {out} cannot be one. Name it like answers.csv.")


def _report_unanswered(chosen: Judge, pairs: Sequence[Pair], chances: np.ndarray) -> None:
    rows = np.flatnonzero(np.isnan(chances[:, 0]))
    if not len(rows):
        return
    examples = ", ".join(repr(pairs[row]) for row in rows[:3])
    message = (
        f"The judge '{chosen.name}' has no answer for {len(rows):,} of {counted(len(pairs), 'pair')}, "
        f"such as {examples}. Describe each sound in plain English, or list it in your own table "
        "(--judge TABLE)."
    )
    if len(rows) == len(pairs):
        raise SolomixError(message)
    log.warning(f"{message} Their chances are left empty.")
