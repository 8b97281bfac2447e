"""A network from scratch and a pretrained one, which score the same places together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.nets.photo import PhotoScorer
from smallsight.nets.pretrained import PretrainedScorer
from smallsight.nets.scorer import Scorer
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array


class JointScorer(Scorer):
    """The smaller sizes are the scratch network's.

    A patch of the largest is the pretrained network's, and its score is a weighted sum of its own
    and that of the best scratch patch that starts in its cell.
    """

    name: ClassVar[str] = "joint"

    def __init__(self, scratch: PhotoScorer, pretrained: PretrainedScorer) -> None:
        super().__init__([*scratch.sizes, pretrained.sizes[-1]], scratch.channels, scratch.classes)
        self.scratch, self.pretrained = scratch, pretrained
        self.weights = nn.Buffer(torch.ones(2))
        self.ratio = pretrained.stride // scratch.trunk.strides[-1]

    @property
    def is_nested(self) -> bool:
        """Whether those scratch patches lie within the largest, which keeps its box honest."""
        scratch, outer, before = self.scratch, self.pretrained, self.pretrained.overhangs[-1]
        end = outer.stride - scratch.trunk.strides[-1] - scratch.margin + scratch.sizes[-1]
        return scratch.margin < before and end <= outer.sizes[-1] - before

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        raise TypeError("each part pads an image in its own way; use scan")

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        raise TypeError("the parts are trained apart")

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        for image in images:
            small = self.scratch.scan_one(image, sorted({*sizes[:-1], self.scratch.sizes[-1]}))
            (large,) = next(self.pretrained.scan([image], self.sizes[-1:]))
            yield [*small, self.joined(small[-1], large)][-len(sizes) :]

    def joined(self, small: Level, large: Level) -> Level:
        scores, (own, other) = small.scores, self.weights.tolist()
        for axis, count in enumerate(large.scores.shape[:2]):
            cells = np.arange(count * self.ratio).reshape(count, self.ratio)
            scores = scores.take(cells, axis, mode="clip").max(axis=axis + 1)
        return replace(large, scores=own * scores + other * large.scores)
