"""Mixing to disk, in memory and through a loader, and judging."""

import importlib
import itertools

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import RATE_HZ, new_folder

BATCH_SIZE = 16
ROOM_SAMPLE = 30  # mixtures that pyroomacoustics makes


def corpus_for(inputs, count):
    return inputs.clips(100 if count <= 100 else 1_000)


def write_with(clock, mixer, corpus, count):
    """The mixer has its library's name."""
    import soundfile

    from benchmarks.timing import mixers

    importlib.import_module(mixer)
    with clock:
        make, out = getattr(mixers, mixer)(corpus), new_folder(OUT)
        for index in range(count):
            stems = make()
            for name, audio in {"mixture": stems[0] + stems[1], "base": stems[0], "other": stems[1]}.items():
                soundfile.write(out / f"{index}-{name}.wav", audio, RATE_HZ, "FLOAT")


def mix(inputs, count):
    """Mixtures of 10 s and their two stems as WAV files, from 100 or 1,000 16 kHz clips. solomix also builds
    its bank, judges distance, and writes a table and a report."""
    corpus = corpus_for(inputs, count)
    command, call = ["mix", corpus, "--out", OUT, "--count", count], Call(api, "mix", corpus, OUT, count)
    lhotse = Baseline("Lhotse", Call(write_with, "lhotse", corpus, count))
    return Case(f"{count:,} mixtures", command, call, [lhotse], (count, "mixtures"))


def mix_physical(inputs, count):
    """`mix --physical`. pyroomacoustics simulates a shoebox with air absorption for each mixture, by image
    sources up to order 17, which cuts its tail short."""
    corpus, sample = inputs.clips(100), min(count, ROOM_SAMPLE)
    command = ["mix", corpus, "--out", OUT, "--count", count, "--physical"]
    rooms = Call(write_with, "pyroomacoustics", corpus, sample)
    baseline = Baseline("pyroomacoustics", rooms, count / sample, needs_peers=True)
    call = Call(api, "mix", corpus, OUT, count, physical=True)
    return Case(f"{count:,} mixtures", command, call, [baseline], (count, "mixtures"))


def our_mixer(clock, corpus, count, **options):
    import solomix

    mixer = solomix.Mixer(corpus, **options)
    mixer[count]
    with clock:
        for index in range(count):
            mixer[index]


def their_mixer(clock, mixer, corpus, count):
    from benchmarks.timing import mixers

    make = getattr(mixers, mixer)(corpus)
    make()
    with clock:
        for _ in range(count):
            stems = make()
            stems[0] + stems[1]


def mixer(inputs, count):
    """`Mixer[i]`, once every side is set up. Lhotse has its cuts in memory as floats, which is its best case.
    audiomentations has the base in memory, loops the other clip, and gives its stem by subtraction. The plain
    Dataset reads both clips with soundfile."""
    corpus = corpus_for(inputs, count)
    others = {"Lhotse": "prepared_lhotse", "audiomentations": "audiomentations", "a plain Dataset": "plain"}
    baselines = [
        Baseline(title, Call(their_mixer, name, corpus, count), needs_peers=name == "audiomentations")
        for title, name in others.items()
    ]
    return Case(f"{count:,} mixtures", None, Call(our_mixer, corpus, count), baselines, (count, "mixtures"))


def mixer_physical(inputs, count):
    """`Mixer[i]` with `physical=True`. The SciPy script convolves each clip with low-passed decaying noise,
    whose highs and lows die away together."""
    corpus, sample = inputs.clips(100), min(count, ROOM_SAMPLE)
    baselines = [
        Baseline(
            "pyroomacoustics", Call(their_mixer, "pyroomacoustics", corpus, sample), count / sample, True
        ),
        Baseline("a SciPy script", Call(their_mixer, "decaying_noise", corpus, count)),
    ]
    call = Call(our_mixer, corpus, count, physical=True)
    return Case(f"{count:,} mixtures", None, call, baselines, (count, "mixtures"))


def batches_from(corpus, is_ours, workers=2):
    if is_ours:
        import solomix

        return iter(solomix.MixtureLoader(solomix.Mixer(corpus, length=10**6), BATCH_SIZE, workers))
    from torch.utils.data import DataLoader

    from benchmarks.timing.mixers import PlainDataset

    return iter(DataLoader(PlainDataset(corpus), BATCH_SIZE, num_workers=workers))


def take_batches(clock, corpus, count, is_ours):
    batches = batches_from(corpus, is_ours)
    next(batches)
    with clock:
        for _ in itertools.islice(batches, count):
            pass


def loader(inputs, count):
    """`MixtureLoader` after its first batch, beside the plain Dataset in PyTorch's DataLoader. Each has two
    workers."""
    corpus = corpus_for(inputs, count * BATCH_SIZE)
    stock = Baseline("a stock DataLoader", Call(take_batches, corpus, count, False))
    call, work = Call(take_batches, corpus, count, True), (count * BATCH_SIZE, "mixtures")
    return Case(f"{count:,} batches of {BATCH_SIZE}", None, call, [stock], work)


def take_first_batch(clock, corpus, is_ours):
    import psutil

    with clock:
        batches = batches_from(corpus, is_ours)
        next(batches)
    if not is_ours:
        return None
    for _ in itertools.islice(batches, 100):
        pass
    return {"note": f"After 100 batches, {psutil.Process().memory_full_info().uss / 1e6:.0f} MB is private."}


def first_batch(inputs, count):
    """From before the imports to the first batch, with the bank already built, beside the first `Mixer`,
    which builds it. The plain Dataset only lists the files, so it finds a bad one during training."""
    corpus = inputs.short_clips(count)
    baselines = [
        Baseline("building the bank", Call(api, "Mixer", corpus)),
        Baseline("a stock DataLoader", Call(take_first_batch, corpus, False)),
    ]
    call = Call(take_first_batch, corpus, True)
    return Case(f"{count:,} clips of 0.8 s", None, call, baselines, follows_baseline=True)


def judge_by_embeddings(clock, pairs, model_id, revision):
    """A linear score of random weights, which take as long as fitted ones."""
    import numpy as np
    import onnxruntime
    import pandas as pd
    from huggingface_hub import hf_hub_download
    from scipy.special import softmax
    from tokenizers import Tokenizer

    def embedded(batch):
        tokens = tokenizer.encode_batch(batch)
        ids, mask = (
            np.array([each.ids for each in tokens]),
            np.array([each.attention_mask for each in tokens]),
        )
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)

    with clock:
        table = pd.read_csv(pairs)
        codes, texts = pd.factorize(table.to_numpy().ravel())
        tokenizer = Tokenizer.from_file(hf_hub_download(model_id, "tokenizer.json", revision=revision))
        tokenizer.enable_padding()
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            hf_hub_download(model_id, "onnx/model.onnx", revision=revision), options
        )
        vectors = np.concatenate([embedded([*texts[at : at + 64]]) for at in range(0, len(texts), 64)])
        base, candidate = (vectors @ np.random.standard_normal(vectors.shape[1]))[codes].reshape(-1, 2).T
        table[["p_far", "p_same", "p_close"]] = softmax(np.outer(candidate - base, [-1, 0, 1]), axis=1)
        table.to_csv("answers.csv", index=False)


def judge(inputs, count):
    """Pairs of up to 1,000 descriptions, such as "faint rain in a park". The baseline is a linear score on
    all-MiniLM-L6-v2, which embeds each different description once, in batches."""
    from solomix.models.pretrained.text_encoders import MINILM_ID, MINILM_REVISION

    pairs = inputs.pairs(count) / "pairs.csv"
    command, call = (
        ["judge", "--pairs", pairs, "--out", "answers.csv"],
        Call(api, "judge", pairs, "answers.csv"),
    )
    baseline = Baseline("MiniLM embeddings", Call(judge_by_embeddings, pairs, MINILM_ID, MINILM_REVISION))
    return Case(f"{count:,} pairs", command, call, [baseline], (count, "pairs"))


FEATURES = [
    Feature("mix", mix, 20, 1_000),
    Feature("mix-physical", mix_physical, 10, 300),
    Feature("mixer", mixer, 100, 6_000),
    Feature("mixer-physical", mixer_physical, 10, 300),
    Feature("loader", loader, 6, 100),
    Feature("first-batch", first_batch, 100, 50_000),
    Feature("judge", judge, 20, 50_000),
]
