"""The fractal paper's own classifier, ZFrac+NN (its section 4.1)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.backbones.zfrac import LARGEST_SIDE, SMALLEST_SIDE, ZFracBackbone
from smallsight.errors import InputError
from smallsight.heads.perceptron import Perceptron
from smallsight.heads.standardize import fit_scaling, standardize
from smallsight.learners.base import Fit, validation_split, without_cells
from smallsight.learners.early_stopping import EarlyStopping
from smallsight.learners.examples import Examples
from smallsight.learners.options import Options
from smallsight.model.branch import Branch
from smallsight.model.calibration import log_loss
from smallsight.parallel import batches
from smallsight.pixels import Array
from smallsight.progress import track

HIDDEN_UNITS = (100, 50)
MOST_EPOCHS = 200
BATCH = 32  # the paper is silent; this is the default of Keras, which it used


@dataclass(frozen=True)
class ZFracNetLearner:
    options: Options
    cross_validates = False

    def fit(self, examples: Examples) -> Fit:
        held = validation_split(examples, self.options.target, self.options.seed)
        if not held.any():
            raise InputError("ZFrac+NN needs more images: none can be spared to stop training on")
        shapes = examples.shapes
        fitted = shapes * np.minimum(LARGEST_SIDE / shapes.max(axis=1, keepdims=True), 1)
        shape = np.median(fitted, axis=0).astype(int).clip(SMALLEST_SIDE)
        backbone = ZFracBackbone(shape.tolist())
        features = np.stack(list(examples.map(backbone.prepare, "Measuring ZFrac")))
        head = self._train(features, examples.labels, held, len(examples.classes))
        scores = without_cells({"zfrac-nn": _logits(head, features[held])}, int(held.sum()))
        return Fit("zfrac-nn", (Branch(backbone, {"zfrac-nn": head}),), held, scores)

    def _train(self, features: Array, labels: Array, held: Array, classes: int) -> Perceptron:
        """The network of the epoch with the least loss on the ``held`` examples.

        scikit-learn's own early stopping watches accuracy, and splits without regard to groups.
        """
        from sklearn.neural_network import MLPClassifier

        best = Perceptron(*fit_scaling(features), {}, {})
        inputs = standardize(features, best.centre, best.gain)
        network = MLPClassifier(HIDDEN_UNITS, alpha=0, random_state=self.options.seed)
        random, stopping = np.random.default_rng(self.options.seed), EarlyStopping()
        for _ in track(range(MOST_EPOCHS), "Training", MOST_EPOCHS):
            for batch in batches(random.permutation(np.flatnonzero(~held)), BATCH):
                network.partial_fit(inputs[batch], labels[batch], classes=np.arange(classes))
            weights, offsets = _layers(network.coefs_), _layers(network.intercepts_)
            head = replace(best, weights=weights, offsets=offsets)
            stopping.record(log_loss(_logits(head, features[held]), np.eye(classes)[labels[held]]))
            if stopping.is_best:
                best = head
            if stopping.should_stop:
                break
        return best


def _logits(head: Perceptron, features: Array) -> Array:
    return head.score([FeatureGrid(features[:, None])]).images


def _layers(arrays: list[Any]) -> dict[str, Array]:
    *hidden, last = arrays
    if last.shape[-1] == 1:  # one logistic unit stands for two classes
        last = np.concatenate([np.zeros_like(last), last], axis=-1)
    return {str(layer): each.astype(np.float32) for layer, each in enumerate([*hidden, last])}
