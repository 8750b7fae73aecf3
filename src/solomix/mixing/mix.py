"""Write a set of mixtures to disk."""

from pathlib import Path
from typing import Any

from solomix.corpus.outputs import checked_output
from solomix.corpus.sources import Sources, as_sources
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.engine.choose import open_engine
from solomix.io.folders import exclusive
from solomix.mixing.mixer import Mixer
from solomix.mixing.report import write_mixtures_report
from solomix.mixing.sets import MixtureSet
from solomix.mixing.writer import write_mixtures


def mix(
    sources: Sources,
    out: str | Path,
    count: int | None = None,
    *,
    workers: int | None = None,
    engine: str = "local",
    ray_address: str | None = None,
    **options: Any,
) -> MixtureSet:
    """Write the first `count` mixtures of `Mixer(sources, **options)`, their stems, their table and a report.

    Mixtures that `out` already holds are not made again, so a set resumes and can grow.
    A `count` of None makes as many as there are base clips, or `recipes`.
    `engine` is "local" or "ray". A `ray_address` joins that cluster.
    """
    sources = as_sources(sources)
    out = checked_output(out, sources, {MIXTURES_FILE: MIXTURES})
    with open_engine(engine, workers, ray_address) as runner:
        mixer = Mixer(sources, length=count, workers=runner, **options)
        with exclusive(out):
            mixtures = write_mixtures(mixer, out, runner)
            write_mixtures_report(mixtures)
    return mixtures
