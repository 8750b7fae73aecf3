"""A user's own separator, for a comparison's config to name."""

import torch


class TwoFilters(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = torch.nn.Conv1d(1, 2, 9, padding=4)

    def forward(self, mixture):
        return self.filters(mixture[:, None])
