"""The TOML file that says how a detector is trained."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from solomix.tables.config_file import (
    Flag,
    Listed,
    Number,
    Settings,
    Text,
    Whole,
    config_keys,
    setting,
)

ATTENTION_HEADS = 4
Weights = dict[str, Annotated[Number, Field(ge=0, le=1_000)]]
Cell = Annotated[str | int | float | bool, "text or a number"]


class Schedule(Settings):
    steps: Whole = setting(..., "Batches to train on. A resumed run cannot change this.", 1, 10**9)
    seed: Whole = setting(0, "The seed of the weights, the examples and the validation part.", 0, 2**31 - 1)
    warm_up_share: Number = setting(
        0.03, "The learning rate rises for this share of the steps, then falls on a cosine.", 1e-9, 1
    )
    validate_every: Whole = setting(
        1_000, "Steps between validations. The weights that validate best are kept.", 1, 10**9
    )
    average_decay: Number = setting(
        0.998, "The model that is kept is a moving average of the weights, with this decay.", 0, 0.99999
    )
    bfloat16: Flag = setting(False, "This is much faster on processors that have it, and slower on others.")


class Data(Settings):
    where: dict[str, Cell] = setting({}, "Only clips whose columns have these values are used.")
    corpus_weights: Weights = setting({}, "How often a corpus's clips are drawn, by its name. Others have 1.")
    interferer_weights: Weights = setting({}, "How often a label is the second source. Others have 1.")
    talker_labels: Listed[Text] = setting(
        ["speech"], "The labels of clips that hold one talker. Each recording counts as another person."
    )
    instrument_labels: Listed[Text] = setting([], "The labels of clips that hold one instrument.")
    unfamiliar_labels: Listed[Text] = setting(
        [], "Classes that are set aside whole, to measure how the detector treats sounds that are new to it."
    )
    scenes_from_step: Whole = setting(0, "The step at which scenes of several events begin.", 0, 10**9)
    synthetic_pairs_from_step: Whole = setting(
        0, "The step at which pairs of talkers, of instruments and of synthesised sounds begin.", 0, 10**9
    )
    drill_share: Number = setting(
        0.0, "The share of examples that are the hardest pairs: two tones, instruments or talkers.", 0, 0.9
    )
    drills_from_step: Whole = setting(0, "The step at which those begin.", 0, 10**9)
    validation_share: Number = setting(0.12, "The share of recordings that is set aside.", 0.001, 0.9)
    validation_pairs: Whole = setting(600, "Mixtures made from the recordings set aside.", 1, 100_000)
    synthesised_per_voice: Whole = setting(120, "Takes of each of 11 synthesised sounds.", 1, 10_000)
    synthesised_share: Number = setting(0.15, "The synthesised sounds' share of the draws.", 0, 1)
    soundfont: Text | None = setting(None, "A General MIDI SoundFont, from which FluidSynth plays phrases.")
    phrases_per_instrument: Whole = setting(80, "Phrases for each of 12 families of instruments.", 1, 10_000)
    instrument_share: Number = setting(0.12, "The instruments' share of the draws.", 0, 1)
    sentences_per_voice: Whole = setting(
        0, "Sentences that flite and espeak-ng speak in each of 17 voices.", 0, 10_000
    )
    talker_share: Number = setting(0.12, "The talkers' share of the draws.", 0, 1)
    rooms: Text | None = setting(None, "A folder of impulse responses, used beside simulated rooms.")

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        has_instruments = bool(self.soundfont or self.instrument_labels)
        if self.synthesised_share + self.instrument_share * has_instruments > 1:
            raise ValueError("synthesised_share and instrument_share add up to more than 1.")
        return self


class Teacher(Settings):
    yamnet: Flag = setting(
        False, "Whether to train a large detector on YAMNet too, which teaches the small one."
    )
    audiobox: Flag = setting(
        False, "Whether Audiobox Aesthetics scores the clips that have no `pc`, and teaches its features."
    )
    even_odds_pc: Number = setting(3.0, "The `pc` at which a clip is as likely multi as single.", 0, 10)
    pc_per_logit: Number = setting(0.35, "The rise in `pc` that takes a logit off those odds.", 0.001, 100)
    clean_pc: Number = setting(1.8, "The `pc` of a clip that has none.", 0, 10)
    weight: Number = setting(1.0, "Logits taken off the score for each point of estimated `pc`.", 0, 100)


class Network(Settings):
    channels: list[Annotated[Whole, Field(ge=1, le=2_048)]] = setting(
        [32, 64, 96], "The channels of the three stages of convolutions.", min_length=3, max_length=3
    )
    width: Whole = setting(128, "The width of the attention blocks.", ATTENTION_HEADS, 4_096)
    blocks: Whole = setting(2, "The small detector's attention blocks.", 0, 64)
    large_blocks: Whole = setting(2, "The large detector's attention blocks.", 0, 64)
    dropout: Number = setting(0.1, "The chance of dropout.", 0, 0.49)

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.width % ATTENTION_HEADS:
            raise ValueError(f"width must be a multiple of {ATTENTION_HEADS}.")
        return self


class Optimiser(Settings):
    pairs_per_batch: Whole = setting(16, "Targets in a batch, each alone and mixed.", 1, 4_096)
    learning_rate: Number = setting(
        1e-3, "The peak rate, of Muon for matrices and AdamW for the rest.", 1e-9, 1
    )
    weight_decay: Number = setting(0.1, "The weight decay of the matrices.", 0, 10)


class DetectorConfig(Settings):
    int8: Flag = setting(
        False, "Whether `detector.onnx` computes in 8 bits, which is about twice as fast on a processor."
    )
    schedule: Schedule = setting({}, "How long and how precisely to train.")
    data: Data = setting({}, "The clips, and the examples made from them.")
    teacher: Teacher = setting({}, "The pretrained models that teach the detector.")
    network: Network = setting({}, "The network's size.")
    optimiser: Optimiser = setting({}, "The batches and the learning rate.")


def read_config(path: Path, steps: int | None = None) -> DetectorConfig:
    with config_keys(path) as keys:
        keys.pop("preset", None)
        if steps is not None and isinstance(schedule := keys.get("schedule", {}), dict):
            keys["schedule"] = schedule | {"steps": steps}
        return DetectorConfig.of(**keys)
