"""Classifying images one at a time, as they arrive on a production line."""

import logging
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from smallsight.data.images import OnError
from smallsight.data.watching.completeness import Arrival
from smallsight.data.watching.folder import FolderWatcher
from smallsight.errors import ImageError
from smallsight.model.loading import as_model
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.outputs import PathLike
from smallsight.pixels import Array

log = logging.getLogger(__name__)

WARM_UP_SIDE = 64  # pixels; any size loads the same code


def watch(
    model: Any,
    folder: PathLike,
    *,
    new_only: bool = False,
    white: float | None = None,
    on_error: OnError | None = None,
) -> Generator[Prediction]:
    """Yield the record of each image that arrives in a folder, as ``predict --watch`` does.

    It waits for each file to be complete, and it goes on until the loop over it is left.

    Parameters
    ----------
    model
        A model, a fitted estimator, the result of ``train``, or the path of a saved model.
    folder
        The folder to watch, with its subfolders.
    new_only
        Whether to leave out the images that are there when the loop begins.
    white
        The value of a white pixel, for images of another bit depth than the training images.
    on_error
        Is called with the ``ImageError`` of each file that is skipped. By default it is logged.

    Examples
    --------
    >>> for record in smallsight.watch("model.safetensors", "frames"):  # doctest: +SKIP
    ...     print(record.path, record.label)
    frames/000001.png good
    """
    model, on_error = as_model(model).with_white(white), on_error or _log_skipped
    with closing(FolderWatcher(os.fspath(folder), on_error, new_only)) as watcher:
        warm_up(model)
        log.info("watching %s", os.fspath(folder))
        yield from predict_each(model, watcher, on_error)


def predict_each(
    model: Model, arrivals: Iterable[Arrival], on_error: OnError
) -> Iterator[Prediction]:
    """Yield each image's record before the next image is asked for."""
    for path, pixels in arrivals:
        try:
            record = _predict_one(model, pixels)
        except ImageError as error:
            on_error(ImageError(f"{path}: {error}"))
        except MemoryError:
            on_error(ImageError(f"{path}: it is too large for this machine's memory"))
        else:
            yield replace(record, path=path)


def warm_up(model: Model) -> None:
    """Run the model once, so that the first part does not wait for its code to load."""
    side, region = max(model.smallest_side, WARM_UP_SIDE), model.preprocessing.region
    width, height = (side, side) if region is None else region.frame
    with suppress(ImageError):
        _predict_one(model, np.zeros((height, width), np.uint8))


def _predict_one(model: Model, pixels: Array) -> Prediction:
    prepared = model.prepare(pixels, is_file=True)
    (record,) = model.records(model.score([prepared]), [prepared.frame])
    return record


def _log_skipped(error: ImageError) -> None:
    log.warning("skipped %s", error)
