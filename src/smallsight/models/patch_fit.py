"""From a trained scorer to a calibrated patch model."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from smallsight.models.base import Examples, Fit
from smallsight.models.calibration import fit_calibration
from smallsight.models.design import Design
from smallsight.models.patch import PatchModel
from smallsight.nets.scorer import Scorer
from smallsight.patches.aggregation import AGGREGATIONS, category_independent
from smallsight.patches.pyramid import ScorePyramid
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array


def patch_fit(
    design: Design,
    scorer: Scorer,
    examples: Examples,
    held: Array,
    pyramids: Iterable[ScorePyramid],
    calibrate: bool = True,
) -> Fit:
    """``pyramids`` are the raw scores of the ``held`` examples, which give the false scores too."""
    aggregate, known = AGGREGATIONS[design.aggregation], examples.take(held)
    best, pooled, tops = [], [], []
    for pyramid in pyramids:
        best.append([category_independent(level.scores) for level in pyramid])
        pooled.append([aggregate(level.scores) for level in pyramid])
        top = pyramid[-1].scores.reshape(-1, scorer.classes)
        tops.append(top[None, top.argmax(axis=0)])  # whatever the offsets, the winner is of these
    offsets = np.zeros((len(scorer.sizes), scorer.classes), np.float32)
    slopes = offsets[:, 0] + 1
    for index, scores in enumerate(np.swapaxes(pooled, 0, 1) if calibrate else ()):
        slopes[index], offsets[index] = fit_calibration(scores, known.labels, known.groups)
    false_scores = expected_false_scores(slopes[:, None] * best + offsets, known.labels)
    design = replace(design, sizes=scorer.sizes)
    model = PatchModel(examples.classes, design, scorer, slopes, offsets, false_scores.astype("f4"))
    logits = np.stack([aggregate(slopes[-1] * top + offsets[-1]) for top in tops])
    return Fit(model, held, logits) if calibrate else Fit(model, np.zeros_like(held), logits[:0])
