"""Does a queried model follow its query? Score its output against the base when asked for each stem in turn.

python benchmarks/query_following.py MODEL MIXTURES
"""

import sys

import numpy as np
import soundfile
import torch
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio as si_sdr

import solomix
from solomix.models.separator import load_separator


def main(separator, mixtures):
    gains_db = []
    for path, stems, recipe in mixtures.table.select("mixture", "stems", "recipe").rows():
        mixture, rate_hz = soundfile.read(mixtures.folder / path, dtype="float32")
        base = torch.from_numpy(soundfile.read(mixtures.folder / stems[0], dtype="float32")[0])
        captions = [stem.caption for stem in solomix.Recipe.from_json(recipe).stems[:2]]
        if all(captions):
            signals = np.vstack([mixture, *(separator(mixture, rate_hz, caption) for caption in captions)])
            scores_db = si_sdr(torch.from_numpy(signals), base.expand(3, -1)).numpy()
            gains_db.append(scores_db[1:] - scores_db[0])
    own, other = np.transpose(gains_db)
    print(f"The base gains {own.mean():.1f} dB with its own query, and {other.mean():.1f} with the other's.")
    print(f"Its own query is the better in {np.mean(own > other):.0%} of {len(own):,} mixtures.")


if __name__ == "__main__":
    main(load_separator(sys.argv[1]), solomix.MixtureSet.open(sys.argv[2]))
