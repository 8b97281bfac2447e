"""The fractal classifier: pooled fractal maps into kernel ridge regression."""

from dataclasses import dataclass

import numpy as np

from smallsight.backbones.fractal import FractalBackbone
from smallsight.fractal.pooled import FEATURE_COUNT
from smallsight.heads.kernel_ridge import fit_kernel_ridge
from smallsight.learners.base import Fit, without_cells
from smallsight.learners.examples import Examples
from smallsight.learners.options import Options
from smallsight.model.branch import Branch


@dataclass(frozen=True)
class FractalLearner:
    options: Options
    cross_validates = True

    def fit(self, examples: Examples) -> Fit:
        features, seed = examples.texture[:, :FEATURE_COUNT], self.options.seed
        head, scores = fit_kernel_ridge(
            features, examples.labels, len(examples.classes), examples.folds(seed), seed
        )
        branch = Branch(FractalBackbone(examples.grey), {"fractal": head})
        held = np.ones(len(examples), bool)
        return Fit("fractal", (branch,), held, without_cells({"fractal": scores}, len(examples)))
