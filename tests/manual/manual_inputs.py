"""What the manual takes a reader to have, under the names that it uses. All of it is synthesised."""

import shutil
from functools import cache

import numpy as np
from manual_pages import ROOT
from sounds import RATE, encode_with_ffmpeg, save

from solomix.audio.synthesis import synthesise

LABELS = ("bell", "bird", "engine", "knock", "siren", "rain")
OWN_MODULE = """
import torch

class Gain(torch.nn.Linear):
    def forward(self, mixture, query_embedding):
        return super().forward(mixture[..., None])[..., 0]

def make():
    return Gain(1, 1)
"""


@cache
def sound(label, take):
    audio = synthesise(label, np.random.default_rng([LABELS.index(label), take]))
    return np.resize(audio, round(1.5 * RATE))


def write_recordings(folder, takes=range(8)):
    """Of the first eight takes of each label, three hold a second sound."""
    for label, other in zip(LABELS, LABELS[1:] + LABELS[:1], strict=True):
        for take in takes:
            if take in (1, 3, 5) or (take == 7 and label == "bell"):
                both = (sound(label, take) + sound(other, take)) / 2
                save(folder / label / f"{take}-with-{other}.wav", both)
            else:
                save(folder / label / f"{take}.wav", sound(label, take))


def write_fsd50k(folder):
    classes = {"bell": "Bell,/m/0395lw", "siren": "Siren,/m/03kmc9", "rain": "Rain,/m/06mb1"}
    rows = {"dev": ["fname,labels,mids,split"], "eval": ["fname,labels,mids"]}
    for number, label in enumerate(list(classes) * 4, 100):
        part = "dev" if number < 109 else "eval"
        save(folder / f"FSD50K.{part}_audio" / f"{number}.wav", sound(label, number))
        rows[part].append(f"{number},{classes[label]}" + ",train" * (part == "dev"))
    for part, lines in rows.items():
        write_lines(folder / "FSD50K.ground_truth" / f"{part}.csv", lines)


def write_esc50(folder):
    rows = ["filename,fold,target,category,esc10,src_file,take"]
    for number, label in enumerate(LABELS, 106):
        save(folder / "audio" / f"1-{number}-A-0.wav", sound(label, number))
        rows.append(f"1-{number}-A-0.wav,1,0,{label},False,{number},A")
    write_lines(folder / "meta" / "esc50.csv", rows)


def write_clotho(folder):
    for number, split in enumerate(("development", "evaluation")):
        captions = ["file_name," + ",".join(f"caption_{each}" for each in range(1, 6))]
        terms = ["file_name,sound_id,manufacturer,license"]
        for take in range(4 * number, 4 * number + 4):
            save(folder / split / f"{take}.wav", (sound("bell", take) + sound("rain", take)) / 2)
            captions.append(f"{take}.wav" + ",A bell rings while rain falls" * 5)
            terms.append(f"{take}.wav,{200 + take},,CC0")
        write_lines(folder / f"clotho_captions_{split}.csv", captions)
        write_lines(folder / f"clotho_metadata_{split}.csv", terms)


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


INPUTS = {
    "recordings": write_recordings,
    "path/to/audio": write_recordings,
    "more_recordings": lambda path: write_recordings(path, range(8, 10)),
    "my_recordings": lambda path: write_recordings(path, range(8, 10)),
    "ambiences": lambda path: save(path / "park" / "0.wav", sound("rain", 30)),
    "street.mp3": lambda path: encode_with_ffmpeg(path, sound("engine", 20), RATE, "mp3"),
    "FSD50K": write_fsd50k,
    "ESC-50": write_esc50,
    "Clotho": write_clotho,
    "truth.csv": lambda path: write_lines(path, ["clip_id,single", "100,yes", "101,no"]),
    "released.txt": lambda path: write_lines(path, ["100", "102"]),
    "my_package": lambda path: write_lines(path / "networks.py", [OWN_MODULE]),
    "configs": lambda path: shutil.copytree(ROOT / "configs", path),
}
