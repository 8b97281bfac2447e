"""What a patch scorer is, and the way of images into it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.pixels import Array, to_grey, to_unit


class Scorer(nn.Module, ABC):
    """Gives class scores to the patches of images of shape (N, channels, H, W), from 0 to 1."""

    name: ClassVar[str]

    def __init__(self, sizes: Sequence[int], channels: int, classes: int) -> None:
        super().__init__()
        self.sizes, self.channels, self.classes = list(sizes), channels, classes

    @abstractmethod
    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """For each size, the scores of every patch: (N, rows, columns, classes)."""

    @abstractmethod
    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        """For each network in turn, the scores of each of its sizes: (N, patches, classes)."""

    @abstractmethod
    def filters(self) -> list[Tensor]:
        """The hidden convolutions whose output is normalized, so that their scale is free."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self) -> None:
        """Move to the GPU if there is one, in the memory layout that convolutions like."""
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.to(device)
        for parameter in self.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)


def to_planes(image: Array, channels: int) -> Array:
    """Shape (H, W, channels), from 0 to 1."""
    unit = to_unit(image)
    if channels == 1 or unit.ndim == 2:
        return np.broadcast_to(to_grey(unit)[..., None], (*unit.shape[:2], channels))
    return unit


def to_batch(images: Sequence[Array], scorer: Scorer) -> Tensor:
    """Images of one shape, as the scorer takes them."""
    stacked = np.stack([to_planes(image, scorer.channels) for image in images])
    return torch.from_numpy(stacked).to(scorer.device).permute(0, 3, 1, 2)


def centred(images: Tensor) -> Tensor:
    """Values near 0 with a spread near 1. Nothing but a pixel itself decides its value."""
    return (images - 0.5) * 4


def tensors_of(module: nn.Module) -> dict[str, Array]:
    return {name: value.detach().cpu().numpy() for name, value in module.state_dict().items()}


def load_tensors(module: nn.Module, tensors: dict[str, Array]) -> None:
    module.load_state_dict(
        {name: torch.from_numpy(np.array(value)) for name, value in tensors.items()}
    )
