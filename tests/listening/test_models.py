"""Models as systems, and CLAP's choice of an output. All have random weights."""

import numpy as np
import pytest
import soundfile
from curation.test_clap import HISS, LOW, RATE, Reference

import solomix
from solomix.listening.items import read_items
from solomix.listening.picking import Picker
from solomix.listening.serving import opened_study
from solomix.models.separator.files import save_separator
from solomix.models.separator.resunet import SmallResUNet
from solomix.models.separator.tdcn import SmallTdcn


@pytest.fixture(scope="module")
def clap(tmp_path_factory, word_tokenizer):
    return Reference(tmp_path_factory.mktemp("clap"), word_tokenizer)


def test_clap_picks_the_output_nearest_the_target(clap, tmp_path):
    outputs = np.stack([LOW / np.abs(LOW).max(), HISS / np.abs(HISS).max()])
    likeness = [clap.ranked(output, ["kettle"])["kettle"] for output in outputs]
    picker, best = Picker(f"clap:{clap.folder}"), np.argmax(likeness)
    assert picker.pick(outputs, RATE, "The sound of kettle", None) == best
    assert (
        picker.pick(outputs[::-1] * np.float32([[0.1], [1]]), RATE, "The sound of kettle", None) == 1 - best
    )
    with pytest.raises(solomix.SolomixError, match="--pick loudest"):
        Picker(f"clap:{tmp_path}").pick(outputs, RATE, "kettle", None)


def test_a_model_sounds_like_the_folder_that_separate_makes_with_it(clap, trial, tmp_path):
    trial.items.write_text(
        "audio,caption,target\naudio/private0.wav,c,Dog\naudio/private0.wav,c,kettle hum\n"
    )
    for model, kind, network in (("resunet", SmallResUNet, {"query_width": 12}), ("tdcn", SmallTdcn, {})):
        card = {"rate_hz": 16_000, "chunk_s": 10, "level_dbfs": -26, "clips": [], "network": network}
        config = {"model": model, "size": "small", "text_encoder": clap.folder}
        made = kind(**network).requires_grad_(False)
        for weight in made.parameters():
            weight.normal_(std=0.2)  # some layers start at zero, and would ignore the query
        save_separator(tmp_path / model, made, card | {"config": config, "takes_query": bool(network)})
        queries = [item.target for item in read_items(trial.items)] if network else None
        solomix.separate(
            tmp_path / model, tmp_path / "audio/private0.wav", tmp_path / f"{model}-out", queries
        )

        out = tmp_path / f"{model}-study"
        with opened_study(tmp_path / model, tmp_path / f"{model}-out", trial.items, out, "loudest"):
            heard = {path.stem: soundfile.read(path)[0] for path in (out / "sounds").iterdir()}
        for item in ("00001", "00002"):
            np.testing.assert_allclose(heard[f"{item}-a"], heard[f"{item}-b"], atol=1e-4)
            assert not np.allclose(heard[f"{item}-a"], heard[f"{item}-original"], atol=1e-3)
        assert np.array_equal(heard["00001-a"], heard["00002-a"]) == (model == "tdcn")
