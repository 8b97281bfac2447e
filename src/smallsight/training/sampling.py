"""Batches of small images for training, varied so that the network cannot learn them by heart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import torch
from torch import Tensor

from smallsight.data.cache import ArrayCache
from smallsight.pixels import Array, to_planes
from smallsight.training.distributed import DistributedContext

WARP = 0.15  # the most that a view is stretched or sheared
JITTER = 0.15  # the deviation of contrast, and four times that of brightness


@dataclass(frozen=True)
class Augmentation:
    mirror: bool = False
    flip: bool = False
    turn: bool = False
    distort: bool = False
    hide: bool = False

    @property
    def axes(self) -> list[int]:
        """Those along which an image may be reversed; 0 is down."""
        return [axis for axis, harmless in enumerate((self.flip, self.mirror)) if harmless]


class Sampler(Protocol):
    def steps(self, batch: int) -> int:
        """The number of batches in an epoch."""

    def batches(
        self, batch: int, epoch: int, random: np.random.Generator, context: DistributedContext
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of the images and labels.

        Several images in a row may share one label, as a bag.
        """


class WholeImageSampler:
    """Smaller images are mirrored out to the size of the largest."""

    def __init__(
        self, images: ArrayCache, labels: Array, channels: int, augmentation: Augmentation
    ) -> None:
        self.images, self.labels, self.channels, self.augmentation = (
            images,
            labels,
            channels,
            augmentation,
        )
        self.height, self.width = images.shapes.max(axis=0).tolist()

    def steps(self, batch: int) -> int:
        return max(len(self.labels) // batch, 1)

    def batches(
        self, batch: int, epoch: int, random: np.random.Generator, context: DistributedContext
    ) -> Iterator[tuple[Tensor, Tensor]]:
        order, random = random.permutation(len(self.labels)), context.own(random)
        for chosen in map(context.share, np.array_split(order, self.steps(batch))):
            # Mirroring by turns shows both views sooner than chance does.
            matrices = self._views(((chosen + epoch) % 2 == 1) & self.augmentation.mirror, random)
            images = np.stack([self._warp(*view) for view in zip(chosen, matrices, strict=True)])
            if self.augmentation.distort:
                self._spoil(images, random)
            yield (
                torch.from_numpy(images).permute(0, 3, 1, 2),
                torch.from_numpy(self.labels[chosen]).long(),
            )

    def _views(self, mirrored: Array, random: np.random.Generator) -> Array:
        """Affine maps from a view to its image. Half keep to whole pixels, and so stay sharp."""
        count, centre = len(mirrored), (np.array([self.width, self.height]) - 1) / 2
        linear, shifts = np.tile(np.eye(2), (count, 1, 1)), np.zeros((count, 2))
        if self.augmentation.distort:
            bend = random.uniform(-WARP, WARP, (count, 2, 2)) / 1.5
            zoom = random.uniform(-WARP, WARP, (count, 1, 1)) * np.eye(2)
            linear += (bend + zoom) * (random.random((count, 1, 1)) < 0.5)
            reach = min(self.width, self.height) // 16
            shifts += random.integers(-reach, reach + 1, (count, 2))
        linear[mirrored, :, 0] *= -1
        if self.augmentation.flip:
            linear[random.random(count) < 0.5, :, 1] *= -1
        return np.dstack([linear, centre + shifts - linear @ centre])

    def _warp(self, index: int, matrix: Array) -> Array:
        how, shape = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC, (self.width, self.height)
        view = cv2.warpAffine(self.images[index], matrix, shape, None, how, cv2.BORDER_REFLECT_101)
        return to_planes(view, self.channels)

    def _spoil(self, images: Array, random: np.random.Generator) -> None:
        """Change the lighting and, if asked, hide a square of half the images."""
        gain, lift = JITTER * random.standard_normal((2, len(images), 1, 1, 1), np.float32)
        images += (images - 0.5) * gain + lift / 4
        if not self.augmentation.hide:
            return
        side = min(self.width, self.height) // 4
        corners = random.integers(
            (self.height - side + 1, self.width - side + 1), size=(len(images), 2)
        )
        for image, (top, left) in zip(images[::2], corners.tolist(), strict=False):
            image[top : top + side, left : left + side] = image.mean()
