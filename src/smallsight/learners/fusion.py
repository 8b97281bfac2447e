"""Weighing a memory of good parts against the heads that have learnt from labelled defects."""

from dataclasses import replace

import numpy as np

from smallsight.learners.examples import Examples
from smallsight.model.calibration import fit_calibration
from smallsight.model.decision import Decision, Limit, Scores
from smallsight.pixels import Array

MEMORY, NOVELTY = "memory", "novelty"
EQUAL_SAY = 2.0  # the prior that draws the classifying heads' weights together
MEMORY_WEIGHTS = ((5, 20, 60), (2.5, 1.5, 0.4))
"""The memory's weight against the classifying heads, by the number of distinct defects. Labelled
defects would ask for less, but only the memory finds the kinds that have no label yet."""
GOOD_QUANTILE, ODDS_A_SPREAD = 0.95, 2.0
"""Without defects to calibrate on, a defect is as likely as not at this quantile of good parts,
and its log-odds rise by this much for each interquartile range."""
NOVEL_SHARE = 0.004  # of ordinary images, that may be taken for a new kind of defect
NOVEL_MARGIN = 6.0
"""With n defects, the limit lies this many of their interquartile ranges, over n, above that."""
NEW_KIND = "it has something that no good part has, and that is like no known kind of defect"


def fuse(scores: Scores, examples: Examples) -> Decision:
    """A decision without a threshold, from the heads' held-out scores for some examples."""
    classifying = {name: each for name, each in scores.items() if name not in (MEMORY, NOVELTY)}
    counts = np.bincount(examples.labels, minlength=len(examples.classes))
    decision = Decision({}, np.log((counts + 1) / (counts + 1).sum()).tolist(), examples.normal)
    if classifying:
        about = examples.labels, examples.groups, EQUAL_SAY
        slopes, offsets = fit_calibration(list(classifying.values()), *about)
        weights = dict(zip(classifying, slopes.tolist(), strict=True))
        decision = Decision(weights, offsets.tolist(), examples.normal)
    if MEMORY not in scores:
        return decision

    is_defective, anomaly = examples.is_defective, scores[MEMORY][:, 0]
    known = decision.defect_odds(decision.class_logits(scores)) + np.zeros_like(anomaly)
    anomaly_spread = _spread(anomaly[~is_defective])
    if classifying and is_defective.any():
        memory_weight = np.interp(examples.objects(is_defective), *MEMORY_WEIGHTS)
        shares = np.array([1 / _spread(known[~is_defective]), memory_weight / anomaly_spread])
        fused = np.column_stack([np.zeros_like(known), shares[0] * known + shares[1] * anomaly])
        centre = fused[:, 1].mean()  # the offsets' prior should not depend on the scores' level
        fused[:, 1] -= centre
        (slope,), offsets = fit_calibration([fused], is_defective.astype(int), examples.groups)
        defect_weights = [*(slope * shares), offsets[1] - offsets[0] - slope * centre]
    else:
        slope = ODDS_A_SPREAD / anomaly_spread
        defect_weights = [0, slope, -slope * np.quantile(anomaly[~is_defective], GOOD_QUANTILE)]
    decision = replace(
        decision, anomaly_head=MEMORY, defect_weights=list(map(float, defect_weights))
    )
    if not examples.knows_defects:
        return replace(decision, rejects_as_unknown=True)
    if NOVELTY not in scores or not is_defective.any():
        return decision
    novelty = scores[NOVELTY][:, 0]
    spread = max(_spread(novelty[is_defective]), _spread(novelty))
    margin = NOVEL_MARGIN * spread / examples.objects(is_defective)
    most = np.quantile(novelty, 1 - NOVEL_SHARE, method="higher") + margin
    return replace(decision, limits=(Limit(NOVELTY, 0, float(most), NEW_KIND),))


def _spread(values: Array) -> float:
    """The interquartile range, which is never quite 0."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75])) + 1e-4)
