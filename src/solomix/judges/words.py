"""The words of a label, a file name or a caption."""

import re
import unicodedata
from functools import cache

import snowballstemmer

IDENTIFIER = re.compile(
    r"""(?<![^\W_])(?:
        [\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}  # a UUID
        | (?=[\da-f]*\d[a-f])[\da-f]{7,}           # a hash, but not "cafe001"
        | [^\W_]*\d[a-z]{1,2}\d[^\W_]*             # digits and letters interleaved
    )(?![^\W_])""",
    re.IGNORECASE | re.VERBOSE,
)
ACCENT = re.compile("(?<=[a-zA-Z])[\u0300-\u036f]+")
CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
WORD = re.compile(r"[^\W\d_]+")
# Too short, or without a vowel: a recorder's prefix, such as DR or DSC.
ABBREVIATION = re.compile(r"(?!(?:ac|bd|dj|dnb|dtmf|ox|pc|tts|tv)$)(?:[a-z]{1,2}|[b-df-hj-np-tv-xz]+)")

GRAMMAR_WORDS = frozenset(
    WORD.findall("""
    a after an and are as at be been before being by down etc for from has have in into is it its of off on
    onto or out over s some that the then there this to up very was were while whilst with
    """)
)
# What recorders, editors and people call a file when they do not say what is in it.
FILE_WORDS = frozenset(
    WORD.findall("""
    aac aif aiff anomaly array aud audio audiomoth batch bit cam capture category channel chapter chunk
    class clean clip cluster copy data dataset default demo desktop dev development document download edit
    eval evaluation event example exp export extracted file final flac fold folder generated gopr holdout
    img input iphone label master media memo mic misc miscellaneous mix mixture mono nan new none null ogg
    other output part processed query raw rec record recording ref reference resampled sample scene sdcard
    seg segment session sound source split ste stem stereo support take target tascam temp test testing
    track training trim unknown unlabeled unlabelled unnamed unsorted untitled user utt val valid validation
    various version vid video vol volume wav whatsapp zoom
    """)
)


def without_accents(text: str) -> str:
    """One form for all of Unicode's ways to write a text, in which "café" is "cafe"."""
    return unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def words_of(description: str) -> list[str]:
    """Lower-case words, without accents, numbers and ids: "DogBark_01" gives dog and bark."""
    return WORD.findall(CAMEL_HUMP.sub(" ", IDENTIFIER.sub(" ", without_accents(description))).casefold())


def is_telling(word: str) -> bool:
    """Whether a word could say what a sound is."""
    is_file_word = word in FILE_WORDS or word.removesuffix("s") in FILE_WORDS
    return not (is_file_word or word in GRAMMAR_WORDS or ABBREVIATION.fullmatch(word))


def has_meaning(description: str) -> bool:
    """False for "12345", "rec_0001", "ZOOM0012", "untitled", a hash and their like."""
    return any(map(is_telling, words_of(description)))


@cache
def stem(word: str) -> str:
    # A stemmer keeps state while it works, so threads cannot share one.
    return snowballstemmer.stemmer("english").stemWord(word)
