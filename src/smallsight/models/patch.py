"""The patch-based classifier, for small images: every patch of every size gets a score."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, ClassVar, Self

import numpy as np
import torch

from smallsight.errors import ImageError, InputError
from smallsight.models.base import PyramidModel
from smallsight.nets.one_pass import OnePassScorer
from smallsight.nets.resize import NetworkMaker, ResizeScorer
from smallsight.nets.scorer import Scorer, load_tensors, tensors_of, to_batch
from smallsight.nets.training import seeded
from smallsight.parallel import batches
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.patches.explanation import Reading
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array, to_unit

LARGEST_SIDE = 256  # of an image whose patches are all scored
BATCH_PIXELS = 1 << 13  # on a CPU; more would leave the cache


@dataclass(frozen=True)
class Design:
    """All that it takes to build a scorer and read it, but for the weights."""

    scorer: str
    sizes: list[int]
    channels: int
    aggregation: str
    separate: bool
    own_network: bool
    mirror: bool
    """Whether a patch's score is averaged with that of its mirror image."""

    def build(self, classes: int, network: NetworkMaker | None, to_edge: bool = True) -> Scorer:
        if self.scorer == "one-pass":
            return OnePassScorer(self.sizes, self.channels, classes, self.separate)
        return ResizeScorer(self.sizes, self.channels, classes, network, to_edge)


def compactly(image: Array) -> Array:
    """Bytes stay bytes; any other depth becomes floats from 0 to 1."""
    return image if image.dtype == np.uint8 else to_unit(image)


@dataclass(eq=False, repr=False)
class PatchModel(PyramidModel):
    """The scores of a size are ``slopes[size] * raw + offsets[size]``."""

    kind: ClassVar[str] = "patch"
    classes_: Array
    design: Design
    scorer: Scorer
    slopes: Array
    offsets: Array
    false_scores: Array

    def __post_init__(self) -> None:
        self.reading = Reading(self.classes_.tolist(), self.design.aggregation, self.false_scores)

    def prepare(self, image: Array) -> Array:
        (height, width), largest = image.shape[:2], self.design.sizes[-1]
        if min(height, width) < largest:
            raise ImageError(
                f"the image is {width}x{height} pixels, smaller than the model's patch size of "
                f"{largest}; enlarge it, or train with smaller sizes"
            )
        if height * width > LARGEST_SIDE**2:
            raise ImageError(
                f"the image is {width}x{height} pixels, and this model is for small images, of up "
                f"to {LARGEST_SIDE}x{LARGEST_SIDE}; shrink it to the size of the training images"
            )
        return compactly(image)

    def pyramids(self, prepared: Iterable[Array]) -> Iterator[ScorePyramid]:
        return self._levels(prepared, self.design.sizes)

    def logits(self, prepared: Sequence[Array]) -> Array:
        aggregate = AGGREGATIONS[self.design.aggregation]
        top = self._levels(prepared, self.design.sizes[-1:])
        return np.stack([aggregate(level.scores) for (level,) in top])

    def describe(self) -> str:
        design = self.design
        sizes = "-".join(map(str, dict.fromkeys((design.sizes[0], design.sizes[-1]))))
        colour = "grey" if design.channels == 1 else "colour"
        how = "category-independent" if design.aggregation == "independent" else "winner-directed"
        return f"{colour} patches of {sizes} pixels, {design.scorer} scorer, {how} aggregation"

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        tensors = {f"scorer.{name}": value for name, value in tensors_of(self.scorer).items()}
        own = {"slopes": self.slopes, "offsets": self.offsets, "false_scores": self.false_scores}
        return asdict(self.design), tensors | own

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        network = settings.pop("network")
        design = Design(**settings)
        if design.own_network and network is None:
            raise InputError(
                "this model was trained with its own network, and a model file holds no code; "
                "open it in Python with smallsight.load(path, network=...)"
            )
        own = [tensors.pop(name) for name in ("slopes", "offsets", "false_scores")]
        shape = (len(design.sizes), len(classes))
        if [each.shape for each in own] != [shape[:1], shape, shape] or not (
            design.aggregation in AGGREGATIONS
            and design.channels in (1, 3)
            and design.sizes == sorted(set(design.sizes) & set(range(1, LARGEST_SIDE + 1)))
        ):
            raise ValueError("the settings do not fit the tensors")
        with seeded(0):
            scorer = design.build(len(classes), network if design.own_network else None)
        load_tensors(scorer, {name.removeprefix("scorer."): each for name, each in tensors.items()})
        scorer.eval().place()
        return cls(classes, design, scorer, *own)

    def _levels(self, prepared: Iterable[Array], sizes: list[int]) -> Iterator[ScorePyramid]:
        places = [self.design.sizes.index(size) for size in sizes]
        budget = BATCH_PIXELS * (64 if self.scorer.device.type == "cuda" else 1)
        for (height, width), alike in groupby(prepared, key=lambda image: image.shape[:2]):
            lone_patch = height == width == sizes[0]
            for images in batches(
                alike, max(budget * (8 if lone_patch else 1) // (height * width), 1)
            ):
                raw = self._raw_scores(images, sizes)
                scores = [
                    self.slopes[p] * each + self.offsets[p]
                    for p, each in zip(places, raw, strict=True)
                ]
                for image_scores in zip(*scores, strict=True):
                    yield list(map(Level.regular, sizes, image_scores))

    def _raw_scores(self, images: list[Array], sizes: list[int]) -> list[Array]:
        with torch.inference_mode():
            batch = to_batch(images, self.scorer)
            if not self.design.mirror:
                return [each.cpu().numpy() for each in self.scorer.dense(batch, sizes)]
            both = self.scorer.dense(torch.cat([batch, batch.flip(3)]), sizes)
            halves = (each.cpu().numpy() / 2 for each in both)
            return [each[: len(images)] + each[len(images) :, :, ::-1] for each in halves]
