"""The default scene: a base, and sounds that overlap it at levels from the judge or from a control."""

from random import Random

from solomix.audio.effects import Loop
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.messages import log
from solomix.mixing.placement import Place, place
from solomix.mixing.pool import Member, Pool, Rng, Role, mixture_rng
from solomix.mixing.recipe import BACKGROUND, Recipe, Stem
from solomix.mixing.scenes.spec import Scene
from solomix.mixing.staging import Stage

PROBED_BASES = 32


class DefaultSampler:
    """A pure function from (epoch, index) to a recipe. Stored sets depend on the order of its draws."""

    def __init__(self, bank: Bank, pool: Pool, scene: Scene, stage: Stage, source_name: str) -> None:
        self.bank, self.pool, self.scene, self.stage, self.source_name = bank, pool, scene, stage, source_name
        self.num_samples = scene.num_samples
        self.window, self.spare_samples = divmod(self.num_samples, bank.block_samples)
        self.bases = pool.turns(pool.rows["base"], scene.seed)
        self.epoch_length = len(pool.rows["base"])
        self.max_stems = scene.num_sources[1] + bool(pool.rows["background"])
        self._check_pairs()

    def __call__(self, epoch: int, index: int) -> Recipe:
        """Strategies differ in their levels alone, so they can be compared in pairs."""
        scene, pool = self.scene, self.pool
        rng = mixture_rng(scene.seed, epoch, index)
        least, most = scene.num_sources
        count = least + int(rng() * (most - least + 1))
        has_absent_query = rng() < scene.absent_share
        members = self._members(self.bases.place_of(epoch, index), count, has_absent_query, rng)
        if members is None:
            raise self._no_pairs()

        query = pool.descriptions[members.pop()[1] if has_absent_query else members[0][1]]
        base = place(self.bank, members[0][0], self.window, None, rng)
        places = [base, *[place(self.bank, row, self.window, base, rng) for row, _ in members[1:count]]]
        backgrounds = [self._background(member, rng) for member in members[count:]]
        room_seed, judged = rng(), members
        if scene.strategy == "shuffled":
            judged = self._members(int(rng() * len(self.bases.rows)), count, False, rng) or members
        stems = [self._stem(members[0], base, 0.0, None)]
        for number in range(1, count):
            level = pool.level(judged[0][1], judged[number][1], scene.gamma_db, rng)
            stems.append(self._stem(members[number], places[number], *level))
        return self.stage.recipe(stems + backgrounds, self.num_samples, query, has_absent_query, room_seed)

    def _members(self, position: int, count: int, has_absent_query: bool, rng: Rng) -> list[Member] | None:
        """A base that nothing goes with gives way to the next."""
        for step in range(len(self.bases.rows)):
            base = self.bases.rows[(position + step) % len(self.bases.rows)]
            if members := self._members_for(base, count, has_absent_query, rng):
                return members
        return None

    def _members_for(self, base: int, count: int, has_absent_query: bool, rng: Rng) -> list[Member] | None:
        """The base, its candidates, then the background and the absent sound if there are any."""
        members = [self.pool.member(base, rng)]
        roles: list[Role] = ["event"] * (count - 1)
        if self.pool.rows["background"]:
            roles.append("background")
        if has_absent_query:
            roles.append("base")
        for role in roles:
            member = self.pool.draw(role, members, rng, role == "event")
            if member is None:
                return None
            members.append(member)
        return members

    def _stem(self, member: Member, spot: Place, level_db: float, distance: str | None) -> Stem:
        bank, (row, description), size = self.bank, member, self.bank.block_samples
        skipped, num_samples = spot.first - bank.first_blocks[row], spot.size * size
        if spot.onset + spot.size == self.window and skipped + spot.size < bank.num_blocks[row]:
            num_samples += self.spare_samples
        where = bank.clip_ids[row], bank.lead_samples[row] + skipped * size, num_samples, spot.onset * size
        caption, label = self.pool.descriptions[description], self.pool.labels[row]
        return Stem(*where, level_db, (), caption, distance, label, bank.fingerprints[row])

    def _background(self, member: Member, rng: Rng) -> Stem:
        spot = place(self.bank, member[0], self.window, None, rng)._replace(onset=0)
        low_db, high_db = self.scene.background_db
        stem = self._stem(member, spot, low_db + rng() * (high_db - low_db), BACKGROUND)
        is_short = stem.num_samples < self.num_samples
        return stem._replace(effects=(Loop(self.num_samples),)) if is_short else stem

    def _check_pairs(self) -> None:
        bases, rng = self.bases.rows[:PROBED_BASES], Random(0).random
        needs = self.scene.num_sources[1], self.scene.absent_share > 0
        lonely = [base for base in bases if not self._members_for(base, *needs, rng)]
        if len(lonely) == len(bases):
            raise self._no_pairs()
        if lonely:
            log.warning(
                f"About {len(lonely) / len(bases):.0%} of the clips go with too few others to be the base of "
                f"a mixture, such as {self.bank.clip_ids[lonely[0]]}. Other clips take their turns."
            )

    def _no_pairs(self) -> SolomixError:
        setting = " and share a setting" if self.scene.same_setting else ""
        return SolomixError(
            f"{self.source_name} has too few clips that differ in label and in recording{setting}. Add more "
            "kinds of sound, lower --num-sources, or relax --same-setting or --absent-share."
        )
