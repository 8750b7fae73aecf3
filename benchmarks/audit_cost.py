"""What the audit adds to `curate`'s CPU time, and how its stages for a whole corpus grow.

    python benchmarks/audit_cost.py CORPUS [--split NAME] [--detector large]
    python benchmarks/audit_cost.py CORPUS --scale 50000 500000

`--scale` decodes only a sample of CORPUS. It repeats those clips' stored results with new random embeddings
in 200 classes and new random signature bits, makes a tenth of them copies, and times all that follows
scoring: joining the saved parts, verdicts, the audit, and writing the tables.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import solomix
from solomix.corpus.signatures import LANDMARK
from solomix.corpus.sources import read_sources
from solomix.curation import report, run, verdicts
from solomix.curation.audit.embeddings import STORED, as_bytes
from solomix.curation.settings import RunSettings
from solomix.engine.choose import open_engine
from solomix.engine.process import tune_own_process
from solomix.tables.resumable import ResumableTable

CLASSES, PART_CLIPS = 200, 1000
STAGES = {
    "signatures": [(verdicts.Signer, "add"), (verdicts.Signer, "finish")],
    "measures": [(verdicts.Meter, "add"), (verdicts.Meter, "finish")],
    "copies, labels and flags": [(run, "audit")],
    "its part of the report": [(report, "flag_sections")],
}


def share_of_curate(clips, folder, detector):
    """In one process, so that its CPU time is the whole command's, imports included."""
    tune_own_process()
    spent_s = Counter()

    def timed(stage, function):
        def wrapper(*arguments):
            started_s = time.process_time()
            result = function(*arguments)
            spent_s[stage] += time.process_time() - started_s
            return result

        return wrapper

    for stage, places in STAGES.items():
        for owner, name in places:
            setattr(owner, name, timed(stage, getattr(owner, name)))
    made = solomix.curate(clips, folder, detector=detector, workers=1)
    rest_s = time.process_time() - spent_s.total()
    print(
        f"{clips.height} clips, {made.summary['total_s']:.0f} s of audio: {rest_s:.1f} CPU-s, and the audit:"
    )
    for stage, seconds in [*spent_s.items(), ("in all", spent_s.total())]:
        print(f"  {stage:<26}+{seconds / rest_s:.1%}")


def made_up_clips(count):
    rows = pl.select(row=pl.int_range(count))
    label = pl.format("class {}", pl.col("row") % PART_CLIPS % (PART_CLIPS * 9 // 10) % CLASSES)
    clip_id = pl.format("{}/{}.wav", label, "row")
    return rows.select(
        clip_id=clip_id,
        path="/data/corpus/" + clip_id,
        **dict.fromkeys(("start_s", "end_s"), pl.lit(None, pl.Float64)),
        label=label,
        labels=pl.concat_list(label),
        **dict.fromkeys(("split", "recording", "licence", "credit", "corpus"), clip_id),
    )


def stamped(clips):
    stamp = pl.format("1|{}|||{}", pl.col("clip_id").hash().cast(pl.String).str.zfill(32), "clip_id")
    return clips.select("clip_id", "path", "start_s", "end_s", stamp=stamp)


def write_parts(real, count, folder):
    """The last tenth of each part copies its first, with one bit in eight flipped."""
    rng, own = np.random.default_rng(0), PART_CLIPS * 9 // 10
    centres = rng.normal(size=(CLASSES, len(real["embedding"][0]) // STORED.itemsize))
    store = ResumableTable(folder / verdicts.SCORES.file, verdicts.SCORES.format, verdicts.SCORES.schema)
    for stamps in stamped(made_up_clips(count)).select("stamp").iter_slices(PART_CLIPS):
        part = real[np.resize(rng.integers(real.height, size=own), PART_CLIPS)]
        landmarks = [np.frombuffer(each, LANDMARK).copy() for each in part["signature"]]
        for row, each in enumerate(landmarks):
            bits = rng.integers(2**64, size=(1 if row < own else 3, len(each)), dtype=np.uint64)
            each["bits"] = (
                bits[0] if row < own else landmarks[row - own]["bits"] ^ np.bitwise_and.reduce(bits)
            )

        def near(row, number):
            return as_bytes((centres[row % own % CLASSES] + rng.normal(size=(number, centres.shape[1]))) / 20)

        columns = {
            "signature": [each.tobytes() for each in landmarks],
            "embedding": [near(row, 1) for row in range(PART_CLIPS)],
            "candidate_embeddings": [near(*each) for each in enumerate(part["candidates"].list.len())],
        }
        store.extend([part.with_columns(stamps).with_columns(pl.DataFrame(columns))])


def time_stages(count, folder, detector):
    clips, started_s = made_up_clips(count), time.process_time()
    with patch.object(verdicts, "stamped", stamped), open_engine("local", 1, None, None) as engine:
        made = run.write_run(clips, folder, RunSettings(detector_path=detector), engine)
    print(f"{count:,} clips: {time.process_time() - started_s:.1f} CPU-s,", end=" ")
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f} MB,", end=" ")
    print(f"{made.audit_summary['flags']['duplicate']:,} duplicates, {made.segments.height:,} segments")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--split")
    parser.add_argument("--detector")
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--scale", type=int, nargs="+", help="numbers of clips, in whole thousands")
    arguments = parser.parse_args()
    clips = read_sources(arguments.corpus, arguments.split)
    clips = clips.sample(min(arguments.clips, clips.height), seed=0)
    with tempfile.TemporaryDirectory() as name:
        share_of_curate(clips, sample := Path(name, "sample"), arguments.detector)
        real = verdicts.SCORES.format.read(sample / verdicts.SCORES.file).drop_nulls("p_single")
        for count in arguments.scale or ():
            write_parts(real, count, folder := Path(name, str(count)))
            # A new process, so that its peak of memory is this size's alone.
            options = {"target": time_stages, "args": (count, folder, arguments.detector)}
            (process := multiprocessing.get_context("spawn").Process(**options)).start()
            process.join()


if __name__ == "__main__":
    main()
