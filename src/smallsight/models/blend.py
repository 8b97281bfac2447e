"""A patch model and a fractal model that decide together (fractal paper, section 4.2.3)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from smallsight.models.base import PyramidModel
from smallsight.models.file import under
from smallsight.models.fractal import FractalModel
from smallsight.models.patch import PatchModel
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array


@dataclass(eq=False, repr=False)
class BlendModel(PyramidModel):
    """Its logits are a weighted sum. Its patches and boxes are the patch model's alone."""

    kind: ClassVar[str] = "blend"
    patch: PatchModel
    fractal: FractalModel
    weights: Array
    """Of the patch model and of the fractal model."""
    offsets: Array

    def __post_init__(self) -> None:
        self.classes_, self.metadata = self.patch.classes_, self.patch.metadata

    def prepare(self, image: Array) -> Array:
        return self.patch.prepare(image)

    def pyramids(self, prepared: Iterable[Array]) -> Iterator[ScorePyramid]:
        return self.patch.pyramids(prepared)

    def logits(self, prepared: Sequence[Array]) -> Array:
        return np.stack(list(map(self.combine, prepared, self.patch.logits(prepared))))

    def combine(self, image: Array, patch_logits: Array) -> Array:
        (texture,) = self.fractal.logits([self.fractal.prepare(image)])
        return self.weights[0] * patch_logits + self.weights[1] * texture + self.offsets

    def describe(self) -> str:
        share = self.weights[0] / self.weights.sum()
        return f"{share:.0%} {self.patch.describe()}; {1 - share:.0%} {self.fractal.describe()}"

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings, tensors = {}, {"weights": self.weights, "offsets": self.offsets}
        for part in (self.patch, self.fractal):
            settings[part.kind], own = part.contents()
            tensors |= {f"{part.kind}.{name}": value for name, value in own.items()}
        return settings, tensors

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        if (tensors["weights"].shape, tensors["offsets"].shape) != ((2,), classes.shape):
            raise ValueError("the weights do not fit the classes")
        return cls(
            PatchModel.restore(classes, settings["patch"], under("patch.", tensors)),
            FractalModel.restore(classes, settings["fractal"], under("fractal.", tensors)),
            tensors["weights"],
            tensors["offsets"],
        )
