"""Finding a description's sound in the bundled table by its words. This needs no model."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, reduce
from statistics import fmean

from solomix.corpus.ontology import find_class
from solomix.judges.sound_table import Profile, phrases, sounds
from solomix.judges.words import GRAMMAR_WORDS, has_meaning, is_telling, stem, without_accents, words_of

Term = frozenset[str]  # a phrase's stems, in any order: "dog barks" is "barking dog"

VAGUE_SPREAD_DB = 8  # "hum", "run" and "bang" fit many sources
SUBJECT_WEIGHT = 3  # "birds chirp by a stream" is mostly about the birds
CLAUSE_BREAK = re.compile(r"[,;]|\.\s|\b(?:and|as|while|whilst|with|then|before|after)\b", re.IGNORECASE)
LARGEST_SHIFT_DB = 12
CUE_SHIFTS_DB = {
    word: shift_db
    for shift_db, words in {
        -10: "afar background barely distance distant distantly far faraway remote",
        -8: "faint faintly inaudible inaudibly",
        -5: "another away hushed indistinct muffled muted other others quiet quietly subdued",
        -3: "calm echoing gentle gently light lightly occasional occasionally relaxed "
        "slight slightly soft softly subtle weak",
        -1: "little small tiny",
        1: "big huge large",
        3: "hard heavily heavy intense powerful strong strongly torrential violent violently",
        6: "blaring close closely closeup foreground loud loudly near nearby",
        10: "deafening",
    }.items()
    for word in words.split()
}
# One bird may sit beside the microphone, but a flock is spread about.
SCATTERED_SHIFT_DB = -1
SCATTERED = re.compile(
    r"(animal|bird|bug|car|cricket|crow|dog|engine|frog|insect|kid|machine|siren|truck|vehicle|voice)s"
    r"|children|men|people|women"
)


def profile_by_words(description: str) -> Profile | None:
    """None if the table has none of its words. Of several clauses, the loudest stands for the whole."""
    description = without_accents(description)
    named = find_class(description) or find_class(" ".join(words_of(description)))
    if named and has_meaning(named.name):
        return sounds()[named.name].profile
    found = [profile for clause in _clauses(description) if (profile := _clause_profile(clause))]
    return max(found, key=lambda profile: (not _is_vague(profile), profile.level_db), default=None)


def shifted_by_cues(profile: Profile, words: Iterable[str]) -> Profile:
    shift_db = sum(CUE_SHIFTS_DB.get(word, 0) for word in set(words))
    shift_db = max(-LARGEST_SHIFT_DB, min(shift_db, LARGEST_SHIFT_DB))
    return profile._replace(level_db=profile.level_db + shift_db)


def names_a_sound(word: str) -> bool:
    return is_telling(word) and word not in CUE_SHIFTS_DB


def term_of(words: Iterable[str]) -> Term:
    return frozenset(stem(word) for word in words if word not in GRAMMAR_WORDS)


def _clauses(description: str) -> list[list[str]]:
    """A cue moves only its own clause. One that stands alone, as in "dog, distant", joins its neighbour."""
    clauses: list[list[str]] = [[]]
    for words in map(words_of, CLAUSE_BREAK.split(description.replace("_", " "))):
        if any(map(names_a_sound, words)) and any(map(names_a_sound, clauses[-1])):
            clauses.append([])
        clauses[-1] += words
    return clauses


def _clause_profile(words: list[str]) -> Profile | None:
    if not any(map(is_telling, words)):
        return None
    in_order = [stem(word) for word in words]
    stems, index = term_of(words), _terms_by_first_stem()
    found = [
        (term, profile) for key in sorted(stems) for term, profile in index.get(key, ()) if term <= stems
    ]
    # "wind chime" is neither wind nor a chime, and "a generator runs" has no runner.
    found = [(term, profile) for term, profile in found if not any(term < longer for longer, _ in found)]
    found = [(term, profile) for term, profile in found if not _is_vague(profile)] or found
    if not found:
        return None
    found.sort(key=lambda match: min(map(in_order.index, match[0])))
    # The "heavy" of "heavy metal" is no cue.
    free_words = [word for word in words if not any(stem(word) in term for term, _ in found)]
    profile = shifted_by_cues(_merged([profile for _, profile in found]), free_words)
    is_scattered = any(map(SCATTERED.fullmatch, words))
    return profile._replace(level_db=profile.level_db + SCATTERED_SHIFT_DB * is_scattered)


def _merged(profiles: list[Profile]) -> Profile:
    """Several words for one sound. Those with a narrower spread say more about it."""
    weights = [profile.spread_db**-2 for profile in profiles]
    weights[0] *= SUBJECT_WEIGHT
    levels_db, spreads_db, masks = zip(*profiles, strict=True)
    return Profile(
        round(fmean(levels_db, weights), 6),
        round(fmean(spreads_db, weights), 6),
        reduce(operator.and_, masks) or reduce(operator.or_, masks),
    )


def _is_vague(profile: Profile) -> bool:
    return profile.spread_db >= VAGUE_SPREAD_DB


@cache
def _terms_by_first_stem() -> dict[str, list[tuple[Term, Profile]]]:
    terms: dict[Term, Profile] = {}
    for phrase, profile in phrases().items():
        if has_meaning(phrase):
            terms.setdefault(term_of(words_of(phrase)), profile)
    index = defaultdict(list)
    for term, profile in terms.items():
        index[min(term)].append((term, profile))
    return index
