"""The images that a report of a patch model shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.data.images import measure
from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.explaining import as_patch_model, explain_all
from smallsight.evaluation.mistakes import PICTURE_SIDE
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.pixels import Array, shrink_to_fit, to_unit


@dataclass(frozen=True)
class Exhibit:
    path: str
    picture: Array
    shape: tuple[int, ...]
    """The original's height and width, to which boxes refer."""
    explanation: Explanation


def exhibit(path: str, explanation: Explanation) -> Exhibit:
    image = measure(path, to_unit)
    return Exhibit(path, shrink_to_fit(image, PICTURE_SIDE), image.shape[:2], explanation)


def typical_examples(assessment: Assessment, most: int = 12) -> list[Exhibit]:
    """The images with an MRP whose maximal drops are nearest the median of their class."""
    study = assessment.study
    if study is None or len(study.sizes) < 2:
        return []
    chosen: list[int] = []
    found, drops = study.mrp_levels(study.rule) >= 0, study.drops
    for label in study.present[:most]:
        members = np.flatnonzero(found & (study.labels == label))
        if len(members):
            order = np.argsort(abs(drops[members] - np.median(drops[members])), kind="stable")
            chosen += members[order[: max(most // len(study.present), 1)]].tolist()
    paths: Sequence[str] = [assessment.scored.paths[index] for index in chosen]
    model, criteria = as_patch_model(assessment.model), Criteria(study.q, study.rule)
    explained = explain_all(model, paths, study.labels[chosen].tolist(), criteria)
    return [exhibit(paths[index], explanation) for index, explanation in explained]
