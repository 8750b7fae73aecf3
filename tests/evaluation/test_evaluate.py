import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
import soxr
from sounds import RATE, save, silence, tone

import solomix
from solomix.evaluation import scoring
from solomix.evaluation.scores import Scores


@pytest.fixture(scope="module")
def pairs(awkward_corpus, tmp_path_factory):
    return solomix.mix(awkward_corpus, tmp_path_factory.mktemp("pairs"), 12, seconds=0.5, workers=1)


@pytest.fixture(scope="module")
def varied(awkward_corpus, tmp_path_factory):
    options = {"seconds": 0.5, "num_sources": (1, 3), "absent_share": 0.3, "workers": 1}
    return solomix.mix(awkward_corpus, tmp_path_factory.mktemp("varied"), 24, **options)


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steady")
    for seed, label in enumerate(("rain", "wind", "stream")):
        save(folder / "corpus" / label / "1.wav", np.random.default_rng(seed).normal(0, 0.1, RATE))
    return solomix.mix(folder / "corpus", folder / "set", 4, seconds=1, workers=1)


def stems_of(mixtures):
    for mixture, stems in mixtures.table.select("mixture", "stems").iter_rows():
        yield Path(mixture).stem, np.stack([soundfile.read(mixtures.folder / stem)[0] for stem in stems])


def write_outputs(folder, mixtures, separate, pattern="{name}.wav"):
    for name, stems in stems_of(mixtures):
        for number, output in enumerate(np.atleast_2d(separate(stems))):
            save(folder / pattern.format(name=name, number=number), output, subtype="FLOAT")
    return folder


def softened(stems):
    return stems[0] + 0.1 * stems[1:].sum(axis=0)


def score(outputs, mixtures, **options):
    return solomix.evaluate(
        outputs, mixtures, outputs.parent / "scores.parquet", **{"report": False} | options
    )


def means(scores):
    return dict(scores.summary.select("metric", "mean").iter_rows())


def projected_db(estimate, target):
    wanted = target * (estimate @ target) / (target @ target)
    return 10 * np.log10(np.sum(wanted**2) / np.sum((estimate - wanted) ** 2))


def test_each_mixture_gets_its_own_scores_and_the_page_shows_them(pairs, tmp_path):
    scores = score(write_outputs(tmp_path / "<b>out", pairs, softened), pairs.folder, report=True)
    table = pl.read_parquet(scores.path)
    assert table["mixture"].equals(pairs.table["mixture"])
    assert table["level_db"].to_list() == pairs.table["level_db"].list.last().to_list()
    for row, (_, stems) in zip(table.to_dicts(), stems_of(pairs), strict=True):
        expected = projected_db(softened(stems), stems[0])
        assert row["si_sdr"] == pytest.approx(expected, abs=1e-3)
        assert row["si_sdr_i"] == pytest.approx(
            expected - projected_db(stems.sum(axis=0), stems[0]), abs=1e-3
        )
        assert row["sdr_i"] == pytest.approx(20, abs=1e-3)
    for part in (scores.by_class, scores.by_level):
        assert np.average(part["mean"], weights=part["count"]) == pytest.approx(table["si_sdr_i"].mean())
    assert Scores.open(scores.path).summary.equals(scores.summary)
    page = scores.report.read_text()
    assert f"{table['si_sdr_i'].mean():.2f} [" in page and page.count("<audio") == 15
    assert "&lt;b&gt;out" in page and "<b>out" not in page


def test_the_mixture_itself_gains_nothing_and_silence_loses(pairs, tmp_path):
    same = score(write_outputs(tmp_path / "same", pairs, lambda stems: stems.sum(axis=0)), pairs.folder)
    assert same.table["si_sdr_i"].abs().max() < 1e-3
    for name, count in (("one", 1), ("several", 3)):
        silent = np.zeros((count, RATE // 2))
        outputs = write_outputs(
            tmp_path / name, pairs, lambda _, silent=silent: silent, "{name}/{number}.wav"
        )
        scores = score(outputs, pairs.folder, report=True)
        assert max(means(scores).values()) < -40 and scores.table["is_silent"].all()
        assert "silent for 12" in scores.notes[-1]


@pytest.mark.parametrize("pattern", ["{name}/{number}.wav", "deep/er/{name}_source{number}.wav"])
def test_outputs_without_a_query_are_assigned_to_the_stems(varied, tmp_path, pattern):
    def split_base(stems):
        first_half = np.arange(stems.shape[1]) % 2
        return [*stems[:0:-1], stems[0] * first_half, stems[0] * (1 - first_half)]

    scores = score(write_outputs(tmp_path / "out", varied, split_base, pattern), varied.folder)
    mixed, lone = scores.table.filter(pl.col("num_stems") > 1), scores.table.filter(num_stems=1)
    assert (mixed["si_sdr"] == 80).all() and means(scores)["SI-SDR"] == 80
    assert lone["si_sdr_i"].is_null().all()
    assert means(scores)["1S, as in FUSS"] == pytest.approx(lone["si_sdr"].mean())
    assert 0 < lone["si_sdr"].mean() < 3  # half of the base, which the other half is not added to
    assert scores.separation_shares == {"under": 0, "equal": 0, "over": 1}
    assert "best assignment" in scores.notes[0]


@pytest.mark.parametrize("pattern", ["{name}/{query}.wav", "{name}_{query}.wav"])
def test_of_answers_to_several_queries_the_bases_is_scored(pairs, tmp_path, pattern):
    for (name, stems), captions in zip(stems_of(pairs), pairs.table["captions"], strict=True):
        for query, stem in zip(captions, stems[::-1], strict=True):  # each answer is the wrong sound
            save(last := tmp_path / "out" / pattern.format(name=name, query=query), stem, subtype="FLOAT")
    scores = score(tmp_path / "out", pairs.folder)
    assert scores.settings["takes_query"] and means(scores)["SI-SDRi"] < -10
    last.with_stem(last.stem.replace(captions[1], captions[0])).unlink()
    with pytest.raises(solomix.SolomixError, match=f"no output of 000011 for '{captions[0]}'"):
        score(tmp_path / "out", pairs.folder)


def test_the_target_is_scored_even_if_the_residual_is_nearer(pairs, tmp_path):
    write_outputs(tmp_path / "out", pairs, lambda stems: stems[1], "{name}_target.wav")
    write_outputs(tmp_path / "out", pairs, lambda stems: stems[0], "{name}_residual.wav")
    scores = score(tmp_path / "out", pairs.folder)
    assert scores.settings["takes_query"] and means(scores)["SI-SDRi"] < -10


def test_numbered_outputs_are_not_answers_to_labels_that_are_numbers(tmp_path):
    for label in (0, 1):
        save(tmp_path / "digits" / str(label) / "take.wav", tone(300 + 700 * label, 0.5))
    digits = solomix.mix(tmp_path / "digits", tmp_path / "set", 2, seconds=0.5, strategy="random", workers=1)
    outputs = write_outputs(tmp_path / "out", digits, lambda stems: stems, "{name}/{number}.wav")
    assert means(score(outputs, digits.folder))["SI-SDR"] == 80


def test_dropping_a_source_is_free_in_fuss_but_not_here(pairs, tmp_path):
    outputs = write_outputs(tmp_path / "out", pairs, lambda stems: stems * [[1], [0]], "{name}/{number}.wav")
    scores = score(outputs, pairs.folder)
    assert means(scores)["MSi, as in FUSS"] > 60 > 10 > means(scores)["MSi, every source"]
    assert scores.separation_shares["under"] == 1


def test_absent_queries_are_scored_apart(varied, tmp_path):
    scores = score(
        write_outputs(tmp_path / "out", varied, lambda stems: stems.sum(axis=0) / 10), varied.folder
    )
    assert scores.table["si_sdr"].is_null().to_list() == varied.table["query_is_absent"].to_list()
    assert means(scores)["Output for absent queries"] == pytest.approx(-20, abs=1e-3)


def test_scoring_resumes_and_follows_changed_outputs(pairs, tmp_path, monkeypatch):
    outputs, scored, real = write_outputs(tmp_path / "out", pairs, softened), [], scoring.score_case

    def counted(system, benchmark, case, speech):
        scored.append(case.mixture)
        if len(scored) == 6:
            raise KeyboardInterrupt
        return real(system, benchmark, case, speech)

    monkeypatch.setattr(scoring, "score_case", counted)
    with pytest.raises(KeyboardInterrupt):
        score(outputs, pairs.folder)
    before = score(outputs, pairs.folder).table
    assert len(scored) == 13
    save(outputs / "000003.wav", silence(0.5))
    after = score(outputs, pairs.folder).table
    assert len(scored) == 14 and (after["si_sdr"] != before["si_sdr"]).arg_true().to_list() == [3]


def test_outputs_for_the_stems_are_not_taken_as_answers(pairs, tmp_path, caplog):
    outputs = write_outputs(tmp_path / "out", pairs, softened, "{name}-mynet.wav")
    write_outputs(outputs, pairs, lambda stems: stems, "{name}-stem{number}-dog.wav")
    assert means(score(outputs, pairs.folder))["SDRi"] == pytest.approx(20, abs=1e-3)
    assert "24 files are the output of no mixture" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda out: (out / "000004.wav").unlink(), "no output for 1 of 12 mixtures: '000004'"),
        (lambda out: save(out / "000004.wav", silence(0.2)), "000004.wav lasts 0.20 s"),
        (lambda out: (out / "000004.wav").write_text("text"), "000004.wav: is damaged"),
        (lambda out: save(out / "000004.wav", silence(0.5) + np.nan, subtype="FLOAT"), "NaN"),
        (lambda out: save(out / "000004.flac", silence(0.5)), "unclear"),
        (lambda out: save(out / "other" / "000004-a.wav", silence(0.5)), "unclear"),
        (lambda out: (out.parent / "scores.parquet").write_text("mine"), "not from this command"),
        (lambda out: (out.parent / "scores.html").write_text("mine"), "not from this command"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_bad_outputs_are_refused_by_name(pairs, tmp_path, spoil, message):
    spoil(outputs := write_outputs(tmp_path / "out", pairs, softened))
    with pytest.raises(solomix.SolomixError, match=message):
        score(outputs, pairs.folder)


def test_wrong_folders_are_refused(pairs, awkward_corpus, tmp_path):
    out = tmp_path / "scores.parquet"
    with pytest.raises(solomix.SolomixError, match="holds the mixtures and their stems"):
        solomix.evaluate(pairs.folder, pairs.folder, out)
    with pytest.raises(solomix.SolomixError, match="solomix mix"):
        solomix.evaluate(tmp_path, awkward_corpus, out)


def test_fuss_scores_as_a_set_of_the_same_sounds(pairs, tmp_path):
    def leaky(stems):
        return stems + 0.1 * stems.sum(axis=0)

    ours = score(write_outputs(tmp_path / "ours", pairs, leaky, "{name}/{number}.wav"), pairs.folder)
    lines = []
    for number, (_, stems) in enumerate(stems_of(pairs)):
        name = f"example{number:04d}"
        files = [
            f"eval/{name}.wav",
            *(f"eval/{name}_sources/{role}0_sound.wav" for role in ("background", "foreground")),
        ]
        for file, audio in zip(files, (stems.sum(axis=0), *stems), strict=True):
            save(tmp_path / "fuss" / file, audio, subtype="FLOAT")
        for source, audio in enumerate(leaky(stems)):
            save(tmp_path / "out" / f"{name}-{source}.wav", audio, subtype="FLOAT")
        lines.append("\t".join(files))
    (tmp_path / "fuss" / "eval_example_list.txt").write_text("\n".join(lines))
    assert means(score(tmp_path / "out", tmp_path / "fuss")) == pytest.approx(means(ours), abs=1e-3)


def test_audioseps_esc50_set_is_read_at_its_own_rate(tmp_path):
    lines = ["idx,caption,src_wav,noise_wav"]
    for index in (1, 10):
        base, other = (tone(hz, 1, 32_000, 0.3) for hz in (440, 1000 + index))
        save(tmp_path / "set" / f"mixture-{index}.wav", base + other, 32_000)
        save(tmp_path / "set" / f"segment-{index}.wav", base, 32_000)
        save(tmp_path / "out" / f"mixture-{index}.flac", soxr.resample(base + other / 10, 32_000, RATE)[:-1])
        lines.append(f"{index},sea waves,1-77-A-11.wav,2-{index}-B-3.wav")
    (tmp_path / "set" / "esc50_eval.csv").write_text("\n".join(lines))
    table = score(tmp_path / "out", tmp_path / "set").table
    assert table["si_sdr_i"].to_list() == pytest.approx([20, 20], abs=0.05)
    assert table.select("query", "recording").unique().rows() == [("sea waves", "freesound:77")]


def test_esc50_is_mixed_with_each_clip_the_target_once_at_0_db(tmp_path):
    lines = ["filename,fold,target,category,esc10,src_file,take"]
    for number in range(6):
        name, label = f"{number % 5 + 1}-{number}-A-0.wav", ("sea_waves", "dog", "siren")[number % 3]
        save(tmp_path / "esc" / "audio" / name, tone(300 + 100 * number, 1 + number / 2))
        save(tmp_path / "out" / f"{number:06d}.wav", silence(5))
        lines.append(f"{name},{number % 5 + 1},0,{label},False,{number},A")
    (tmp_path / "esc" / "meta").mkdir()
    (tmp_path / "esc" / "meta" / "esc50.csv").write_text("\n".join(lines))
    table = score(tmp_path / "out", tmp_path / "esc").table
    assert table["recording"].n_unique() == table.height == 6
    assert set(table["query"]) == {"sea waves", "dog", "siren"}
    made = solomix.MixtureSet.open(tmp_path / "esc50-mixtures")
    assert (made.table["labels"].list.n_unique() == 2).all()
    for _, stems in stems_of(made):
        assert np.sum(stems[0] ** 2) == pytest.approx(np.sum(stems[1] ** 2), rel=0.01)


def test_the_command_scores_a_folder_without_pytorch(pairs, tmp_path):
    outputs = write_outputs(tmp_path / "out", pairs, softened)
    program = "import sys; sys.modules['torch'] = None; from solomix.cli.main import main; main()"
    arguments = ["evaluate", outputs, "--mixtures", pairs.folder, "--out", tmp_path / "scores.parquet"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert "20.00 [20.00, 20.00]" in done.stdout, done.stderr


def test_a_background_is_not_a_source_to_recover(awkward_corpus, tmp_path):
    save(tmp_path / "hum" / "mains.wav", tone(50, 1))
    made = solomix.mix(
        awkward_corpus, tmp_path / "set", 4, seconds=0.5, background=tmp_path / "hum", workers=1
    )
    for name, count in {"without": 2, "with": 3}.items():
        outputs = write_outputs(
            tmp_path / name, made, lambda stems, n=count: stems[:n], "{name}/{number}.wav"
        )
        scores = score(outputs, made)
        gains = [
            80 - projected_db(stems.sum(axis=0), stem) for _, stems in stems_of(made) for stem in stems[:2]
        ]
        assert means(scores)["MSi, every source"] == pytest.approx(np.mean(gains), abs=1e-3)
        assert scores.separation_shares["equal"] == 1


@pytest.mark.parametrize(("samples", "said"), [(512, "32 ms late"), (-3, "0.188 ms early"), (0, None)])
@pytest.mark.parametrize("separate", [softened, np.asarray])
def test_outputs_that_are_out_of_step_are_named(steady, tmp_path, separate, samples, said):
    def moved(stems):
        return np.roll(separate(stems), samples, axis=-1)

    scores = score(write_outputs(tmp_path / "out", steady, moved, "{name}-{number}.wav"), steady)
    assert set(scores.table["delay_ms"]) == {samples / 16}
    assert [said in note for note in scores.notes if "out of step" in note] == [True] * bool(said)


def test_a_wrong_sound_is_not_called_a_late_one(pairs, tmp_path):
    scores = score(write_outputs(tmp_path / "out", pairs, lambda stems: stems[1]), pairs)
    assert set(scores.table["delay_ms"]) == {0}


@pytest.mark.parametrize("name", ["audiofolder", "lhotse"])
def test_an_export_scores_as_its_set_does(varied, tmp_path, name):
    ours = score(write_outputs(tmp_path / "ours", varied, softened), varied)
    solomix.export(varied, tmp_path / "export", format=name, workers=1)
    theirs = score(write_outputs(tmp_path / "out", varied, softened, "set1_{name}.wav"), tmp_path / "export")
    assert means(theirs) == pytest.approx(means(ours), abs=1e-3)


def test_a_manifest_may_ask_several_queries_of_a_mixture(pairs, tmp_path):
    lines = ["Mixture;Target;Caption"]
    rows = pairs.table.select("mixture", "stems", "captions").iter_rows()
    for (mixture, files, captions), (name, stems) in zip(rows, stems_of(pairs), strict=True):
        for file, caption, ordered in zip(files, captions, (stems, stems[::-1]), strict=True):
            lines.append(f"{pairs.folder / mixture};{pairs.folder / file};{caption}")
            save(tmp_path / "out" / f"{name}-{caption}.wav", softened(ordered), subtype="FLOAT")
    (tmp_path / "test.csv").write_text("\n".join(lines))
    scores = score(tmp_path / "out", tmp_path / "test.csv", report=True)
    assert scores.table["sdr_i"].to_list() == pytest.approx([20] * 24, abs=1e-3)


def test_librimix_is_scored_on_its_talkers_in_either_order(tmp_path):
    gains = []
    for seed in range(3):
        s1, s2, noise = 0.1 * np.random.default_rng(seed).normal(size=(3, 4000))
        name = f"{seed}-1-0001_9{seed}-2-0002"
        sounds = {"s1": s1, "s2": s2, "noise": noise, "mix_clean": s1 + s2, "mix_both": s1 + s2 + noise}
        for folder, audio in sounds.items():
            save(tmp_path / "test" / folder / f"{name}.wav", audio, 8000)
        for number, talker in enumerate((s2, s1)):
            save(tmp_path / "out" / f"{name}_est{number}.wav", talker + noise / 10, 8000)
            gains.append(projected_db(talker + noise / 10, talker) - projected_db(sounds["mix_both"], talker))
    scores = score(tmp_path / "out", tmp_path / "test" / "mix_both")
    assert means(scores)["MSi, every source"] == pytest.approx(np.mean(gains), abs=0.01)
    assert score(tmp_path / "out", tmp_path / "test" / "mix_clean").table["num_stems"].to_list() == [2] * 3
    with pytest.raises(solomix.SolomixError, match=r"several kinds of mixture.*mix_both"):
        score(tmp_path / "out", tmp_path / "test")


def test_speech_measures_are_their_libraries_and_leave_out_what_they_cannot_measure(tmp_path):
    pesq, pystoi = pytest.importorskip("pesq"), pytest.importorskip("pystoi")
    for name, seconds in {"short": 0.2, "long": 2}.items():
        voice = tone(220, seconds) * tone(1.5, seconds, peak=1) ** 2
        noise = np.random.default_rng(0).normal(0, 0.01, len(voice)).astype(np.float32)
        for folder, audio in {"clean": voice, "noisy": voice + noise, "out": voice + noise / 5}.items():
            save(tmp_path / folder / f"{name}.wav", audio, subtype="FLOAT")
    (tmp_path / "test.csv").write_text(
        "noisy,clean\nnoisy/long.wav,clean/long.wav\nnoisy/short.wav,clean/short.wav"
    )
    scores = score(tmp_path / "out", tmp_path / "test.csv", speech="PESQ, stoi")
    expected = pystoi.stoi(voice, voice + noise / 5, RATE), pesq.pesq(RATE, voice, voice + noise / 5, "wb")
    assert scores.table.select("stoi", "pesq").rows() == [pytest.approx(expected, abs=1e-3), (None, None)]
    assert "PESQ leaves out 1 mixture" in scores.notes[-1]


def test_a_stereo_output_is_scored_on_both_channels_and_their_balance(tmp_path):
    base, other = 0.1 * np.random.default_rng(0).normal(size=(2, RATE, 1)) * [[[1, 0.2]], [[0.3, 1]]]
    for name, audio in {"mix/a": base + other, "base/a": base, "mono/a": base[:, 0]}.items():
        save(tmp_path / f"{name}.wav", audio, subtype="FLOAT")
    (tmp_path / "test.csv").write_text("mixture,reference\nmix/a.wav,base/a.wav")
    for output in (base + other / 10, base[:, ::-1]):
        save(tmp_path / "out" / "a.wav", output, subtype="FLOAT")
        table = score(tmp_path / "out", tmp_path / "test.csv", report=True).table
        assert table["si_sdr"].item() == pytest.approx(projected_db(output.ravel(), base.ravel()), abs=1e-3)
    save(tmp_path / "out" / "a.wav", np.roll(base, 160, axis=0))
    assert score(tmp_path / "out", tmp_path / "test.csv").table["delay_ms"].item() == 10
    with pytest.raises(solomix.SolomixError, match=r"a\.wav has 1 channel, but the references"):
        score(tmp_path / "mono", tmp_path / "test.csv")


def test_dcase_task_9_is_mixed_at_its_listed_ratios(tmp_path):
    dog, rain = np.random.default_rng(0).normal(size=(2, RATE)) * [[0.1], [0.02]]
    dog[: RATE // 2] = 0
    for name, audio in {"dog": dog, "rain": rain}.items():
        save(tmp_path / "task" / "lass_validation" / f"{name}.wav", audio, subtype="FLOAT")
    rows = 'source,noise,snr,caption\ndog,rain,-7,"a dog barks, twice"\nrain,dog,12,rain falls'
    (tmp_path / "task" / "lass_synthetic_validation.csv").write_text(rows)
    expected = []
    for number, (source, noise, snr_db) in enumerate([(dog, rain, -7), (rain, dog, 12)]):
        noise = noise * np.sqrt(np.mean(source**2) / np.mean(noise**2) / 10 ** (snr_db / 10))
        save(tmp_path / "out" / f"{number:06d}.wav", source + noise / 10, subtype="FLOAT")
        expected.append(projected_db(source + noise / 10, source) - projected_db(source + noise, source))
    table = score(tmp_path / "out", tmp_path / "task").table
    assert table["query"].to_list() == ["a dog barks, twice", "rain falls"]
    assert table["si_sdr_i"].to_list() == pytest.approx(expected, abs=0.1)
