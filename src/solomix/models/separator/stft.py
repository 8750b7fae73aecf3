"""Spectra for separation networks, laid out as (..., frames, bins)."""

import numpy as np
import torch
from torch import Tensor, nn

FLOOR = 1e-5  # 50 dB under a mixture's mean power


class Stft(nn.Module):
    window: Tensor

    def __init__(self, window_samples: int, hop_samples: int) -> None:
        super().__init__()
        if not 0 < hop_samples <= window_samples // 2:
            raise ValueError("the hop must be at most half of the window")
        self.size, self.hop = window_samples, hop_samples
        self.register_buffer("window", torch.hann_window(window_samples), persistent=False)

    def forward(self, audio: Tensor) -> Tensor:
        # torch.stft mirrors half a window at each end, which takes more samples than that.
        if (missing := self.size // 2 + 1 - audio.shape[-1]) > 0:
            audio = nn.functional.pad(audio, (0, missing))
        return torch.stft(audio, self.size, self.hop, window=self.window, return_complex=True).mT

    def inverse(self, spectra: Tensor, num_samples: int) -> Tensor:
        audio = torch.istft(
            spectra.flatten(0, -3).mT, self.size, self.hop, window=self.window, length=num_samples
        )
        return audio.unflatten(0, spectra.shape[:-2])


class MelBands(nn.Module):
    """Lets a small network read and mask a few bands rather than every bin."""

    spread: Tensor

    def __init__(self, rate_hz: int, bands: int, window_s: float) -> None:
        super().__init__()
        hop = round(window_s * rate_hz / 2)
        self.stft = Stft(2 * hop, hop)
        self.bins_hz = np.fft.rfftfreq(2 * hop, 1 / rate_hz)
        self.centres_hz = np.geomspace(700, 700 + rate_hz / 2, bands) - 700
        self.register_buffer("spread", self.triangles(), persistent=False)

    def triangles(self, pitch: float = 1.0) -> Tensor:
        """(bands, bins), for a sound whose frequencies are multiplied by `pitch`.

        Each bin's weights add up to 1, so a mask of ones passes everything.
        """
        peaks = np.eye(len(self.centres_hz))
        rows = [np.interp(self.bins_hz * pitch, self.centres_hz, peak) for peak in peaks]
        return torch.from_numpy(np.array(rows, np.float32))

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """The spectra, and their `band_levels`."""
        # With half a window on the end, the last samples do not depend on one window's faint edge.
        spectra = self.stft(nn.functional.pad(audio, (0, self.stft.hop)))
        with torch.autocast(audio.device.type, enabled=False):
            power = (spectra.real.square() + spectra.imag.square()) @ self.spread.T
        return spectra, band_levels(power)

    def masked(self, spectra: Tensor, masks: Tensor, num_samples: int) -> Tensor:
        gains = (masks @ self.spread).float()
        return self.stft.inverse(torch.complex(spectra.real * gains, spectra.imag * gains), num_samples)


def band_levels(power: Tensor) -> Tensor:
    """(batch, frames, bands, 2): each band's level, and its level above its own mean.

    Neither depends on the audio's gain.
    """
    power = power / (power.mean((1, 2), keepdim=True) + 1e-20) + FLOOR
    level = power.log()
    return torch.stack([level + 5, level - power.mean(1, keepdim=True).log() + 2], 3) / 3
