"""Time every feature through the command and the API, beside a baseline, for the table in docs/speed.md.

    python -m benchmarks.speed SOURCE WORK [--only NAME ...] [--scale 0.1]

SOURCE is a corpus of a few hundred labelled clips or more. WORK keeps the inputs that are made from it, and a
virtual environment with the peers. Each result is printed, and saved with its commit in docs/speed.json, as
it finishes. The page shows the headlines.
"""

import argparse
import compileall
import sys
from pathlib import Path

import solomix
from benchmarks import results
from benchmarks.processes import CommandFailed, commit
from benchmarks.timing import (
    curating,
    datasets,
    listening,
    mixing,
    reviewing,
    scoring,
    shards,
    table,
    training,
)
from benchmarks.timing.inputs import Inputs
from benchmarks.timing.runner import run_case

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
SIZES = ("small", "large")
FEATURES = {
    feature.name: feature
    for module in (curating, mixing, datasets, shards, training, scoring, reviewing, listening)
    for feature in module.FEATURES
}
HEADLINES = (
    "curate", "mixer", "loader", "mix", "mixer-physical", "split", "export-webdataset", "export-lhotse",
    "read-tar", "read-parquet", "separate", "evaluate",
)  # fmt: skip


def refresh(features, names, inputs, page, scale=1.0, sizes=SIZES, headlines=HEADLINES):
    """Measure the named features, and keep the other rows. Returns the names of the cases that failed."""
    saved, failed = page.with_suffix(".json"), []
    for name in names:
        for size, amount in features[name].amounts(scale, sizes).items():
            key = f"{name}, {size}"
            try:
                result = run_case(features[name].case(inputs, amount), inputs)
            except CommandFailed as error:
                print(f"{key}: {error}", file=sys.stderr)
                failed.append(key)
                continue
            result |= {"feature": name, "size": size, "amount": amount, "commit": commit()}
            results.save(saved, key, result)
            table.write(page, [features[each] for each in headlines], results.load(saved))
            print(*table.lines(result), *result["notes"], sep="\n", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=FEATURES, default=[*FEATURES], metavar="NAME", help="\n".join(FEATURES)
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiply the large inputs, and write WORK/speed.md instead"
    )
    parser.add_argument("--size", nargs="+", choices=SIZES, default=SIZES, help="only these inputs")
    args = parser.parse_args()
    page = PAGE if args.scale == 1 else args.work / PAGE.name
    compileall.compile_dir(Path(solomix.__file__).parent, quiet=1)  # as pip does for the peers
    print(table.HEADER)
    failed = refresh(FEATURES, args.only, Inputs(args.source, args.work), page, args.scale, args.size)
    print(f"Table: {page}")
    if failed:
        raise SystemExit(f"These failed, and any earlier rows of theirs are kept: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
