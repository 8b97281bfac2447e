"""Explaining images with one of our own models that scores patches, and so needs no search."""

from collections.abc import Iterator, Sequence

from smallsight.data.images import OnError, Source
from smallsight.model.model import Model, Prepared
from smallsight.model.patch_scores import Pyramid
from smallsight.model.prediction import Prediction
from smallsight.patches.explanation import Criteria, Explanation, PyramidMetadata, Verdict


def explain_all(
    model: Model,
    images: Sequence[Source],
    labels: Sequence[int | None],
    criteria: Criteria,
    on_error: OnError | None = None,
    heat_maps: bool = False,
) -> Iterator[tuple[int, Explanation, Prediction]]:
    """Yield each usable image's index, explanation and record.

    ``labels`` index the class to explain in each image; None is the predicted one.
    """

    def work(batch: list[Prepared]) -> Iterator[tuple[Pyramid, Prediction]]:
        return _score(model, batch, heat_maps)

    for index, (pyramid, record) in model.stream(work, images, on_error, keep_pixels=True):
        yield index, _explanation(model, pyramid, record, labels[index], criteria), record


def explain_one(
    model: Model, prepared: Prepared, label: int | None, criteria: Criteria
) -> Explanation:
    ((pyramid, record),) = _score(model, [prepared], False)
    return _explanation(model, pyramid, record, label, criteria)


def verdict_of(record: Prediction) -> Verdict:
    return Verdict(record.probabilities, record.index, record.box, record.reason)


def _score(
    model: Model, batch: list[Prepared], heat_maps: bool
) -> Iterator[tuple[Pyramid, Prediction]]:
    scores = model.score(batch)
    records = model.records(scores, [each.frame for each in batch], heat_maps)
    for row, (prepared, record) in enumerate(zip(batch, records, strict=True)):
        yield model.pyramid(prepared, scores.take([row])), record


def _explanation(
    model: Model, pyramid: Pyramid, record: Prediction, label: int | None, criteria: Criteria
) -> Explanation:
    classes, normal = model.classes_.tolist(), model.decision.normal
    metadata = PyramidMetadata(classes, pyramid.aggregation, pyramid.false_scores, normal)
    found = Explanation(pyramid.levels, metadata, criteria, label, verdict_of(record))
    found.proven = found.complete = pyramid.is_complete
    return found
