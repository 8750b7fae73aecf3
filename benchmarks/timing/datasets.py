"""Splits, overlap and exports."""

from pathlib import Path

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import RATE_HZ, new_folder, read, wav_files


def split_by_spectra(clock, corpus):
    import numpy as np
    import pandas as pd
    from scipy.signal import welch
    from scipy.sparse.csgraph import connected_components
    from sklearn.model_selection import GroupKFold
    from sklearn.neighbors import radius_neighbors_graph

    with clock:
        paths = wav_files(corpus)
        spectra = np.log([welch(read(path), nperseg=512)[1] + 1e-12 for path in paths])
        alike = radius_neighbors_graph(spectra - spectra.mean(1, keepdims=True), 0.001, metric="cosine")
        folds = np.zeros(len(paths), int)
        for fold, (_, rows) in enumerate(GroupKFold(10).split(paths, groups=connected_components(alike)[1])):
            folds[rows] = fold
        names = np.array(["test", "validation", *["train"] * 8])
        pd.DataFrame({"path": paths, "split": names[folds]}).to_csv("splits.csv", index=False)


def split(inputs, count):
    """Splits that keep copies of a sound together. The script compares mean spectra by cosine distance, every
    clip with every other, and splits the groups with scikit-learn. solomix also finds excerpts and
    filtered copies."""
    corpus = inputs.short_clips(count)
    command, call = ["split", corpus, "--out", "splits.csv"], Call(api, "split", corpus, "splits.csv")
    baseline = Baseline("a scikit-learn script", Call(split_by_spectra, corpus))
    return Case(f"{count:,} clips of 0.8 s", command, call, [baseline], (count, "clips"))


def overlap_by_pandas(clock, train, test):
    import pandas as pd

    with clock:
        train, test = pd.read_csv(train), pd.read_csv(test)
        is_shared = test["recording"].isin(train["recording"]) | test["path"].isin(train["path"])
        test[is_shared].to_csv("shared.csv", index=False)


def overlap(inputs, count):
    """The rows of a test manifest that share a recording or a path with a training one. The script takes the
    cells as they are, and solomix resolves and checks each path."""
    lists = [inputs.manifests(count) / f"{name}.csv" for name in ("train", "test")]
    command = ["overlap", *lists, "--metadata-only", "--out", "shared.csv"]
    call = Call(api, "overlap", *lists, "shared.csv", metadata_only=True)
    baseline = Baseline("a pandas script", Call(overlap_by_pandas, *lists))
    return Case(f"{count:,} and {count // 5:,} rows", command, call, [baseline])


def write_webdataset(clock, corpus):
    import io

    import soundfile
    import webdataset

    with clock, webdataset.ShardWriter(f"{new_folder(OUT)}/%06d.tar", maxsize=250e6, verbose=0) as shards:
        for path in map(Path, wav_files(corpus)):
            soundfile.write(wav := io.BytesIO(), read(path), RATE_HZ, format="WAV")
            shards.write({"__key__": path.stem, "wav": wav.getvalue(), "json": {"label": path.parent.name}})


def write_lhotse(clock, corpus):
    import soundfile
    from lhotse import CutSet, Recording, RecordingSet, SupervisionSegment, SupervisionSet

    with clock:
        out, recordings, supervisions = new_folder(OUT), [], []
        for path in map(Path, wav_files(corpus)):
            soundfile.write(out / path.name, read(path), RATE_HZ)
            recordings.append(found := Recording.from_file(out / path.name))
            supervisions.append(
                SupervisionSegment(found.id, found.id, 0, found.duration, text=path.parent.name)
            )
        sets = {
            "recordings": RecordingSet.from_recordings(recordings),
            "supervisions": SupervisionSet.from_segments(supervisions),
        }
        for name, manifests in (sets | {"cuts": CutSet.from_manifests(**sets)}).items():
            manifests.to_file(out / f"{name}.jsonl.gz")


def export_case(inputs, count, format, title, job):
    corpus = inputs.clips(count)
    command = ["export", corpus, "--format", format, "--out", OUT]
    call, baseline = Call(api, "export", corpus, OUT, format=format), Baseline(title, Call(job, corpus))
    return Case(f"{count:,} clips", command, call, [baseline], (count, "clips"))


def export_webdataset(inputs, count):
    """Each clip decoded, and written as WAV with its JSON into tar shards. solomix also writes credits."""
    return export_case(inputs, count, "webdataset", "webdataset", write_webdataset)


def export_lhotse(inputs, count):
    """Each clip decoded and written as WAV, with Lhotse's three manifests. solomix also writes credits."""
    return export_case(inputs, count, "lhotse", "Lhotse", write_lhotse)


FEATURES = [
    Feature("split", split, 20, 2_000),
    Feature("overlap", overlap, 200, 100_000),
    Feature("export-webdataset", export_webdataset, 20, 1_000),
    Feature("export-lhotse", export_lhotse, 20, 1_000),
]
