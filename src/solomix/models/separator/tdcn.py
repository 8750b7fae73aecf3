"""TDCN++, which separates without a query: the published network, and a small one on mel bands."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.models.separator.stft import MelBands

BASIS_HOP_S = 0.00125


class Activation(nn.Module):
    """PReLU, then each channel normalised over time, with one gain and one offset for all."""

    def __init__(self) -> None:
        super().__init__()
        self.prelu = nn.PReLU(init=0.1)
        self.gain, self.offset = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(1))

    def forward(self, frames: Tensor) -> Tensor:
        # As a batch norm, which is quick: time is its batch, and each channel of each clip its own channel.
        columns = self.prelu(frames).flatten(1)
        gain, offset = self.gain.repeat(columns.shape[1]), self.offset.repeat(columns.shape[1])
        return functional.batch_norm(columns, None, None, gain, offset, training=True).view_as(frames)


class Block(nn.Module):
    """(frames, batch, width) in and out."""

    def __init__(self, width: int, hidden: int, dilation: int, scale: float) -> None:
        super().__init__()
        self.widen, self.narrow = nn.Linear(width, hidden, bias=False), nn.Linear(hidden, width, bias=False)
        self.scales = nn.Parameter(torch.tensor([1.0, scale]))
        self.before, self.after = Activation(), Activation()
        self.depthwise = nn.Conv2d(
            hidden, hidden, (3, 1), padding=(dilation, 0), dilation=(dilation, 1), groups=hidden, bias=False
        )

    def forward(self, frames: Tensor) -> Tensor:
        hidden = self.before(functional.linear(frames, self.widen.weight * self.scales[0]))
        # The same memory, seen as one channels-last image with a column for each clip.
        hidden = self.depthwise(hidden[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(0)
        return frames + functional.linear(self.after(hidden), self.narrow.weight * self.scales[1])


class Masker(nn.Module):
    """(batch, frames, features) to (batch, outputs, frames, bins) masks, and weights for consistency."""

    def __init__(
        self, features: int, bins: int, outputs: int, width: int, hidden: int, repeats: int, dilations: int
    ) -> None:
        super().__init__()
        self.first = nn.Linear(features, width)
        self.repeats = nn.ModuleList(
            nn.Sequential(
                *(Block(width, hidden, 2**i, 0.9 ** (repeat * dilations + i)) for i in range(dilations))
            )
            for repeat in range(repeats)
        )
        # Each repeat's input also reaches every later repeat.
        self.skips = nn.ModuleList(
            nn.ModuleList(nn.Linear(width, width) for _ in range(repeat)) for repeat in range(repeats)
        )
        self.masks, self.weights = nn.Linear(width, outputs * bins), nn.Linear(width, outputs)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        frames = self.first(features.transpose(0, 1))
        inputs: list[Tensor] = []
        for repeat, skips in zip(self.repeats, self.skips, strict=True):
            for skip, earlier in zip(skips.children(), inputs, strict=True):
                frames = frames + skip(earlier)
            inputs.append(frames)
            frames = repeat(frames)
        weights = self.weights(frames.mean(0)).float().softmax(1)
        return self.masks(frames).sigmoid().unflatten(2, (weights.shape[1], -1)).permute(1, 2, 0, 3), weights


def consistent(outputs: Tensor, mixture: Tensor, weights: Tensor) -> Tensor:
    """Share out what the outputs miss, so that they add up to the mixture."""
    outputs = outputs.float()
    return outputs + weights[:, :, None] * (mixture - outputs.sum(1))[:, None]


class Tdcn(nn.Module):
    """Masks a learned basis of 2.5 ms."""

    def __init__(
        self,
        rate_hz: int = 16_000,
        outputs: int = 8,
        filters: int = 256,
        width: int = 256,
        hidden: int = 512,
        repeats: int = 4,
        dilations: int = 8,
    ) -> None:
        super().__init__()
        self.hop = round(BASIS_HOP_S * rate_hz)
        self.encoder = nn.Conv1d(1, filters, 2 * self.hop, self.hop, bias=False)
        self.decoder = nn.ConvTranspose1d(filters, 1, 2 * self.hop, self.hop, bias=False)
        self.masker = Masker(filters, filters, outputs, width, hidden, repeats, dilations)

    def forward(self, mixture: Tensor) -> Tensor:
        batch, num_samples = mixture.shape
        padded = functional.pad(mixture, (self.hop, self.hop + -num_samples % self.hop))
        basis = self.encoder(padded[:, None]).relu().mT
        masks, weights = self.masker(basis)
        outputs = self.decoder((masks * basis[:, None]).flatten(0, 1).mT)[:, 0, self.hop :][:, :num_samples]
        return consistent(outputs.unflatten(0, (batch, -1)), mixture, weights)


class SmallTdcn(nn.Module):
    """Masks mel bands of an STFT, which has a thirteenth as many frames and need not be learned."""

    def __init__(
        self,
        rate_hz: int = 16_000,
        outputs: int = 4,
        bands: int = 64,
        window_s: float = 0.032,
        width: int = 96,
        hidden: int = 128,
        repeats: int = 2,
        dilations: int = 4,
    ) -> None:
        super().__init__()
        self.bands = MelBands(rate_hz, bands, window_s)
        self.masker = Masker(2 * bands, bands, outputs, width, hidden, repeats, dilations)

    def forward(self, mixture: Tensor) -> Tensor:
        spectra, levels = self.bands(mixture)
        masks, weights = self.masker(levels.flatten(2))
        return consistent(self.bands.masked(spectra[:, None], masks, mixture.shape[1]), mixture, weights)

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = self.masker.first, self.masker.repeats, self.masker.skips
        return [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]
