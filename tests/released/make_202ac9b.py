"""Make 202ac9b.tar.xz: what that release stored, from synthesised sound.

It imports that release's modules, so run it with a checkout of the release first on the path:

    PYTHONPATH=RELEASE/src python tests/released/make_202ac9b.py
"""

import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from solomix.api.listening import opened_study
from solomix.corpus.stamps import file_stamp
from solomix.curation.review import Review
from solomix.store.decisions import DecisionLog, Stretch, file_digest

import solomix
from solomix.audio.synthesis import synthesise
from solomix.corpus.reviewed import read_unreviewed
from solomix.models.separator import load_separator

HOME = Path("/tmp/solomix-202ac9b")  # the stored files name it, and the tests unpack them elsewhere
RATE_HZ = 16_000
LABELS = ("bell", "siren", "engine", "bird", "rain", "knock")
DETECTOR = """
[data]
validation_share = 0.4
validation_pairs = 24
synthesised_per_voice = 1
[network]
channels = [4, 4, 4]
width = 16
blocks = 1
[optimiser]
pairs_per_batch = 2
learning_rate = 0.01
[schedule]
steps = 30
validate_every = 10
"""


def write_corpus():
    """Eight-bit samples keep the archive small."""
    for number, label in enumerate(LABELS):
        (HOME / "corpus" / label).mkdir(parents=True)
        for take in range(4):
            audio = synthesise(label, np.random.default_rng([number, take]))
            audio = np.resize(audio[max(0, np.abs(audio).argmax() - 4000) :], RATE_HZ)
            soundfile.write(HOME / "corpus" / label / f"{take}.wav", audio, RATE_HZ, "PCM_U8")


def review(folder):
    with DecisionLog(folder) as decision_log:
        session = Review(folder, read_unreviewed(folder), decision_log)
        for row, (clip_id, path) in enumerate(session.clips.select("clip_id", "path").iter_rows()):
            verdict = "unsure" if row == 22 else ("single", "multi")[row % 2]
            segments = [Stretch(0.25, 0.875, "ring")] if row == 1 else None
            if row < 23:
                session.decide(clip_id, file_digest(path, file_stamp(path)), verdict, segments)
        return session.write()


def hold_study(mixtures):
    for system, other_gain in {"a": 0.1, "b": 0.5}.items():
        (HOME / system).mkdir()
        for name, stems in mixtures.table.select("mixture", "stems").iter_rows():
            base, *others = (soundfile.read(mixtures.folder / stem)[0] for stem in stems)
            soundfile.write(HOME / system / Path(name).name, base + other_gain * sum(others), 8_000)
    solomix.draw_items(mixtures.folder, HOME / "items.csv")
    with opened_study(HOME / "a", HOME / "b", HOME / "items.csv", HOME / "study", rate_hz=8_000) as study:
        for code, name in {"AAAABBBBCCCC": "first", "DDDDEEEEFFFF": "second"}.items():
            study.join(code, name, is_simulated=True)
            for position, choice in enumerate(["1", "2", "tie"], 1):
                study.vote(code, position, choice, 2.5)
    solomix.votes(HOME / "study")
    return pl.read_csv(HOME / "study" / "votes.csv").select("voter", "item", "choice", "points_a").rows()


def main():
    shutil.rmtree(HOME, ignore_errors=True)
    os.environ["SOLOMIX_CACHE"] = str(HOME / "cache")
    write_corpus()
    corpus, probe = HOME / "corpus", HOME / "corpus" / "siren" / "0.wav"
    (HOME / "detector.toml").write_text(DETECTOR)
    solomix.train_detector(corpus, HOME / "detector", HOME / "detector.toml")
    run = review(solomix.curate(corpus, HOME / "run", detector=HOME / "detector", workers=1).folder)
    solomix.tune(run, HOME / "tuned", workers=1)

    small = {"seconds": 0.5, "rate_hz": 8_000, "workers": 1}
    mixtures = solomix.mix(corpus, HOME / "mixtures", 4, **small)
    solomix.mix(corpus, HOME / "physical", 2, physical=True, background=corpus / "rain", **small)
    network = {"bands": 16, "width": 16, "hidden": 16, "repeats": 2, "dilations": 1}
    quick = {"seconds": 0.25, "batch_size": 2, "validation_mixtures": 4, "strategy": "random", "workers": 1}
    solomix.train_separator(corpus, HOME / "separator", "tdcn", steps=4, network=network, **quick)
    scores = solomix.evaluate(HOME / "separator", mixtures.folder, HOME / "scores.parquet", report=False)

    outputs = load_separator(HOME / "separator")(soundfile.read(probe, dtype="float32")[0], RATE_HZ)
    expected = {
        "verdicts": dict(run.clips.select("clip_id", "verdict").iter_rows()),
        "p_single": {
            name: solomix.detect(probe, detector=HOME / name).p_single for name in ("detector", "tuned")
        },
        "separated": outputs[:, ::1000].tolist(),
        "si_sdr_i": scores.table["si_sdr_i"].to_list(),
        "votes": hold_study(mixtures),
    }
    (HOME / "expected.json").write_text(json.dumps(expected))

    def small_files(member):
        name = Path(member.name).name
        is_left_out = (
            name.startswith(("cache", "synthesised")) or name.endswith(".html") or "tfevents" in name
        )
        return None if is_left_out else member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(Path(__file__).with_name("202ac9b.tar.xz"), "w:xz") as archive:
        archive.add(HOME, ".", filter=small_files)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
