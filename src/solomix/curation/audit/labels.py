"""Hold a sound against the corpus's labelled clips, to doubt its label or to give it one.

Each sound is compared with a bounded number of examples, so time grows in step with the corpus. How much
a similarity counts is fitted to the corpus itself, so nothing here depends on one detector's scale.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
from scipy.special import softmax

from solomix.corpus.alike import ancestry, too_alike

Labels = tuple[str, ...]

MIN_CLASS_CLIPS = 2
MAX_CLASSES, MAX_EXAMPLES = 1_000, 8_000
ENOUGH_EXAMPLES = 8  # clips with several labels are examples only of a class that has fewer without them
ROWS_AT_ONCE, ROWS_TO_FIT = 500, 2_000
ROUNDS = 3
# Of the covariance within classes, in mean variances. It grows with the dimensions for each example.
SHRINKAGE, SHRINKAGE_PER_DIMENSION = 3.0, 20.0
WEIGHT_SPREAD = 15.0
WRONG_SHARE = 0.05  # the chance that a label is wrong, before its sound is known
TRUSTED_DOUBT = 0.5
CLEAR_CHANCE = 0.9
# A sound that gets a label must be as near to that class as all but this share of examples are to theirs.
FAR_SHARE_WITH_CANDIDATES, FAR_SHARE = 0.1, 0.3
NO_GROUP = -1


class LabelCheck:
    """`embeddings` is (clips, width), and `labels` has each clip's, which may be none or several.

    Clips of one of the `groups` are copies of each other, and never vouch for each other.
    """

    def __init__(
        self, embeddings: np.ndarray, labels: Sequence[Labels], groups: np.ndarray | None = None
    ) -> None:
        groups = np.arange(len(labels)) if groups is None else groups
        members = _examples(labels, groups)
        self.classes = list(members)
        self._checked = set(members if len(members) > 1 else ())
        self._alike: dict[str, np.ndarray] = {}
        if not self._checked:
            return
        rows = np.concat(list(members.values()))
        numbers = np.arange(len(members)).repeat([len(each) for each in members.values()])
        vectors, groups, own = (
            embeddings[rows].astype(np.float32),
            groups[rows],
            [labels[row] for row in rows],
        )
        to_fit = np.random.default_rng(0).permutation(len(rows))[:ROWS_TO_FIT]
        fits = self._fitting(own)
        is_trusted = np.ones(len(rows), bool)
        # Wrong labels are poor examples, so each round leaves out those that the last one doubted.
        for _ in range(ROUNDS):
            self._use_examples(vectors[is_trusted], numbers[is_trusted], groups[is_trusted])
            nearness = np.concat([part for _, part in self._nearness(vectors, groups)])
            self._weights = _fitted_weights(nearness[to_fit], fits[to_fit])
            is_trusted = _doubts(self._chances(nearness), fits) < TRUSTED_DOUBT
            # A class such as "other" has no sound of its own, and keeps all its examples.
            self._is_coherent = np.bincount(numbers, is_trusted) >= np.maximum(2, np.bincount(numbers) / 2)
            is_trusted |= ~self._is_coherent[numbers]
        to_own = nearness[np.arange(len(rows)), numbers, 1][is_trusted]
        self._least_nearness = np.quantile(to_own, [FAR_SHARE, FAR_SHARE_WITH_CANDIDATES])

    def doubts(
        self, embeddings: np.ndarray, labels: Sequence[Labels], groups: np.ndarray | None = None
    ) -> pl.DataFrame:
        """For each sound: `label_doubt`, the chance that none of its labels is right, and `likeliest_label`.

        Both are null for a sound with no label, or with one that the corpus cannot check.
        """
        doubts, names = np.full(len(labels), np.nan), np.full(len(labels), None)
        rows = np.flatnonzero([self._can_check(own) for own in labels])
        for at, nearness in self._nearness(embeddings, groups, rows):
            chances, fits = self._chances(nearness), self._fitting([labels[row] for row in at])
            # Where a class's clips disagree with each other, it is as likely that the others are wrong.
            weights = np.where((fits & self._is_coherent).any(axis=1), 1.0, 0.5)
            doubts[at] = np.where(fits.all(axis=1), np.nan, weights * _doubts(chances, fits))
            names[at] = [self.classes[number] for number in chances.argmax(axis=1)]
        names[np.isnan(doubts)] = None
        columns = {"label_doubt": doubts, "likeliest_label": pl.Series(names.tolist(), dtype=pl.String)}
        return pl.DataFrame(columns).fill_nan(None)

    def choose(
        self, embeddings: np.ndarray, candidates: Sequence[Labels], groups: np.ndarray | None = None
    ) -> list[str | None]:
        """For each sound, the one of its `candidates` that it clearly is. With none, any class may be."""
        chosen: list[str | None] = [None] * len(candidates)
        rows = np.arange(len(candidates) if self._checked else 0)
        for at, nearness in self._nearness(embeddings, groups, rows):
            fits = self._fitting([candidates[row] for row in at])
            # The candidates together start out as likely as all the other classes.
            priors = np.where(fits, 1 / fits.sum(axis=1, keepdims=True).clip(1), 1 / len(self.classes))
            chances = self._chances(nearness) * priors
            for row, own, near in zip(at, chances, nearness[:, :, 1], strict=True):
                best = own.argmax()
                names = _specific(candidates[row]) or [self.classes[best]]
                names = [name for name in names if self._classes_like(name)[best]]
                is_near = near[best] >= self._least_nearness[int(bool(candidates[row]))]
                is_known = bool(names) and is_near and self._is_coherent[best]
                if is_known and own[self._classes_like(names[0])].sum() >= CLEAR_CHANCE * own.sum():
                    chosen[row] = names[0]
        return chosen

    def _can_check(self, labels: Labels) -> bool:
        return bool(labels) and self._checked.issuperset(_specific(labels))

    def _classes_like(self, label: str) -> np.ndarray:
        """Sounding more like "Bark" than like "Dog" is no reason to doubt "Dog"."""
        if label not in self._alike:
            self._alike[label] = np.array(
                [too_alike(ancestry(label), ancestry(name)) for name in self.classes]
            )
        return self._alike[label]

    def _fitting(self, labels: Sequence[Labels]) -> np.ndarray:
        """(sounds, classes): whether the class would make one of the sound's labels right."""
        fits = np.zeros((len(labels), len(self.classes)), bool)
        for row, own in zip(fits, labels, strict=True):
            for name in _specific(own):
                row |= self._classes_like(name)
        return fits

    def _use_examples(self, vectors: np.ndarray, numbers: np.ndarray, groups: np.ndarray) -> None:
        """Directions in which the clips of one class vary are turned down. `numbers` is sorted."""
        self._starts, self._counts = np.unique(numbers, return_index=True, return_counts=True)[1:]
        means = np.add.reduceat(vectors, self._starts) / self._counts[:, None].astype(np.float32)
        residuals = vectors - means[numbers]
        variances, directions = np.linalg.eigh(residuals.T @ residuals)
        self._centre = means.mean(axis=0)
        shrinkage = SHRINKAGE + SHRINKAGE_PER_DIMENSION * vectors.shape[1] / len(vectors)
        self._whitening = directions / np.sqrt(variances + (shrinkage * variances.mean() or 1))
        self._examples, self._groups = self._placed(vectors), groups

    def _placed(self, embeddings: np.ndarray) -> np.ndarray:
        vectors = (embeddings.astype(np.float32) - self._centre) @ self._whitening
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def _nearness(
        self, embeddings: np.ndarray, groups: np.ndarray | None, rows: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows, and (rows, classes, 3): the similarity to a class's nearest example, nearest few, and all."""
        rows = np.arange(len(embeddings)) if rows is None else rows
        for start in range(0, len(rows), ROWS_AT_ONCE):
            at = rows[start : start + ROWS_AT_ONCE]
            similarities = self._placed(embeddings[at]) @ self._examples.T
            is_copy = (NO_GROUP if groups is None else groups[at, None]) == self._groups
            sounds, copies = np.nonzero(np.broadcast_to(is_copy, similarities.shape))
            counts = np.tile(self._counts.astype(np.float32), (len(at), 1))
            np.subtract.at(counts, (sounds, self._starts.searchsorted(copies, "right") - 1), 1)
            similarities[sounds, copies] = 0
            mean = np.add.reduceat(similarities, self._starts, axis=1) / counts.clip(1)
            nearest = np.maximum.reduceat(similarities, self._starts, axis=1)
            fourth = np.square(np.square(similarities.clip(0, out=similarities), out=similarities))
            few = (np.add.reduceat(fourth, self._starts, axis=1) / np.sqrt(counts.clip(1))) ** 0.25
            yield at, np.stack([nearest, few, mean], axis=2)

    def _chances(self, nearness: np.ndarray) -> np.ndarray:
        return softmax(nearness @ self._weights, axis=1)


def label_from_tags(tags: Sequence[str] | None, candidates: Labels) -> str | None:
    """The most specific form of the likeliest AudioSet tag, or the only one of `candidates` that it fits."""
    if not tags:
        return None
    tag = _specific(tuple(each for each in tags if too_alike(ancestry(each), ancestry(tags[0]))))[0]
    names = [name for name in _specific(candidates) if too_alike(ancestry(name), ancestry(tag))]
    return tag if not candidates else names[0] if len(names) == 1 else None


def _doubts(chances: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """By Bayes' rule, if a wrong label is drawn evenly from the other classes."""
    share = fits.mean(axis=1)
    wrong = WRONG_SHARE * (chances * ~fits).sum(axis=1) * share / (1 - share).clip(1e-6)
    return wrong / (wrong + (1 - WRONG_SHARE) * (chances * fits).sum(axis=1))


def _fitted_weights(nearness: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """The weights under which the labels, some of them wrong, are likeliest."""
    from scipy.optimize import minimize

    by_mistake, flat = WRONG_SHARE * fits.mean(axis=1), nearness.reshape(-1, nearness.shape[2])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax((flat @ weights).reshape(fits.shape), axis=1)
        own = (chances * fits).sum(axis=1)
        likelihoods = (1 - WRONG_SHARE) * own + by_mistake
        slopes = chances * (fits - own[:, None]) * ((1 - WRONG_SHARE) / likelihoods)[:, None]
        penalty = weights / WEIGHT_SPREAD**2
        return weights @ penalty / 2 - np.log(likelihoods).sum(), penalty - slopes.ravel() @ flat

    start = np.full(flat.shape[1], 3.0)
    return minimize(loss, start, jac=True, bounds=[(0, None)] * len(start), tol=1e-5).x


@lru_cache(maxsize=1 << 16)
def _specific(labels: Labels) -> Labels:
    """Without "Animal", if "Dog" is among them."""
    above = frozenset[str]().union(*(ancestry(name).with_ancestors - ancestry(name).own for name in labels))
    return tuple(name for name in labels if not ancestry(name).own <= above) or labels


def _examples(labels: Sequence[Labels], groups: np.ndarray) -> dict[str, list[int]]:
    """For each class, rows that are drawn at random, with one for each group of copies."""
    alone, among = defaultdict[str, dict[int, int]](dict), defaultdict[str, dict[int, int]](dict)
    for row in np.random.default_rng(0).permutation(len(labels)).tolist():
        for name in (own := _specific(labels[row])):
            (alone if len(own) == 1 else among)[name].setdefault(int(groups[row]), row)
    members = {}
    for name in sorted({*alone, *among}):
        rows = [*alone[name].values(), *(row for at, row in among[name].items() if at not in alone[name])]
        if len(rows) >= MIN_CLASS_CLIPS:
            members[name] = rows[: max(ENOUGH_EXAMPLES, len(alone[name]))]
    largest = sorted(members, key=lambda name: -len(members[name]))[:MAX_CLASSES]
    examples, left = {}, MAX_EXAMPLES
    for done, name in enumerate(reversed(largest)):  # what a small class leaves goes to the larger ones
        examples[name] = members[name][: left // (len(largest) - done)]
        left -= len(examples[name])
    return examples
