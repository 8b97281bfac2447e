"""The images that a report of a patch model shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from smallsight.data.images import measure
from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.mistakes import PICTURE_SIDE
from smallsight.explaining.exhibits import Exhibit, exhibit
from smallsight.explaining.pyramids import explain_all
from smallsight.patches.explanation import Criteria
from smallsight.patches.pyramid import Box
from smallsight.pixels import Array, shrink_to_fit, to_unit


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


@dataclass(frozen=True)
class Finding:
    """An image that was flagged, and the box that it was flagged for."""

    path: str
    truth: str
    picture: Array
    shape: tuple[int, ...]
    box: Box
    crop: Array


def gallery(assessment: Assessment, each: int = 6) -> dict[str, list[Finding]]:
    """For each predicted class, boxes from the most confident to the least, right or wrong."""
    scores, found = assessment.metrics, dict[str, list[Finding]]()
    if assessment.study is not None and assessment.study.is_dense:
        return found
    order = np.argsort(-scores.confidence, kind="stable")
    for label, name in enumerate(scores.classes):
        flagged = [
            i for i in order if scores.predictions[i] == label and assessment.predictions[i].box
        ]
        for part in np.array_split(flagged, min(len(flagged), each)) if flagged else ():
            path, box = (
                assessment.data.paths[part[0]],
                cast(Box, assessment.predictions[part[0]].box),
            )
            image, truth = measure(path, to_unit), scores.classes[scores.labels[part[0]]]
            views = shrink_to_fit(image, PICTURE_SIDE), image.shape[:2], box, box.crop(image).copy()
            found.setdefault(name, []).append(Finding(path, truth, *views))
    return found
