"""Muon (Jordan et al. 2024): momentum whose steps are orthogonalized.

It needs far fewer epochs than Adam. torch's own version takes only matrices, and works in
bfloat16, which many processors lack.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from smallsight.networks.precision import autocast

MOMENTUM = 0.85
POLYNOMIAL = (3.4445, -4.775, 2.0315)  # pushes singular values towards 1, as fast as it can


def orthogonalize(matrix: Tensor, iterations: int = 3) -> Tensor:
    """Roughly U V', where the matrix is U S V' (a Newton-Schulz iteration)."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize(matrix.T, iterations).T
    linear, cubic, quintic = POLYNOMIAL
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        mix = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, mix, matrix, beta=linear)
    return matrix


class Muon(torch.optim.Optimizer):
    """For convolutions that are followed by a normalization. It holds their length fixed."""

    def __init__(self, filters: Iterable[Tensor], lr: float) -> None:
        super().__init__(filters, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            with torch.no_grad(), autocast(group["params"][0].device):
                for weights in group["params"]:
                    self._move(weights, group["lr"])

    def _move(self, weights: Any, rate: float) -> None:
        state = self.state[weights]
        if not state:
            state["momentum"] = torch.zeros_like(weights)
        direction = weights.grad.lerp(state["momentum"].lerp_(weights.grad, 1 - MOMENTUM), MOMENTUM)
        rows = direction.permute(0, 2, 3, 1)
        step = orthogonalize(rows.flatten(1)).reshape(rows.shape).permute(0, 3, 1, 2)
        weights.mul_(len(weights) ** 0.5 / weights.norm()).sub_(step, alpha=rate)
