"""Time the whole `solomix curate` command beside FSD50K-Solo's network, in audio seconds a CPU-second.

python benchmarks/curate_speed.py SOURCE WORK

SOURCE's clips are looped into ten-second 44.1 kHz WAV files in WORK, and joined into one two-hour file.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from processes import cost_of

from solomix.audio.decode import read_audio
from solomix.corpus.sources import read_sources

RATE = 44_100
SOLOMIX = Path(sys.executable).with_name("solomix")


def write_corpus(source, work, count):
    (work / "clips").mkdir(parents=True)
    with soundfile.SoundFile(work / "two-hours.wav", "w", RATE, 2, "PCM_16") as joined:
        for number, path in enumerate(
            read_sources([source])["path"].sample(count, with_replacement=True, seed=0)
        ):
            audio = np.resize(read_audio(path, RATE, 0, 10), 10 * RATE).clip(-1, 1)
            soundfile.write(work / "clips" / f"{number}.wav", audio, RATE)
            if number < 720:
                joined.write(np.outer(audio, [1, 0.8]))


@torch.inference_mode()
def papers_rate():
    """Twelve 768-wide layers on 496 tokens, then the Bi-LSTM. It is spared decoding and features."""
    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", batch_first=True)
    network = torch.nn.Sequential(
        torch.nn.TransformerEncoder(layer, 12), torch.nn.LSTM(768, 512, batch_first=True, bidirectional=True)
    ).eval()
    costs_s = []
    for _ in range(5):
        started_s = time.process_time()
        network(torch.randn(1, 496, 768))
        costs_s.append(time.process_time() - started_s)
    return 10 / min(costs_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--clips", type=int, default=1_000)
    args = parser.parse_args()
    if not (args.work / "clips").exists():
        write_corpus(args.source, args.work, args.clips)
    shutil.rmtree(args.work / "runs", ignore_errors=True)
    paper = papers_rate()
    print(f"the paper's network: {paper:.1f} s of audio a CPU-second")
    clips_s, long_file = 10 * len(list((args.work / "clips").iterdir())), args.work / "two-hours.wav"
    for title, source, audio_s, out, options in (
        ("all cores", args.work / "clips", clips_s, "all", []),
        ("one worker", args.work / "clips", clips_s, "one", ["--workers", 1]),
        ("again, at a new threshold", args.work / "clips", clips_s, "all", ["--threshold", 0.7]),
        ("one long file", long_file, soundfile.info(long_file).duration, "long", []),
    ):
        cost = cost_of([SOLOMIX, "curate", source, "--out", args.work / "runs" / out, *options])
        rate = audio_s / cost.cpu_s
        print(
            f"{title:<26}{cost.wall_s:6.1f} s{rate:8.0f} s a CPU-second{rate / paper:6.0f}x"
            f"{cost.largest_process_mb:6.0f} MB in the largest process"
        )


if __name__ == "__main__":
    main()
