"""Score a system on a benchmark, a row a mixture, into a table that resumes."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.corpus.fingerprints import file_fingerprints
from solomix.engine.progress import progress_bar
from solomix.evaluation import metrics
from solomix.evaluation.assignment import best_grouping, best_matching
from solomix.evaluation.benchmark import Benchmark, Case
from solomix.evaluation.speech import MEASURES
from solomix.evaluation.systems import System
from solomix.evaluation.timing import delay_s
from solomix.io.folders import exclusive
from solomix.tables.resumable import ResumableTable
from solomix.tables.versioned import TableFormat

SCORES = TableFormat("scores", 1)
METRICS_VERSION = 2  # raise it when a change alters scores, so that stored ones are worked out again
SAVE_EVERY_S = 1.0  # saving a row takes longer than scoring a file
SCORE_SCHEMA = pl.Schema(
    {
        "mixture": pl.String(),
        "si_sdr": pl.Float64(),
        "si_sdr_i": pl.Float64(),
        "sdr": pl.Float64(),
        "sdr_i": pl.Float64(),
        "is_silent": pl.Boolean(),
        "leak_db": pl.Float64(),
        "label": pl.String(),
        "query": pl.String(),
        "level_db": pl.Float64(),
        "num_stems": pl.Int64(),
        "recording": pl.String(),
        "other_recording": pl.String(),
        "matched_si_sdr_i": pl.List(pl.Float64()),
        "matched_is_active": pl.List(pl.Boolean()),
        "active_outputs": pl.Int64(),
        "delay_ms": pl.Float64(),
        **dict.fromkeys(MEASURES, pl.Float64()),
        "stamp": pl.String(),  # a digest of all that the row depends on
    }
)


def write_scores(system: System, benchmark: Benchmark, out: Path, settings: dict[str, Any]) -> pl.DataFrame:
    """Score the mixtures for which `out` has no score of this system as it now is."""
    store = ResumableTable(out, SCORES, SCORE_SCHEMA)
    cases = _by_digest(system, benchmark, settings["speech"])

    def rows(digests: list[str]) -> Iterator[dict[str, Any]]:
        with progress_bar("Scoring", len(digests)) as advance:
            for digest in digests:
                yield score_case(system, benchmark, cases[digest], settings["speech"]) | {"stamp": digest}
                advance(1)

    with exclusive(store.parts):
        done = set(store.read()["stamp"])
        _save(rows([digest for digest in cases if digest not in done]), store)
        wanted = pl.DataFrame({"stamp": list(cases)})
        table = wanted.join(store.read().unique("stamp"), "stamp", maintain_order="left").select(
            *SCORE_SCHEMA
        )
        store.replace(table.rechunk(), settings)
    return table


def _save(rows: Iterator[dict[str, Any]], store: ResumableTable) -> None:
    """In parts of a second's work. An error or Ctrl-C also saves the part that it cuts short."""
    while True:
        part, save_at_s = [], time.monotonic() + SAVE_EVERY_S
        try:
            for row in rows:
                part.append(row)
                if time.monotonic() >= save_at_s:
                    break
            else:
                return
        finally:
            store.extend([pl.from_dicts(part, SCORE_SCHEMA)] if part else [])


def score_case(system: System, benchmark: Benchmark, case: Case, speech: Sequence[str]) -> dict[str, Any]:
    mixture, stems, num_sources = benchmark.audio(case)
    outputs = system.outputs(case, mixture)
    row: dict[str, Any] = {
        "mixture": case.mixture,
        "label": case.label,
        "query": case.query,
        "num_stems": len(stems),
        "recording": case.recordings[0],
        "other_recording": case.recordings[:2][-1],
    }
    if system.takes_query and case.query_is_absent:
        return row | {"leak_db": float(metrics.ratio_db(metrics.energy(outputs[0]), metrics.energy(mixture)))}

    estimate = base_estimate(outputs, stems, system.takes_query)
    after = metrics.products(estimate, stems[0])
    output, reference = (estimate, stems[0]) if system.takes_query else (outputs.sum(axis=0), mixture)
    first_channels = estimate[:: benchmark.channels], stems[0, :: benchmark.channels]
    row |= {name: MEASURES[name](*first_channels, benchmark.rate_hz) for name in speech}
    row |= {
        "delay_ms": 1000 * delay_s(output, reference, benchmark.rate_hz * benchmark.channels),
        "si_sdr": float(metrics.si_sdr_of_products(*after)),
        "sdr": float(metrics.sdr_of_products(*after)),
        "is_silent": bool(metrics.is_silent(*after[1:])),
    }
    before = metrics.products(mixture, stems)
    before_db, stem_energies = metrics.si_sdr_of_products(*before), before[2]
    if len(stems) > 1:  # a lone source cannot be improved
        measured_db = metrics.ratio_db(stem_energies[1:].max(), stem_energies[0])
        row |= {
            "si_sdr_i": row["si_sdr"] - float(before_db[0]),
            "sdr_i": row["sdr"] - float(metrics.sdr_of_products(*before)[0]),
            "level_db": float(measured_db) if case.level_db is None else case.level_db,
        }
    if not system.takes_query:
        matching = best_matching(outputs, stems[:num_sources])  # a background need not be recovered
        row |= {
            "matched_si_sdr_i": (matching.si_sdr - before_db[:num_sources]).tolist()
            if len(stems) > 1
            else None,
            "matched_is_active": matching.is_active.tolist(),
            "active_outputs": matching.active_outputs,
        }
    return row


def base_estimate(outputs: np.ndarray, stems: np.ndarray, takes_query: bool) -> np.ndarray:
    if takes_query:
        return outputs[0]
    if len(stems) == 1:  # all the outputs add up to the input, so their sum would always be perfect
        return outputs[metrics.si_sdr(outputs, stems[0]).argmax()]
    return outputs[best_grouping(outputs, stems) == 0].sum(axis=0)


def _by_digest(system: System, benchmark: Benchmark, speech: Sequence[str]) -> dict[str, Case]:
    names = [name for case in benchmark.cases for name in (case.mixture, *case.stems)]
    files = dict(zip(names, file_fingerprints([str(benchmark.folder / name) for name in names]), strict=True))

    def digest(case: Case) -> str:
        audio = [files[name] for name in (case.mixture, *case.stems)]
        facts = METRICS_VERSION, speech, case, audio, system.takes_query, system.fingerprint(case)
        return hashlib.blake2b(repr(facts).encode(), digest_size=12).hexdigest()

    return {digest(case): case for case in benchmark.cases}
