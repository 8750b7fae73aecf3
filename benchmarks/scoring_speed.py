"""Time the metrics beside torchmetrics, on one core, in CPU seconds.

python benchmarks/scoring_speed.py
"""

import itertools
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torchmetrics.functional import audio as peer

from solomix.evaluation import assignment, metrics

SAMPLES = 160_000
si_sdr = peer.scale_invariant_signal_distortion_ratio


def best_time_s(work, repeats):
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        answer = work()
        times_s.append(time.process_time() - start_s)
    return min(times_s), float(answer)


def main():
    random = np.random.default_rng(0)
    stems = random.standard_normal((2, SAMPLES), np.float32)
    outputs = (random.dirichlet([0.3, 0.3], 8) @ stems + 0.1 * random.normal(size=(8, SAMPLES))).astype("f4")
    their_stems, their_outputs = torch.from_numpy(stems), torch.from_numpy(outputs)
    remixes = [torch.eye(2)[list(owners)].T for owners in itertools.product(range(2), repeat=8)]

    def our_assignment():
        remix = np.eye(2, dtype=np.float32)[assignment.best_grouping(outputs, stems)].T
        return metrics.si_sdr(remix @ outputs, stems).mean()

    jobs = {
        "SI-SDR of one output": (
            lambda: metrics.si_sdr(outputs[0], stems[0]),
            lambda: si_sdr(their_outputs[0], their_stems[0]),
            200,
        ),
        "8 outputs assigned to 2 stems": (
            our_assignment,
            lambda: max(si_sdr(remix @ their_outputs, their_stems).mean() for remix in remixes),
            5,
        ),
    }
    for name, (ours, theirs, repeats) in jobs.items():
        (our_s, our_db), (their_s, their_db) = best_time_s(ours, repeats), best_time_s(theirs, repeats)
        print(
            f"{name}: {1000 * our_s:.2f} ms against {1000 * their_s:.2f} ms, {their_s / our_s:.1f}x "
            f"({our_db:.3f} and {their_db:.3f} dB)"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
