"""How far solomix's Audiobox scores are from stored ones of the official package.

    python benchmarks/audiobox.py FOLDER --scores SCORES.csv

SCORES.csv has the official `pc` and `pq` for each file `name`.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import polars as pl

from solomix.audio.decode import read_audio
from solomix.corpus.sources import read_sources
from solomix.models.pretrained.audiobox import RATE_HZ, load_audiobox


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scores", type=Path, required=True)
    parser.add_argument("--clips", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    paths = read_sources(args.folder)["path"].to_list()
    random.Random(args.seed).shuffle(paths)
    paths, model = paths[: args.clips], load_audiobox()
    stored = {name: rest for name, *rest in pl.read_csv(args.scores).select("name", "pc", "pq").rows()}
    found = np.array([model.scores([read_audio(path, RATE_HZ)]) for path in paths])
    pc, pq = np.abs(found - [stored[Path(path).name] for path in paths]).max(axis=0)
    print(f"Largest difference from {args.scores.name}, on {len(found)} clips: PC {pc:.4f}, PQ {pq:.4f}")


if __name__ == "__main__":
    main()
