"""Which output is played, when a system takes no query and gives several. Both systems get the same rule."""

from functools import cached_property

import numpy as np

from solomix.audio import levels
from solomix.audio.decode import stream_array
from solomix.errors import SolomixError
from solomix.evaluation.metrics import energy, si_sdr
from solomix.models.pretrained.text_encoders import CLAP_ID, ClapEncoder

LOUDEST, CLAP = "loudest", "clap"
# An unused output is faint but not silent, and may sound like anything once it is turned up.
UNUSED_BELOW_DB = -40


class Picker:
    """The output most like the item's reference. Without one, `rule` decides: clap, clap:MODEL or loudest."""

    def __init__(self, rule: str) -> None:
        kind, _, model = rule.partition(":")
        if rule != LOUDEST and kind != CLAP:
            raise SolomixError(f"--pick takes clap, clap:HUB_ID_OR_FOLDER or loudest, not {rule!r}.")
        self.rule, self.model = rule, model or CLAP_ID

    def pick(self, outputs: np.ndarray, rate_hz: int, target: str, reference: np.ndarray | None) -> int:
        """The index of one of `outputs`, which is (outputs, samples)."""
        energies = energy(outputs)
        used = np.flatnonzero(energies > energies.max() * 10 ** (UNUSED_BELOW_DB / 10))
        if len(used) < 2 or (reference is None and self.rule == LOUDEST):
            return int(energies.argmax())
        if reference is not None:
            return int(used[si_sdr(outputs[used], reference).argmax()])
        return int(used[np.argmax(self._likeness(outputs[used], rate_hz, target))])

    def _likeness(self, outputs: np.ndarray, rate_hz: int, target: str) -> np.ndarray:
        try:
            from solomix.models.pretrained.clap import load_clap_audio

            audio_encoder = load_clap_audio(self.model)
            wanted = self._text_encoder.encode([target])[0]
        except SolomixError as error:
            raise SolomixError(
                "A system gives several outputs, and CLAP is needed to find the one that fits the target. "
                f"{error}\nOr give the items a reference column, or use --pick loudest."
            ) from error
        streams = (stream_array(each / levels.peak(each), rate_hz, audio_encoder.rate_hz) for each in outputs)
        return np.array(list(map(audio_encoder.encode, streams))) @ wanted

    @cached_property
    def _text_encoder(self) -> ClapEncoder:
        return ClapEncoder(self.model)
