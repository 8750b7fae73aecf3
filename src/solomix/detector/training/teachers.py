"""What Audiobox Aesthetics says of the real training clips, worked out once for each."""

import hashlib

import numpy as np
import polars as pl
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.bank import Bank
from solomix.detector.inputs import HOPS_PER_FRAME
from solomix.detector.training.clips import REAL
from solomix.detector.training.network import AUDIOBOX_COMPONENTS, Components
from solomix.engine.progress import progress_bar
from solomix.io.atomic import atomic_path
from solomix.io.folders import cache_folder

FIRST_S = 5  # of each clip. A second of audio costs Audiobox twenty times what it costs training
FRAMES_TO_FIT = 50_000


def ask_audiobox(
    bank: Bank, clips: pl.DataFrame, bfloat16: bool
) -> tuple[pl.DataFrame, dict[int, np.ndarray]]:
    """Gives each real clip that lacks it a `pc`. Also returns, by row, its features for each frame."""
    rows = clips.with_row_index().filter(pl.col("origin") == REAL, pl.col("pc").is_null())["index"].to_list()
    if not rows:
        return clips, {}
    answers = []
    with progress_bar("Asking Audiobox", len(rows)) as advance:
        for row in rows:
            answers.append(_answer(bank.audio(row)[: FIRST_S * RATE_HZ], bfloat16))
            advance(1)
    frames = torch.cat([answer["frames"] for answer in answers])
    components = Components(frames.shape[1], AUDIOBOX_COMPONENTS)
    components.fit(frames[:: 1 + len(frames) // FRAMES_TO_FIT].float())
    features = {
        row: components(each["frames"].float()).numpy() for row, each in zip(rows, answers, strict=True)
    }
    pc = clips["pc"].clone().scatter(rows, [answer["pc"].item() for answer in answers])
    return clips.with_columns(pc=pc), features


def _answer(audio: np.ndarray, bfloat16: bool) -> dict[str, Tensor]:
    from solomix.models.pretrained.audiobox import AUDIOBOX_REVISION, load_audiobox  # needs transformers

    folder = f"{AUDIOBOX_REVISION[:16]}-pc-{'bfloat16' if bfloat16 else 'float32'}"
    path = (
        cache_folder("features") / folder / f"{hashlib.sha256(audio.tobytes()).hexdigest()[:32]}.safetensors"
    )
    if not path.exists():
        model = load_audiobox()
        with torch.autocast(model.wavlm.device.type, torch.bfloat16, enabled=bfloat16):
            states = model.hidden_states(audio)
        frames = model.features("PC", states.float())
        pooled = functional.avg_pool1d(frames.T, HOPS_PER_FRAME, ceil_mode=True).T
        answer = {"pc": torch.tensor(model.score("PC", frames)), "frames": pooled.half().contiguous().cpu()}
        with atomic_path(path) as draft:
            save_file(answer, draft)
    return load_file(path)
