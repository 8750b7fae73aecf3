"""Say which outputs of a separator that takes no query stand for which stems. Both ways use the stems."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # which imports scipy.optimize on first use

from solomix.evaluation.metrics import FLOOR_DB, energy, si_sdr_of_products

MAX_TRIALS = 4**8  # assignments scored at once
ACTIVE_SHARE = 0.01  # of the quietest stem's power


class Matching(NamedTuple):
    si_sdr: np.ndarray  # of each stem's one output
    is_active: np.ndarray  # whether that output is loud enough for FUSS to score it
    active_outputs: int


def best_grouping(outputs: np.ndarray, stems: np.ndarray) -> np.ndarray:
    """The stem that each output goes to, so that their sums have the highest mean SI-SDR, as MixIT remixes.

    It is exact up to MAX_TRIALS assignments. Past that, it improves some outputs at a time until none gains.
    """
    outputs, stems = np.asarray(outputs, np.float64), np.asarray(stems, np.float64)
    gram, products, stem_energies = outputs @ outputs.T, stems @ outputs.T, energy(stems)
    count = len(outputs)
    owners = (products**2 / stem_energies[:, None]).argmax(axis=0)
    if len(stems) == 1:
        return owners
    size = min(count, int(math.log(MAX_TRIALS + 0.5, len(stems))))
    subsets, choices = _subsets(size), _choices(len(stems), size)
    best_db, turns_without_gain, first = -math.inf, 0, 0
    while turns_without_gain < (count if size < count else 1):
        free = (first + np.arange(size)) % count
        totals_db = np.zeros(choices.shape[1])
        for stem, chosen in enumerate(choices):
            members = np.tile(owners == stem, (len(subsets), 1)).astype(np.float64)
            members[:, free] = subsets
            energies = np.vecdot(members @ gram, members)
            totals_db += si_sdr_of_products(members @ products[stem], energies, stem_energies[stem])[chosen]
        winner = totals_db.argmax()
        owners[free] = subsets[choices[:, winner]].argmax(axis=0)
        has_gained = size < count and totals_db[winner] > best_db + 1e-9
        best_db, turns_without_gain = totals_db[winner], 0 if has_gained else turns_without_gain + 1
        first += 1
    return owners


def best_matching(outputs: np.ndarray, stems: np.ndarray) -> Matching:
    """One output for each stem, as FUSS scores. A stem that is left without one gets the floor."""
    outputs, stems = np.asarray(outputs, np.float64), np.asarray(stems, np.float64)
    output_energies, stem_energies = energy(outputs), energy(stems)
    scores = si_sdr_of_products(stems @ outputs.T, output_energies, stem_energies[:, None])
    matched, partners = scipy.optimize.linear_sum_assignment(scores, maximize=True)
    is_loud = output_energies > ACTIVE_SHARE * stem_energies.min()
    si_sdr, is_active = np.full(len(stems), FLOOR_DB), np.zeros(len(stems), bool)
    si_sdr[matched], is_active[matched] = scores[matched, partners], is_loud[partners]
    return Matching(si_sdr, is_active, int(is_loud.sum()))


@cache
def _subsets(size: int) -> np.ndarray:
    """(2**size, size): row i holds the bits of i."""
    return np.arange(2**size)[:, None] >> np.arange(size) & 1


@cache
def _choices(stems: int, size: int) -> np.ndarray:
    """(stems, stems**size): the subset that each stem gets in each assignment."""
    owners = np.indices((stems,) * size).reshape(size, -1)
    return np.stack([(1 << np.arange(size)) @ (owners == stem) for stem in range(stems)])
