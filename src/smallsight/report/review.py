"""The data behind a report's gallery and threshold slider, as the page's scripts read it."""

import hashlib
import json
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from smallsight.data.images import Source
from smallsight.data.labels import MISSING, UNKNOWN
from smallsight.data.reading import path_of
from smallsight.data.table import PLACEHOLDERS
from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.mistakes import error_kinds, label_doubts
from smallsight.model.decision import NOVEL
from smallsight.model.model import Model
from smallsight.model.prediction import Defect, Prediction
from smallsight.pixels import Array
from smallsight.plots import pictures
from smallsight.probability import logit
from smallsight.report.page import short_names, table_paths
from smallsight.report.thumbnails import Subject, draw_all
from smallsight.text import printable

MOST_IMAGES = 12_000  # in a gallery; each adds about 2 kB to the file

type Json = dict[str, Any]


def labelled_review(assessment: Assessment) -> Json:
    """The review of labelled images. Errors come first, and then the most doubtful labels."""
    data, scores, records = assessment.data, assessment.metrics, assessment.predictions
    doubts, errors = label_doubts(scores), error_kinds(scores)
    chosen = np.lexsort([-doubts, scores.hits])[:MOST_IMAGES].tolist()
    subjects = [
        Subject(data.paths[i], records[i], partial(data.true_mask, i, records[i].shape))
        for i in chosen
    ]
    review = _gallery(assessment.model, subjects, data.labels)
    for index, image in zip(chosen, review["images"], strict=True):
        image |= {"label": data.labels[index], "doubt": round(float(doubts[index]), 3)}
        image |= {"error": errors[index]} if errors[index] else {}
        image |= {"group": data.groups[index]} if data.groups[index] else {}
    review |= {"isLabelled": True, "total": len(records), "errors": int((~scores.hits).sum())}
    is_defective = scores.labels != scores.normal
    review["threshold"] = _threshold(
        assessment.model, assessment.model_name, records, is_defective, scores.groups
    )
    return _with_identity(review)


def unlabelled_review(
    model: Model, records: Sequence[Prediction], sources: Sequence[Source], model_name: str = ""
) -> Json:
    """The review of new images.

    Unknown images come first, and then the likeliest defects, or else the least sure answers.
    """
    if model.decision.normal is None:
        urgency = [1 - each.confidence for each in records]
    else:
        urgency = [each.defect_odds or 0 for each in records]
    is_known = np.array([not each.is_unknown for each in records])
    chosen = np.lexsort([np.negative(urgency), is_known])[:MOST_IMAGES].tolist()
    subjects = [Subject(sources[index], records[index]) for index in chosen]
    review = _gallery(model, subjects, [])
    for index, image in zip(chosen, review["images"], strict=True):
        image.setdefault("name", f"image {index}")
    review |= {"isLabelled": False, "total": len(records), "errors": 0}
    review["threshold"] = _threshold(model, model_name, records) if records else None
    return _with_identity(review)


def _gallery(model: Model, subjects: Sequence[Subject], labels: Sequence[str]) -> Json:
    """What labelled and unlabelled galleries share. ``labels`` may add to the model's classes."""
    own = [str(name) for name in model.classes_]
    normal = None if model.decision.normal is None else own[model.decision.normal]
    classes = dict.fromkeys([normal, *own, *sorted(set(labels))])
    images = [
        _describe(subject.record, normal) | drawn
        for subject, drawn in zip(subjects, draw_all(model, subjects), strict=True)
    ]
    _name_files(images, [path_of(subject.source) for subject in subjects])
    region = model.preprocessing.region
    return {
        "images": images,
        "classes": [name for name in classes if name not in (None, UNKNOWN)],
        "normal": normal,
        "region": region and np.divide(region.box, np.tile(region.frame, 2)).tolist(),
        "fractalScale": [*pictures.DIMENSION_RANGE, pictures.dimension_scale_url()],
        # A label table takes these for empty cells, so no new class may have such a name.
        "notNames": {
            "pattern": MISSING.pattern.replace("(?i:", "(?:"),
            "words": sorted(PLACEHOLDERS),
        },
    }


def _describe(record: Prediction, normal: str | None) -> Json:
    """One image's answer. A part that passes as good has no boxes."""
    image: Json = {
        "answer": str(record.label),
        "confidence": round(record.confidence, 6),
        "size": [int(side) for side in record.shape[::-1]],
    }
    if record.defect_odds is not None:
        # An unknown image's stated chance is raised, so that it never looks like a good part.
        odds = logit(record.defect_probability or 0) if record.is_unknown else record.defect_odds
        image["odds"] = round(max(odds, record.defect_odds), 6)
    if record.reason:
        image["reason"] = record.reason
    defects = record.defects or ([Defect(record.label, record.box)] if record.box else [])
    if defects and str(record.label) != normal:
        image["boxes"] = [[str(kind), b.left, b.top, b.width, b.height] for kind, b in defects]
    return image


def _name_files(images: list[Json], paths: list[str | None]) -> None:
    """Give each image that is a file its "name" on the page, and its "path" in a saved table."""
    files = [path for path in paths if path is not None]
    if not files:
        return
    named = (image for image, path in zip(images, paths, strict=True) if path is not None)
    for image, name, path in zip(named, short_names(files), table_paths(files), strict=True):
        image |= {"name": name, "path": path}


def _threshold(
    model: Model,
    model_name: str,
    records: Sequence[Prediction],
    is_defective: Array | None = None,
    groups: Array | None = None,
) -> Json | None:
    """Every image's score, for the slider. None for a model without a normal class."""
    decision = model.decision
    if decision.normal is None:
        return None
    normal = str(model.classes_[decision.normal])
    # In a model of good parts alone, this reason only says that the score is over the threshold.
    by_threshold = (None, NOVEL) if decision.rejects_as_unknown else (None,)
    file = "./" + model_name if model_name.startswith("-") else model_name or "MODEL"
    return {
        "odds": [round(each.defect_odds or 0, 6) for each in records],
        "alwaysRejected": [int(each.reason not in by_threshold) for each in records],
        "wasRejected": [int(str(each.label) != normal) for each in records],
        "defective": None if is_defective is None else is_defective.astype(int).tolist(),
        "parts": None if groups is None else groups.tolist(),
        "current": decision.rejects_from,
        "model": shlex.quote(printable(file)),
    }


def _with_identity(review: Json) -> Json:
    """Browsers give all local files one store, so each report keeps its labels under its hash."""
    return review | {"id": hashlib.sha256(json.dumps(review).encode()).hexdigest()[:24]}
