"""Time every feature through the command and the API, beside a baseline, for the table in docs/speed.md.

    python -m benchmarks.speed SOURCE WORK [--only NAME ...] [--scale 0.1]

SOURCE is a corpus of a few hundred labelled clips or more. WORK keeps the inputs that are made from it, and a
virtual environment with the peers. The page is written again after each input, so an interruption loses
no finished row.
"""

import argparse
import compileall
import sys
import time
from pathlib import Path

import solomix
from benchmarks import results
from benchmarks.processes import CommandFailed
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


def refresh(features, names, inputs, page, scale=1.0, sizes=SIZES):
    """Measure the named features, and keep the other rows. Returns the names of the cases that failed."""
    saved, failed = page.with_suffix(".json"), []
    for name in names:
        for size, amount in features[name].amounts(scale, sizes).items():
            key, started_s = f"{name}, {size}", time.perf_counter()
            try:
                result = run_case(features[name].case(inputs, amount), inputs)
            except CommandFailed as error:
                print(f"{key}: {error}", file=sys.stderr)
                failed.append(key)
                continue
            results.save(saved, key, result | {"feature": name, "size": size, "amount": amount})
            table.write(page, features, results.load(saved))
            print(f"{key}: measured in {time.perf_counter() - started_s:.0f} s", flush=True)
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
    failed = refresh(FEATURES, args.only, Inputs(args.source, args.work), page, args.scale, args.size)
    print(f"Table: {page}")
    if failed:
        raise SystemExit(f"These failed, and any earlier rows of theirs are kept: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
