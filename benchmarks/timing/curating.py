"""Curating, detecting and Audiobox."""

from benchmarks.timing.case import OUT, Baseline, Call, Case, Feature, api
from benchmarks.timing.plain import RATE_HZ, read, wav_files

PAPERS_WINDOWS = 6  # of 10 s, two at a time


def papers_network(clock):
    """Twelve 768-wide layers on 496 tokens, then the Bi-LSTM, for each 10 s."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", batch_first=True)
    network = torch.nn.Sequential(
        torch.nn.TransformerEncoder(layer, 12), torch.nn.LSTM(768, 512, batch_first=True, bidirectional=True)
    ).eval()
    with torch.inference_mode():
        network(torch.randn(1, 16, 768))
        with clock:
            for windows in torch.randn(PAPERS_WINDOWS, 496, 768).split(2):
                network(windows)


def beside_the_paper(audio_s):
    baseline = Baseline("the paper's network", Call(papers_network), audio_s / (10 * PAPERS_WINDOWS))
    return {"baselines": [baseline], "work": (audio_s, "s of audio")}


def curate(inputs, count):
    """44.1 kHz WAV files to tables, segments, the audit and a report. The baseline is FSD50K-Solo's network
    with random weights, which is spared decoding and features."""
    clips = inputs.ten_second_clips(count)
    command, call = ["curate", clips, "--out", OUT], Call(api, "curate", clips, OUT)
    return Case(f"{count:,} clips of 10 s", command, call, **beside_the_paper(10 * count))


def curate_alone(inputs, count):
    """`curate` with `--workers 1`."""
    case = curate(inputs, count)
    return case._replace(command=[*case.command, "--workers", 1], api=None)


def curate_long(inputs, minutes):
    """`curate` on one stereo 44.1 kHz file."""
    command = ["curate", inputs.long_file(minutes), "--out", OUT]
    return Case(f"{minutes} minutes", command, None, **beside_the_paper(60 * minutes))


def rerun(inputs, count):
    """`curate` again with nothing changed. The baseline is the first run, which a tool that cannot resume
    would repeat."""
    clips = inputs.short_clips(count)
    command, call = ["curate", clips, "--out", OUT], Call(api, "curate", clips, OUT)
    first = Baseline("the first run", call)
    return Case(f"{count:,} clips of 0.8 s", command, call, [first], follows_baseline=True)


def detect_each(clock, corpus):
    from solomix import detect

    with clock:
        for path in wav_files(corpus):
            detect(path)


def detect(inputs, count):
    """`detect` on each file, loading the model included."""
    call = Call(detect_each, inputs.ten_second_clips(count))
    return Case(f"{count:,} clips of 10 s", None, call, **beside_the_paper(10 * count))


def our_audiobox(clock, corpus):
    from solomix.models.pretrained.audiobox import load_audiobox

    with clock:
        model = load_audiobox().cpu()
        return {"answer": [[*map(float, model.scores([read(path)]))] for path in wav_files(corpus)]}


def official_audiobox(clock, corpus, model_id, revision):
    """The package's predictor imports torchaudio, so its padding and averaging are repeated here."""
    import torch
    from audiobox_aesthetics.model.aes import AesMultiOutput

    window, answer = 10 * RATE_HZ, []
    with clock, torch.inference_mode():
        model = AesMultiOutput.from_pretrained(model_id, revision=revision).eval()
        scales = {axis: model.target_transform[axis] for axis in ("PC", "PQ")}
        for audio in map(torch.from_numpy, map(read, wav_files(corpus))):
            padded = torch.nn.functional.pad(audio, (0, -len(audio) % window))
            mask = (torch.arange(len(padded)) < len(audio)).view(-1, 1, window)
            found, weights = (
                model({"wav": padded.view(mask.shape), "mask": mask}),
                mask.sum((1, 2)) / len(audio),
            )
            answer.append(
                [(found[axis] @ weights).item() * by["std"] + by["mean"] for axis, by in scales.items()]
            )
    return {"answer": answer}


def audiobox(inputs, count):
    """Complexity and quality of clips of 1 to 10 s, loading the model included. The command is
    `curate --audiobox --workers 1`, which also runs the detector. The official package pads each clip to
    10 s, so the lead is smaller on clips that fill their windows."""
    from solomix.models.pretrained.audiobox import AUDIOBOX_ID, AUDIOBOX_REVISION

    clips = inputs.clips(count)
    official = Call(official_audiobox, clips, AUDIOBOX_ID, AUDIOBOX_REVISION)
    command = ["curate", clips, "--out", OUT, "--audiobox", "--workers", 1]
    baseline = Baseline("audiobox-aesthetics", official, needs_peers=True)
    return Case(f"{count:,} clips", command, Call(our_audiobox, clips), [baseline])


FEATURES = [
    Feature("curate", curate, 20, 1_000),
    Feature("curate-one-worker", curate_alone, None, 300),
    Feature("curate-long-file", curate_long, None, 120),
    Feature("curate-rerun", rerun, 20, 3_000),
    Feature("detect", detect, 2, 100),
    Feature("audiobox", audiobox, 2, 5),
]
