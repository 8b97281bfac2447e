"""Fractal features as a scikit-learn transformer."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from smallsight.data.depth import BYTES, WhiteLevels, pixel_type, robust_peak
from smallsight.data.images import Source, as_sources, map_images, measure
from smallsight.data.reading import map_pixels
from smallsight.errors import InputError, require_choice
from smallsight.fractal.pooled import feature_names, pooled_features
from smallsight.fractal.zfrac import dimension_maps, zfrac
from smallsight.pixels import Array


class FractalFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns images into rows of fractal features.

    It works without ``fit``. That only settles the white level of images of over 8 bits, and the
    image size from which the names of ZFrac's columns follow.

    Parameters
    ----------
    kind
        ``"pooled"`` has one length for images of any size, and uses colour. ``"zfrac"`` is the
        paper's vector, for images of one size.
    windows
        The window sizes for ``"zfrac"``; all by default.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((2, 16, 16))
    >>> features = FractalFeatures("zfrac", windows=[8]).fit(images)
    >>> features.transform(images).shape, features.get_feature_names_out()[1]
    ((2, 4), 'zfrac_8_row0_column1')
    """

    def __init__(self, kind: str = "pooled", windows: Sequence[int] | None = None) -> None:
        self.kind = kind
        self.windows = windows

    def fit(self, X: Iterable[Source], y: object = None) -> Self:
        images = self._checked(X)
        self.image_shape_, kind = measure(images[0], lambda x: (x.shape[:2], pixel_type(x)))
        self.white_levels_ = None
        if self.kind == "pooled" and kind != BYTES:
            peaks = map_images(lambda x: (pixel_type(x), robust_peak(x)), images, "Reading images")
            self.white_levels_ = WhiteLevels.settle(peak for _, peak in peaks)
        return self

    def transform(self, X: Iterable[Source]) -> Array:
        """Shape (images, features)."""
        levels: WhiteLevels | None = getattr(self, "white_levels_", None)

        def features(image: Array, is_file: bool) -> tuple[tuple[int, ...], Array]:
            if self.kind == "zfrac":
                return image.shape[:2], zfrac(image, self.windows)
            return (), pooled_features(image if levels is None else levels.scaled(image, is_file))

        rows = [row for _, row in map_pixels(features, self._checked(X), "Measuring")]
        if len({shape for shape, _ in rows}) > 1:
            raise InputError("kind='zfrac' needs images of one size; kind='pooled' takes any")
        return np.stack([values for _, values in rows])

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """The name of each column of ``transform``."""
        if self.kind == "pooled":
            return np.array(feature_names(), object)
        check_is_fitted(self, "image_shape_")
        maps = dimension_maps(np.zeros(self.image_shape_), self.windows)
        names = [
            f"zfrac_{window}_row{row}_column{column}"
            for window, values in maps.items()
            for row, column in np.ndindex(values.shape)
        ]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.string = True
        return tags

    def _checked(self, X: Iterable[Source]) -> list[Source]:
        require_choice("kind", self.kind, ("pooled", "zfrac"))
        if self.kind == "pooled" and self.windows is not None:
            raise InputError("windows applies to kind='zfrac' only")
        if not (images := as_sources(X)):
            raise InputError("there is no image to measure")
        return images
