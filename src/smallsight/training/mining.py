"""Training on photos from image labels alone, by looking only where it matters.

Under max aggregation, only an image's best patches get a gradient. So each epoch first scans whole
images without one, and notes the places with the most evidence. It then trains on bags of a few
crops from those places: a bag has its image's label. The cost of a step does not depend on the
size of the image, and a defect of ten pixels is seen at its own resolution.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from smallsight.data.cache import ArrayCache
from smallsight.networks.photo import PhotoNetwork
from smallsight.networks.trunks import DARK
from smallsight.pixels import Array, to_planes
from smallsight.training.anomaly_prior import AnomalyPrior, nearest_resize
from smallsight.training.distributed import DistributedContext
from smallsight.training.sampling import Augmentation

PEAKS, AT_RANDOM = 6, 3  # places noted in each image
FIRST_BAG = 4  # crops in a bag, while little is known
BAG = 2
ZOOM = 0.2  # at most, in the log of each side
GAIN, CONTRAST = 0.35, 0.25  # likewise
TILT = 0.12  # the deviation of a crop's angle, in radians
GRAIN = 25  # pixels; what varies over more is lighting
PRIOR = 0.5  # logits that a place gains for each deviation of the anomaly prior
MOST_SAMPLES = 100  # images that show what is usual


class Place(NamedTuple):
    pixels: Array
    row: float
    column: float
    own: float
    """The score there of the image's own class; for a normal image, of any other."""
    any: float


@dataclass(frozen=True)
class MiningBudget:
    """What one epoch does."""

    steps: int
    scanned_pixels: int
    first_epochs: int
    """How many go by the anomaly prior alone."""


class HardMiningSampler:
    def __init__(
        self,
        network: PhotoNetwork,
        images: ArrayCache,
        labels: Array,
        augmentation: Augmentation,
        budget: MiningBudget,
    ) -> None:
        self.network, self.images, self.labels = network, images, labels
        self.augmentation, self.budget = augmentation, budget
        self.side = network.sizes[-1] + network.stride
        affordable = budget.scanned_pixels // images.shapes.prod(axis=1).mean()
        samples = np.linspace(0, len(images) - 1, int(np.clip(affordable, 2, MOST_SAMPLES)))
        self.anomaly_prior = AnomalyPrior(
            images.take(np.unique(samples.astype(int))), network.stride
        )

    def steps(self, batch: int) -> int:
        return self.budget.steps

    def batches(
        self, batch: int, epoch: int, random: np.random.Generator, context: DistributedContext
    ) -> Iterator[tuple[Tensor, Tensor]]:
        self.network.eval()
        weights = np.bincount(self.labels)[self.labels] ** -0.5  # halfway to even classes
        order, random = (
            context.share(np.argsort(random.exponential(1 / weights))),
            context.own(random),
        )
        chosen, places = self._survey(
            order, self.budget.scanned_pixels // context.size, epoch, random
        )
        self.network.train()
        labels = self.labels[chosen]
        weights = np.bincount(self.labels)[labels] ** 0.5 / np.bincount(labels)[labels]
        good = [own[-1] for own, c in zip(places, labels, strict=True) if c == self.network.normal]
        bag = FIRST_BAG if epoch < self.budget.first_epochs else BAG
        for _ in range(self.budget.steps):
            drawn = random.choice(
                len(chosen), max(batch * BAG // bag // context.size, 2), p=weights / weights.sum()
            )
            crops = [
                self._crop(p, good, random) for i in drawn for p in _draw(places[i], bag, random)
            ]
            pixels = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2)
            yield pixels, torch.from_numpy(labels[drawn]).long()

    def _survey(
        self, order: Array, most_pixels: int, epoch: int, random: np.random.Generator
    ) -> tuple[list[int], list[list[Place]]]:
        """Scan as many of the images as the budget allows."""
        chosen, places, pixels = [], [], 0
        for index in order.tolist():
            image = self.images[index]
            chosen.append(index)
            places.append(self._places(image, self.labels[index], epoch, random))
            pixels += max(image.shape[0] * image.shape[1], self.side**2)
            if pixels > most_pixels and len(chosen) >= 2 * self.network.classes:
                break
        return chosen, places

    def _places(
        self, image: Array, label: int, epoch: int, random: np.random.Generator
    ) -> list[Place]:
        stride, normal = self.network.stride, self.network.normal
        prior = self.anomaly_prior(image)
        if epoch < self.budget.first_epochs:
            own = anything = 4 * PRIOR * prior
            rows, columns = ((np.arange(count) + 0.5) * stride for count in own.shape)
        else:
            (level,) = self.network.scan_one(image, self.network.sizes[-1:])
            anything = np.delete(level.scores, [] if normal is None else normal, axis=2).max(axis=2)
            own = anything if label == normal else level.scores[..., label]
            own = own + PRIOR * nearest_resize(prior, own.shape)
            first = level.size / 2 - self.network.padding
            rows, columns = (first + np.arange(count) * stride for count in own.shape)
        apart = self.network.sizes[-1] // (2 * stride)
        cells = [*_peaks(own, PEAKS, apart), *_peaks(anything, PEAKS // 2, apart)]
        cells += [
            (int(random.integers(len(rows))), int(random.integers(len(columns))))
            for _ in range(AT_RANDOM)
        ]
        return [
            Place(*self._window(image, rows[cell[0]], columns[cell[1]]), own[cell], anything[cell])
            for cell in dict.fromkeys(cells)
        ]

    def _window(self, image: Array, row: float, column: float) -> tuple[Array, float, float]:
        """The pixels that crops of a place can need, so that a large image can be let go."""
        if image.shape[0] * image.shape[1] < 2 * (PEAKS + AT_RANDOM) * self.side**2:
            return image, row, column
        reach = int(0.75 * self.side)
        top, left = max(int(row) - reach, 0), max(int(column) - reach, 0)
        window = image[top : int(row) + reach, left : int(column) + reach]
        return window.copy(), row - top, column - left

    def _crop(self, place: Place, others: Sequence[Place], random: np.random.Generator) -> Array:
        centre = np.array([place.column, place.row])
        centre += random.uniform(-0.75, 0.75, 2) * self.network.stride
        planes = self._view(place.pixels, centre, random)
        if others and random.random() < 0.5:
            other = others[int(random.integers(len(others)))].pixels
            somewhere = np.array(other.shape[1::-1]) * random.uniform(0.2, 0.8, 2)
            planes = _regrained(planes, self._view(other, somewhere, random), random)
        gain, contrast = np.exp(random.uniform(-1, 1, 2) * (GAIN, CONTRAST)).tolist()
        return (planes * contrast + planes.mean() * (1 - contrast)) * gain

    def _view(self, pixels: Array, centre: Array, random: np.random.Generator) -> Array:
        augmentation = self.augmentation
        zoom = np.exp(random.uniform(-ZOOM, ZOOM) + random.uniform(-ZOOM, ZOOM, 2) / 2)
        signs = np.where((random.random(2) < 0.5) & (augmentation.mirror, augmentation.flip), -1, 1)
        angle = random.normal(0, TILT) + (augmentation.turn and random.random() < 0.25) * np.pi / 2
        cosine, sine = np.cos(angle), np.sin(angle)
        matrix = np.array([[cosine, -sine], [sine, cosine]]) * zoom * signs
        matrix = np.column_stack([matrix, centre - matrix.sum(axis=1) * self.side / 2])
        # Linear blending would smooth away the noise that whole images have.
        how = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
        crop = cv2.warpAffine(pixels, matrix, (self.side,) * 2, None, how, cv2.BORDER_REPLICATE)
        return to_planes(crop, self.network.channels)


def _regrained(planes: Array, good: Array, random: np.random.Generator) -> Array:
    """A crop with a good part's grain laid over it, so that few defects have many backgrounds."""
    own, other = (np.log(each.clip(0) + np.float32(DARK)) for each in (planes, good))
    light, other_light = (
        cv2.blur(each, (GRAIN, GRAIN)).reshape(own.shape) for each in (own, other)
    )
    detail = (own - light) * random.uniform(0.7, 1)
    detail += (other - other_light).clip(-0.3, 0.3) * random.uniform(0.3, 1)
    return np.exp(light + detail) - np.float32(DARK)


def _peaks(scores: Array, count: int, apart: int) -> list[tuple[int, int]]:
    rest, cells = scores.copy(), list[tuple[int, int]]()
    while len(cells) < count and np.isfinite(rest.max()):
        row, column = divmod(int(rest.argmax()), rest.shape[1])
        rest[
            max(row - apart, 0) : row + apart + 1, max(column - apart, 0) : column + apart + 1
        ] = -np.inf
        cells.append((row, column))
    return cells


def _draw(places: list[Place], count: int, random: np.random.Generator) -> list[Place]:
    """Places drawn by evidence for the image's own class; the last, more loosely, for any."""
    own, anything = np.array([place[3:] for place in places]).T
    order = np.argsort(-(own + random.gumbel(size=len(places))))
    first = np.resize(order, count - 1)
    keys = anything / 3 + random.gumbel(size=len(places))
    keys[first] = -np.inf
    return [places[index] for index in (*first, keys.argmax())]
