"""The fractal paper's own classifier, ZFrac+NN (its section 4.1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from smallsight.data.splits import hold_out
from smallsight.errors import InputError
from smallsight.fractal.zfrac import zfrac
from smallsight.models.base import Examples, Fit, Model
from smallsight.models.calibration import fit_calibration, log_loss
from smallsight.models.standardize import fit_scaling, standardize
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array, require_side, resize, shrink_to_fit, to_grey, to_unit
from smallsight.progress import track

HIDDEN_UNITS = (100, 50)
MOST_EPOCHS = 200
PATIENCE = 3
BATCH = 32  # the paper is silent; this is the default of Keras, which it used
LARGEST_SIDE = 512  # the first layer has 33 weights a pixel


def _prepare(image: Array) -> Array:
    require_side(image, 4, "ZFrac")
    return shrink_to_fit(to_grey(to_unit(image)), LARGEST_SIDE)


def _features(images: Iterable[Array], shape: tuple[int, int]) -> Array:
    return np.stack(list(ordered_map(lambda image: zfrac(resize(image, *shape)), images)))


def _forward(values: Array, tensors: dict[str, Array]) -> Array:
    for layer in range(len(HIDDEN_UNITS) + 1):
        values = np.maximum(values, 0) if layer else values
        values = values @ tensors[f"weights.{layer}"] + tensors[f"offsets.{layer}"]
    return values


@dataclass(eq=False, repr=False)
class ZFracNetModel(Model):
    kind: ClassVar[str] = "zfrac-nn"
    smallest_side = 4
    classes_: Array
    shape: tuple[int, int]
    tensors: dict[str, Array]

    def prepare(self, image: Array) -> Array:
        return _prepare(image)

    def logits(self, prepared: Sequence[Array]) -> Array:
        return _forward(standardize(_features(prepared, self.shape), self.tensors), self.tensors)

    def describe(self) -> str:
        return f"the paper's ZFrac+NN, at {self.shape[1]}x{self.shape[0]} pixels"

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"shape": self.shape}, self.tensors

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        height, width = settings["shape"]
        if not 4 <= min(height, width) <= max(height, width) <= LARGEST_SIDE:
            raise ValueError("the input shape is out of range")
        model = cls(classes, (height, width), tensors)
        model.check(np.zeros(model.shape, np.float32))
        return model


@dataclass(frozen=True)
class ZFracNetLearner:
    quick: ClassVar[bool] = False
    seed: int = 0

    def prepare(self, image: Array) -> Array:
        return _prepare(image)

    def validation(self, examples: Examples) -> Array:
        return hold_out(examples.labels, examples.groups, examples.parts, self.seed)

    def fit(self, examples: Examples) -> Fit:
        height, width = np.median(examples.inputs.shapes, axis=0).clip(4)
        shape = (int(height), int(width))
        features = _features(examples.inputs, shape)
        held = self.validation(examples)
        if not held.any():
            raise InputError("ZFrac+NN needs more images: none can be spared to stop training on")
        scaling = fit_scaling(features)
        features = standardize(features, scaling)
        tensors = train_network(features, examples.labels, held, len(examples.classes), self.seed)
        slope, offsets = fit_calibration(_forward(features[held], tensors), examples.labels[held])
        last = len(HIDDEN_UNITS)
        tensors[f"weights.{last}"] *= slope
        tensors[f"offsets.{last}"] = (slope * tensors[f"offsets.{last}"] + offsets).astype("f4")
        model = ZFracNetModel(examples.classes, shape, scaling | tensors)
        return Fit(model, held, _forward(features[held], tensors))


def train_network(
    features: Array, labels: Array, held: Array, classes: int, seed: int
) -> dict[str, Array]:
    """The weights of the epoch with the least loss on the ``held`` examples.

    scikit-learn's own early stopping watches accuracy, and splits without regard to groups.
    """
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(HIDDEN_UNITS, alpha=0, random_state=seed)
    random, targets = np.random.default_rng(seed), np.eye(classes)[labels[held]]
    best_loss, best_epoch, best = np.inf, 0, {}
    for epoch in track(range(MOST_EPOCHS), "Training", MOST_EPOCHS):
        for batch in batches(random.permutation(np.flatnonzero(~held)), BATCH):
            network.partial_fit(features[batch], labels[batch], classes=np.arange(classes))
        tensors = _tensors_of(network, classes)
        loss = log_loss(_forward(features[held], tensors), targets)
        if loss < best_loss:
            best_loss, best_epoch, best = loss, epoch, tensors
        elif epoch - best_epoch == PATIENCE:
            break
    return best


def _tensors_of(network: Any, classes: int) -> dict[str, Array]:
    tensors = {}
    for name, layers in (("weights", network.coefs_), ("offsets", network.intercepts_)):
        for layer, values in enumerate(layers):
            if classes == 2 and layer == len(HIDDEN_UNITS):  # one logistic unit stands for two
                values = np.concatenate([np.zeros_like(values), values], axis=-1)
            tensors[f"{name}.{layer}"] = values.astype(np.float32)
    return tensors
