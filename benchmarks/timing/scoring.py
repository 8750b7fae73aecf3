"""Evaluating, the metrics, and MixIT's loss."""

import itertools
from pathlib import Path

from benchmarks.timing.case import Baseline, Call, Case, Feature
from benchmarks.timing.plain import RATE_HZ, read

OUTPUTS = 8
MIXIT_NOISES = (1.0, 0.03, 0.001)  # SNRs of 0, 30 and 60 dB: the last two are at and past the cap


def evaluate_by_torchmetrics(clock, outputs, mixtures):
    import pandas as pd
    import torch
    from scipy.stats import bootstrap
    from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio, signal_noise_ratio

    metrics = {"si_sdr": scale_invariant_signal_distortion_ratio, "sdr": signal_noise_ratio}
    with clock:
        rows = []
        for row in pd.read_parquet(
            Path(mixtures, "mixtures.parquet"), columns=["mixture", "stems"]
        ).itertuples():
            paths = (
                Path(outputs, Path(row.mixture).name),
                Path(mixtures, row.mixture),
                Path(mixtures, row.stems[0]),
            )
            output, mixture, base = (torch.from_numpy(read(path)) for path in paths)
            rows.append({})
            for name, metric in metrics.items():
                after = metric(output, base).item()
                rows[-1] |= {name: after, f"{name}_i": after - metric(mixture, base).item()}
        (table := pd.DataFrame(rows)).to_parquet("scores.parquet")
        bootstrap([table.to_numpy().T], lambda values, axis: values.mean(axis), axis=1, method="percentile")
    return {"answer": table["si_sdr_i"].tolist()}


def our_evaluation(clock, outputs, mixtures):
    from solomix import evaluate

    with clock:
        scores = evaluate(outputs, mixtures, "scores.parquet", report=False)
        scores.summary  # noqa: B018
    return {"answer": scores.table["si_sdr_i"].to_list()}


def evaluate(inputs, count):
    """SI-SDR, SDR, their improvements and their intervals, for a folder of outputs. The command also writes a
    report, and the call does not. solomix works in float64, reads every stem, and checks that outputs are not
    delayed. Differences are of SI-SDRi, in dB."""
    outputs, mixtures = inputs.outputs(count, 10), inputs.mixtures(count)
    command = ["evaluate", outputs, "--mixtures", mixtures, "--out", "scores.parquet"]
    baseline = Baseline("torchmetrics", Call(evaluate_by_torchmetrics, outputs, mixtures))
    call = Call(our_evaluation, outputs, mixtures)
    return Case(f"{count:,} mixtures of 10 s", command, call, [baseline], (count, "mixtures"))


def stems_and_outputs(seconds):
    import numpy as np

    rng, samples = np.random.default_rng(0), seconds * RATE_HZ
    stems = rng.standard_normal((2, samples), np.float32)
    outputs = rng.dirichlet([0.3, 0.3], OUTPUTS) @ stems + 0.1 * rng.normal(size=(OUTPUTS, samples))
    return stems, outputs.astype(np.float32)


def scorer(is_ours):
    """An SI-SDR, and what makes its arguments of arrays."""
    if is_ours:
        from solomix.evaluation.metrics import si_sdr

        return si_sdr, lambda array: array
    import torch
    from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

    return scale_invariant_signal_distortion_ratio, torch.from_numpy


def repeated(clock, work, repeats):
    answer = float(work())
    with clock:
        for _ in range(repeats):
            work()
    return {"answer": answer}


def score_one(clock, seconds, repeats, is_ours):
    (stems, outputs), (score, argument) = stems_and_outputs(seconds), scorer(is_ours)
    estimate, reference = argument(outputs[0]), argument(stems[0])
    return repeated(clock, lambda: score(estimate, reference), repeats)


def score_assigned(clock, seconds, repeats, is_ours):
    import numpy as np

    (stems, outputs), (score, argument) = stems_and_outputs(seconds), scorer(is_ours)

    def remixed_score(owners):
        remix = argument(np.eye(2, dtype=np.float32)[[*owners]].T) @ argument(outputs)
        return score(remix, argument(stems)).mean()

    if is_ours:
        from solomix.evaluation.assignment import best_grouping

        return repeated(clock, lambda: remixed_score(best_grouping(outputs, stems)), repeats)
    return repeated(
        clock, lambda: max(map(remixed_score, itertools.product((0, 1), repeat=OUTPUTS))), repeats
    )


def beside_torchmetrics(job, seconds, repeats):
    baseline = Baseline("torchmetrics", Call(job, seconds, repeats, False))
    call = Call(job, seconds, repeats, True)
    return Case(f"{seconds} s, {repeats:,} times", None, call, [baseline], (repeats, "calls"))


def si_sdr(inputs, seconds):
    """One output against one stem, at 16 kHz. Differences are in dB. solomix works in float64."""
    return beside_torchmetrics(score_one, seconds, 10_000 // seconds)


def assignment(inputs, seconds):
    """Eight outputs assigned to two stems. The baseline scores each of the 256 remixes."""
    return beside_torchmetrics(score_assigned, seconds, 5)


def enumerated_loss(references, outputs):
    import torch

    energy, losses = references.square().sum(2), []
    for sides in itertools.product((0, 1), repeat=OUTPUTS):
        parts = [[number for number, each in enumerate(sides) if each == side] for side in (0, 1)]
        remix = torch.stack([outputs[:, part].sum(1) for part in parts], 1)
        losses.append(10 * torch.log10((references - remix).square().sum(2) / energy + 1e-3).sum(1))
    return torch.stack(losses).min(0).values


def mixit_step(clock, seconds, is_ours):
    import torch

    from solomix.separation.losses import mixit_loss

    def signals(noise, samples):
        sources = torch.randn(4, OUTPUTS, samples)
        references = torch.stack([sources[:, :3].sum(1), sources[:, 3:].sum(1)], 1)
        return references, (sources + noise * torch.randn_like(sources)).requires_grad_()

    torch.manual_seed(0)
    loss = mixit_loss if is_ours else enumerated_loss
    with torch.no_grad():
        answer = [loss(*signals(noise, RATE_HZ)).tolist() for noise in MIXIT_NOISES]
    references, outputs = signals(MIXIT_NOISES[0], seconds * RATE_HZ)
    with clock:
        loss(references, outputs).mean().backward()
    return {"answer": answer}


def mixit(inputs, seconds):
    """The loss for 8 outputs, forward and backward. The baseline builds all 256 remixes as waveforms.
    Differences are in dB, on clips of 1 s at SNRs of 0, 30 and 60 dB."""
    baseline = Baseline("every remix", Call(mixit_step, seconds, False))
    return Case(f"4 clips of {seconds} s", None, Call(mixit_step, seconds, True), [baseline])


FEATURES = [
    Feature("evaluate", evaluate, 10, 300),
    Feature("si-sdr", si_sdr, 1, 10),
    Feature("assignment", assignment, 1, 10),
    Feature("mixit-loss", mixit, 1, 10),
]
