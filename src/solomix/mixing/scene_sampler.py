"""Distance-aware mixing and its two controls: a pure function from (seed, epoch, index) to a recipe."""

import math
from collections.abc import Sequence
from functools import lru_cache
from random import Random

import numpy as np

from solomix.audio.effects import Loop
from solomix.corpus.bank import Bank
from solomix.mixing.acoustics import at_distances
from solomix.mixing.options import MixOptions
from solomix.mixing.placement import Place, place
from solomix.mixing.pool import Cast, Member, Role, Uniform
from solomix.mixing.recipe import Recipe, Stem


class SceneSampler:
    """Only `Random.random` is used: Python keeps its stream the same across versions."""

    def __init__(self, bank: Bank, cast: Cast, options: MixOptions, responses: Sequence[str]) -> None:
        self.bank, self.cast, self.options, self.responses = bank, cast, options, responses
        self.seed, self.num_samples = options.seed, options.num_samples
        self.window, self.spare_samples = divmod(self.num_samples, bank.block_samples)
        self.num_sources = options.num_sources
        self.bases: list[int] = np.random.RandomState(self.seed).permutation(cast.rows["base"]).tolist()

    def __call__(self, epoch: int, index: int) -> Recipe | None:
        """None if no clips go together. Strategies differ in their levels alone, so they compare in pairs."""
        options, cast = self.options, self.cast
        uniform = Random((index << 64 | epoch) << 32 | self.seed).random
        least, most = self.num_sources
        count = least + int(uniform() * (most - least + 1))
        has_absent_query = uniform() < options.absent_share
        # Every clip is the base once before any is twice, in a new order each time round.
        lap, turn = divmod(index, len(self.bases))
        stride, offset = _shuffle(self.seed, epoch, lap, len(self.bases))
        members = self._members(turn * stride + offset, count, has_absent_query, uniform)
        if members is None:
            return None

        query = cast.descriptions[members.pop()[1] if has_absent_query else members[0][1]]
        base = place(self.bank, members[0][0], self.window, None, uniform)
        places = [base, *[place(self.bank, row, self.window, base, uniform) for row, _ in members[1:count]]]
        beds = [self._bed(member, uniform) for member in members[count:]]
        room_seed, judged = uniform(), members
        if options.strategy == "shuffled":
            judged = self._members(int(uniform() * len(self.bases)), count, False, uniform) or members
        stems = [self._stem(members[0], base, 0.0, None)]
        for number in range(1, count):
            level = self._level(judged[0][1], judged[number][1], uniform)
            stems.append(self._stem(members[number], places[number], *level))
        if options.physical or self.responses:
            stems = at_distances(stems, self.responses, Random(room_seed).random)
        return Recipe(
            (*stems, *beds),
            self.num_samples,
            options.rate_hz,
            options.measure,
            options.base_dbfs,
            query,
            has_absent_query,
        )

    def _members(
        self, position: int, count: int, has_absent_query: bool, uniform: Uniform
    ) -> list[Member] | None:
        """A base that nothing goes with gives way to the next."""
        for step in range(len(self.bases)):
            base = self.bases[(position + step) % len(self.bases)]
            if members := self.members_for(base, count, has_absent_query, uniform):
                return members
        return None

    def members_for(
        self, base: int, count: int, has_absent_query: bool, uniform: Uniform
    ) -> list[Member] | None:
        """The base, its candidates, then the background and the absent sound if there are any."""
        members = [self.cast.member(base, uniform)]
        roles: list[Role] = ["event"] * (count - 1)
        if self.cast.rows["bed"]:
            roles.append("bed")
        if has_absent_query:
            roles.append("base")
        for role in roles:
            member = self.cast.draw(role, members, uniform)
            if member is None:
                return None
            members.append(member)
        return members

    def _level(self, base: int, candidate: int, uniform: Uniform) -> tuple[float, str | None]:
        cast, gamma_db = self.cast, self.options.gamma_db
        choice, amount = uniform(), 1 - uniform()
        if not (cast.answers and cast.is_known[base] and cast.is_known[candidate]):
            return gamma_db * (2 * amount - 1), None
        p_far, p_same, _ = cast.answers.chances(base, candidate)
        if choice < p_far:
            return -gamma_db * amount, "far"
        return (0.0, "same") if choice < p_far + p_same else (gamma_db * amount, "close")

    def _stem(self, member: Member, spot: Place, level_db: float, distance: str | None) -> Stem:
        bank, (row, description), size = self.bank, member, self.bank.block_samples
        skipped, num_samples = spot.first - bank.first_blocks[row], spot.size * size
        if spot.onset + spot.size == self.window and skipped + spot.size < bank.num_blocks[row]:
            num_samples += self.spare_samples
        start, caption = bank.lead_samples[row] + skipped * size, self.cast.descriptions[description]
        return Stem(
            bank.clip_ids[row], start, num_samples, spot.onset * size, level_db, (), caption, distance
        )

    def _bed(self, member: Member, uniform: Uniform) -> Stem:
        spot = place(self.bank, member[0], self.window, None, uniform)._replace(onset=0)
        low_db, high_db = self.options.background_db
        stem = self._stem(member, spot, low_db + uniform() * (high_db - low_db), "background")
        return (
            stem if stem.num_samples >= self.num_samples else stem._replace(effects=(Loop(self.num_samples),))
        )


@lru_cache(maxsize=64)
def _shuffle(seed: int, epoch: int, lap: int, count: int) -> tuple[int, int]:
    """A stride and an offset that visit each of `count` places once."""
    uniform = Random(f"{seed} {epoch} {lap}").random
    while math.gcd(stride := 1 + int(uniform() * count), count) != 1:
        pass
    return stride, int(uniform() * count)
