"""A listening test: its items, its sounds and its votes."""

from pathlib import Path

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import RATE_HZ, new_folder, read
from benchmarks.timing.servers import our_server, plain_server

VOTERS = 20


def plain_items(clock, mixtures, count):
    import pandas as pd

    with clock:
        table = pd.read_parquet(Path(mixtures, "mixtures.parquet")).sample(count)
        captions = table["captions"].map(" and ".join)
        pd.DataFrame({"audio": table["mixture"], "caption": captions, "target": table["query"]}).to_csv(
            "items.csv"
        )


def items(inputs, count):
    """Items drawn from a mixture set, beside a sample of its table."""
    mixtures = inputs.mixtures(count)
    command = ["items", mixtures, "--count", count, "--out", "items.csv"]
    call = Call(api, "draw_items", mixtures, "items.csv", count=count)
    return Case(
        f"{count:,} items", command, call, [Baseline("a pandas script", Call(plain_items, mixtures, count))]
    )


def plain_study(clock, a, b, items):
    import pandas as pd
    import pyloudnorm
    import soundfile

    def prepare():
        table, out, meter = pd.read_csv(items), new_folder(OUT), pyloudnorm.Meter(RATE_HZ)
        for mixture in (Path(items).parent / name for name in table["audio"]):
            for side, path in enumerate([mixture, Path(a, mixture.name), Path(b, mixture.name)]):
                audio = read(path)
                gain = 10 ** ((-26 - meter.integrated_loudness(audio)) / 20)
                soundfile.write(out / f"{side}-{path.name}", audio * gain, RATE_HZ)
        return table

    plain_server(clock, prepare)


def listen(inputs, count):
    """Until the server is up, with the mixture and two systems' outputs for each item matched in loudness.
    The baseline does that with pyloudnorm and starts FastAPI."""
    a, b, table = inputs.outputs(count, 10), inputs.outputs(count, 30), inputs.items(count) / "items.csv"
    command = ["listen", a, b, "--items", table, "--out", OUT, "--port", 0]
    call = Call(our_server, "listen", a, b, table, out=OUT)
    baseline = Baseline("a pyloudnorm script", Call(plain_study, a, b, table))
    return Case(f"{count:,} items of 10 s", command, call, [baseline], (count, "items"), serves=True)


def plain_votes(clock, study):
    import numpy as np
    import pandas as pd
    from scipy.stats import binomtest, bootstrap

    with clock:
        points = pd.read_csv(Path(study, "votes.csv")).pivot(index="item", columns="voter", values="points_a")
        table = points.to_numpy()
        intervals = [bootstrap([table.mean(axis)], np.mean, method="percentile") for axis in (0, 1)]
        results = {
            "share_a": table.mean(),
            "low": min(each.confidence_interval.low for each in intervals),
            "high": max(each.confidence_interval.high for each in intervals),
            "p_value": binomtest(int((table == 1).sum()), int((table != 0.5).sum())).pvalue,
            "agreement": 1 - np.abs(table[:, :, None] - table[:, None]).sum(2).mean() / (VOTERS - 1),
        }
        pd.Series(results).to_csv("results.csv")


def votes(inputs, count):
    """Twenty simulated voters. The script starts from the votes as a CSV file, bootstraps items and voters
    with SciPy, and writes no page."""
    study = inputs.voted_study(count, VOTERS)
    baseline = Baseline("a SciPy script", Call(plain_votes, study))
    return Case(f"{count * VOTERS:,} votes", ["votes", study], Call(api, "votes", study), [baseline])


FEATURES = [
    Feature("items", items, 10, 300),
    Feature("listen", listen, 10, 100),
    Feature("votes", votes, 10, 300),
]
