"""Plant defects in the real clips of any labelled corpus, and count what `curate` finds.

    python benchmarks/audit.py defects CORPUS [--split NAME] [--detector large]
    python benchmarks/audit.py segments CORPUS [--split NAME] [--detector large]

Give it clips that the detector never trained on. It takes one clip of each recording, from the classes
that have five or more. `defects` compares with cleanlab and Chromaprint (`fpcalc`) if they are installed.
audit_cost.py measures time and memory.
"""

import argparse
import importlib.util
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import soundfile
import soxr
from copies import ALTERATIONS, RATE_HZ, by_chromaprint, low_passed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import scale

import solomix
from solomix.audio.decode import read_audio
from solomix.corpus.flags import FLAGS
from solomix.corpus.sources import read_sources
from solomix.curation.audit.auditing import MIN_LABEL_DOUBT
from solomix.curation.audit.labels import LabelCheck

MIN_CLASS_CLIPS, MAX_CLIP_S = 5, 10
WRONG_SHARE, LABEL_DRAWS = 0.1, 10


def real_clips(corpus, split, most):
    """Sounds that last a second or more and peak at 0.8 or less, and their labels."""
    clips = read_sources(corpus, split).drop_nulls("label").sample(fraction=1, shuffle=True, seed=0)
    clips = clips.unique("recording", keep="first", maintain_order=True)
    clips = clips.filter(pl.len().over("label") >= MIN_CLASS_CLIPS).head(most)
    found = []
    for path, start_s, end_s, label in clips.select("path", "start_s", "end_s", "label").rows():
        audio = read_audio(path, RATE_HZ, start_s, min(end_s or np.inf, (start_s or 0) + MAX_CLIP_S))
        if len(audio) >= RATE_HZ and (peak := np.abs(audio).max()) > 1e-3:
            found.append((audio * min(1, 0.8 / peak), label))
    return [audio for audio, _ in found], np.array([label for _, label in found], object)


def curated(sounds, labels, folder, arguments):
    names = [f"{row:06}.wav" for row in range(len(sounds))]
    (folder / "audio").mkdir()
    for name, audio in zip(names, sounds, strict=True):
        soundfile.write(folder / "audio" / name, np.clip(audio, -1, 1), RATE_HZ)
    pl.DataFrame({"path": names, "labels": list(labels)}).write_csv(table := folder / "audio" / "clips.csv")
    return solomix.curate(table, folder / "run", detector=arguments.detector, workers=arguments.workers)


def clipped(audio, rng):
    """By 6 to 20 dB, and then turned down by up to 20 dB."""
    return np.clip(audio / np.abs(audio).max() * 10 ** rng.uniform(0.3, 1), -1, 1) * 10 ** -rng.random()


def narrowband(audio, rng):
    at_8_khz = soxr.resample(soxr.resample(audio, RATE_HZ, 8_000), 8_000, RATE_HZ)
    return at_8_khz if rng.random() < 0.5 else low_passed(audio, rng)


def mislabelled(labels, rows, rng):
    classes, labels = np.unique(labels), labels.copy()
    labels[rows] = [rng.choice(classes[classes != label]) for label in labels[rows]]
    return labels


def defects(sounds, labels, folder, arguments, rng):
    count = len(sounds)
    roles = rng.permutation(np.resize(["wrong_label", "clipped", "narrowband", *["clean"] * 7], count))
    damage = {"clipped": clipped, "narrowband": narrowband}
    sounds = [damage[role](x, rng) if role in damage else x for x, role in zip(sounds, roles, strict=True)]
    originals = rng.permutation(np.flatnonzero(roles == "clean"))[: count // 2]
    kinds = np.resize(list(ALTERATIONS), len(originals))
    sounds += [ALTERATIONS[kind](sounds[row], rng) for kind, row in zip(kinds, originals, strict=True)]
    given = mislabelled(labels, roles == "wrong_label", rng)
    run = curated(sounds, [*given, *labels[originals]], folder, arguments)
    clips, copies = run.clips, count + np.arange(len(originals))
    has = {flag: clips["flags"].list.contains(flag).to_numpy(writable=True) for flag in FLAGS}
    print(f"{count} clips in {len(set(labels))} classes, and {len(copies)} copies")

    kept = clips["duplicate_of"].fill_null(clips["clip_id"]).to_numpy()
    is_judged = clips["p_single"].is_not_null().to_numpy()[copies]
    is_found = kept[originals] == kept[copies]
    print(f"Copies found: {is_found[is_judged].mean():.1%} of the {is_judged.sum()} that are not skipped")
    print(f"  the original is the one kept in {1 - has['duplicate'][originals][is_found].mean():.1%}")
    for kind in ALTERATIONS:
        print(f"  {kind:<30}{is_found[is_judged & (kinds == kind)].mean():.0%}")
    if shutil.which("fpcalc") and not arguments.no_chromaprint:
        are_copies, _ = by_chromaprint(sounds, count)
        print(f"  Chromaprint finds {are_copies(originals, copies)[is_judged].mean():.1%}")
    for flag in ("clipped", "narrowband", "wrong_label"):
        print(f"{flag} found: {has[flag][:count][roles == flag].mean():.1%} of {(roles == flag).sum()}")

    has["duplicate"][originals[is_found]] = False  # it is one of a planted pair
    clean = np.flatnonzero(roles == "clean")
    each = ", ".join(f"{has[flag][clean].sum()} {flag}" for flag in FLAGS)
    has_any = np.any([*has.values()], axis=0)
    print(f"Clean clips with any flag: {has_any[clean].mean():.1%} of {len(clean)} ({each})")
    doubts = clips["label_doubt"].fill_null(0)[:count]
    print(f"Wrong labels, average precision: {average_precision_score(roles == 'wrong_label', doubts):.3f}")
    embeddings = run.embeddings()[:count].astype(np.float32)
    has_sound = np.isfinite(embeddings[:, 0])
    wrong_labels(embeddings[has_sound], labels[has_sound], rng)


def wrong_labels(embeddings, labels, rng):
    """One draw of a few wrong labels is noisy, so they are drawn again on the same embeddings."""
    rows, precisions, flagged = np.arange(len(labels)), {}, []
    for _ in range(LABEL_DRAWS):
        is_wrong = rng.permutation(rows) < WRONG_SHARE * len(rows)
        given = mislabelled(labels, is_wrong, rng)
        own = [(label,) for label in given]
        doubts = (
            LabelCheck(embeddings, own).doubts(embeddings, own, rows)["label_doubt"].fill_null(0).to_numpy()
        )
        flagged.append([np.mean(doubts[each] >= MIN_LABEL_DOUBT) for each in (is_wrong, ~is_wrong)])
        for name, scores in {"solomix": doubts, **by_cleanlab(embeddings, given)}.items():
            precisions.setdefault(name, []).append(average_precision_score(is_wrong, scores))
    print(
        "Over {} more draws, {:.1%} of wrong and {:.1%} of right labels are flagged".format(
            LABEL_DRAWS, *np.mean(flagged, 0)
        )
    )
    for name, found in sorted(precisions.items(), key=lambda item: (item[0] != "solomix", -np.mean(item[1])))[
        :2
    ]:
        print(f"  {name}: average precision {np.mean(found):.3f}, standard deviation {np.std(found):.3f}")


def by_cleanlab(embeddings, labels):
    """As its tutorial for audio does, with a linear model. Only the best of these settings is shown."""
    if not importlib.util.find_spec("cleanlab"):
        return {}
    from cleanlab.rank import get_label_quality_scores

    numbers, found = np.unique(labels, return_inverse=True)[1], {}
    for strength in (0.01, 0.1):
        model, folds = LogisticRegression(C=strength, tol=1e-3), KFold(10, shuffle=True, random_state=0)
        chances = cross_val_predict(
            model, scale(embeddings.astype(float)), numbers, cv=folds, method="predict_proba"
        )
        for method in ("self_confidence", "normalized_margin", "confidence_weighted_entropy"):
            found[f"cleanlab, C={strength}, {method}"] = -get_label_quality_scores(
                numbers, chances, method=method
            )
    return found


def segments(sounds, labels, folder, arguments, rng):
    """Two thirds of the clips are the labelled corpus. Each scene is two of the others, which meet."""
    count, scenes, given = 2 * len(sounds) // 3, [], []
    kinds = np.resize(["both labels", "one label", "no label"], arguments.scenes)
    for kind in kinds:
        pair = rng.choice(range(count, len(sounds)), 2, replace=False)
        while labels[pair[0]] == labels[pair[1]]:
            pair = rng.choice(range(count, len(sounds)), 2, replace=False)
        first, second = (
            np.trim_zeros(sounds[row] * (np.abs(sounds[row]) > 1e-4))[: 4 * RATE_HZ] for row in pair
        )
        onset = round(len(first) * rng.uniform(0.6, 1))
        stems = np.zeros((2, max(len(first), onset + len(second))))
        stems[0, : len(first)] = first / first.std()
        stems[1, onset : onset + len(second)] = second / second.std() * 10 ** rng.uniform(-0.25, 0.25)
        scenes.append((stems / np.abs(stems.sum(0)).max() * 0.8, labels[pair]))
        given.append({"both labels": ";".join(labels[pair]), "one label": rng.choice(labels[pair])}.get(kind))
    mixed = [stems.sum(0) for stems, _ in scenes]
    run = curated(sounds[:count] + mixed, [*labels[:count], *given], folder, arguments)
    rows = []
    for clip_id, start_s, end_s, label in run.segments.select("clip_id", "start_s", "end_s", "label").rows():
        if (scene := int(clip_id[:6]) - count) >= 0:
            stems, names = scenes[scene]
            truth = names[
                np.square(stems[:, round(start_s * RATE_HZ) : round(end_s * RATE_HZ)]).sum(1).argmax()
            ]
            rows += [(kind, label and label == truth) for kind in (str(kinds[scene]), "all")]
    right = pl.col("right")
    found = pl.DataFrame(rows, {"scenes with": pl.String, "right": pl.Boolean}, orient="row")
    print(
        found.group_by("scenes with")
        .agg(segments=pl.len(), labelled=right.count(), right=right.mean().round(3))
        .sort("scenes with")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["defects", "segments"])
    parser.add_argument("corpus")
    parser.add_argument("--split")
    parser.add_argument("--detector")
    parser.add_argument("--clips", type=int, default=1000)
    parser.add_argument("--scenes", type=int, default=450)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--no-chromaprint", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sounds, labels = real_clips(arguments.corpus, arguments.split, arguments.clips)
        measure = defects if arguments.what == "defects" else segments
        measure(sounds, labels, Path(folder), arguments, np.random.default_rng(0))


if __name__ == "__main__":
    main()
