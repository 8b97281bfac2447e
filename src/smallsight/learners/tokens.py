"""Fitting the DINOv2 backbone to a set of images, and computing their tokens once."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from smallsight.backbones import views
from smallsight.backbones.base import FeatureGrid
from smallsight.backbones.dinov2 import DinoBackbone
from smallsight.backbones.dinov2_graph import PATCH
from smallsight.data.cache import ArrayCache
from smallsight.distances import coreset
from smallsight.graph.builder import Graph
from smallsight.graph.runtime import open_session
from smallsight.learners.examples import Examples
from smallsight.parts import Tensors
from smallsight.patches.geometry import Geometry
from smallsight.pixels import Array, resize

FEWEST_TOKENS, LARGEST_ZOOM = 144, 3.5  # small images are enlarged towards the one, up to the other
ENOUGH_TOKENS, USUAL_ZOOM = 324, 0.85
"""Larger images are shrunk towards the one, down to the other. A camera records little at the scale
of single pixels, so this saves a third of the time at no cost in accuracy that we could measure."""
SQUEEZE = 0.8  # of one side of an image, for a second view of it
WINDOWS_BELOW = 0.5  # at a smaller zoom, a defect of 10 pixels fades from the overview
RELIEF_IMAGES, RELIEF_CELLS, RELIEF_REFERENCES = 24, 20_000, 256


@dataclass(frozen=True)
class Tokens:
    """The cells of some views of the examples, such as whole images or crops.

    Attributes
    ----------
    cells, geometries
        For each view: bytes of shape (cells, features), and where they lie if that matters.
    examples, folds
        For each view: the example that it shows, and that example's fold.
    """

    cells: ArrayCache
    geometries: list[Geometry | None]
    examples: Examples
    folds: Array

    def take(self, indices: Array) -> Tokens:
        geometries = [self.geometries[index] for index in indices]
        about = self.examples.take(indices), self.folds[indices]
        return Tokens(self.cells.take(indices), geometries, *about)

    def most_anomalous(
        self, views: Array, anomaly: Sequence[Array], count: int
    ) -> tuple[Array, Array]:
        """Up to ``count`` cells of each of these views, and the view that each is from."""
        worst = [self.cells[view][np.argsort(-anomaly[view])[:count]] for view in views]
        return np.concatenate(worst), np.repeat(views, [len(each) for each in worst])

    def grid(self, index: int) -> FeatureGrid:
        return FeatureGrid(self.cells[index].astype(np.float32)[None], self.geometries[index])


def fit_backbone(weights: Tensors, examples: Examples, seed: int) -> DinoBackbone:
    """Settle the backbone's scale, and whether and where it needs windows."""
    random, backbone = np.random.default_rng(seed), _scaled_for(examples, weights)
    if np.median(_fitting_zooms(examples)) >= WINDOWS_BELOW:
        return backbone
    # What is usual is learnt from good parts, so that a defect stands out from it.
    usual = random.permutation(np.flatnonzero(examples.is_usual))[:RELIEF_IMAGES]
    return replace(backbone, relief=_usual_relief(backbone, examples.take(usual), random))


def compute_tokens(backbone: DinoBackbone, examples: Examples, again: Array, seed: int) -> Tokens:
    """Run the backbone on every example, and then on a squeezed view of those in ``again``."""

    def run(image: Array) -> tuple[Array, Geometry | None]:
        ((grid,),) = backbone.extract([backbone.prepare(image)], True)
        return grid.values[0].astype(np.int8), grid.geometry

    first_views = examples.map(run, "Running DINOv2")
    second_views = examples.take(again).map(lambda x: run(_squeezed(x)), "Adding second views")
    cells, geometries = ArrayCache(), []
    for tokens, geometry in chain(first_views, second_views if len(again) else ()):
        cells.append(tokens)
        geometries.append(geometry)
    shown = np.concatenate([np.arange(len(examples)), again])
    return Tokens(cells, geometries, examples.take(shown), examples.folds(seed)[shown])


def _squeezed(image: Array) -> Array:
    """Shorter along one side. Its content picks the side, so that threads need no shared seed."""
    shape, axis = list(image.shape[:2]), zlib.crc32(image.tobytes()) % 2
    shape[axis] = max(round(SQUEEZE * shape[axis]), 1)
    return resize(image, *shape)


def _fitting_zooms(examples: Examples) -> Array:
    return np.sqrt(views.TOKEN_BUDGET * PATCH**2 / examples.shapes.prod(axis=1))


def _scaled_for(examples: Examples, weights: Tensors) -> DinoBackbone:
    typical_tokens = np.median(examples.shapes.prod(axis=1)) / PATCH**2
    wanted_tokens = np.clip(typical_tokens, FEWEST_TOKENS, ENOUGH_TOKENS)
    most_zoom = float(np.clip(np.sqrt(wanted_tokens / typical_tokens), USUAL_ZOOM, LARGEST_ZOOM))
    least_zoom = min(float(_fitting_zooms(examples).min()), most_zoom)
    if examples.channels == 1:
        weights = weights | {"embed.filters": weights["embed.filters"].sum(axis=1, keepdims=True)}
    return DinoBackbone(weights, examples.channels, least_zoom, most_zoom)


def _usual_relief(backbone: DinoBackbone, good: Examples, random: np.random.Generator) -> Tensors:
    graph = Graph()
    planes = graph.input("planes", [1, backbone.channels, "height", "width"])
    graph.output("relief", views.relief(graph, planes))
    session = open_session(graph.serialize())

    def cells(image: Array) -> Array:
        (features,) = session.run(None, {"planes": np.ascontiguousarray(backbone.prepare(image))})
        return features[0].reshape(features.shape[1], -1).T

    each = RELIEF_CELLS // len(good)
    sample = np.concatenate([random.permutation(x)[:each] for x in good.map(cells, "Measuring")])
    gain = 1 / (sample.std(axis=0) + np.float32(1e-3))
    points = sample * gain
    return {"gain": gain, "references": points[coreset(points, RELIEF_REFERENCES, 0.5, random)]}
