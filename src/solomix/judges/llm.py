"""The judge of Park, Dang and Zhu (ICASSP 2026): a language model is asked about each pair."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from solomix.errors import SolomixError
from solomix.judges.cache import cached_map
from solomix.judges.chat import ChatModel, without_thinking
from solomix.judges.judge import ANSWER_WORDS, Judge, Pair
from solomix.judges.pairs import PairAnswers
from solomix.judges.prompt import INSTRUCTIONS, question
from solomix.judges.words import has_meaning, words_of
from solomix.messages import counted, log
from solomix.models.pretrained.text_encoders import TextEncoder

QUESTION_BUDGET = 10_000  # every ordered pair of 100 descriptions
FEWEST_PARTNERS = 8
BATCH_SIZE = 128
REFUSED_SHARE = 0.9
# Each is asked in both orders, so a model that reads the question cannot give them all one answer.
TRIAL_PAIRS = (
    ("a man shouts into the microphone", "a faint hum of distant traffic"),
    ("a jackhammer breaks concrete", "a clock ticks softly"),
    ("a dog barks nearby", "leaves rustle in a light breeze"),
    ("a woman gives a speech", "an air conditioner hums quietly"),
    ("a door slams", "crickets chirp far away"),
    ("a baby screams", "a refrigerator hums"),
    ("a chainsaw cuts a log", "a bird sings in the distance"),
    ("a drum kit is played hard", "someone whispers"),
    ("glass shatters", "light rain on a far roof"),
    ("a motorcycle revs up close", "a muffled television next door"),
)


class LlmJudge(Judge):
    def __init__(self, name: str, model: ChatModel, fallback: TextEncoder) -> None:
        self.name = name
        self._model = model
        self._fallback = fallback
        self._identity = json.dumps([model.identity, INSTRUCTIONS, question(("", ""))])

    def ask(self, pairs: Sequence[Pair]) -> np.ndarray:
        meaningful = [row for row, pair in enumerate(pairs) if all(map(has_meaning, pair))]
        chances = np.full((len(pairs), 3), np.nan)
        if meaningful:
            self._hold_trial()
            chances[meaningful] = self.ask_unchecked([pairs[row] for row in meaningful])
        return chances

    def ask_unchecked(self, pairs: Sequence[Pair]) -> np.ndarray:
        """The model's answers even if it would be refused, for measuring it."""
        return _certain(self._words(self._replies(pairs)))

    def prepare(self, descriptions: Sequence[str], seed: int) -> PairAnswers:
        # Kept whole as well as pair by pair, because looking up 400,000 pairs takes seconds.
        def serialised(_: Sequence[str]) -> list[bytes]:
            file = io.BytesIO()
            np.savez(file, **vars(self._prepare(descriptions, seed)))
            return [file.getvalue()]

        corpus = json.dumps([self._identity, self._fallback.identity, list(descriptions), int(seed)])
        [content] = cached_map(serialised, ["answers"], corpus, batch_size=1)
        return PairAnswers(**np.load(io.BytesIO(content), allow_pickle=False))

    def _prepare(self, descriptions: Sequence[str], seed: int) -> PairAnswers:
        known = np.array([has_meaning(description) for description in descriptions], bool)
        indexes = np.flatnonzero(known)[choose_pairs(int(known.sum()), seed)]
        pairs = [(descriptions[base], descriptions[candidate]) for base, candidate in indexes.tolist()]
        if pairs:
            self._hold_trial()
            log.info(f"Asking {self.name} about {counted(len(pairs), 'pair')}. Its answers are kept.")
        replies = self._replies(pairs)
        words = self._words(replies)
        self._refuse_if_one_sided(pairs, replies, words)
        answered = np.array([word is not None for word in words], bool)
        return PairAnswers.of(known, indexes[answered], _certain(words)[answered])

    def _hold_trial(self) -> None:
        """Find out in 20 questions, and not after hours, that a model is no judge."""
        pairs = [*TRIAL_PAIRS, *((candidate, base) for base, candidate in TRIAL_PAIRS)]
        replies = self._replies(pairs)
        self._refuse_if_one_sided(pairs, replies, self._words(replies))

    def _replies(self, pairs: Sequence[Pair]) -> list[str]:
        def reply_to(keys: Sequence[str]) -> list[str]:
            return self._model.replies(INSTRUCTIONS, [question(json.loads(key)) for key in keys])

        keys = [json.dumps([normalize("NFC", text) for text in pair]) for pair in pairs]
        replies = cached_map(reply_to, keys, self._identity, BATCH_SIZE, title="Asking the judge")
        return list(map(without_thinking, replies))

    def _words(self, replies: Sequence[str]) -> list[str | None]:
        """The answer that each reply states, else the nearest in meaning. None for an empty reply."""
        word_of = {reply: _stated_word(reply) for reply in set(replies)}
        if others := sorted(reply for reply, word in word_of.items() if not word and reply.strip()):
            targets = self._fallback.encode(ANSWER_WORDS)
            for reply, vector in zip(others, self._fallback.encode(others), strict=True):
                word_of[reply] = ANSWER_WORDS[int(np.argmax(targets @ vector))]
        if count := sum(not _stated_word(reply) for reply in replies):
            log.warning(
                f"{count:,} of {len(replies):,} replies from {self.name} were not far, same or close. "
                "Each is taken as the nearest of those in meaning, or left out if it is empty."
            )
        return [word_of[reply] for reply in replies]

    def _refuse_if_one_sided(
        self, pairs: Sequence[Pair], replies: Sequence[str], words: Sequence[str | None]
    ) -> None:
        if len(pairs) < 2 * len(TRIAL_PAIRS):
            return
        [(word, count)] = Counter(words).most_common(1)
        if count < REFUSED_SHARE * len(pairs):
            return
        rows = [row for row, given in enumerate(words) if given == word]
        evidence = "".join(
            f"\n  base {pairs[row][0]!r}, candidate {pairs[row][1]!r}: {replies[row]!r}"
            for row in (rows[0], rows[1], rows[len(rows) // 2], rows[len(rows) // 2 + 1])
        )
        raise SolomixError(
            f"The judge {self.name} is refused: it answered {word or 'nothing'} to {count:,} of "
            f"{len(pairs):,} questions, which says nothing about the sounds. For example:{evidence}\n"
            "Use a larger instruction-tuned model, or the default judge."
        )


def choose_pairs(count: int, seed: int) -> np.ndarray:
    """(pairs, 2) indexes: every ordered pair if the budget allows, else a sample.

    Each index is a base as often as any other, and a candidate as often too.
    """
    if count < 2:
        return np.empty((0, 2), np.int64)
    rng = np.random.default_rng(seed)
    partner_count = min(count - 1, max(FEWEST_PARTNERS, QUESTION_BUDGET // count))
    ring = rng.permutation(count)
    steps = 1 + rng.choice(count - 1, partner_count, replace=False)
    return np.concatenate([np.column_stack([ring, np.roll(ring, step)]) for step in steps])


def _stated_word(reply: str) -> str | None:
    """The answer in "Far." or "ASSISTANT: far", but not in "not far" or "far or close"."""
    # A model may run on and invent the transcript's next turn.
    words = set(words_of(reply.strip().partition("\n")[0]))
    stated = words.intersection(ANSWER_WORDS)
    return stated.pop() if len(stated) == 1 and "not" not in words else None


def _certain(words: Sequence[str | None]) -> np.ndarray:
    rows = [[float(word == answer) if word else np.nan for answer in ANSWER_WORDS] for word in words]
    return np.array(rows).reshape(-1, 3)
