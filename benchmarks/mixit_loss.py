"""Time MixIT's loss, forward and backward, beside the usual way: building every remix as a waveform.

python benchmarks/mixit_loss.py

Each way runs in its own process, on one thread. The usual way needs about 5 GB.
"""

import itertools
import multiprocessing
import resource
import statistics
import time

import torch

from solomix.train.separation_losses import mixit_loss

CLIPS, OUTPUTS, SAMPLES = 4, 8, 160_000
NOISES = (1.0, 0.03, 0.001)  # SNRs of 0, 30 and 60 dB: the last two are at and past the cap


def enumerated(references, outputs):
    energy, losses = references.square().sum(2), []
    for sides in itertools.product((0, 1), repeat=OUTPUTS):
        parts = [[number for number, each in enumerate(sides) if each == side] for side in (0, 1)]
        remix = torch.stack([outputs[:, part].sum(1) for part in parts], 1)
        losses.append(10 * torch.log10((references - remix).square().sum(2) / energy + 1e-3).sum(1))
    return torch.stack(losses).min(0).values


def efficient(references, outputs):
    return mixit_loss(references, outputs, efficient=True)


def signals(noise):
    torch.manual_seed(0)
    sources = torch.randn(CLIPS, OUTPUTS, SAMPLES)
    references = torch.stack([sources[:, :3].sum(1), sources[:, 3:].sum(1)], 1)
    return references, (sources + noise * torch.randn_like(sources)).requires_grad_()


def measure(loss, runs):
    torch.set_num_threads(1)
    references, outputs = signals(NOISES[0])
    times_s = []
    for _ in range(runs):
        outputs.grad, started_s = None, time.process_time()
        loss(references, outputs).mean().backward()
        times_s.append(time.process_time() - started_s)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes
    with torch.no_grad():
        return statistics.median(times_s), peak_gb, [loss(*signals(noise)).tolist() for noise in NOISES]


def main():
    results = {}
    for name, loss, runs in (
        ("enumerated", enumerated, 1),
        ("exhaustive", mixit_loss, 9),
        ("efficient", efficient, 9),
    ):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            cpu_s, peak_gb, losses = results[name] = pool.apply(measure, (loss, runs))
        slow_s, _, expected = results["enumerated"]
        error_db = (torch.tensor(losses) - torch.tensor(expected)).abs().max()
        print(
            f"{name:10} {cpu_s:7.3f} CPU-s {slow_s / cpu_s:5.0f}x {peak_gb:5.2f} GB  off by {error_db:.1e} dB"
        )


if __name__ == "__main__":
    main()
