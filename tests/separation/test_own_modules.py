"""A user's network: edits to it are noticed, it gets the right rate, and their program is left alone."""

import importlib
import json
import os
import random
import shutil
import sys

import numpy as np
import pytest
import torch
from sounds import tone

import solomix
from solomix.errors import SolomixError
from solomix.models.separator import load_separator
from solomix.models.separator.code_fingerprint import code_fingerprint

QUICK = {"seconds": 0.25, "batch_size": 2, "validation_mixtures": 2, "strategy": "random", "workers": 1}
HELPERS = """
def squashed(audio):
    return audio.tanh()
"""
NETWORK = """
import dataclasses
import torch
import my_helpers

GAIN = 2.0
filters = "named like an attribute"

@dataclasses.dataclass
class Sizes:
    taps: int = 5
    offset: float = 0.0

def unused():
    return 1

class Base(torch.nn.Module):
    @staticmethod
    def scaled(audio):
        return GAIN * audio

class Filters(Base):
    def __init__(self, sizes):
        super().__init__()
        self.sizes, self._leak, self.last = sizes, 0.1, torch.sin
        self.filters = torch.nn.Conv1d(1, 2, sizes.taps, padding="same", dilation=1)
        self.after = torch.nn.Sequential(torch.nn.ELU(), torch.nn.Dropout(0.1))
        self.register_buffer("window", torch.hann_window(4000), persistent=False)

    @torch.autocast("cpu", enabled=False)
    def forward(self, mixture):
        '''Two filters.'''
        outputs = self.after(self.filters(mixture[:, None]))  # a remark
        return self.last(my_helpers.squashed(self.scaled(outputs))) + self._leak * self.sizes.offset

def make():
    return Filters(Sizes(offset=0.0))
"""


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Write the user's two files with one replacement, and import them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edit(old="", new=""):
        assert old in HELPERS + NETWORK
        for name, text in {"my_helpers": HELPERS, "my_network": NETWORK}.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("my_network").make

    return edit


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("", "", False),
        ("a remark", "another remark", False),
        ("like an attribute", "otherwise", False),
        ("Two filters.", "Filters.", False),
        ("return 1", "return 1 + 1\n\n", False),
        ("mixture[:, None]", "-mixture[:, None]", True),
        ("tanh", "sigmoid", True),
        ("GAIN = 2.0", "GAIN = 3.0", True),
        ("GAIN * audio", "GAIN + audio", True),
        ("offset=0.0", "offset=0.5", True),
        ("ELU", "GELU", True),
        ("dilation=1", "dilation=2", True),
    ],
)
def test_the_fingerprint_follows_the_code_that_the_network_reaches(edit, old, new, matters):
    before, after = (code_fingerprint(make(), make) for make in map(edit, ("", old), ("", new)))
    assert (before != after) == matters


def test_the_fingerprint_follows_what_is_set_on_an_instance(edit):
    make = edit()
    changed = [make() for _ in range(6)]
    changed[1]._leak, changed[2].last, changed[3].after[1].p, changed[4].sizes.offset = 0.2, torch.cos, 0.2, 1
    changed[5].window[2000] = 0
    assert len(set(map(code_fingerprint, changed))) == 6
    assert code_fingerprint(changed[0]) == code_fingerprint(make())


def test_an_edited_network_gets_neither_the_old_model_nor_its_scores(edit, tones, tmp_path):
    def train(out):
        return solomix.train_separator(tones, tmp_path / out, "my_network:make", steps=1, **QUICK)

    edit()
    card, digest = train("model"), load_separator(tmp_path / "model", module="my_network:make").digest
    shutil.copytree(tmp_path / "model", tmp_path / "stopped", ignore=shutil.ignore_patterns("separator.*"))
    edit("tanh", "sigmoid")
    assert load_separator(tmp_path / "model", module="my_network:make").digest != digest
    for out in ("model", "stopped"):
        with pytest.raises(SolomixError, match="another network than my_network:make"):
            train(out)
    edit()
    assert train("model") == train("stopped") == card

    del card["module_fingerprint"]  # as release 0.1.0 wrote it
    (tmp_path / "model" / "separator.json").write_text(json.dumps(card))
    assert train("model") == card


def test_an_edited_judges_table_is_noticed(tones, tmp_path):
    keys = QUICK | {"strategy": "distance", "judge": tmp_path / "levels.csv", "steps": 1}
    keys["judge"].write_text("sound,level_db\ndog,0\nbell,9\nbird,-9")
    solomix.train_separator(tones, tmp_path / "model", "tdcn", **keys)
    keys["judge"].write_text("sound,level_db\ndog,0\nbell,-9\nbird,9")
    with pytest.raises(SolomixError, match="judge_fingerprint was"):
        solomix.train_separator(tones, tmp_path / "model", "tdcn", **keys)


class Lengths(torch.nn.Conv1d):
    """Each output sample is the length of the input."""

    def __init__(self, **attributes):
        super().__init__(1, 2, 1)
        vars(self).update(attributes)

    def forward(self, mixture):
        return 0 * super().forward(mixture[:, None]) + mixture.shape[1]


def test_a_module_gets_the_rate_that_it_names_or_else_the_audios(tones, tmp_path):
    def length_given(module):
        return np.median(load_separator(module)(tone(200, 2, 32_000), 32_000))

    assert length_given(Lengths()) == 64_000
    assert length_given(Lengths(rate_hz=16_000)) == pytest.approx(32_000, rel=0.01)
    assert length_given(Lengths(sample_rate=8_000.0)) == pytest.approx(16_000, rel=0.01)
    card = solomix.train_separator(tones, tmp_path / "a", Lengths(rate_hz=8_000), steps=1, **QUICK)
    assert card["rate_hz"] == 8_000
    with pytest.raises(SolomixError, match="works at 8,000 Hz"):
        solomix.train_separator(tones, tmp_path / "b", Lengths(rate_hz=8_000), rate_hz=16_000, **QUICK)


def test_training_and_loading_leave_the_programs_seeds_and_environment(edit, tones, tmp_path):
    def state():
        return (
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            {**os.environ},
        )

    torch.optim.Adam([torch.zeros(1)])  # PyTorch's first optimiser sets a variable of its own
    make, before = edit(), state()
    for model in ("tdcn", make):
        solomix.train_separator(tones, out := tmp_path / str(len(str(model))), model, steps=2, **QUICK)
        load_separator(out, module=make)
    assert state() == before
