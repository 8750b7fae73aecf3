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
        bins_hz = np.fft.rfftfreq(2 * hop, 1 / rate_hz)
        centres_hz = np.geomspace(700, 700 + rate_hz / 2, bands) - 700
        # Each bin's weights add up to 1, so a mask of ones passes everything.
        triangles = np.array([np.interp(bins_hz, centres_hz, row) for row in np.eye(bands)], np.float32)
        self.register_buffer("spread", torch.from_numpy(triangles), persistent=False)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """The spectra, and (batch, frames, bands, 2): each band's level, and its level above its own mean.

        Neither depends on the audio's gain.
        """
        # With half a window on the end, the last samples do not depend on one window's faint edge.
        spectra = self.stft(nn.functional.pad(audio, (0, self.stft.hop)))
        with torch.autocast(audio.device.type, enabled=False):
            power = (spectra.real.square() + spectra.imag.square()) @ self.spread.T
        power = power / (power.mean((1, 2), keepdim=True) + 1e-20) + FLOOR
        level = power.log()
        return spectra, torch.stack([level + 5, level - power.mean(1, keepdim=True).log() + 2], 3) / 3

    def masked(self, spectra: Tensor, masks: Tensor, num_samples: int) -> Tensor:
        gains = (masks @ self.spread).float()
        return self.stft.inverse(torch.complex(spectra.real * gains, spectra.imag * gains), num_samples)
