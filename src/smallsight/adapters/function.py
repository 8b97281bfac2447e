"""A plain function as a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smallsight.adapters.feeding import Known, Transformed, first_line, settle
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import ShapeError
from smallsight.pixels import Array, resize


def function_as_whole(function: Callable[[Any], Any], given: dict[str, Any]) -> WholeImageModel:
    """``given`` is the user's ``transform``, ``size``, ``mean`` and ``std``."""
    name = getattr(function, "__name__", "<lambda>").replace("<lambda>", "the function")
    preprocessing = settle(name, Known(Preprocessing()), False, **given)
    normalizes = given.get("mean") is not None or given.get("std") is not None
    return WholeImageModel(name, _Function(function, preprocessing, normalizes), preprocessing.size)


@dataclass(frozen=True)
class _Function:
    function: Callable[[Any], Any]
    preprocessing: Preprocessing
    normalizes: bool

    def __call__(self, crops: Sequence[Array]) -> Any:
        batch = self._batch(crops)
        try:
            return self.function(batch)
        except (ValueError, RuntimeError, IndexError, AssertionError) as error:
            raise ShapeError(
                f"the function cannot take a batch of shape {tuple(batch.shape)}; if it needs "
                f"images of one size, give that size. It failed with: {first_line(error)}"
            ) from error

    def _batch(self, crops: Sequence[Array]) -> Any:
        """The stacked results of a transform; normalized floats; or the pixels as they are."""
        if isinstance(self.preprocessing, Transformed):
            results = [self.preprocessing.as_given(crop) for crop in crops]
            if isinstance(results[0], np.ndarray):
                return np.stack(results)
            import torch

            return torch.stack(results)
        if self.normalizes:
            return np.stack([self.preprocessing(crop) for crop in crops])
        size = self.preprocessing.size or crops[0].shape[:2]
        return np.stack([resize(crop, *size) for crop in crops])
