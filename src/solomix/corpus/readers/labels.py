"""Find labels in the names of files and folders, and in table cells that hold several."""

import ast
import re
import unicodedata
from collections.abc import Collection
from functools import cache

from solomix.corpus.ontology import find_class, sound_classes

# Words about a file and not its sound. They are dropped wherever they stand.
TAGS = frozenset(
    """
    aif aiff bit bpm ch chunk db edit edited final flac hz khz lr mono ms norm normalised normalized ogg pt
    rec recording recordings rr sec seg segment ste stereo take tk tr trimmed untitled utc ver version vl wav
    wavs
    """.split()  # noqa: SIM905
)
# A name made only of these says nothing. Beside other words they may: "paper clip", "race track".
GENERIC_WORDS = frozenset(
    """
    and at aud audio audiomoth audios batch capture card category channel chapter class clip clips copy
    corpus data dataset day default dev disc disk download downloads eval evaluation example examples export
    extract field file files fold folder group id img input item label media memo mic misc mix mixed mixture
    mixtures mov mvi my new note of original other out output part processed project raw record recorder
    resampled sample samples scene session set sfx shard signal site slice snippet sound sounds soundscape
    source speaker split stem subset tascam temp test testing the track training unknown unlabeled
    unlabelled unsorted utt utterance val valid validation vid video wa zoom
    """.split()  # noqa: SIM905
)
NOT_WORDS = re.compile(
    r"""
    ^\d+__.+?__                                     # Freesound's ID__USER__
    | (?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})  # a UUID
    | (?<![^\W_])(?i:(?=[a-f]*\d+[a-f]|[a-f]{0,5}\d{3})[0-9a-f]{7,})(?![^\W_])  # a hash
    | (?<![^\W_])[A-Ga-g][b\#s]\d(?![^\W_])           # a note, such as Bb3
    | (?i:voice[ _-]?(memo|note|recording)s?|whatsapp|mp3|m4a|(?<=[\d ])[ap]m\b)
    | (?i:[ _-]copy)(?=[\W\d_]*$)
    """,
    re.VERBOSE,
)
# As in AudioSet's downloads: a video's id, and then perhaps the times of the clip.
VIDEO_ID = re.compile(r"Y?(?=.{0,10}[A-Z])(?=.{0,10}[a-z])([A-Za-z0-9_-]{11})(_[\d.]+)*")
TIMESTAMP = re.compile(r"\d{4}-?\d\d-?\d\d[T _$-]?\d\d[-_.:]?\d\d")
QUOTED = re.compile(
    r"'(?:[^'\\\n\r\0]|\\['\\nt])*'|\"(?:[^\"\\\n\r\0]|\\[\"\\nt]|\\u[0-9a-cefA-CEF][0-9a-fA-F]{3})*\""
)


def label_of_file(name: str) -> str | None:
    """The words of a name that may say what sounds: "DogBark_take2" gives "dog bark", and "rec_0001" none."""
    name = unicodedata.normalize("NFC", name)
    if (video := VIDEO_ID.fullmatch(name)) and _looks_random(video[1]):
        return None
    text = re.sub(r"[A-Z]+(?=\d{3})", _without_device_code, NOT_WORDS.sub(" ", name))
    words = [word for word in _words(text) if word not in TAGS and (len(word) > 1 or not word.isascii())]
    # A field recorder puts the site's name or its own before the time.
    if TIMESTAMP.search(name) and _sound_words().isdisjoint(words):
        return None
    return " ".join(words) if any(map(_is_telling, words)) else None


def label_of_folder(name: str) -> str | None:
    """A folder's name is taken as it is, unless it holds numbers or is generic, such as "audio"."""
    if re.search(r"\d", name):
        return label_of_file(name)
    words = set(_words(name))
    if len(words) > 1:  # "audio_train" is a split's folder, though "train" alone may be the vehicle
        words.discard("train")
    return None if words <= TAGS | GENERIC_WORDS else name


def _words(text: str) -> list[str]:
    """In lower case, parted at digits, punctuation and camel case. Marks, such as Hindi vowels, stay."""
    text = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    kept = (each if each == "'" or unicodedata.category(each)[0] in "LM" else " " for each in text)
    return "".join(kept).lower().split()


def _is_telling(word: str) -> bool:
    is_code = word.isascii() and (len(word) < 3 or not re.search("[aeiouy]", word))
    return word not in GENERIC_WORDS and (not is_code or word == "tv")


def _looks_random(text: str) -> bool:
    runs = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    is_spelt = all(len(run) > 2 and re.search("(?i)[aeiouy]", run) for run in runs)
    return not is_spelt and _sound_words().isdisjoint(run.lower() for run in runs)


def _without_device_code(capitals: re.Match[str]) -> str:
    """ZOOM0001 and GOPR0412 are named for a device, and DOG001 for a sound."""
    return capitals[0] if capitals[0].lower() in _sound_words() else " "


@cache
def _sound_words() -> frozenset[str]:
    words = (word for sound in sound_classes().values() for word in _words(sound.name))
    kept = {word for word in words if len(word) > 2} - TAGS - GENERIC_WORDS
    return frozenset(kept | {word + "s" for word in kept})


def listed_texts(cell: str) -> list[str] | None:
    """The texts of a list that Python, NumPy or JSON printed, such as ['Rain', 'Wind']."""
    if re.fullmatch(r"\[[\s,]*\]|\([\s,]*\)|\{[\s,]*\}", QUOTED.sub("", cell)):
        return [ast.literal_eval(text) for text in QUOTED.findall(cell)]
    return None


def labels_in(cell: str) -> list[str]:
    """The labels of a cell that lists them. AudioSet's ids become names, and its names keep their commas."""
    if (labels := listed_texts(cell)) is None:
        cell = re.sub(r"^\[(.*)\]$", r"\1", cell)
        labels = re.split("[;|]", cell) if re.search("[;|]", cell) else _split_at_commas(cell)
    known = sound_classes()
    return [known[label].name if label in known else label for label in map(str.strip, labels) if label]


def labels_in_lone(cell: str, column: Collection[str]) -> list[str]:
    """A column of single labels is parted only into AudioSet's classes, or labels that other rows have."""
    labels = labels_in(cell)
    is_list = listed_texts(cell) is not None or all(label in column or find_class(label) for label in labels)
    return labels if is_list else [cell]


def _split_at_commas(cell: str) -> list[str]:
    parts, labels = [part.strip() for part in cell.split(",")], []
    while parts:
        names = (", ".join(parts[:count]) for count in range(min(len(parts), 6), 1, -1))
        whole = (name for name in names if (sound := find_class(name)) and sound.name.lower() == name.lower())
        labels.append(next(whole, parts[0]))
        del parts[: labels[-1].count(",") + 1]
    return labels
