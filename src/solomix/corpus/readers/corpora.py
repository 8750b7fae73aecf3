"""Readers of the known corpora: FSD50K, Clotho, ESC-50, UrbanSound8K, TAU and FUSS."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from solomix.corpus.ontology import SoundClass, find_class, most_specific
from solomix.errors import SolomixError
from solomix.io.locations import Location
from solomix.tables.user_tables import parse_user_table


@dataclass(frozen=True)
class Layout:
    """A known corpus, recognised by any one of its `markers`: paths from its root.

    `read(root)` lists every clip in the metadata, present or not: `file`, a path from the root, and
    whichever columns of the clip table the corpus has.
    """

    name: str
    markers: tuple[str, ...]
    read: Callable[[Location], pl.DataFrame]
    marker_text: bytes = b""  # for a marker whose name is too common: a word in its first line

    def is_at(self, root: Location) -> bool:
        return any(self._is_marker(root / marker) for marker in self.markers)

    def _is_marker(self, path: Location) -> bool:
        try:
            if not self.marker_text:
                return path.exists()
            if not path.is_file():
                return False
            with path.open("rb") as file:
                return self.marker_text in file.readline()
        except OSError:
            return False


def read_columns(path: Location, *names: str, encoding: str = "utf-8-sig") -> pl.DataFrame:
    """These columns of a metadata file. A partial download may lack the file, which gives no rows."""
    if not path.exists():
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    return parse_user_table(path.read_bytes(), str(path), dict.fromkeys(names, ()), names, encoding).select(
        names
    )


def freesound_recording(sound_id: pl.Expr) -> pl.Expr:
    """Null unless the id is a number: Clotho has "Not found" for some."""
    return "freesound:" + sound_id.str.extract(r"^(\d+)$")


def freesound_credit(sound_id: pl.Expr, author: pl.Expr | None = None) -> pl.Expr:
    link = "https://freesound.org/s/" + sound_id.str.extract(r"^(\d+)$") + "/"
    return link if author is None else pl.concat_str(author, link, separator=" ", ignore_nulls=True)


def spaced(label: str) -> pl.Expr:
    return pl.col(label).str.replace_all("_", " ")


CLOTHO_SPLITS = ("development", "validation", "evaluation")
CLOTHO_CAPTIONS = tuple(f"caption_{number}" for number in range(1, 6))


def _read_clotho(root: Location) -> pl.DataFrame:
    """Clotho (Drossos et al.): five captions a clip, and no label."""
    return pl.concat(_clotho_split(root, split) for split in CLOTHO_SPLITS)


def _clotho_split(root: Location, split: str) -> pl.DataFrame:
    captions = read_columns(root / f"clotho_captions_{split}.csv", "file_name", *CLOTHO_CAPTIONS)
    # The official files are Latin-1. A UTF-8 copy also reads, at the cost of the accents in a credit.
    columns = ("file_name", "sound_id", "manufacturer", "license")
    terms = read_columns(root / f"clotho_metadata_{split}.csv", *columns, encoding="latin-1")
    return captions.join(terms, "file_name", "full", coalesce=True).select(
        file=f"{split}/" + pl.col("file_name"),
        captions=pl.concat_list(CLOTHO_CAPTIONS).list.drop_nulls(),
        split=pl.lit(split),
        recording=freesound_recording(pl.col("sound_id")),
        licence="license",
        credit=freesound_credit(pl.col("sound_id"), pl.col("manufacturer")),
    )


CLOTHO = Layout(
    "Clotho",
    tuple(f"clotho_{kind}_{split}.csv" for kind in ("captions", "metadata") for split in CLOTHO_SPLITS),
    _read_clotho,
)


ESC50_METADATA = "meta/esc50.csv"


def _read_esc50(root: Location) -> pl.DataFrame:
    """ESC-50 (Piczak). Its five folds are its splits."""
    notice = root / "LICENSE"
    text = notice.read_bytes().decode(errors="replace") if notice.is_file() else ""
    authors = dict(re.findall(r"/sounds/(\d+)/\) by (.+) \[", text))
    sound_id = pl.col("src_file")
    is_esc10 = pl.col("esc10").str.to_lowercase() == "true"
    return read_columns(root / ESC50_METADATA, "filename", "fold", "category", "esc10", "src_file").select(
        file="audio/" + pl.col("filename"),
        label=spaced("category"),
        split="fold" + pl.col("fold"),
        recording=freesound_recording(sound_id),
        licence=pl.when(is_esc10).then(pl.lit("CC BY 3.0")).otherwise(pl.lit("CC BY-NC 3.0")),
        credit=freesound_credit(
            sound_id, sound_id.replace_strict(authors, default=None, return_dtype=pl.String)
        ),
    )


ESC50 = Layout("ESC-50", (ESC50_METADATA,), _read_esc50)


PRESENT_AND_PREDOMINANT = 1


def _read_fsd50k(root: Location) -> pl.DataFrame:
    """FSD50K (Fonseca et al.)."""
    truth = root / "FSD50K.ground_truth"
    dev = read_columns(truth / "dev.csv", "fname", "labels", "mids", "split").with_columns(part=pl.lit("dev"))
    test = read_columns(truth / "eval.csv", "fname", "labels", "mids").with_columns(
        split=pl.lit("eval"), part=pl.lit("eval")
    )
    clips = pl.concat([dev, test])
    terms = pl.concat(
        _read_terms(root / f"FSD50K.metadata/{part}_clips_info_FSD50K.json") for part in ("dev", "eval")
    )
    sounds = {mids: _specific_sounds(mids) for mids in clips["mids"].drop_nulls().unique()}
    votes = _read_pp_votes(
        root / "FSD50K.metadata/pp_pnp_ratings_FSD50K.json",
        {fname: sounds[mids] for fname, mids in clips.select("fname", "mids").drop_nulls().iter_rows()},
    )
    spelt_labels = dict(clips.select("mids", pl.col("labels").fill_null("")).iter_rows())
    names = pl.DataFrame(
        [
            (mids, [*(sound.name for sound in found), *_other_labels(spelt_labels[mids], mids)])
            for mids, found in sounds.items()
        ],
        schema={"mids": pl.String, "labels": pl.List(pl.String)},
        orient="row",
    )
    return (
        clips.drop("labels")
        .join(terms, "fname", "left")
        .join(names, "mids", "left")
        .join(votes, "fname", "left")
        .select(
            "labels",
            "split",
            "licence",
            "pp_votes",
            file=pl.format("FSD50K.{}_audio/{}.wav", "part", "fname"),
            recording=freesound_recording(pl.col("fname")),
            credit=freesound_credit(pl.col("fname"), pl.col("uploader")),
        )
    )


def _specific_sounds(mids: str) -> list[SoundClass]:
    # The ground truth repeats every ancestor of a label, and those are not further sounds.
    return most_specific(filter(None, map(find_class, mids.split(","))))


def _other_labels(labels: str, mids: str) -> list[str]:
    """Those outside the ontology, as in an export of another corpus."""
    pairs = zip(labels.split(","), mids.split(","), strict=False)
    return [label.replace("_", " ") for label, mid in pairs if label and not find_class(mid)]


def _read_terms(path: Location) -> pl.DataFrame:
    columns = dict.fromkeys(("licence", "uploader"), pl.String)
    return _read_by_clip(path, columns, lambda _, clip: (clip.get("license"), clip.get("uploader")))


def _read_pp_votes(path: Location, sounds: dict[str, list[SoundClass]]) -> pl.DataFrame:
    """How many raters found a clip's least predominant label predominant. Null if a label is unrated."""

    def votes(fname: str, ratings: dict[str, list[float]]) -> tuple[int | None]:
        own = [ratings.get(sound.id, []) for sound in sounds.get(fname, [])]
        return (min(each.count(PRESENT_AND_PREDOMINANT) for each in own) if own and all(own) else None,)

    return _read_by_clip(path, {"pp_votes": pl.Int64}, votes)


def _read_by_clip(
    path: Location, columns: dict[str, Any], cells: Callable[[str, Any], tuple[Any, ...]]
) -> pl.DataFrame:
    try:
        clips = json.loads(path.read_bytes()) if path.exists() else {}
        rows = [(fname, *cells(fname, clip)) for fname, clip in clips.items()]
    except (OSError, ValueError, AttributeError) as error:
        raise SolomixError(f"{path} cannot be read: {error}. Unpack FSD50K.metadata again.") from None
    return pl.DataFrame(rows, {"fname": pl.String} | columns, orient="row")


FSD50K = Layout("FSD50K", ("FSD50K.ground_truth", "FSD50K.dev_audio", "FSD50K.eval_audio"), _read_fsd50k)


FUSS_LIST_BY_SPLIT = {split: f"{split}_example_list.txt" for split in ("train", "validation", "eval")}


def _read_fuss(root: Location) -> pl.DataFrame:
    """FUSS (Wisdom et al.): unlabelled mixtures and their sources, told apart by a `role` column."""
    rows = [row for split, name in FUSS_LIST_BY_SPLIT.items() for row in _fuss_list(root / name, split)]
    clips = pl.DataFrame(rows, dict.fromkeys(("file", "split", "recording", "role"), pl.String), orient="row")
    return clips.with_columns(licence=pl.lit("CC BY 4.0"), credit=pl.lit("FUSS, Wisdom et al."))


def _fuss_list(path: Location, split: str) -> Iterator[tuple[str, str, str, str]]:
    text = path.read_bytes().decode("utf-8-sig", "replace") if path.is_file() else ""
    for line in filter(str.strip, text.splitlines()):
        mixture, *sources = line.strip().split("\t")
        example = mixture.removesuffix(".wav")
        recordings = _source_recordings(path.parent / f"{example}.jams")
        yield mixture, split, f"fuss:{example}", "mixture"
        for source in sources:
            stem = source.rpartition("/")[2].partition("_")[0]
            yield source, split, recordings.get(stem, f"fuss:{example}"), stem.rstrip("0123456789")


def _source_recordings(jams: Location) -> dict[str, str]:
    """Such as {"foreground0": "freesound:123"}. Scaper numbers each role's events in this order."""
    if not jams.is_file():
        return {}
    recordings, counts = {}, Counter[str]()
    try:
        for event in json.loads(jams.read_bytes())["annotations"][0]["data"]:
            role, name = event["value"]["role"], PurePosixPath(event["value"]["source_file"]).stem
            if name.isdecimal():
                recordings[f"{role}{counts[role]}"] = f"freesound:{name}"
            counts[role] += 1
    except (OSError, ValueError, LookupError, TypeError):
        raise SolomixError(f"{jams} is not a Scaper annotation. Unpack it again, or remove it.") from None
    return recordings


FUSS = Layout("FUSS", tuple(FUSS_LIST_BY_SPLIT.values()), _read_fuss)


# The `evaluate` list is the test list with its labels.
TAU_SPLIT_BY_LIST = {"train": "train", "test": "test", "evaluate": "test"}


def _read_tau(root: Location) -> pl.DataFrame:
    """TAU Urban Acoustic Scenes. Clips from one location count as one recording."""
    splits = pl.concat(
        read_columns(root / f"evaluation_setup/fold1_{name}.csv", "filename").with_columns(
            split=pl.lit(split)
        )
        for name, split in TAU_SPLIT_BY_LIST.items()
    )
    clips = read_columns(root / "meta.csv", "filename", "scene_label", "identifier")
    return clips.join(splits.unique("filename", keep="first"), "filename", "left").select(
        "split",
        file="filename",
        label=spaced("scene_label"),
        recording="tau:" + pl.col("identifier"),
        licence=pl.lit("non-commercial"),
        credit=pl.lit("TAU Urban Acoustic Scenes, Tampere University"),
    )


TAU = Layout("TAU", ("meta.csv",), _read_tau, marker_text=b"scene_label\tidentifier")


URBANSOUND8K_METADATA = "metadata/UrbanSound8K.csv"


def _read_urbansound8k(root: Location) -> pl.DataFrame:
    """UrbanSound8K (Salamon, Jacoby and Bello). Its ten folds are its splits."""
    # Its `start` and `end` are times in the Freesound recording, not in the clip's file.
    return read_columns(
        root / URBANSOUND8K_METADATA, "slice_file_name", "fsID", "salience", "fold", "class"
    ).select(
        "salience",
        file=pl.format("audio/fold{}/{}", "fold", "slice_file_name"),
        label=spaced("class"),
        split="fold" + pl.col("fold"),
        recording=freesound_recording(pl.col("fsID")),
        licence=pl.lit("CC BY-NC"),
        credit=freesound_credit(pl.col("fsID")),
    )


URBANSOUND8K = Layout("UrbanSound8K", (URBANSOUND8K_METADATA,), _read_urbansound8k)

LAYOUTS = (FSD50K, CLOTHO, ESC50, URBANSOUND8K, TAU, FUSS)
