"""How a mixture and a set show themselves in a notebook."""

from typing import TYPE_CHECKING, Any

import numpy as np

from solomix.mixing.mixture import Mixture
from solomix.pages.players import Player, busiest_stretch, listening_gain
from solomix.pages.shell import render_page

if TYPE_CHECKING:
    from solomix.mixing.sets import MixtureSet

SHOWN_MIXTURES = 2
SHOWN_STEMS = 8


def mixture_html(made: Mixture) -> str:
    return render_page("mixing/notebook.html", title=None, mixtures=[_shown(made, SHOWN_STEMS)])


def set_html(mixtures: "MixtureSet") -> str:
    shown = [_shown(mixtures[index], 0) for index in range(min(SHOWN_MIXTURES, len(mixtures)))]
    return render_page("mixing/notebook.html", title=repr(mixtures), mixtures=shown)


def for_speakers(audio: np.ndarray, layout_name: str) -> np.ndarray:
    """Mono as it is, and anything else as (samples, 2)."""
    if audio.ndim == 1:
        return audio
    if layout_name == "foa":  # two cardioids that point left and right
        return np.stack([audio[0] + audio[1], audio[0] - audio[1]], axis=1) / 2
    return audio[:2].T


def _shown(made: Mixture, players: int) -> dict[str, Any]:
    """The mixture's player, and for each stem its events and, for the first `players`, a player."""
    rate_hz, events = made.recipe.rate_hz, made.events
    mixture, *stems = (for_speakers(audio, made.recipe.layout.name) for audio in (made.mixture, *made.stems))
    part = busiest_stretch(stems, rate_hz)
    gain, from_s = listening_gain(mixture, rate_hz, stems), part.start / rate_hz
    return {
        "player": Player.of(mixture[part], rate_hz, "the mixture", gain, from_s),
        "stems": [
            {
                "stem": stem,
                "events": [event for event in events if event.stem == number],
                "player": number < players and Player.of(audio[part], rate_hz, f"stem {number}", gain),
            }
            for number, (stem, audio) in enumerate(zip(made.recipe.stems, stems, strict=True))
        ],
    }
