"""The inputs, made from SOURCE's training clips on first use and kept in WORK."""

import functools
import itertools
import os
import shutil
import sys
import sysconfig

import numpy as np
import polars as pl
import soundfile
import soxr

import solomix
from benchmarks.processes import SOLOMIX, measured
from solomix.audio import levels
from solomix.audio.decode import read_audio
from solomix.corpus.decisions import Decision, DecisionLog
from solomix.corpus.fingerprints import file_fingerprint, stamped
from solomix.corpus.reviewed import RunTables, write_tables
from solomix.corpus.sources import read_sources
from solomix.curation.precision import RandomSample
from solomix.curation.verdicts import SCORES
from solomix.io.atomic import write_text
from solomix.training.sources import read_training_clips

RATE_HZ, HIGH_RATE_HZ = 16_000, 44_100
PEERS = ["audiomentations==0.43.1", "pyroomacoustics==0.10.1"]
PEERS_WITHOUT_DEPENDENCIES = ["audiobox-aesthetics==0.0.4"]  # it asks for torchaudio, which is not used
REAL_CLIPS = 1_000
MAX_DESCRIPTIONS = 1_000
PLACES = ("", " in a street", " at home", " in a park", " in a hall", " by a river", " in an office")
MANNERS = ("", "distant ", "faint ", "loud ", "nearby ", "muffled ")


def kept(make):
    """`make(self, folder, *arguments)` fills a folder, once. The method then returns that folder."""

    @functools.wraps(make)
    def folder_of(self, *arguments):
        folder = self.work / "inputs" / "-".join(map(str, (make.__name__, *arguments)))
        finished = folder.with_name(f"{folder.name}.finished")
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(self, folder, *arguments)
            finished.touch()
        return folder

    return folder_of


class Inputs:
    def __init__(self, source, work):
        self.source, self.work = source.resolve(), work.resolve()
        self.work.mkdir(parents=True, exist_ok=True)

    def peers_python(self):
        return self.peers() / "bin" / "python"

    @kept
    def peers(self, folder):
        """An environment for the peers that the project does not install. It sees this one's too."""
        measured([sys.executable, "-m", "venv", folder])
        install = [folder / "bin" / "python", "-m", "pip", "install"]
        measured([*install, *PEERS])
        measured([*install, "--no-deps", *PEERS_WITHOUT_DEPENDENCIES])
        (next(folder.glob("lib/*/site-packages")) / "ours.pth").write_text(sysconfig.get_path("purelib"))

    @kept
    def first_cache(self, folder):
        """What a machine does only once: the judge embeds its table, at the first words that it lacks."""
        pairs = self.text_file("unknown.csv", "base,candidate\ndog,rain\nzorblax quuxify,dog\n")
        command = [SOLOMIX, "judge", "--pairs", pairs, "--out", pairs.with_name("answers.csv")]
        measured(command, env=os.environ | {"SOLOMIX_CACHE": str(folder)})

    @kept
    def decoded(self, folder):
        """Audible clips of a second or more, cut to 10 s, at 16 kHz, numbered in a shuffled order."""
        clips = (
            read_training_clips([self.source]).drop_nulls("label").sample(fraction=1, shuffle=True, seed=0)
        )
        read = (
            (label.replace("/", " ").strip(". ")[:60], read_audio(path, RATE_HZ, 0, 10).clip(-1, 1))
            for label, path in clips.select("label", "path").iter_rows()
        )
        usable = (each for each in read if len(each[1]) >= RATE_HZ and levels.peak(each[1]) > 0.01)
        for number, (label, audio) in enumerate(itertools.islice(usable, REAL_CLIPS)):
            soundfile.write(folder / f"{number:04d} {label}.wav", audio, RATE_HZ)

    @functools.cached_property
    def real(self):
        """Labels and audio."""
        return [(path.stem[5:], read_audio(path, RATE_HZ)) for path in sorted(self.decoded().iterdir())]

    def write_clips(self, folder, count, rate_hz, shaped, step=1):
        for number, (label, audio) in zip(range(count), itertools.cycle(self.real[::step])):
            (folder / label).mkdir(exist_ok=True)
            soundfile.write(folder / label / f"{number}.wav", shaped(audio), rate_hz)

    @kept
    def clips(self, folder, count):
        self.write_clips(folder, count, RATE_HZ, lambda audio: audio)

    @kept
    def other_clips(self, folder, count):
        """From the other end of the order."""
        self.write_clips(folder, count, RATE_HZ, lambda audio: audio, step=-1)

    @kept
    def short_clips(self, folder, count):
        """Of 0.6 to 1 s, around each clip's peak."""
        rng = np.random.default_rng(0)

        def cut(audio):
            length = rng.integers(0.6 * RATE_HZ, RATE_HZ)
            return audio[np.clip(audio.argmax() - rng.integers(length), 0, len(audio) - length) :][:length]

        self.write_clips(folder, count, RATE_HZ, cut)

    @kept
    def ten_second_clips(self, folder, count):
        self.write_clips(folder, count, HIGH_RATE_HZ, looped_at_high_rate)

    @kept
    def long_file(self, folder, minutes):
        with soundfile.SoundFile(folder / "long.wav", "w", HIGH_RATE_HZ, 2, "PCM_16") as file:
            for _, audio in itertools.islice(itertools.cycle(self.real), 6 * minutes):
                file.write(np.outer(looped_at_high_rate(audio), np.float32([1, 0.8])))

    @kept
    def pairs(self, folder, count):
        labels, rng = sorted({label for label, _ in self.real}), np.random.default_rng(0)
        texts = [f"{manner}{label}{place}" for manner in MANNERS for label in labels for place in PLACES]
        texts = rng.permutation(texts)[:MAX_DESCRIPTIONS]
        pl.DataFrame({name: rng.choice(texts, count) for name in ("base", "candidate")}).write_csv(
            folder / "pairs.csv"
        )

    @kept
    def manifests(self, folder, count):
        """Metadata alone: a training list, and a test list a fifth as long that shares some recordings."""
        rng = np.random.default_rng(0)
        for name, rows in (("train", count), ("test", count // 5)):
            pl.DataFrame(
                {
                    "path": [f"{name}/{row}.wav" for row in range(rows)],
                    "recording": [f"freesound:{each}" for each in rng.integers(5 * count, size=rows)],
                }
            ).write_csv(folder / f"{name}.csv")

    @kept
    def exported(self, folder, count, format):
        solomix.export(self.clips(count), folder, format=format)

    @kept
    def audio_parquet(self, folder, count):
        rows = [
            {"audio": {"bytes": path.read_bytes(), "path": path.name}, "label": path.parent.name}
            for path in sorted(self.clips(count).glob("*/*.wav"))
        ]
        pl.DataFrame(rows).write_parquet(folder / "train-00000-of-00001.parquet", row_group_size=100)

    @kept
    def mixtures(self, folder, count):
        solomix.mix(self.clips(100), folder, count)

    @kept
    def outputs(self, folder, count, leak_percent):
        """An imagined system's answers: each base, with some of the rest."""
        mixtures = solomix.MixtureSet.open(self.mixtures(count))
        for name, stems in mixtures.table.select("mixture", "stems").iter_rows():
            base, other = (read_audio(mixtures.folder / stem, RATE_HZ) for stem in stems)
            soundfile.write(folder / name.rpartition("/")[2], base + leak_percent / 100 * other, RATE_HZ)

    @kept
    def items(self, folder, count):
        solomix.draw_items(self.mixtures(count), folder / "items.csv", count=count)

    @kept
    def voted_study(self, folder, count, num_voters):
        from solomix.listening.serving import opened_study

        systems = self.outputs(count, 10), self.outputs(count, 30)
        with opened_study(*systems, self.items(count) / "items.csv", folder) as study:
            for voter in range(num_voters):
                study.join(f"{voter:012d}", f"Script {voter}", is_simulated=True)
            study.rows("UPDATE trials SET choice = '1'")
        solomix.votes(folder)

    @kept
    def separator(self, folder):
        """Its weights do not change its speed, so it is trained for one step."""
        solomix.train_separator(self.clips(100), folder, steps=1, batch_size=2, validation_mixtures=2)

    @kept
    def reviewed_run(self, folder, count):
        """A real run with scripted verdicts: single for the half that scored highest."""
        clips = solomix.curate(self.clips(count), folder).clips.drop_nulls("p_single")
        is_single = pl.col("p_single") > pl.col("p_single").median()
        decide(folder, clips.with_columns(verdict=verdict_of(is_single)))

    @kept
    def made_up_run(self, folder, count):
        """Made-up scores, a tenth of them reviewed, for links to twenty ten-second files."""
        rng, run, files = np.random.default_rng(0), folder / "run", [*self.ten_second_clips(20).glob("*/*")]
        for number, file in zip(range(count), itertools.cycle(files)):
            (home := folder / "corpus" / f"class {number % 200}").mkdir(parents=True, exist_ok=True)
            (home / f"{number}.wav").hardlink_to(file)
        clips = read_sources(folder / "corpus").with_columns(duration_s=10.0, p_single=rng.random(count))
        clips = clips.with_columns(verdict=verdict_of(pl.col("p_single") >= 0.5), reason=pl.lit("made up"))
        multi = clips.filter(verdict="multi")
        segments = multi.select("clip_id", "path", start_s=1.0, end_s=4.0, p_single=0.9)
        p_frames = pl.Series(rng.random((count, 125), np.float32)).cast(SCORES.columns["p_frames"])
        SCORES.format.write(run / SCORES.file, stamped(clips).select("stamp", p_frames=p_frames))
        settings = {"threshold": 0.5, "detector": "made up"}
        write_tables(run, RunTables(clips, segments, settings, {}))
        decide(run, RandomSample(clips, settings).all.head(count // 10).join(clips, "clip_id"))

    def text_file(self, name, text):
        write_text(path := self.work / "inputs" / name, text)
        return path


def looped_at_high_rate(audio):
    return np.resize(soxr.resample(audio, RATE_HZ, HIGH_RATE_HZ), 10 * HIGH_RATE_HZ).clip(-1, 1)


def verdict_of(is_single):
    return pl.when(is_single).then(pl.lit("single")).otherwise(pl.lit("multi"))


def decide(run, clips):
    with DecisionLog(run) as log:
        log.rows("PRAGMA synchronous = OFF")  # for this set-up alone
        for clip_id, path, verdict in clips.select("clip_id", "path", "verdict").iter_rows():
            log.add(
                Decision(
                    clip_id, path, None, None, file_fingerprint(path), clip_id, verdict, None, "scripted"
                )
            )
