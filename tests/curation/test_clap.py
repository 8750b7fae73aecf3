"""CLAP through transformers, on a tiny random checkpoint. The whole ClapModel is the reference."""

import numpy as np
import polars as pl
import pytest
from sounds import save, tone

import solomix
from solomix.corpus.fsd50k_classes import single_source_classes
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_SEGMENTS
from solomix.curation.clap_labels import clap_labels
from solomix.engine.choose import LocalEngine
from solomix.models.pretrained.text_encoders import ClapEncoder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from solomix.models.pretrained.clap import ClapAudioEncoder  # noqa: E402

RATE = 48_000
CLASSES = single_source_classes()
LOW, HISS = tone(200, 1, RATE), np.random.default_rng(0).uniform(-0.5, 0.5, RATE).astype(np.float32)


class Reference:
    def __init__(self, folder, tokenizer, fused=False):
        text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        audio = {
            "depths": [1, 1],
            "num_attention_heads": [1, 1],
            "patch_embeds_hidden_size": 8,
            "hidden_size": 16,
        }
        config = transformers.ClapConfig(
            text_config=text | {"vocab_size": len(tokenizer)},
            audio_config=audio | {"enable_fusion": fused, "fusion_type": "aff_2d"},
            projection_dim=12,
        )
        torch.manual_seed(0)
        self.model = transformers.ClapModel(config).eval().requires_grad_(False)
        for weight in self.model.parameters():
            if weight.ndim > 1:
                weight.normal_(std=0.4)  # the usual start gives every input nearly the same vector
        self.extractor = transformers.ClapFeatureExtractor(truncation="fusion" if fused else "rand_trunc")
        self.folder, self.tokenizer = str(folder), tokenizer
        for part in (self.model, self.extractor, tokenizer):
            part.save_pretrained(folder)

    def sound(self, audio):
        features = self.extractor(audio, sampling_rate=RATE, return_tensors="pt").input_features.float()
        return self.model.get_audio_features(features, torch.tensor([[False]])).pooler_output[0].numpy()

    def ranked(self, audio, labels=CLASSES):
        """Each label's similarity, nearest first."""
        tokens = self.tokenizer(
            [f"The sound of {label}" for label in labels], padding=True, return_tensors="pt"
        )
        texts = self.model.get_text_features(tokens.input_ids, tokens.attention_mask).pooler_output.numpy()
        return dict(sorted(zip(labels, texts @ self.sound(audio), strict=True), key=lambda pair: -pair[1]))


@pytest.fixture(scope="module")
def clap(tmp_path_factory, word_tokenizer):
    return Reference(tmp_path_factory.mktemp("clap"), word_tokenizer)


def write_corpus(folder, clips):
    for name, (audio, _) in clips.items():
        save(folder / name, audio, RATE, "FLOAT")
    labels = [";".join(labels) for _, labels in clips.values()]
    pl.DataFrame({"file": list(clips), "labels": labels}).write_csv(folder / "clips.csv")
    return folder


@pytest.mark.parametrize("fused", [False, True])
def test_a_long_clip_is_the_weighted_mean_of_its_windows(tmp_path, word_tokenizer, fused):
    reference = Reference(tmp_path, word_tokenizer, fused)
    first = np.tile(LOW, 10)
    mean = 10 * reference.sound(first) + reference.sound(HISS)
    found = ClapAudioEncoder(reference.folder).encode([first[:1000], np.concatenate([first[1000:], HISS])])
    np.testing.assert_allclose(found, mean / np.linalg.norm(mean), atol=1e-5)


def test_labels_are_chosen_and_doubted_whatever_else_is_in_the_run(clap, tmp_path, monkeypatch):
    low, hiss = clap.ranked(LOW), clap.ranked(HISS)
    best, wrong = list(low)[1], list(hiss)[60]
    clips = {"a.wav": (LOW, [list(low)[50], best]), "b.wav": (HISS, [wrong]), "c.wav": (HISS, [])}
    corpus = write_corpus(tmp_path / "corpus", clips)
    run = solomix.curate(corpus, tmp_path / "run", clap=clap.folder, workers=1)
    columns = ("label", "source_label", "label_rank", "label_doubtful", "sounds_like")
    assert run.clips.select(columns).rows() == [
        (best, list(low)[50], 2, False, next(iter(low))),
        (wrong, wrong, 61, True, next(iter(hiss))),
        (None,) * 5,
    ]
    assert run.clips["label_similarity"][:2].to_list() == pytest.approx([low[best], hiss[wrong]], abs=1e-5)
    doubts = (run.folder / "report.html").read_text(encoding="utf-8").split("Labels in doubt")[1]
    assert "b.wav" in doubts and "a.wav" not in doubts

    alone = solomix.curate(corpus / "b.wav", tmp_path / "alone", clap=clap.folder, workers=1)
    assert alone.clips.select(*columns, "label_similarity").equals(
        run.clips[1, [*columns, "label_similarity"]]
    )

    monkeypatch.delattr(ClapAudioEncoder, "encode")
    monkeypatch.delattr(ClapEncoder, "encode")
    assert solomix.curate(corpus, run.folder, workers=1).clips.equals(run.clips)
    assert solomix.curate(corpus, run.folder, clap=False).clips["label"][0] == list(low)[50]


def test_a_class_is_no_rival_to_its_own_parent(clap, tmp_path):
    order = list(clap.ranked(LOW, [*CLASSES, "Dog", "Engine", "Piano", "Glass"]))
    children = {"Dog": {"Bark", "Growling"}, "Glass": {"Shatter"}}
    expected = [
        1 + len(set(order[: order.index(parent)]).intersection(CLASSES) - kin)
        for parent, kin in children.items()
    ]
    assert any(kin & set(order[: order.index(parent)]) for parent, kin in children.items())
    corpus = write_corpus(tmp_path / "corpus", {f"{parent}.wav": (LOW, [parent]) for parent in children})
    run = solomix.curate(corpus, tmp_path / "run", clap=clap.folder, workers=1)
    assert run.clips["label_rank"].to_list() == expected


def test_a_segment_gets_only_a_label_of_its_clip_that_it_sounds_like(clap, tmp_path):
    low, hiss = list(clap.ranked(LOW)), list(clap.ranked(HISS))
    label = next(name for name in hiss[:3] if name not in low[:3])
    corpus = write_corpus(tmp_path / "corpus", {"a.wav": (np.concatenate([LOW, HISS]), [low[-1], label])})
    run = solomix.curate(corpus, tmp_path / "run", threshold=1)
    segments = run.clips.select("clip_id", "path").join(
        pl.DataFrame({"start_s": [0.0, 1.0], "end_s": [1.0, 2.0]}), how="cross"
    )
    _, labelled = clap_labels(run.folder, read_sources(corpus), segments, clap.folder, LocalEngine(1))
    labelled = labelled.with_columns(model_labelled=pl.col("label").is_not_null())
    RUN_SEGMENTS.write(run.folder / "segments.parquet", labelled, run.settings)
    assert read_sources(run.folder).select("start_s", "label", "labels").rows() == [
        (0, None, []),
        (1, label, [label]),
    ]


def test_a_missing_model_is_reported_before_any_scoring(tmp_path, no_hub):
    with pytest.raises(solomix.SolomixError, match=r"huggingface\.co/laion/clap-htsat-unfused"):
        solomix.curate(save(tmp_path / "a.wav", LOW, RATE), tmp_path / "run", clap=True)
    assert not (tmp_path / "run").exists()
