"""Classifying images with a trained model."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np

from smallsight.data.folders import find_images
from smallsight.data.images import OnError, Source, as_sources
from smallsight.data.reading import path_of
from smallsight.model.loading import as_model
from smallsight.model.model import Model
from smallsight.model.prediction import BOX_COLUMNS, Prediction
from smallsight.outputs import PathLike, check_outputs
from smallsight.workflows.skipping import SkipLog


@dataclass(frozen=True, repr=False)
class Predictions(Sequence[Prediction]):
    """The record of each usable image, in order.

    Attributes
    ----------
    records
        Each has ``label``, ``confidence``, ``defect_probability``, ``box``, ``defects``,
        ``reason`` and ``path``.
    sources
        The path or array that each record is of.
    skipped
        What was wrong with each file that could not be used.
    model_file
        The file that the model was loaded from, or "".
    """

    model: Model
    records: list[Prediction]
    sources: list[Source]
    skipped: list[str]
    model_file: PathLike = ""

    def __len__(self) -> int:
        return len(self.records)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        return self.records[index]

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self.records)

    def __repr__(self) -> str:
        counts = [f"{count:,} {label}" for label, count in Counter(self.labels).most_common()]
        counts += [f"{len(self.skipped):,} skipped"] if self.skipped else []
        return f"Predictions for {len(self):,} image(s): {', '.join(counts)}"

    @property
    def labels(self) -> list[Any]:
        return [record.label for record in self.records]

    def table(self) -> list[dict[str, Any]]:
        """The rows that the command prints, which ``pandas.DataFrame`` takes."""
        names, rows = columns_of(self.model), (record.as_row() for record in self.records)
        return [{name: row[name] for name in names} for row in rows]

    def write_report(self, path: PathLike) -> None:
        """Write one offline HTML page, which shows each image with its verdict and evidence."""
        from smallsight.report.predictions import write_predictions

        check_outputs([Path(path)], filter(None, [self.model_file, *map(path_of, self.sources)]))
        write_predictions(
            path, self.model, self.records, self.sources, self.skipped, self.model_file
        )


def predict(
    model: Any, images: Any, *, white: float | None = None, on_error: OnError | None = None
) -> Predictions:
    """Classify images, as ``smallsight predict`` does.

    An image that is unlike the training images gets the label ``"unknown"``, with the reason.

    Parameters
    ----------
    model
        A model, a fitted estimator, the result of ``train``, or the path of a saved model.
    images
        A file or a folder to search, or a list of files, folders and arrays.
    white
        The value of a white pixel, for images of another bit depth than the training images.
    on_error
        Is called with the ``ImageError`` of each file that is skipped. By default it is logged.
        An array has no name to tell its record by, so one that cannot be used raises.

    Returns
    -------
    Predictions
        A sequence of records, with ``labels``, ``table()`` and ``write_report(path)``.
    """
    model_file = model if isinstance(model, str | os.PathLike) else ""
    model, skipped = as_model(model).with_white(white), SkipLog(on_error)
    sources: list[Source] = []
    for each in as_sources([images] if isinstance(images, str | os.PathLike) else images):
        sources += find_images([each]) if isinstance(each, str | os.PathLike) else [each]
    has_arrays = any(isinstance(each, np.ndarray) for each in sources)
    found = dict(model.predictions(sources, None if has_arrays else skipped, heat_maps=True))
    usable = [sources[index] for index in found]
    return Predictions(model, list(found.values()), usable, skipped.messages, model_file)


def columns_of(model: Model) -> list[str]:
    """The columns of a model's table of predictions."""
    box = BOX_COLUMNS if model.has_patches else ()
    chance = () if model.decision.normal is None else ("defect_probability",)
    return ["path", "label", "confidence", *box, *chance, "reason"]
