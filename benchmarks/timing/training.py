"""Training, separating and comparing."""

import itertools
import random
from pathlib import Path

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import RATE_HZ, files_by_class, new_folder, read, wav_files

BATCH_SIZE, SECONDS = 16, 2  # the default separator's own
DETECTOR_PAIRS = 16
SEPARATOR_IMPORTS = ["solomix.separation.fit"]


def plain_pairs(classes, count, num_samples):
    """The labels of the bases, and (count, 2, samples): excerpts of two classes at random levels."""
    import numpy as np

    labels, stems = [], np.zeros((count, 2, num_samples), np.float32)
    for pair in stems:
        labels.append((chosen := random.sample([*classes], 2))[0])
        for stem, label in zip(pair, chosen, strict=True):
            audio = read(random.choice(classes[label]))
            audio = audio[random.randint(0, max(0, len(audio) - num_samples)) :][:num_samples]
            stem[: len(audio)] = audio * 10 ** (random.uniform(-33, -19) / 20) / (audio.std() + 1e-4)
    return labels, stems


def plain_loop(network, loss_of_a_batch, steps):
    """AdamW, then the loss of one more batch, as validation."""
    import torch

    optimiser = torch.optim.AdamW(network.parameters(), 1e-3)
    for _ in range(steps):
        optimiser.zero_grad()
        loss_of_a_batch().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
    network.eval()
    with torch.no_grad():
        loss_of_a_batch()
    torch.save(network.state_dict(), "weights.pt")


def plain_separator(clock, corpus, steps):
    import torch
    import torch._dynamo  # which the first optimiser would import

    from solomix.models.pretrained.text_encoders import MiniLmEncoder
    from solomix.models.separator.melmask import MelMask

    def loss():
        labels, stems = plain_pairs(classes, BATCH_SIZE, SECONDS * RATE_HZ)
        base, other = torch.from_numpy(stems).unbind(1)
        error = network(base + other, torch.stack([queries[label] for label in labels])) - base
        return (error.square().sum(1) + 1e-3 * base.square().sum(1) + 1e-8).log10().mean()

    with clock:
        classes, network = files_by_class(corpus), MelMask()
        queries = dict(zip(classes, torch.from_numpy(MiniLmEncoder().encode([*classes])), strict=True))
        plain_loop(network, loss, steps)


def train_separator(inputs, steps):
    """`melmask` on batches of 16 mixtures of 2 s, with one batch of validation. The loop has the same
    network, AdamW and a loss on samples. solomix uses Muon, asks for both sounds, augments them, and writes
    checkpoints and logs."""
    corpus, config = (
        inputs.clips(100),
        inputs.text_file("separator.toml", f"validation_mixtures = {BATCH_SIZE}"),
    )
    command = ["train", "separator", corpus, "--steps", steps, "--config", config, "--out", OUT]
    imports = [*SEPARATOR_IMPORTS, "torch._dynamo"]
    call = Call(api, "train_separator", corpus, OUT, steps=steps, config=config, imports=imports)
    baseline = Baseline("a plain PyTorch loop", Call(plain_separator, corpus, steps))
    return Case(f"{steps:,} steps", command, call, [baseline], (steps, "steps"))


def plain_detector(clock, corpus, steps):
    import numpy as np
    import torch
    import torch._dynamo

    from solomix.audio.spectrogram import relative_level
    from solomix.detector.inputs import HOPS_PER_FRAME, band_power
    from solomix.detector.training.config import Network
    from solomix.detector.training.network import DetectorNetwork

    class Score(torch.nn.Module):
        def __init__(self, network):
            super().__init__()
            self.network = network

        def forward(self, level, valid):
            return self.network(level, valid).small.single

    def inputs():
        _, stems = plain_pairs(classes, DETECTOR_PAIRS, 4 * RATE_HZ)
        sounds = [*stems[:, 0], *stems.sum(1)]
        level = torch.from_numpy(np.stack([relative_level(band_power(sound)) for sound in sounds]))
        return level, torch.ones(len(level), level.shape[1] // HOPS_PER_FRAME)

    def loss():
        is_single = torch.tensor([1.0, 0.0]).repeat_interleave(DETECTOR_PAIRS)
        return torch.nn.functional.binary_cross_entropy_with_logits(
            network(*inputs()).small.single, is_single
        )

    with clock:
        classes, network = (
            files_by_class(corpus),
            DetectorNetwork(**Network().model_dump(exclude={"large_blocks"})),
        )
        plain_loop(network, loss, steps)
        one, any_length = tuple(each[:1] for each in inputs()), {1: torch.export.Dim.DYNAMIC}
        torch.onnx.export(
            Score(network), one, "detector.onnx", dynamic_shapes=[any_length] * 2, verbose=False
        )


def train_detector(inputs, steps):
    """The default network on batches of 16 clips, each alone and mixed, then its export to ONNX. The loop has
    the same network, clips of 4 s and one label a clip. solomix draws clips of varied length, adds effects
    and synthesised sounds, and labels each frame."""
    keys = f"[data]\nvalidation_pairs = {DETECTOR_PAIRS}\nsynthesised_per_voice = 2\n"
    corpus, config = inputs.clips(100), inputs.text_file("detector.toml", keys)
    command = ["train", "detector", corpus, "--steps", steps, "--config", config, "--out", OUT]
    call = Call(
        api,
        "train_detector",
        corpus,
        OUT,
        config,
        steps,
        imports=["solomix.detector.training.fit", "torch._dynamo"],
    )
    baseline = Baseline("a plain PyTorch loop", Call(plain_detector, corpus, steps))
    return Case(f"{steps:,} steps", command, call, [baseline], (steps, "steps"))


def plain_separation(clock, model, corpus):
    import soundfile
    import soxr
    import torch
    from safetensors.torch import load_file

    from solomix.models.pretrained.text_encoders import MiniLmEncoder
    from solomix.models.separator.melmask import MelMask

    with clock, torch.inference_mode():
        network, query = MelMask().eval(), torch.from_numpy(MiniLmEncoder().encode(["dog"]))
        network.load_state_dict(load_file(Path(model, "separator.safetensors")))
        for path in map(Path, wav_files(corpus)):
            audio, rate_hz = soundfile.read(path, dtype="float32")
            output = network(torch.from_numpy(soxr.resample(audio, rate_hz, RATE_HZ))[None], query)[0].numpy()
            soundfile.write(
                new_folder(OUT) / path.name, soxr.resample(output, RATE_HZ, rate_hz), rate_hz, "FLOAT"
            )


def separate(inputs, count):
    """`melmask` on 44.1 kHz files. The script resamples, runs the same network and resamples back, so
    it loses everything above 8 kHz. solomix keeps that band."""
    model, corpus = inputs.separator(), inputs.ten_second_clips(count)
    command = ["separate", model, corpus, "--query", "dog", "--out", OUT]
    call = Call(api, "separate", model, corpus, OUT, "dog", imports=["solomix.models.separator.runner"])
    baseline = Baseline("a plain PyTorch script", Call(plain_separation, model, corpus))
    return Case(f"{count:,} clips of 10 s", command, call, [baseline], (10 * count, "s of audio"))


def compare_by_hand(clock, train, test, seeds):
    import solomix.separation.fit
    from solomix import evaluate, mix

    with clock:
        mix(test, "test", 20, seconds=2, strategy="random", gamma_db=0)
        for seed, strategy in itertools.product(range(seeds), ("random", "distance")):
            options = {"strategy": strategy, "batch_size": 4, "validation_mixtures": 4}
            solomix.train_separator(train, name := f"{strategy}-{seed}", steps=2, seed=seed, **options)
            evaluate(name, "test", f"{name}.parquet", report=False).summary  # noqa: B018


def compare(inputs, seeds):
    """Two arms of two steps, scored on 20 mixtures, so this is the cost around training. The baseline is a
    script of `mix`, `train_separator` and `evaluate`, with no check for leaks, paired intervals or report."""
    train, test = inputs.clips(100), inputs.other_clips(20)
    keys = (
        f"steps = 2\nseeds = {[*range(seeds)]}\ntrain = {{ batch_size = 4, validation_mixtures = 4 }}\n"
        'test = { count = 20, seconds = 2, levels = ["equal"] }\n'
        'arms.random.strategy = "random"\narms.distance.strategy = "distance"\n'
    )
    config = inputs.text_file("compare.toml", keys)
    command = ["compare", config, train, "--test", test, "--out", OUT]
    call = Call(api, "compare", config, train, out=OUT, test=test, imports=SEPARATOR_IMPORTS)
    baseline = Baseline("the same by hand", Call(compare_by_hand, train, test, seeds))
    return Case(f"{2 * seeds} trainings", command, call, [baseline])


FEATURES = [
    Feature("train-separator", train_separator, 2, 300),
    Feature("train-detector", train_detector, 2, 200),
    Feature("separate", separate, 2, 100),
    Feature("compare", compare, 1, 2),
]
