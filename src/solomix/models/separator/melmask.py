"""A small text-queried separator that is all matrix products, which a CPU does far faster than convolutions.

It reads the levels of mel bands and gives each a gain. Its first blocks do not see the query, so in training
one pass through them serves a query for every sound of a mixture.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.models.separator.stft import MelBands

FRAMES_PER_STEP = 2
PATCH_BANDS, PATCH_STRIDE, PATCH_WIDTH = 8, 4, 16
QUERY_GAIN = 6.0  # scales the unit-length query: more lets dropout's noise dominate, and less learns slowly


class Block(nn.Module):
    """Each step reads itself, the steps `dilation` before and after it, and the mean of all steps."""

    def __init__(self, width: int, hidden: int, dilation: int, film_width: int | None = None) -> None:
        super().__init__()
        self.dilation = dilation
        self.nearby, self.overall = nn.Linear(3 * width, hidden), nn.Linear(width, hidden, bias=False)
        self.narrow = nn.Linear(hidden, width)
        if film_width:
            self.film = nn.Linear(film_width, 2 * width)
            nn.init.zeros_(self.film.weight)

    def forward(self, steps: Tensor, code: Tensor | None = None) -> Tensor:
        normed, reach = functional.layer_norm(steps, steps.shape[2:]), self.dilation
        if code is not None:
            scale, shift = self.film(code)[:, None].chunk(2, 2)
            normed = torch.addcmul(shift, normed, scale + 1)
        padded = functional.pad(normed, (0, 0, reach, reach))
        hidden = self.nearby(torch.cat([padded[:, : -2 * reach], normed, padded[:, 2 * reach :]], 2))
        return steps + self.narrow((hidden + self.overall(normed.mean(1, keepdim=True))).relu_())


class MelMask(nn.Module):
    def __init__(
        self,
        rate_hz: int = 16_000,
        query_width: int = 384,
        bands: int = 64,
        window_s: float = 0.04,
        width: int = 128,
        hidden: int = 128,
        dilations: int = 2,
        query_blocks: int = 1,
        film_width: int = 64,
        query_dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if bands < PATCH_BANDS:
            raise ValueError(f"bands must be at least {PATCH_BANDS}")
        self.bands = MelBands(rate_hz, bands, window_s)
        rows, patches = 2 * FRAMES_PER_STEP, (bands - PATCH_BANDS) // PATCH_STRIDE + 1
        # One filter for every patch of bands, so that what it learns at one pitch holds at the others.
        self.patch = nn.Linear(rows * PATCH_BANDS, PATCH_WIDTH)
        self.first = nn.Linear(rows * bands + patches * PATCH_WIDTH, width)
        self.shared = nn.ModuleList(Block(width, hidden, 2**number) for number in range(dilations))
        self.queried = nn.ModuleList(
            Block(width, hidden, (4, 1, 2)[number % 3], film_width) for number in range(query_blocks)
        )
        self.query = nn.Sequential(nn.Dropout(query_dropout), nn.Linear(query_width, film_width), nn.Tanh())
        self.offset, self.prior = nn.Linear(film_width, width), nn.Linear(film_width, bands)
        self.last = nn.Linear(width, rows * bands)
        nn.init.zeros_(self.last.weight)

    def forward(self, mixture: Tensor, query: Tensor) -> Tensor:
        """Given levels in place of samples, it returns `masks`. On several GPUs, only `forward` can train."""
        if mixture.ndim == 4:
            return self.masks(mixture, query)
        spectra, levels = self.bands(mixture)
        return self.bands.masked(spectra, self.masks(levels, query[:, None])[:, 0], mixture.shape[1])

    def masks(self, levels: Tensor, queries: Tensor) -> Tensor:
        """From what `MelBands` gives and (batch, queries, width), to (batch, queries, frames, bands)."""
        batch, frames, bands, _ = levels.shape
        levels = functional.pad(levels.mT, (0, 0, 0, 0, 0, -frames % FRAMES_PER_STEP))
        code = self.query(queries * QUERY_GAIN)
        levels = levels.to(code.dtype)
        rows = levels.reshape(batch, -1, 2 * FRAMES_PER_STEP, bands)
        patches = rows.unfold(3, PATCH_BANDS, PATCH_STRIDE).transpose(2, 3).flatten(3)
        steps = self.first(torch.cat([rows.flatten(2), self.patch(patches).relu_().flatten(2)], 2))
        for block in self.shared:
            steps = block(steps)
        steps = (steps[:, None] + self.offset(code)[:, :, None]).flatten(0, 1)
        for block in self.queried:
            steps = block(steps, code.flatten(0, 1))
        outputs = self.last(functional.layer_norm(steps, steps.shape[2:]))
        base, slope = outputs.view(batch, queries.shape[1], -1, 2, bands).unbind(3)
        # The slope lets a mask follow each band's own peaks, which are too fine to pass through `width`.
        logits = torch.addcmul(base, slope, levels[:, None, :, 1]) + self.prior(code)[:, :, None]
        return logits[:, :, :frames].float().sigmoid()

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = self.first, self.shared, self.queried
        named = [each for layer in layers for each in layer.named_parameters()]
        return [weight for name, weight in named if weight.ndim == 2 and "film" not in name]
