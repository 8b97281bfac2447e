"""A network from scratch and a pretrained one, which score the same places together.

Models of format 1 can have this backbone. No learner makes one, since the default model is more
accurate and trains sooner.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from smallsight.backbones.base import FeatureGrid
from smallsight.networks.base import PatchNetwork
from smallsight.networks.photo import PhotoNetwork
from smallsight.networks.pretrained import PretrainedNetwork
from smallsight.networks.tracing import repeat_edges
from smallsight.parts import Settings
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph


class JointNetwork(PatchNetwork):
    """The smaller sizes are the scratch network's.

    A patch of the largest is the pretrained network's, and its score is a weighted sum of its own
    and that of the best scratch patch that starts in its cell.
    """

    title = "joint scorer"

    def __init__(self, scratch_sizes: Sequence[int], frozen: Settings, **shared: Any) -> None:
        scratch = PhotoNetwork(scratch_sizes, **shared)
        pretrained = PretrainedNetwork(**frozen, **shared)
        super().__init__([*scratch.sizes, pretrained.sizes[-1]], **shared)
        self.scratch, self.pretrained = scratch, pretrained
        self.weights = nn.Buffer(torch.ones(2))

    def own_settings(self) -> Settings:
        return {"scratch_sizes": self.scratch.sizes, "frozen": self.pretrained.own_settings()}

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        for image in images:
            small = self.scratch.scan_one(image, sorted({*sizes[:-1], self.scratch.sizes[-1]}))
            (large,) = next(self.pretrained.scan([image], self.sizes[-1:]))
            joined = replace(large, scores=self._joined(small[-1].scores, large.scores))
            yield [*small, joined][-len(sizes) :]

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        small = self.scratch.to_onnx(graph, planes)
        large = self.pretrained.to_onnx(graph, planes)[-1]
        return [*small, replace(large, values=self._joined(small[-1].values, large.values))]

    def _joined(self, small: Array, large: Array) -> Array:
        ratio = self.pretrained.stride // self.scratch.stride
        rows, columns = large.shape[0], large.shape[1]
        small = repeat_edges(repeat_edges(small, 0, 0, rows * ratio), 1, 0, columns * ratio)
        best = small.reshape(rows, ratio, columns, ratio, -1).max(axis=3).max(axis=1)
        own_weight, other_weight = self.weights.tolist()
        return np.add(best * own_weight, large * other_weight)
