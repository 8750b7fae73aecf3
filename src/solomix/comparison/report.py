"""report.html for a comparison: each difference and each arm's mean, plotted with its interval and seeds."""

from solomix.comparison.results import TEST_LEVELS, Comparison
from solomix.evaluation.intervals import MIN_CLUSTERS
from solomix.evaluation.intervals_plot import plotted
from solomix.io.folders import REPORT_FILE
from solomix.pages.shell import write_page


def write_comparison_report(comparison: Comparison) -> None:
    write_page(
        comparison.folder / REPORT_FILE,
        "comparison/report.html",
        name=comparison.folder.name,
        settings=comparison.settings,
        min_seeds=MIN_CLUSTERS,
        notes=[note.replace("`", "") for note in comparison.notes],
        titles={levels: TEST_LEVELS[levels].title for levels in comparison.settings["levels"]},
        differences=plotted(comparison.differences, "+"),
        means=plotted(comparison.means),
    )
