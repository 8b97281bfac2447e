"""The images whose minimal patches a report of a patch model shows."""

from collections.abc import Sequence

import numpy as np

from smallsight.evaluation.assessment import Assessment
from smallsight.explaining.exhibits import Exhibit, exhibit
from smallsight.explaining.pyramids import explain_all
from smallsight.patches.explanation import Criteria


def typical_examples(assessment: Assessment, most: int = 12) -> list[Exhibit]:
    """The images with an MRP whose maximal drops are nearest the median of their class."""
    study = assessment.study
    if study is None or len(study.sizes) < 2 or not study.is_dense:
        return []
    chosen: list[int] = []
    found, drops = study.mrp_levels(study.rule) >= 0, study.drops
    for label in study.present[:most]:
        members = np.flatnonzero(found & (study.labels == label))
        if len(members):
            order = np.argsort(abs(drops[members] - np.median(drops[members])), kind="stable")
            chosen += members[order[: max(most // len(study.present), 1)]].tolist()
    known = np.flatnonzero(~np.isin(assessment.metrics.labels, assessment.metrics.unseen))
    paths: Sequence[str] = [assessment.data.paths[index] for index in known[chosen]]
    model, criteria = assessment.model, Criteria(study.q, study.rule)
    explained = explain_all(model, paths, study.labels[chosen].tolist(), criteria)
    return [exhibit(paths[index], explanation) for index, explanation, _ in explained]
