"""What a lossy codec does to a sound."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from solomix.audio import levels
from solomix.audio.effects import Effect

ENCODERS = {"mp3": "libmp3lame", "opus": "libopus", "aac": "aac"}
SAMPLE_FORMATS = {"mp3": "fltp", "opus": "flt", "aac": "fltp"}
PADDING_S = 0.25  # an encoder needs a few whole frames


@dataclass(frozen=True)
class Codec(Effect):
    """Encode and decode. The sound keeps its length and its timing."""

    name: str
    kbps: float = 32.0

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        import av

        encoder: Any = av.CodecContext.create(ENCODERS[self.name], "w")
        rates_hz = sorted(encoder.codec.audio_rates)
        coded_hz = next((each for each in rates_hz if each >= rate_hz), rates_hz[-1])
        gain = np.float32(0.5 / (levels.peak(audio) or 1))
        samples = soxr.resample(np.pad(audio * gain, (0, round(PADDING_S * rate_hz))), rate_hz, coded_hz)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = coded_hz, 0
        encoder.sample_rate, encoder.layout, encoder.format = coded_hz, "mono", SAMPLE_FORMATS[self.name]
        encoder.bit_rate = round(1_000 * self.kbps)
        packets = [*encoder.encode(frame), *encoder.encode(None)]
        delay_s = -packets[0].pts / coded_hz
        decoder: Any = av.CodecContext.create(self.name, "r")
        decoder.sample_rate, decoder.layout = coded_hz, "mono"
        # Bare packets, so that the decoder skips nothing and the whole delay is cut off here.
        frames = [each for packet in packets for each in decoder.decode(av.Packet(bytes(packet)))]
        as_floats, decoded_hz = av.AudioResampler("flt").resample, frames[0].sample_rate
        decoded = np.hstack([part.to_ndarray()[0] for each in frames for part in as_floats(each)])
        return soxr.resample(decoded[round(delay_s * decoded_hz) :], decoded_hz, rate_hz)[: len(audio)] / gain
