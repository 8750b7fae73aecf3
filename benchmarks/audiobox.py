"""Time solomix's Audiobox against the official package, on one thread, and compare their scores.

    pip install --no-deps audiobox-aesthetics==0.0.4
    python benchmarks/audiobox.py FOLDER [--scores SCORES.csv]

SCORES.csv has the official `pc` and `pq` for each file `name`, which lets more clips be compared than are
timed. Loading and decoding are left out of both times.
"""

import argparse
import random
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import torch
from audiobox_aesthetics.model.aes import AesMultiOutput

from solomix.audio.decode import read_audio
from solomix.corpus.sources import read_sources
from solomix.models.audiobox import AUDIOBOX_ID, AUDIOBOX_REVISION, RATE_HZ, load_audiobox

Scorer = Callable[[np.ndarray], np.ndarray]
WINDOW_SAMPLES = 10 * RATE_HZ


def official_scorer() -> Scorer:
    """The package's own network. Its predictor imports torchaudio, so the padding is repeated here."""
    model = AesMultiOutput.from_pretrained(AUDIOBOX_ID, revision=AUDIOBOX_REVISION).eval()

    @torch.inference_mode()
    def scores(audio: np.ndarray) -> np.ndarray:
        padded = torch.from_numpy(np.pad(audio, (0, -len(audio) % WINDOW_SAMPLES)))
        mask = (torch.arange(len(padded)) < len(audio)).view(-1, 1, WINDOW_SAMPLES)
        outputs, weights = (
            model({"wav": padded.view(mask.shape), "mask": mask}),
            mask.sum((1, 2)) / len(audio),
        )
        scales = {axis: model.target_transform[axis] for axis in ("PC", "PQ")}
        return np.array(
            [(outputs[axis] @ weights).item() * by["std"] + by["mean"] for axis, by in scales.items()]
        )

    return scores


def timed(scorer: Scorer, audio: np.ndarray) -> tuple[np.ndarray, float]:
    start_s = time.process_time()
    return scorer(audio), time.process_time() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scores", type=Path)
    parser.add_argument("--timed", type=int, default=40, help="clips to run through both")
    parser.add_argument("--matched", type=int, default=150, help="clips to compare with SCORES.csv")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    torch.set_num_threads(1)
    paths = read_sources(args.folder)["path"].to_list()
    random.Random(args.seed).shuffle(paths)
    model, official = load_audiobox().cpu(), official_scorer()
    scorers: list[Scorer] = [lambda audio: np.array(model.scores([audio])), official]
    for scorer in scorers:
        scorer(np.ones(RATE_HZ, np.float32))  # the first call reads the weights from disk

    # They take turns, so that other work on the machine slows both alike.
    clips = [read_audio(path, RATE_HZ) for path in paths[: args.timed]]
    results = [[timed(scorer, audio) for scorer in scorers] for audio in clips]
    scores = np.array([[found for found, _ in pair] for pair in results])
    ours_s, official_s = np.sum([[cpu_s for _, cpu_s in pair] for pair in results], axis=0)
    print(f"{len(clips)} clips, {sum(map(len, clips)) / RATE_HZ:.1f} s of audio")
    print(f"CPU-seconds: solomix {ours_s:.1f}, official {official_s:.1f}: {official_s / ours_s:.2f}x faster")
    print(f"Largest difference from the package: {np.abs(scores[:, 0] - scores[:, 1]).max():.6f}")

    if args.scores:
        stored = {name: rest for name, *rest in pl.read_csv(args.scores).select("name", "pc", "pq").rows()}
        rest = [scorers[0](read_audio(path, RATE_HZ)) for path in paths[args.timed : args.matched]]
        found = np.array([*scores[:, 0], *rest])
        pc, pq = np.abs(found - [stored[Path(path).name] for path in paths[: len(found)]]).max(axis=0)
        print(f"Largest difference from {args.scores.name}, on {len(found)} clips: PC {pc:.4f}, PQ {pq:.4f}")


if __name__ == "__main__":
    main()
