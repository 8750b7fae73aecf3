"""The settings of FSD50K-Solo's classifier. The defaults are the preset `paper`."""

from pathlib import Path
from typing import Annotated, Literal

from solomix.tables.config_file import Flag, Number, Settings, Text, Whole, checked, config_keys, setting


class PaperConfig(Settings):
    encoder: Annotated[Text, "a name or a path"] = setting(
        "BEATs_iter3_plus_AS2M.pt", "The frozen encoder. `--encoder` replaces it."
    )
    pool_frames: Whole = setting(1, "The encoder's frames that are averaged into one step.", 1, 10_000)
    bfloat16: Flag = setting(False, "This is much faster on processors that have it, and slower on others.")
    lstm_width: Whole = setting(512, "The Bi-LSTM's width each way. With 0, features are averaged.", 0, 8_192)
    mlp_width: Whole = setting(512, "The width of the hidden layer after it.", 1, 65_536)
    dropout: Number = setting(0.3, "The chance of dropout in that layer.", 0, 0.99)
    # The paper's test part, a tenth, has 702 examples of each label.
    pairs: Whole = setting(7_020, "Targets, each alone and mixed, before the 8:1:1 split.", 10, 10_000_000)
    repeat_chance: Number = setting(0.5, "The chance that a training example is played 1 to 4 times.", 0, 1)
    redraw_repeats: Flag = setting(True, "Whether repeats are drawn again for each epoch.")
    epochs: Whole = setting(20, "Passes over the examples. The one that validates best is kept.", 1, 10_000)
    batch_size: Whole = setting(32, "Examples in a batch.", 1, 65_536)
    learning_rate: Number = setting(1e-4, "AdamW's peak learning rate.", 1e-9, 1)
    weight_decay: Number = setting(0.01, "AdamW's weight decay.", 0, 10)
    seed: Whole = setting(0, "The seed of the split, the examples and the weights.", 0, 2**31 - 1)


def read_paper_config(path: Path) -> PaperConfig:
    with config_keys(path) as keys:
        checked("preset", keys.pop("preset", "paper"), Literal["paper"])
        return PaperConfig.of(**keys)
