"""Check a run by ear."""

from pathlib import Path

from solomix.corpus.decisions import DecisionLog
from solomix.corpus.reviewed import read_unreviewed
from solomix.curation.report import write_run_report
from solomix.curation.run import Run
from solomix.errors import SolomixError
from solomix.io.folders import exclusive
from solomix.pages import LOOPBACK
from solomix.reviewing.session import Review, run_folder


def review(run: str | Path | Run, *, port: int = 0, host: str = LOOPBACK) -> Run:
    """Serve the review page until Ctrl-C, then bring the run's tables and report up to date.

    Each decision is on disk, and counts for every reader of the run, as soon as the page shows it.
    """
    from solomix.pages.server import serve
    from solomix.reviewing.app import review_app

    folder = run_folder(run)
    with exclusive(folder):
        unreviewed = read_unreviewed(folder)
        if not unreviewed.clips["p_single"].count():
            raise SolomixError(
                f"No clip of {folder} could be scored, so none can be reviewed. See its report."
            )
        with DecisionLog(folder) as decision_log:
            session = Review(folder, unreviewed, decision_log)
            serve(review_app(session), "Review", host, port)
        reviewed = session.write()
        write_run_report(reviewed)
    return reviewed
