"""From a trained patch network to a branch whose scores are calibrated at every size."""

from collections.abc import Iterable

import numpy as np

from smallsight.heads.aggregation import PatchAggregation
from smallsight.learners.base import Fit, already_calibrated, without_cells
from smallsight.learners.examples import Examples
from smallsight.model.branch import Branch
from smallsight.model.calibration import fit_calibration
from smallsight.networks.base import PatchNetwork
from smallsight.patches.aggregation import AGGREGATIONS, category_independent
from smallsight.patches.pyramid import ScorePyramid
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array


def calibrate_patches(
    network: PatchNetwork,
    aggregation: str,
    examples: Examples,
    scanned: Array,
    pyramids: Iterable[ScorePyramid],
    are_held_out: bool = True,
) -> Fit:
    """Calibrate each size, and measure the expected false scores.

    ``pyramids`` are the raw scores of the examples that the mask ``scanned`` picks. Unless they
    ``are_held_out``, the scores stay raw, as the paper has them.
    """
    aggregate, known = AGGREGATIONS[aggregation], examples.take(scanned)
    best, pooled, winners = [], [], []
    for pyramid in pyramids:
        best.append([category_independent(level.scores) for level in pyramid])
        pooled.append([aggregate(level.scores) for level in pyramid])
        # Whatever the offsets turn out to be, the deciding patch is the best for some class.
        largest = pyramid[-1].scores.reshape(-1, network.classes)
        winners.append(largest[None, largest.argmax(axis=0)])
    slopes = np.ones(len(network.sizes), np.float32)
    offsets = np.zeros((len(network.sizes), network.classes), np.float32)
    for size, scores in enumerate(np.swapaxes(pooled, 0, 1) if are_held_out else ()):
        (slopes[size],), offsets[size] = fit_calibration([scores], known.labels, known.groups)
    false_scores = expected_false_scores(slopes[:, None] * best + offsets, known.labels)

    held = scanned & are_held_out
    logits = np.stack([aggregate(slopes[-1] * each + offsets[-1]) for each in winners])
    return Fit(
        "patch",
        (Branch(network, {"patch": PatchAggregation(aggregation, slopes, offsets)}),),
        held,
        without_cells({"patch": logits[: held.sum()]}, int(held.sum())),
        already_calibrated,
        false_scores.astype(np.float32),
    )
