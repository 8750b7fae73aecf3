"""Text-queried separators: AudioSep's ResUNet30, and a small one that learns on a CPU."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.models.separator.film_unet import Film, FilmUNet
from solomix.models.separator.stft import MelBands, Stft

PATCH = 2  # the small network takes this many frames by this many bands as one position
QUERY_GAIN = 4.0  # scales the unit-length query: more lets dropout's noise dominate, and less learns slowly


class ResUNet30(nn.Module):
    """A window of 1,024 samples at 16 kHz is the DCASE 2024 model, and 2,048 at 32 kHz the released one."""

    def __init__(
        self,
        rate_hz: int = 16_000,
        query_width: int = 512,
        widths: Sequence[int] = (32, 64, 128, 256, 384, 384, 384),
    ) -> None:
        super().__init__()
        self.rate_hz, window_samples = rate_hz, 1024 if rate_hz <= 16_000 else 2048
        self.stft = Stft(window_samples, min(rate_hz // 100, window_samples // 2))
        self.bin_norm = nn.BatchNorm1d(window_samples // 2 + 1, momentum=0.01)
        self.first, self.last = nn.Conv2d(1, widths[0], 1), nn.Conv2d(widths[0], 3, 1)
        film = partial(Film, query_width=query_width, scales=False, momentum=0.01)
        self.unet = FilmUNet(widths, [(2, 2)] * (len(widths) - 2) + [(1, 2)], film)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, mixture: Tensor, query: Tensor) -> Tensor:
        spectra = self.stft(mixture)
        frames = spectra.shape[1]
        maps = self.bin_norm(spectra.abs().clamp(min=1e-5).mT).mT[:, None, :, :-1]
        maps = functional.pad(maps, (0, 0, 0, -frames % self.unet.frames_multiple))
        maps = self.last(self.unet(self.first(maps), query)).float()
        # The network never saw the top bin. Its padded mask is zero, as in AudioSep.
        gain, real, imaginary = functional.pad(maps[:, :, :frames], (0, 1)).unbind(1)
        direction = torch.complex(real.tanh(), imaginary.tanh())
        mask = direction * (gain.sigmoid() / direction.abs().clamp(min=1e-10))
        return self.stft.inverse(spectra * mask, mixture.shape[1])


class SmallResUNet(nn.Module):
    """The same blocks on mel bands. The query also scales each layer, and sets a prior for each band."""

    def __init__(
        self,
        rate_hz: int = 16_000,
        query_width: int = 384,
        widths: Sequence[int] = (16, 32, 48, 64),
        bands: int = 64,
        window_s: float = 0.032,
        film_width: int = 32,
        query_dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.bands = MelBands(rate_hz, bands, window_s)
        self.query = nn.Sequential(nn.Dropout(query_dropout), nn.Linear(query_width, film_width), nn.Tanh())
        film = partial(Film, query_width=film_width, scales=True, momentum=0.05)
        self.unet = FilmUNet(widths, [(2, 2)] * (len(widths) - 1), film, adds_skips=True)
        if bands % (multiple := PATCH * self.unet.bins_multiple):
            raise ValueError(f"bands must be a multiple of {multiple}")
        self.first = nn.Conv2d(2, widths[0], PATCH, PATCH)
        self.last = nn.ConvTranspose2d(widths[0], 1, PATCH, PATCH)
        # Convolutions cannot tell which band they are in, nor which bands this sound usually fills.
        self.position = nn.Linear(film_width, bands // PATCH * widths[0])
        self.prior = nn.Linear(film_width, bands)
        nn.init.zeros_(self.last.weight)

    def forward(self, mixture: Tensor, query: Tensor) -> Tensor:
        spectra, levels = self.bands(mixture)
        frames = levels.shape[1]
        query = self.query(query * QUERY_GAIN)
        multiple = PATCH * self.unet.frames_multiple
        spare_frames = -frames % multiple
        if self.training and len(mixture) == 1 and frames <= multiple:
            spare_frames += multiple  # or the centre's batch norm might see a single value
        levels = functional.pad(levels, (0, 0, 0, 0, 0, spare_frames))
        maps = self.first(levels.permute(0, 3, 1, 2))
        maps = maps + self.position(query).unflatten(1, (1, maps.shape[3], -1)).permute(0, 3, 1, 2)
        logits = self.last(self.unet(maps, query))[:, 0, :frames] + self.prior(query)[:, None]
        return self.bands.masked(spectra, logits.sigmoid(), mixture.shape[1])

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [weight for weight in self.unet.parameters() if weight.ndim == 4]
