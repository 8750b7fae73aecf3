"""Train `melmask` on the power in each band, which needs no inverse STFT and no gradient through one.

Two sounds have unrelated phases, so on average their powers add. A mask's error then follows from the powers
of the stems alone, and a stem's pitch and tone can be changed by changing the bands that measure it.
"""

import math

import torch
from torch import Tensor, nn

from solomix.models.separator.melmask import MelMask
from solomix.models.separator.stft import band_levels
from solomix.separation import losses
from solomix.separation.config import SeparatorConfig
from solomix.separation.data import SeparatorData, StemBatch
from solomix.separation.task import SeparatorTask

PITCHES = 21
EQUALISER_DB, EQUALISER_WAVES = 4.0, 4
BINS_IN_A_PEAK = 1.5  # a Hann window's noise bandwidth
TINY = 1e-12


class BandTask(SeparatorTask):
    def __init__(
        self, network: MelMask, data: SeparatorData, config: SeparatorConfig, processes: int
    ) -> None:
        super().__init__(network, data, config, processes)
        self.bands = bands = network.bands
        pitches = (1 + config.speed_change) ** torch.linspace(-1, 1, PITCHES)
        filters = torch.stack([bands.triangles(pitch).T for pitch in pitches.tolist()])
        # Each row comes twice: for the square of a bin's real part, and for that of its imaginary part.
        self.filters = filters.repeat_interleave(2, 1).to(
            torch.bfloat16 if self.is_bfloat16 else torch.float32
        )
        waves = torch.arange(1, EQUALISER_WAVES + 1)[:, None]
        shapes = (waves * torch.linspace(0, math.pi, len(bands.spread))).cos() / waves.sqrt()
        self.equalisers = shapes * EQUALISER_DB * math.log(10) / 10
        self.beat_depths = 2 * (bands.spread.sum(1) / BINS_IN_A_PEAK).clamp(min=1).rsqrt()

    def batch(self, index: int) -> StemBatch:  # type: ignore[override]
        size = self.config.batch_size
        return self.data.stem_batch(range(index * size, (index + 1) * size))

    def loss(self, model: nn.Module, batch: StemBatch) -> Tensor:  # type: ignore[override]
        powers = self._powers(batch.stems)
        total, base = powers.sum(1), powers[:, 0]
        # In a real mixture the sounds reinforce or cancel each other, and most of all in a narrow band.
        beats = (torch.rand_like(base) * math.pi).cos() * self.beat_depths.to(base.device)
        measured = (total + beats * (base * (total - base).clamp(min=0)).sqrt()).clamp(min=0)
        masks = model(band_levels(measured), batch.queries)
        targets = powers[:, : masks.shape[1]] * batch.is_present[:, :, None, None]
        each = losses.mask_loss(masks, targets, total[:, None])
        return (each * batch.weights).sum() / batch.weights.sum()

    def _powers(self, stems: Tensor) -> Tensor:
        """(batch, stems, frames, bands), each stem at a random pitch and tone, with its energy kept."""
        stft, audio = self.bands.stft, stems.flatten(0, 1)
        if audio.shape[1] < stft.size:
            audio = nn.functional.pad(audio, (0, stft.size - audio.shape[1]))
        spectra = torch.fft.rfft(audio.unfold(1, stft.size, stft.hop) * stft.window)
        self.filters = self.filters.to(stems.device)
        squares = torch.view_as_real(spectra).flatten(2).to(self.filters.dtype).square_()
        powers = (squares @ self.filters[torch.randint(PITCHES, (len(audio),))]).float()
        tones = (torch.randn(len(audio), EQUALISER_WAVES, 1) * self.equalisers).sum(1).exp().to(stems.device)
        energies = powers.sum(1)
        tones *= energies.sum(1, keepdim=True) / ((energies * tones).sum(1, keepdim=True) + TINY)
        return (powers * tones[:, None]).unflatten(0, stems.shape[:2])
