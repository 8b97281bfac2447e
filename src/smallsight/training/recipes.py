"""How a network is trained: optimizers, their schedule, and the loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from smallsight.networks.base import TrainableNetwork
from smallsight.training.muon import Muon


def aggregate(scores: Tensor, aggregation: str, softness: float = 0) -> Tensor:
    """From (N, patches, classes) to (N, classes), as ``patches.aggregation`` does at softness 0.

    A soft maximum gives every patch a gradient while the network knows little.
    """
    if scores.shape[1] == 1:
        return scores[:, 0]
    if aggregation == "independent":
        return (scores / softness).logsumexp(dim=1) * softness if softness else scores.amax(dim=1)
    tops = scores.amax(dim=2)
    if softness:
        return ((tops.detach() / softness).softmax(dim=1)[..., None] * scores).sum(dim=1)
    return scores[torch.arange(len(scores)), tops.argmax(dim=1)]


@dataclass(frozen=True)
class PaperRecipe:
    """Section IV-B of the patch paper. ``done`` is the share of the training that is over."""

    aggregation: str
    epochs: int = 150
    batch: int = 50

    def optimizers(self, network: TrainableNetwork) -> list[Optimizer]:
        weights = [each for each in network.parameters() if each.ndim > 1]
        others = [each for each in network.parameters() if each.ndim <= 1]
        # The ridge term is 1e-4 times the sum of squares, whose gradient has a factor of 2.
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": 2e-4},
            {"params": others},
        ]
        return [torch.optim.Adam(groups, lr=1e-3)]

    def rate(self, done: float) -> float:
        """Halved after each fifth: every 30 epochs of 150."""
        return 0.5 ** int(done * 5 + 1e-9)

    def loss(self, levels: list[Tensor], labels: Tensor, done: float) -> Tensor:
        scores = torch.stack([aggregate(level, self.aggregation) for level in levels], dim=2)
        return functional.cross_entropy(scores, labels[:, None].expand(-1, len(levels))) * len(
            levels
        )


@dataclass(frozen=True)
class QuickRecipe:
    """Ours, made to get the most from minutes on a CPU."""

    aggregation: str
    epochs: int
    batch: int
    emphasis: tuple[float, ...] = ()
    """The weight of each size in the loss, where it is not that of ``size_weights``."""
    fine_tuning_rate: float = 1e-3

    def optimizers(self, network: TrainableNetwork) -> list[Optimizer]:
        filters = network.filters()
        apart = {id(each) for each in (*filters, *network.fine_tuned())}
        rest = [each for each in network.parameters() if id(each) not in apart]
        groups: list[dict[str, Any]] = [
            {"params": rest},
            {"params": network.fine_tuned(), "lr": self.fine_tuning_rate},
        ]
        adam = torch.optim.AdamW(groups, 1e-2, (0.9, 0.99), weight_decay=0.01, fused=True)
        return [adam, Muon(filters, 0.03)] if filters else [adam]

    def rate(self, done: float) -> float:
        return min(1, 0.1 + done / 0.01) * (1 - done)

    def loss(self, levels: list[Tensor], labels: Tensor, done: float) -> Tensor:
        softness = max(1 - done, 0.05)
        scores = torch.stack(
            [aggregate(each, self.aggregation, softness) for each in levels], dim=2
        )
        truth = labels[:, None].expand(-1, len(levels))
        losses = functional.cross_entropy(scores, truth, label_smoothing=0.1, reduction="none")
        if len(levels) > 1:  # each size also learns from the larger half of the sizes together
            teacher = (
                scores[..., len(levels) // 2 :].detach().mean(dim=2, keepdim=True).softmax(dim=1)
            )
            losses = losses + done * functional.cross_entropy(
                scores, teacher.expand_as(scores), reduction="none"
            )
        weights = losses.new_tensor(self.emphasis or size_weights(len(levels)))
        return (losses.mean(dim=0) * weights).sum()


def size_weights(count: int) -> list[float]:
    """The largest decides. Next come the middle ones, whose layers sampler all the larger."""
    if count < 6:
        return [1.0] * count
    place = np.arange(1, count) / count
    return [*np.interp(place, (1 / 8, 1 / 4, 3 / 8, 1 / 2, 1), (0.3, 1.5, 3, 1.8, 0.7)).tolist(), 8]


@dataclass(frozen=True)
class FineTuningRecipe(PaperRecipe):
    """Section 4.1 of the fractal paper: Adam at one rate, which is the default of Keras."""

    aggregation: str = "independent"
    epochs: int = 200
    batch: int = 32

    def optimizers(self, network: TrainableNetwork) -> list[Optimizer]:
        return [torch.optim.Adam(network.parameters(), lr=1e-3)]

    def rate(self, done: float) -> float:
        return 1


type Recipe = PaperRecipe | QuickRecipe
