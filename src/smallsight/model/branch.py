"""A backbone and the heads that read its features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smallsight.backbones.base import Backbone, FeatureGrid
from smallsight.blas import one_blas_thread
from smallsight.heads.base import Head
from smallsight.pixels import Array

type Cells = dict[str, Sequence[FeatureGrid]]
"""For one image, the scores of its cells from each head that gives any, under the head's name."""


@dataclass(frozen=True)
class BatchScores:
    """What heads make of some images.

    Attributes
    ----------
    images
        For each head, shape (images, scores).
    cells
        One entry for each image.
    """

    images: dict[str, Array]
    cells: list[Cells]

    @classmethod
    def concatenate(cls, batches: Sequence[BatchScores]) -> BatchScores:
        """The same heads' scores for one batch of images after another."""
        if len(batches) == 1:
            return batches[0]
        names = batches[0].images
        images = {name: np.concatenate([each.images[name] for each in batches]) for name in names}
        return cls(images, [cells for each in batches for cells in each.cells])

    def __or__(self, other: BatchScores) -> BatchScores:
        """These heads' scores together with other heads' for the same images."""
        cells = [own | theirs for own, theirs in zip(self.cells, other.cells, strict=True)]
        return BatchScores(self.images | other.images, cells)

    def take(self, indices: Any) -> BatchScores:
        images = {name: scores[indices] for name, scores in self.images.items()}
        return BatchScores(images, [self.cells[index] for index in indices])


@dataclass(frozen=True)
class Branch:
    """``heads`` go by names that differ throughout a model, and that its decision uses."""

    backbone: Backbone
    heads: dict[str, Head]

    def prepare(self, image: Array) -> Array | BatchScores:
        """As much of the work on one image as may run on any thread."""
        prepared = self.backbone.prepare(image)
        return self._run([prepared], True) if self.backbone.batch_size == 1 else prepared

    def score(self, prepared: Sequence[Any], every_size: bool) -> BatchScores:
        """The rest of the work, on what ``prepare`` gave for some images."""
        if self.backbone.batch_size == 1:
            return BatchScores.concatenate(prepared)
        return self._run(prepared, every_size)

    def _run(self, prepared: Sequence[Array], every_size: bool) -> BatchScores:
        batches = [
            apply_heads(self.heads, grids, 1 if grids[-1].geometry else len(grids[-1].values))
            for grids in self.backbone.extract(prepared, every_size)
        ]
        return BatchScores.concatenate(batches)


def apply_heads(
    heads: Mapping[str, Head], grids: Sequence[FeatureGrid], count: int = 1
) -> BatchScores:
    """The heads' scores for the grids of ``count`` images. This can be traced."""
    with one_blas_thread():
        scores = {name: head.score(grids) for name, head in heads.items()}
    cells: Cells = {name: each.cells for name, each in scores.items() if each.cells}
    return BatchScores({name: each.images for name, each in scores.items()}, [cells] * count)
