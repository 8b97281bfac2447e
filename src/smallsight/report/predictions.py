"""The report of a model's answers for images without labels."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from smallsight.data.images import Source
from smallsight.data.reading import path_of
from smallsight.evaluation import summary
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.outputs import PathLike
from smallsight.report.page import common_folder, without_folders, write_page
from smallsight.report.review import unlabelled_review


def write_predictions(
    path: PathLike,
    model: Model,
    records: Sequence[Prediction],
    sources: Sequence[Source],
    skipped: Sequence[str] = (),
    model_name: PathLike = "",
) -> None:
    """Write one offline page, on which the images can be looked through and given labels.

    Parameters
    ----------
    path
        The HTML file to write.
    records, sources
        The model's record of each image, best with its heat map, and the image's path or array.
    skipped
        What was wrong with each image that could not be used.
    model_name
        The model's file, if it has one. The page shows only its name.
    """
    files = [file for file in map(path_of, sources) if file is not None]
    data_name, model_name = common_folder(files).name if files else "", Path(model_name).name
    size = summary.counted(len(records), "image")
    answers = Counter(str(record.label) for record in records)
    write_page(
        path,
        "predictions.html",
        headline=_headline(model, answers, size),
        answers=answers.most_common(),
        provenance=summary.provenance(model, model_name, data_name, size, date.today()),
        facts=[*summary.unknown_facts(records), *summary.threshold_facts(model)],
        skipped=[without_folders(message) for message in skipped],
        review=unlabelled_review(model, records, sources, model_name),
    )


def _headline(model: Model, answers: Counter[str], size: str) -> str:
    if model.decision.normal is None or not answers:
        return f"The model classified {size}."
    rejected = answers.total() - answers[str(model.classes_[model.decision.normal])]
    return f"The model rejected {rejected:,} of {size} ({rejected / answers.total():.1%})."
