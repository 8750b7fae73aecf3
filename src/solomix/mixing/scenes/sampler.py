"""Draw a recipe from a scene's groups."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from solomix.audio.effects import Fade, Loop
from solomix.corpus.bank import Bank
from solomix.errors import SolomixError
from solomix.messages import counted
from solomix.mixing.pool import Member, Pool, Rng, Role, mixture_rng
from solomix.mixing.recipe import BACKGROUND, Recipe, Stem
from solomix.mixing.scenes.distributions import Distribution, parsed
from solomix.mixing.scenes.effects import EffectChain
from solomix.mixing.scenes.spec import SHORTEST_EVENT_S, Group, Scene, Sounds
from solomix.mixing.scenes.timing import Timeline, with_excerpt
from solomix.mixing.staging import Stage, Unmet

ATTEMPTS = 200
# Where `max_overlap` leaves no room, each attempt shortens the longest events, and late ones pack them.
SHORTENING, SHORTEST_CUT_S, PACKED_FROM_ATTEMPT = 0.85, 0.25, 30
PROBES = 8


class Cue(NamedTuple):
    """A group or the background, with what drawing from it needs. `key` is also its role in the pool."""

    key: str
    sounds: Sounds
    effects: EffectChain
    classes: list[Role]  # a role for each class, if classes are drawn evenly


class SceneSampler:
    """A pure function from (epoch, index) to a recipe."""

    def __init__(self, bank: Bank, pool: Pool, scene: Scene, stage: Stage) -> None:
        self.bank, self.pool, self.scene, self.stage = bank, pool, scene, stage
        cues = {key: self._cue(key, sounds) for key, sounds in scene.named_groups().items() if pool.rows[key]}
        self.backgrounds = [cues.pop(BACKGROUND)] if BACKGROUND in cues else []
        self.groups = list(zip(cues.values(), scene.events, strict=True))
        self.background_db = (scene.background and scene.background.level_db) or parsed(scene.background_db)
        self.first = (*cues.values(), *self.backgrounds)[0]
        rows, askable = pool.rows[self.first.key], set(pool.rows["base"])
        self.bases = pool.turns([row for row in rows if row in askable] or rows, scene.seed)
        self.epoch_length = len(set(self.bases.rows))
        self.max_stems = scene.most_events + len(self.backgrounds)
        # The fullest mixtures are the hardest, so a scene that cannot be met fails here and not in training.
        fullest = [cue for cue, group in self.groups for _ in range(int(group.count.high))]
        for index in range(PROBES):
            self._met(fullest, scene.absent_share > 0, index, Random(index).random)

    def __call__(self, epoch: int, index: int) -> Recipe:
        rng = mixture_rng(self.scene.seed, epoch, index)
        # Counts are drawn once, or the attempts below would favour mixtures with few events.
        events = [cue for cue, group in self.groups for _ in range(group.count.draw_whole(rng))]
        return self._met(events, rng() < self.scene.absent_share, self.bases.place_of(epoch, index), rng)

    def _cue(self, key: str, sounds: Sounds) -> Cue:
        classes: dict[Role, list[int]] = defaultdict(list)
        for row in self.pool.rows[key] if sounds.balance == "class" else ():
            classes[key, self.pool.labels[row]].append(row)
        self.pool.rows.update(classes)
        return Cue(key, sounds, EffectChain(sounds, self.scene.rate_hz), list(classes))

    def _met(self, events: list[Cue], has_absent_query: bool, turn: int, rng: Rng) -> Recipe:
        for attempt in range(ATTEMPTS):
            # A base that nothing goes with gives way to the next.
            base = self.bases.rows[(turn + attempt // (PACKED_FROM_ATTEMPT + 5)) % len(self.bases.rows)]
            try:
                return self._recipe(events, has_absent_query, base, attempt, rng)
            except Unmet as unmet:
                cause = str(unmet)
        raise SolomixError(
            f"The scene {self.scene.name + ' ' if self.scene.name else ''}cannot be met. {cause}"
        )

    def _recipe(self, events: list[Cue], has_absent_query: bool, base: int, attempt: int, rng: Rng) -> Recipe:
        cues, members = events + self.backgrounds, list[Member]()
        for cue in cues:
            has_turn = not members and cue is self.first and not cue.classes
            members.append(self.pool.member(base, rng) if has_turn else self._member(cue, members, rng))
        asked = self.pool.draw("base", members, rng) if has_absent_query else members[0]
        if asked is None:
            raise Unmet("absent_share needs a label that is not in the mixture. Add classes, or set it to 0.")
        stems = [self._stem(cue, member, rng) for cue, member in zip(cues, members, strict=True)]
        groups: list[Group] = [cue.sounds for cue in events]  # type: ignore[misc]
        timeline = self._timeline(events, groups, stems, attempt, rng)
        stems = timeline.stems + [
            self._background(stem, timeline.num_samples, rng) for stem in stems[len(events) :]
        ]
        room_seed = rng()
        for number, (level_db, distance) in enumerate(self._levels(groups, members, rng)):
            stems[number] = stems[number]._replace(level_db=level_db, distance=distance)
        query = self.pool.descriptions[asked[1]]
        return self.stage.recipe(stems, timeline.num_samples, query, has_absent_query, room_seed, groups)

    def _member(self, cue: Cue, others: list[Member], rng: Rng) -> Member:
        is_judged = bool(others) and isinstance(cue.sounds, Group) and cue.sounds.level_db == "judge"
        for may_repeat in (False, True)[: 1 + self.scene.allow_same_recording]:
            roles = list(cue.classes) or [cue.key]
            while roles:
                if member := self.pool.draw(
                    roles.pop(int(rng() * len(roles))), others, rng, is_judged, may_repeat
                ):
                    return member
        scene = self.scene
        rules = {
            "recording": not scene.allow_same_recording and "set allow_same_recording",
            "label": not scene.allow_same_label and "set allow_same_label",
            "speaker": scene.different_speakers and "drop different_speakers",
        }
        rules = {name: way_out for name, way_out in rules.items() if way_out}
        raise Unmet(
            f"{cue.key} has {counted(len(self.pool.rows[cue.key]), 'clip')}, and none differs from the "
            f"mixture's {counted(len(others), 'other sound')} in {' and '.join(rules) or 'the ways asked'}"
            f"{' and shares their setting' * scene.same_setting}. Add clips, lower a count, or "
            f"{' or '.join(map(str, rules.values())) or 'drop same_setting'}."
        )

    def _stem(self, cue: Cue, member: Member, rng: Rng) -> Stem:
        """The whole clip, with its effects."""
        bank, pool, (row, description) = self.bank, self.pool, member
        where = bank.clip_ids[row], bank.lead_samples[row], bank.num_blocks[row] * bank.block_samples, 0
        names = pool.descriptions[description], None, pool.labels[row], bank.fingerprints[row]
        return Stem(*where, 0.0, cue.effects.draw(rng), *names)

    def _timeline(
        self, cues: list[Cue], groups: list[Group], stems: list[Stem], attempt: int, rng: Rng
    ) -> Timeline:
        scene, rate_hz = self.scene, self.scene.rate_hz
        longest_s = (
            max(SHORTEST_CUT_S, scene.seconds * SHORTENING**attempt) if scene.max_overlap else scene.seconds
        )
        wanted = []  # of each clip, and what that comes to after the effects
        for stem, group in zip(stems, groups, strict=False):
            count, duration = stem.num_samples, group.duration_s
            if duration:
                count = min(count, round(duration.draw(rng) * rate_hz))
            if attempt:
                count = min(count, round(max(longest_s, duration.low if duration else 0) * rate_hz))
            wanted.append((count, stem._replace(num_samples=count).sounding_samples))
        window = scene.num_samples
        if scene.ends_with and wanted:
            onsets = [each.onset_s.low if isinstance(each.onset_s, Distribution) else 0 for each in groups]
            ends = [
                round(onset * rate_hz) + length for onset, (_, length) in zip(onsets, wanted, strict=True)
            ]
            end = min(ends) if scene.ends_with == "shortest" else max(ends)
            window = min(window, max(end, round((max(onsets) + SHORTEST_EVENT_S) * rate_hz)))
        timeline = Timeline(self.bank, window, scene.max_overlap, attempt >= PACKED_FROM_ATTEMPT)
        for cue, group, stem, (count, length) in zip(cues, groups, stems, wanted, strict=False):
            stem = with_excerpt(stem, min(count, count * window // length), group, self.bank, rng)
            if not timeline.add(stem, group, rng):
                raise Unmet(
                    f"max_overlap = {scene.max_overlap} leaves no time for {cue.key} among {len(cues)} "
                    f"events in {scene.seconds:g} s. Raise it or seconds, or change count, duration_s "
                    "or onset_s."
                )
        return timeline

    def _background(self, stem: Stem, window: int, rng: Rng) -> Stem:
        wanted = -(-window * stem.num_samples // stem.sounding_samples)
        stem = with_excerpt(stem, wanted, self.backgrounds[0].sounds, self.bank, rng)
        if stem.sounding_samples < window:
            steady = sum(not isinstance(effect, Fade) for effect in stem.effects)
            stem = stem._replace(effects=(*stem.effects[:steady], Loop(window), *stem.effects[steady:]))
        return stem._replace(level_db=self.background_db.draw(rng), distance=BACKGROUND)

    def _levels(
        self, groups: list[Group], members: Sequence[Member], rng: Rng
    ) -> list[tuple[float, str | None]]:
        levels: list[tuple[float, str | None]] = []
        for group, member in zip(groups, members, strict=False):
            if isinstance(group.level_db, Distribution):
                levels.append((group.level_db.draw(rng), None))
            elif not levels:
                levels.append((0.0, None))
            else:
                base, other = members[0], member
                if self.scene.strategy == "shuffled":
                    stranger = self.pool.member(self.bases.rows[int(rng() * len(self.bases.rows))], rng)
                    if partner := self.pool.draw("event", [stranger], rng, True):
                        base, other = stranger, partner
                level_db, answer = self.pool.level(base[1], other[1], self.scene.gamma_db, rng)
                levels.append((levels[0][0] + level_db, answer))
        return levels
