"""The default fractal classifier: pooled fractal maps into kernel ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from smallsight.fractal.pooled import FEATURE_COUNT, pooled_features
from smallsight.models.base import Examples, Fit, Model
from smallsight.models.kernel_ridge import fit_ridge, ridge_logits
from smallsight.pixels import Array


@dataclass(eq=False, repr=False)
class FractalModel(Model):
    kind: ClassVar[str] = "fractal"
    classes_: Array
    grey: bool
    tensors: dict[str, Array]

    def prepare(self, image: Array) -> Array:
        return pooled_features(image, self.grey)

    def logits(self, prepared: Sequence[Array]) -> Array:
        return ridge_logits(np.stack(prepared), self.tensors)

    def describe(self) -> str:
        return "pooled fractal features" + (", in grey" if self.grey else "")

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"grey": self.grey}, self.tensors

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        model = cls(classes, settings["grey"], tensors)
        model.check(np.zeros(FEATURE_COUNT, np.float32))
        return model


@dataclass(frozen=True)
class FractalLearner:
    quick: ClassVar[bool] = True
    grey: bool = False
    seed: int = 0

    def prepare(self, image: Array) -> Array:
        return pooled_features(image, self.grey)

    def validation(self, examples: Examples) -> Array:
        return np.ones(len(examples), bool)  # each in its turn

    def fit(self, examples: Examples) -> Fit:
        features, classes = np.stack(list(examples.inputs)), examples.classes
        tensors, logits = fit_ridge(
            features, examples.labels, examples.groups, len(classes), self.seed
        )
        return Fit(FractalModel(classes, self.grey, tensors), self.validation(examples), logits)
