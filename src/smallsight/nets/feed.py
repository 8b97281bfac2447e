"""Batches of small images for training, varied so that the network cannot learn them by heart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from smallsight.nets.scorer import to_planes
from smallsight.pixels import Array

JITTER = 0.15  # the deviation of contrast, and four times that of brightness


@dataclass(frozen=True)
class Variation:
    shift: int = 0
    mirror: bool = False
    lighting: bool = False


class Feed:
    """Smaller images are mirrored out to the size of the largest."""

    def __init__(
        self, images: Sequence[Array], labels: Array, channels: int, variation: Variation
    ) -> None:
        self.labels, self.variation, margin = labels, variation, variation.shift
        height, width = np.max([image.shape[:2] for image in images], axis=0).tolist()
        shape = (len(images), height + 2 * margin, width + 2 * margin, channels)
        self.pixels = np.empty(shape, np.float32)
        for image, place in zip(images, self.pixels, strict=True):
            below, beside = height - image.shape[0], width - image.shape[1]
            padding = [(margin, margin + below), (margin, margin + beside), (0, 0)]
            place[:] = np.pad(to_planes(image, channels), padding, "reflect")
        self.windows = np.lib.stride_tricks.sliding_window_view(
            self.pixels, (height, width), (1, 2)
        )

    def steps(self, batch: int) -> int:
        return max(len(self.labels) // batch, 1)

    def batches(
        self, batch: int, epoch: int, random: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        for chosen in np.array_split(random.permutation(len(self.labels)), self.steps(batch)):
            rows, columns = random.integers(2 * self.variation.shift + 1, size=(2, len(chosen)))
            images = self.windows[chosen, rows, columns]
            if self.variation.mirror:  # by turns, which shows both views sooner than chance does
                turned = (chosen + epoch) % 2 == 1
                images[turned] = images[turned, ..., ::-1]
            if self.variation.lighting:
                gain, lift = JITTER * random.standard_normal((2, len(chosen), 1, 1, 1), np.float32)
                images += (images - 0.5) * gain + lift / 4
            pixels = torch.from_numpy(images).contiguous(memory_format=torch.channels_last)
            yield pixels, torch.from_numpy(self.labels[chosen]).long()
