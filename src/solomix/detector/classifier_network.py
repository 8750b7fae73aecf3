"""FSD50K-Solo's classifier, on a frozen encoder's features: a Bi-LSTM, then an MLP."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import rnn


class ClassifierNetwork(nn.Module):
    """With an `lstm_width` of 0, the MLP takes the mean of the features themselves."""

    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self, feature_width: int, lstm_width: int, mlp_width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(feature_width))
        self.register_buffer("feature_std", torch.ones(feature_width))
        self.lstm = nn.LSTM(feature_width, lstm_width, bidirectional=True) if lstm_width else None
        self.mlp = nn.Sequential(
            nn.Linear(2 * lstm_width or feature_width, mlp_width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(mlp_width, 1),
        )

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        """From a (steps, width) for each clip to its logit of one source. The LSTM sees no padding."""
        mean, std = self.feature_mean, self.feature_std
        steps = rnn.pack_sequence([(clip.to(mean) - mean) / std for clip in clips], enforce_sorted=False)
        padded, lengths = rnn.pad_packed_sequence(self.lstm(steps)[0] if self.lstm else steps)
        return self.mlp(padded.sum(0) / lengths.to(mean)[:, None])[:, 0].float()
