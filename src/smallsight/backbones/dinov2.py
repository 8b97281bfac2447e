"""A frozen DINOv2's patch tokens, as a backbone. It runs on ONNX Runtime, without torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np

from smallsight.backbones import views
from smallsight.backbones.base import Backbone, FeatureGrid, brightness
from smallsight.backbones.dinov2_graph import PATCH, patch_tokens
from smallsight.graph.builder import Graph
from smallsight.graph.runtime import in_chunks, lazy_session
from smallsight.parts import Tensors
from smallsight.patches.evidence import LARGEST_SHARE
from smallsight.patches.geometry import Lattice, Scatter
from smallsight.pixels import Array, resize, to_planes

BLOCKS = (6, 12)  # whose tokens are used: the first sees texture, and the second parts
TOKEN_LENGTH = 180
"""Each block's token is scaled to this length and rounded, so that a byte holds each feature."""
TOKENS_AT_ONCE = 4096  # bounds the memory for the transformer's inner layers
BOX_TOKENS = (3, 5)  # along a side of an evidence box: at the least, and at the most
CROP_TOKENS = (2, 4, 8, 12)  # along a side of the patches that are scored alone
CROP_REGION = 20  # tokens along a side of the region that those cover; time grows with its square
SAMPLED_SIDE = 16  # tokens; a size has as many sampled crops as fit along this side


@dataclass(frozen=True, eq=False)
class DinoBackbone(Backbone):
    """One cell for each token of the image's ``views``. A token depends on its whole view.

    Attributes
    ----------
    weights
        From ``dinov2_weights.convert``, with filters for ``channels`` channels: 1 or 3.
    least_zoom, most_zoom
        The range of scales at which the training images were seen.
    relief
        What ``views.windows`` needs. Without it there is only the overview.
    largest_area
        In pixels. A larger image is shrunk to the budget of tokens, and not seen in tiles.
    """

    weights: Tensors
    channels: int
    least_zoom: float
    most_zoom: float
    relief: Tensors = field(default_factory=dict)
    largest_area: float | None = None
    batch_size = 1

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if not name.startswith("_")}

    def describe(self) -> str:
        colour = "grey" if self.channels == 1 else "colour"
        return f"DINOv2 patch tokens in {colour}" + ", with windows at full size" * bool(
            self.relief
        )

    def up_to_area(self, pixels: float) -> Self:
        return replace(self, largest_area=pixels)

    def prepare(self, image: Array) -> Array:
        return to_planes(image, self.channels).transpose(2, 0, 1)[None]

    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        for planes in prepared:
            found = self._view_session.run(None, {"planes": np.ascontiguousarray(planes)})
            seen = [views.View(*found[at : at + 3]) for at in range(0, len(found), 3)]
            yield [_grid(seen, [self._run(view.images) for view in seen], np.array(planes.shape))]

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        seen = self._views(graph, brightness(planes) if self.channels == 1 else planes)
        return [_grid(seen, [self._tokens(graph, view.images) for view in seen], planes.shape)]

    def crop_features(
        self, image: Array, around: Array
    ) -> Iterator[tuple[Lattice, FeatureGrid] | None]:
        """Each crop is cut out first, and then resized to the scale of the cell that it is near."""
        planes, (left, top, right, bottom) = to_planes(image, self.channels), around
        reach = round(CROP_REGION * _side_of(around))
        for tokens, size in _crop_sizes(around):
            if size >= max(image.shape[:2]):
                yield None
                continue
            rows = _crop_spans((top + bottom) / 2, size, reach, image.shape[0])
            columns = _crop_spans((left + right) / 2, size, reach, image.shape[1])
            features = self._run_crops(planes, product(rows, columns), tokens / size)
            yield Lattice(size, rows, columns), FeatureGrid(features)

    def sample_crops(
        self, image: Array, around: Array, random: np.random.Generator
    ) -> Iterator[Array]:
        """Yield, for each size that fits, the tokens of a few crops: shape (tokens, features).

        Every second crop, from the first, holds the cell ``around``. The others lie anywhere.
        The smallest size is cut to the image if need be, so that every image gives something.
        """
        planes, shape = to_planes(image, self.channels), np.array(image.shape[:2])
        cell_centre = (around[[1, 0]] + around[[3, 2]]) / 2
        for tokens, size in _crop_sizes(around):
            if size >= shape.max() and tokens > CROP_TOKENS[0]:
                continue
            count, extents = SAMPLED_SIDE // tokens, np.minimum(size, shape)
            centres = cell_centre + random.uniform(-size / 4, size / 4, (count, 2))
            centres[1::2] = random.uniform(0, shape, (count // 2, 2))
            starts = np.rint(centres - extents / 2).clip(0, shape - extents).astype(int)
            spans = np.stack([starts, starts + extents], axis=2)
            yield np.concatenate(list(self._run_crops(planes, spans, tokens / size)))

    def _run_crops(self, planes: Array, spans: Iterable[Any], tokens_a_pixel: float) -> Array:
        """Shape (crops, tokens, features), from each crop's span of rows and span of columns."""
        crops = [planes[top:bottom, left:right] for (top, bottom), (left, right) in spans]
        shape = [PATCH * max(round(side * tokens_a_pixel), 1) for side in crops[0].shape[:2]]
        resized = [np.atleast_3d(resize(np.ascontiguousarray(crop), *shape)) for crop in crops]
        return self._run(np.ascontiguousarray(np.stack(resized).transpose(0, 3, 1, 2)))

    def _views(self, graph: Graph, planes: Any) -> list[views.View]:
        overview = views.overview(graph, planes, self.least_zoom, self.most_zoom, self.largest_area)
        return [overview, views.windows(graph, planes, self.relief)] if self.relief else [overview]

    def _tokens(self, graph: Graph, images: Any) -> Any:
        """Shape (images, tokens, features)."""
        by_block = patch_tokens(graph, images, self.weights, BLOCKS)
        unit = np.concatenate([graph.LpNormalization(x, axis=-1) for x in by_block], axis=2)
        return np.clip(np.rint(unit * TOKEN_LENGTH), -127, 127)

    def _run(self, images: Array) -> Array:
        at_once = max(TOKENS_AT_ONCE * PATCH**2 // (images.shape[2] * images.shape[3]), 1)
        return in_chunks(lambda x: self._token_session.run(None, {"images": x})[0], images, at_once)

    @lazy_session
    def _view_session(self) -> bytes:
        graph = Graph()
        planes = graph.input("planes", [1, self.channels, "height", "width"])
        for number, view in enumerate(self._views(graph, planes)):
            for name, value in view._asdict().items():
                graph.output(f"{name}{number}", value)
        return graph.serialize()

    @lazy_session
    def _token_session(self) -> bytes:
        graph = Graph()
        images = graph.input("images", ["count", self.channels, "height", "width"])
        graph.output("tokens", self._tokens(graph, images))
        return graph.serialize()


def _grid(seen: Sequence[views.View], tokens: Sequence[Array], planes_shape: Array) -> FeatureGrid:
    """The tokens of all views as the cells of one image. This can be traced."""
    cells = np.concatenate([each.reshape(1, -1, each.shape[-1]) for each in tokens], axis=1)
    centres = np.concatenate([view.centres for view in seen])
    sides = np.concatenate([view.sides for view in seen])
    overview_tokens = (seen[0].sides[:, 0] > 0).astype(np.float32).sum()
    reach = np.clip(np.floor(np.sqrt(overview_tokens * np.float32(LARGEST_SHARE))), *BOX_TOKENS)
    return FeatureGrid(cells, Scatter(centres, sides, reach, planes_shape[[3, 2]].astype("f4")))


def _side_of(cell: Array) -> float:
    """The side of a square with the area of this left, top, right and bottom."""
    return float(np.sqrt((cell[2:] - cell[:2]).prod()))


def _crop_sizes(cell: Array) -> list[tuple[int, int]]:
    """The side of each size of crop near a cell, in tokens and in pixels."""
    return [(tokens, max(round(tokens * _side_of(cell)), tokens // 2)) for tokens in CROP_TOKENS]


def _crop_spans(centre: float, size: int, reach: int, length: int) -> Array:
    """Crops that overlap by half, over ``reach`` pixels around a centre: shape (crops, 2)."""
    # An image that is a little longer than the reach is worth covering whole.
    size, reach = min(size, length), length if length <= 1.25 * reach else reach
    first = int(np.clip(centre - reach / 2, 0, length - reach))
    count = int(np.ceil(2 * (reach - size) / size - 0.25)) + 1 if reach > size else 1
    starts = np.linspace(first, first + reach - size, max(count, 1 + (reach > size)))
    return np.rint(starts).astype(int)[:, None] + (0, size)
