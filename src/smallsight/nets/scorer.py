"""What a patch scorer is, and the way of images into it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.parallel import batches
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array, to_planes

M = TypeVar("M", bound=nn.Module)
BATCH_PIXELS = 1 << 13  # on a CPU; more would leave the cache


class Scorer(nn.Module, ABC):
    """Gives class scores to the patches of images of shape (N, channels, H, W), from 0 to 1."""

    name: ClassVar[str]

    def __init__(self, sizes: Sequence[int], channels: int, classes: int) -> None:
        super().__init__()
        self.sizes, self.channels, self.classes = list(sizes), channels, classes
        self.normal: int | None = None
        """The class that needs no evidence: every patch's score for it counts as 0."""
        self.mirror: list[int] = []
        """A patch's score is averaged with its copy's, reversed along these axes (0 is down)."""

    @abstractmethod
    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """For each size, the scores of every patch: (N, rows, columns, classes)."""

    @abstractmethod
    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        """For each network in turn, the scores of each of its sizes: (N, patches, classes)."""

    def filters(self) -> list[Tensor]:
        """The hidden convolutions whose output is normalized, so that their scale is free."""
        return []

    def delicate(self) -> list[Tensor]:
        """The weights that need small steps: pretrained ones, and those of unknown networks."""
        return []

    def muted(self, scores: Tensor) -> Tensor:
        if self.normal is None:
            return scores
        return scores * (torch.arange(self.classes, device=scores.device) != self.normal)

    def forward(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """The scores as they are read: ``dense``, but for ``mirror`` and ``normal``."""
        if not self.mirror:
            return [self.muted(scores) for scores in self.dense(images, sizes)]
        both = self.dense(
            torch.cat([images, images.flip([2 + axis for axis in self.mirror])]), sizes
        )
        back = [1 + axis for axis in self.mirror]
        return [self.muted((each.chunk(2)[0] + each.chunk(2)[1].flip(back)) / 2) for each in both]

    def read(self, images: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
        with torch.inference_mode():
            return [scores.cpu().numpy() for scores in self(to_batch(images, self), sizes)]

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        """The pyramid of each image, with a patch at every pixel."""
        budget = BATCH_PIXELS * (64 if self.device.type == "cuda" else 1)
        for (height, width), alike in groupby(images, key=lambda image: image.shape[:2]):
            room = budget * (8 if height == width == sizes[0] else 1)
            for batch in batches(alike, max(room // (height * width), 1)):
                for scores in zip(*self.read(batch, sizes), strict=True):
                    yield list(map(Level.regular, sizes, scores))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def place(module: M) -> M:
    """Move to the GPU if there is one, in the memory layout that convolutions like."""
    module.to("cuda" if torch.cuda.is_available() else "cpu")
    for parameter in module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return module


def to_batch(images: Sequence[Array], scorer: Scorer) -> Tensor:
    """Images of one shape, as the scorer takes them."""
    stacked = np.stack([to_planes(image, scorer.channels) for image in images])
    return torch.from_numpy(stacked).to(scorer.device).permute(0, 3, 1, 2)


def centred(images: Tensor) -> Tensor:
    """Values near 0 with a spread near 1. Nothing but a pixel itself decides its value."""
    return (images - 0.5) * 4


def tensors_of(module: nn.Module) -> dict[str, Array]:
    """Filters that half precision holds exactly are given in it."""
    tensors = {name: value.detach().cpu() for name, value in module.state_dict().items()}
    return {
        name: (
            value.half() if value.ndim == 4 and value.half().float().equal(value) else value
        ).numpy()
        for name, value in tensors.items()
    }


def load_tensors(module: nn.Module, tensors: dict[str, Array]) -> None:
    """Give a module its weights, and make it ready to run."""
    module.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    place(module.eval())
