"""Fitting the DINOv2 backbone to a set of images, and computing their tokens once."""

from dataclasses import dataclass, replace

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
from smallsight.pixels import Array

FEWEST_TOKENS, LARGEST_ZOOM = 144, 3.5  # small images are enlarged towards the one, up to the other
WINDOWS_BELOW = 0.5  # at a smaller zoom, a defect of 10 pixels fades from the overview
RELIEF_IMAGES, RELIEF_CELLS, RELIEF_REFERENCES = 24, 20_000, 256


@dataclass(frozen=True)
class Tokens:
    """Every example's cells, (cells, features) as bytes, and where they lie."""

    backbone: DinoBackbone
    cells: ArrayCache
    geometries: list[Geometry | None]

    def grid(self, index: int) -> FeatureGrid:
        return FeatureGrid(self.cells[index].astype(np.float32)[None], self.geometries[index])


def compute_tokens(weights: Tensors, examples: Examples, seed: int) -> Tokens:
    """Settle the backbone's scale and windows, and run it on every example."""
    random = np.random.default_rng(seed)
    backbone = _scaled_for(examples, weights)
    # What is usual is learnt from good parts, so that a defect stands out from it.
    is_usual = np.ones(len(examples), bool) if examples.normal is None else ~examples.is_defective
    usual = random.permutation(np.flatnonzero(is_usual))
    if np.median(_fitting_zooms(examples)) < WINDOWS_BELOW:
        relief = _usual_relief(backbone, examples.take(usual[:RELIEF_IMAGES]), random)
        backbone = replace(backbone, relief=relief)

    def run(image: Array) -> tuple[Array, Geometry | None]:
        ((grid,),) = backbone.extract([backbone.prepare(image)], True)
        return grid.values[0].astype(np.int8), grid.geometry

    cells, geometries = ArrayCache(), []
    for tokens, geometry in examples.map(run, "Running DINOv2"):
        cells.append(tokens)
        geometries.append(geometry)
    return Tokens(backbone, cells, geometries)


def _fitting_zooms(examples: Examples) -> Array:
    return np.sqrt(views.TOKEN_BUDGET * PATCH**2 / examples.shapes.prod(axis=1))


def _scaled_for(examples: Examples, weights: Tensors) -> DinoBackbone:
    typical_area = np.median(examples.shapes.prod(axis=1))
    most_zoom = float(np.clip(np.sqrt(FEWEST_TOKENS * PATCH**2 / typical_area), 1, LARGEST_ZOOM))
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
