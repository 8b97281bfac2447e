"""The mistakes most worth a look."""

from dataclasses import dataclass

import numpy as np

from smallsight.data.images import map_images
from smallsight.evaluation.assessment import Assessment
from smallsight.fractal.zfrac import dimension_maps, window_sizes
from smallsight.pixels import Array, shrink_to_fit, to_unit

PICTURE_SIDE = 320
MAP_CELLS = 24  # the least number of windows along a map's shorter side, where there is room


@dataclass(frozen=True)
class Mistake:
    path: str
    truth: str
    answer: str
    confidence: float
    picture: Array
    window: int
    dimensions: Array | None
    """The local dimension of each window; None for an image too small to have any."""
    extent: tuple[float, float]
    """The image's height and width, in windows."""


def worst_mistakes(assessment: Assessment, count: int = 12) -> list[Mistake]:
    """The most confident wrong answers, with one image for each object."""
    scores = assessment.metrics
    confidence = scores.confidence
    wrong = np.flatnonzero(~scores.hits)
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")]
    chosen = wrong[np.sort(np.unique(scores.groups[wrong], return_index=True)[1])][:count]
    paths = [assessment.data.paths[index] for index in chosen]
    return [
        Mistake(
            paths[place],
            scores.classes[scores.labels[chosen[place]]],
            scores.classes[scores.predictions[chosen[place]]],
            float(confidence[chosen[place]]),
            *views,
        )
        for place, views in map_images(_views, paths, "Drawing mistakes")
    ]


def _views(image: Array) -> tuple[Array, int, Array | None, tuple[float, float]]:
    sizes = window_sizes(image.shape)
    fitting = [size for size in sizes if size * MAP_CELLS <= min(image.shape[:2])]
    window = max(fitting, default=2)
    dimensions = dimension_maps(image, [window])[window] if sizes else None
    extent = (image.shape[0] / window, image.shape[1] / window)
    return shrink_to_fit(to_unit(image), PICTURE_SIDE), window, dimensions, extent
