"""Draw the effects that a group of a scene asks for."""

from solomix.audio.codec import Codec
from solomix.audio.effects import BandLimit, Effect, Equaliser, Fade
from solomix.audio.shift import Shift
from solomix.mixing.pool import Rng
from solomix.mixing.recipe import USER_EFFECTS
from solomix.mixing.scenes.distributions import parsed
from solomix.mixing.scenes.spec import Sounds

EQUALISER_POINTS = 6


class EffectChain:
    def __init__(self, sounds: Sounds, rate_hz: int) -> None:
        self.sounds, self.rate_hz = sounds, rate_hz
        # The classes themselves, since a worker process that is sent this chain has registered none.
        self.users = [
            (
                USER_EFFECTS[table["effect"]],
                table.get("chance", 1),
                {key: parsed(value) for key, value in table.items() if key not in ("effect", "chance")},
            )
            for table in sounds.effects
        ]

    def draw(self, rng: Rng) -> tuple[Effect, ...]:
        """Any fade comes last."""
        sounds, effects = self.sounds, list[Effect]()
        semitones = sounds.pitch_semitones.draw(rng) if sounds.pitch_semitones else 0.0
        stretch = sounds.stretch.draw(rng) if sounds.stretch else 1.0
        if semitones or stretch != 1:
            effects.append(Shift(semitones, stretch))
        if sounds.equaliser_db:
            effects.append(Equaliser(tuple(sounds.equaliser_db.draw(rng) for _ in range(EQUALISER_POINTS))))
        if sounds.highpass_hz or sounds.lowpass_hz:
            effects.append(
                BandLimit(*(each and each.draw(rng) for each in (sounds.highpass_hz, sounds.lowpass_hz)))
            )
        for kind, chance, parameters in self.users:
            if rng() < chance:
                effects.append(kind(**{key: value.draw(rng) for key, value in parameters.items()}))
        if sounds.codec and (codec := sounds.codec[int(rng() * len(sounds.codec))]) != "none":
            effects.append(Codec(codec, sounds.codec_kbps.draw(rng)))
        if sounds.fade_s and (fade := round(sounds.fade_s.draw(rng) * self.rate_hz)):
            effects.append(Fade(fade))
        return tuple(effects)
