"""Separate audio of several channels with a mono separator, and keep each sound where it was."""

from collections.abc import Callable

import numpy as np
import torch

from solomix.models.separator.stft import Stft

HOP_S = 0.016
FIRST_CHANNEL_BIAS = 0.3
TINY = 1e-30


def across_channels(
    separate: Callable[[np.ndarray], np.ndarray], rate_hz: int, audio: np.ndarray
) -> np.ndarray:
    """(samples, channels) in, (outputs, samples, channels) out.

    `separate` runs once, on a mono version. What it does to each time-frequency bin is then done to that bin
    in every channel, so the differences in level and phase between the channels stay.
    """
    if (audio == audio[:, :1]).all():
        return separate(audio[:, 0])[:, :, None].repeat(audio.shape[1], 2)
    hop = round(HOP_S * rate_hz)
    stft = Stft(2 * hop, hop)

    def spectra_of(rows: np.ndarray) -> torch.Tensor:
        # With a hop on the end, the last samples do not depend on one window's faint edge.
        return stft(torch.from_numpy(np.pad(rows, ((0, 0), (0, hop)))).float())

    channels = spectra_of(audio.T)
    # A plain mean would cancel a sound that is out of phase, so the level is the channels' RMS, and only
    # the phase is the mean's. The bias gives that phase a value where two channels are exactly opposed.
    phase = (channels.mean(0) + FIRST_CHANNEL_BIAS * channels[0]).angle()
    wanted = torch.polar(channels.abs().square().mean(0).sqrt() + TINY, phase)[None]
    mono = stft.inverse(wanted, len(audio)).numpy()
    given, outputs = spectra_of(mono), spectra_of(separate(mono[0]))
    # No waveform has exactly the wanted spectra. The outputs share the difference by their sizes.
    sizes = outputs.abs()
    shares = sizes / (torch.maximum(sizes.sum(0), given.abs()) + TINY)
    outputs += shares * (wanted - given)
    ratios = channels * wanted.sgn().conj() / wanted.abs()
    return np.stack([stft.inverse(output * ratios, len(audio)).numpy().T for output in outputs])
