"""What the best assignment gives for free: score fixed frequency bands as if they were a separator's outputs.

python benchmarks/fixed_bands.py MIXTURES
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import solomix
from solomix.evaluation.scores import interval_text

TOP_EDGE_HZ, LOW_EDGE_HZ = 4000, 250


def write_bands(mixture, folder, count):
    audio, rate_hz = soundfile.read(mixture)
    edges_hz = np.geomspace(LOW_EDGE_HZ, TOP_EDGE_HZ, count - 1)
    spectrum, bands = np.fft.rfft(audio), np.searchsorted(edges_hz, np.fft.rfftfreq(len(audio), 1 / rate_hz))
    for band in range(count):
        output = np.fft.irfft(spectrum * (bands == band), len(audio))
        soundfile.write(folder / f"{mixture.stem}-{band}.wav", output, rate_hz, "FLOAT")


def main(mixtures):
    for count in (4, 8):
        with tempfile.TemporaryDirectory() as name:
            for mixture in mixtures.table["mixture"]:
                write_bands(mixtures.folder / mixture, Path(name), count)
            scores = solomix.evaluate(name, mixtures.folder, Path(name, "scores.parquet"), report=False)
        for metric, _, *interval in scores.summary.filter(
            scores.summary["metric"].str.contains("SI-SDRi|MSi")
        ).rows():
            print(f"{count} bands, {metric}: {interval_text(*interval)} dB")


if __name__ == "__main__":
    main(solomix.MixtureSet.open(sys.argv[1]))
