"""Time solomix's mixer, in mixtures a CPU-second: two sources, 10 s, 16 kHz, with stems, distance-aware.

python benchmarks/mix_speed.py CORPUS [--large WORK]

CORPUS has a sub-folder of 16 kHz WAV files for each class. The baseline is the Dataset that most people
write, alone and in the stock DataLoader. `--large` also times the start on 50,000 clips made in WORK.
"""

import argparse
import itertools
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
import torch

import solomix

LENGTH = 160_000
BATCH_SIZE = 16
FIRST_BATCH = """
import sys, psutil, solomix
batches = iter(solomix.MixtureLoader(solomix.Mixer(sys.argv[1]), 16, workers=int(sys.argv[2])))
next(batches)
print(flush=True)
for _ in range(100):
    next(batches)
print(psutil.Process().memory_full_info().uss / 1e6)
"""


class PlainDataset(torch.utils.data.Dataset):
    def __init__(self, corpus):
        self.classes = [
            sorted(map(str, folder.glob("*.wav"))) for folder in corpus.iterdir() if folder.is_dir()
        ]

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        stems = np.zeros((2, LENGTH), np.float32)
        for stem, files in zip(stems, random.sample(self.classes, 2), strict=True):
            audio = soundfile.read(random.choice(files), LENGTH, dtype="float32")[0]
            gain = 10 ** (random.uniform(-30, -20) / 20) / (float(audio @ audio) / len(audio) + 1e-12) ** 0.5
            np.multiply(audio, gain, out=stem[random.randint(0, LENGTH - len(audio)) :][: len(audio)])
        return stems[0] + stems[1], stems


def cpu_s():
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(True))


def report(title, items, size=1):
    """The median of three rounds, after one to warm up."""
    rates = []
    for _ in range(4):
        started_s, started_cpu_s, count = time.perf_counter(), cpu_s(), 0
        while time.perf_counter() - started_s < 1:
            count += size * sum(1 for _ in itertools.islice(items, 8))
        rates.append((count / (cpu_s() - started_cpu_s), count / (time.perf_counter() - started_s)))
    print("{:<46}{:7.0f} a CPU-second{:7.0f} a second".format(title, *np.median(rates[1:], axis=0)))


def time_the_start(work):
    rng, labels = (
        np.random.default_rng(0),
        ("dog", "rain", "speech", "bell", "engine", "bird", "wind", "siren"),
    )
    for number in range(0 if work.exists() else 50_000):
        path = work / labels[number % len(labels)] / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, rng.integers(-9_000, 9_000, rng.integers(2_000, 16_000), np.int16), 16_000)
    started_s = time.perf_counter()
    solomix.Mixer(work)
    print(f"50,000 clips: the bank is ready in {time.perf_counter() - started_s:.1f} s")
    for workers in (1, 2, 8):
        started_s = time.perf_counter()
        command = [sys.executable, "-c", FIRST_BATCH, work, str(workers)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            process.stdout.readline()
            first_s = time.perf_counter() - started_s
            private_mb = float(process.stdout.read())
            print(f"{workers} workers: first batch {first_s:.1f} s after launch, {private_mb:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--large", type=Path, metavar="WORK")
    args = parser.parse_args()
    torch.set_num_threads(1)
    plain, mixer = PlainDataset(args.corpus), solomix.Mixer(args.corpus, length=10**6)
    report("plain Dataset[i]", map(plain.__getitem__, itertools.count()))
    report("Mixer[i]", iter(mixer))
    report("Mixer[i], physical", iter(solomix.Mixer(args.corpus, length=10**6, physical=True)))
    for workers in (1, 2):
        stock = iter(torch.utils.data.DataLoader(plain, BATCH_SIZE, num_workers=workers))
        report(f"plain Dataset in a DataLoader, {workers} workers", stock, BATCH_SIZE)
        del stock
        report(
            f"MixtureLoader, {workers} workers",
            iter(solomix.MixtureLoader(mixer, BATCH_SIZE, workers)),
            BATCH_SIZE,
        )
    if args.large:
        time_the_start(args.large)


if __name__ == "__main__":
    main()
