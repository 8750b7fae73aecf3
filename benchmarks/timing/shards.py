"""Reading shards."""

import io
from pathlib import Path

from benchmarks.timing.case import Baseline, Call, Case, Feature
from benchmarks.timing.plain import RATE_HZ, read


def our_reading(clock, folder):
    from solomix.audio.decode import read_audio
    from solomix.corpus.sources import read_sources

    with clock:
        return {"answer": sum(len(read_audio(path, RATE_HZ)) for path in read_sources(folder)["path"])}


def read_by_webdataset(clock, folder):
    import soundfile  # noqa: F401
    import webdataset

    with clock:
        samples = webdataset.WebDataset(sorted(map(str, Path(folder).rglob("*.tar"))), shardshuffle=False)
        decoded = samples.decode(webdataset.handle_extension("wav", lambda data: read(io.BytesIO(data))))
        return {"answer": sum(len(sample["wav"]) for sample in decoded)}


def read_by_datasets(clock, folder):
    import datasets
    import soundfile  # noqa: F401

    with clock:
        rows = datasets.Dataset.from_parquet([*map(str, Path(folder).glob("*.parquet"))], cache_dir="cache")
        return {"answer": sum(len(read(io.BytesIO(row["audio"]["bytes"]))) for row in rows)}


def reading_case(count, folder, title, job):
    baseline = Baseline(title, Call(job, folder))
    return Case(f"{count:,} clips", None, Call(our_reading, folder), [baseline], (count, "clips"))


def tar(inputs, count):
    """List the clips of tar shards with their labels, and decode each, with no index cached. Differences are
    in samples read. No command does only this."""
    return reading_case(count, inputs.exported(count, "webdataset"), "webdataset", read_by_webdataset)


def parquet(inputs, count):
    """The same for a Parquet file with an audio column. `datasets` has no cache either, and soundfile decodes
    for it."""
    return reading_case(count, inputs.audio_parquet(count), "datasets", read_by_datasets)


FEATURES = [Feature("read-tar", tar, 20, 1_000), Feature("read-parquet", parquet, 20, 1_000)]
