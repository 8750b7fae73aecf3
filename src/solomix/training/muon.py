"""The Muon optimiser.

PyTorch's own always works in bfloat16, which is about twenty times slower on processors that lack it.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ADAMW_STEP_RMS = 0.2  # steps are scaled to this, so that AdamW's learning rates carry over


class Muon(torch.optim.Optimizer):
    def __init__(
        self, matrices: Iterable[Tensor], learning_rate: float, weight_decay: float, bfloat16: bool = False
    ) -> None:
        """With `bfloat16`, each step's direction is worked out in that precision."""
        super().__init__(matrices, {"lr": learning_rate, "weight_decay": weight_decay})
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if not (state := self.state[matrix]):
                    state["velocity"] = torch.zeros_like(matrix)
                velocity = state["velocity"].lerp_(matrix.grad, 1 - MOMENTUM)
                direction = _orthogonalised(matrix.grad.lerp(velocity, MOMENTUM).flatten(1).to(self.dtype))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                size = group["lr"] * ADAMW_STEP_RMS * max(direction.shape) ** 0.5
                matrix.sub_(direction.reshape(matrix.shape), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
