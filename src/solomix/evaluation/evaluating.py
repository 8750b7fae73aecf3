"""Score a separator, or a folder of any system's outputs, on mixtures with known stems."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from solomix.corpus.outputs import check_replaceable, table_file
from solomix.errors import SolomixError
from solomix.evaluation.protocols import mixed_by_protocol
from solomix.evaluation.report import is_scores_report, write_scores_report
from solomix.evaluation.scores import Scores
from solomix.evaluation.scoring import SCORES, write_scores
from solomix.evaluation.speech import chosen_measures
from solomix.evaluation.systems import open_system
from solomix.evaluation.test_sets import open_benchmark
from solomix.evaluation.training_record import count_leaks
from solomix.io.folders import full_path


def evaluate(
    model: Any,
    mixtures: str | Path,
    out: str | Path,
    *,
    split: str | None = None,
    speech: str | Sequence[str] = (),
    device: str | None = None,
    module: Any = None,
    text_encoder: Any = None,
    report: bool = True,
) -> Scores:
    """Write a row of scores for each mixture to `out`, and a page of the same name beside it.

    `model` is a folder of outputs, or whatever `load_separator` takes with `device`, `module` and
    `text_encoder`. `mixtures` is a set from `mix` or its export, a table of mixtures and references,
    or a published test set: see docs/evaluating.md. `speech` adds "stoi", "pesq" or both.

    Scores that `out` holds are kept while their mixture and the model or its outputs are unchanged.
    """
    mixtures, out, measures = full_path(mixtures), _checked_scores(out), chosen_measures(speech)
    if isinstance(model, str | Path) and not (model := full_path(model)).exists():
        raise SolomixError(f"{model} does not exist. Give a trained model, or a folder of outputs.")
    if split is None:
        mixtures = mixed_by_protocol(mixtures, out.parent)
    benchmark = open_benchmark(mixtures, split)
    system = open_system(model, benchmark, device=device, module=module, text_encoder=text_encoder)
    name = str(model) if isinstance(model, Path) else type(model).__name__
    settings: dict[str, Any] = {"model": name, "mixtures": str(mixtures), "takes_query": system.takes_query}
    settings["speech"] = measures
    if isinstance(model, Path):
        settings |= count_leaks(model.parent if model.is_file() else model, benchmark)
    scores = Scores(out, write_scores(system, benchmark, out, settings), settings)
    if report:
        write_scores_report(scores, system, benchmark)
    else:
        scores.report.unlink(missing_ok=True)  # it would show the scores that were replaced
    return scores


def _checked_scores(out: str | Path) -> Path:
    out = table_file(out, [".parquet"])
    for path, is_ours in ((out, SCORES.matches), (out.with_suffix(".html"), is_scores_report)):
        check_replaceable(path, path.exists() and is_ours(path))
    return out
