"""Scoring several saved models on the same images."""

import time
from collections.abc import Sequence
from pathlib import Path

from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError
from smallsight.data.labels import UNKNOWN
from smallsight.errors import ImageError, InputError
from smallsight.evaluation.assessment import metrics_of, unseen_classes
from smallsight.evaluation.comparison import Comparison, Entrant
from smallsight.model.loading import load
from smallsight.model.model import Model
from smallsight.workflows.evaluate import group_images


def compare(files: Sequence[str], data: Dataset, on_error: OnError | None = None) -> Comparison:
    """Score saved models on the images that all of them can take.

    Models with the same normal class may know different kinds of defect.
    """
    models = [load(file) for file in files]
    for file, model in zip(files, models, strict=True):
        if _task(model) != _task(models[0]) and _classes(model) != _classes(models[0]):
            raise InputError(
                f"{file} and {files[0]} have different classes, and cannot be compared"
            )
        unseen_classes(data.labels, model.classes_.tolist(), model.decision.normal)
    data, groups, _ = group_images(data, on_error)
    kept, results, seconds = list(range(len(data))), [], []
    for model in models:
        paths = [data.paths[index] for index in kept]
        list(model.predictions(paths[:1], lambda _: None))  # to warm up
        start = time.perf_counter()
        results.append({kept[place]: each for place, each in model.predictions(paths, on_error)})
        seconds.append((time.perf_counter() - start) / max(len(paths), 1))
        kept = list(results[-1])
    if not kept:
        raise ImageError("there is no image that all the models can take")

    data, groups = data.take(kept), groups[kept]
    classes = [str(name) for model in models for name in model.classes_]
    classes = list(dict.fromkeys([*classes, *sorted(set(data.labels)), UNKNOWN]))
    entrants = []
    for number, (name, model) in enumerate(zip(_names(files), models, strict=True)):
        metrics = metrics_of(model, data, [results[number][i] for i in kept], groups, classes)
        costs = (
            model.history["training_seconds"],
            seconds[number],
            Path(files[number]).stat().st_size,
        )
        entrants.append(Entrant(name, model.describe(), metrics, *costs, model.decision.threshold))
    return Comparison(data, entrants)


def _classes(model: Model) -> set[str]:
    return set(map(str, model.classes_))


def _task(model: Model) -> object:
    """What two models must share to be compared: their normal class, or else all their classes."""
    normal = model.decision.normal
    return _classes(model) if normal is None else str(model.classes_[normal])


def _names(files: Sequence[str]) -> list[str]:
    """As short as tells them apart."""
    paths = [Path(file).absolute() for file in files]
    for names in ([p.stem for p in paths], [f"{p.parent.name}/{p.name}" for p in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{number}: {path.stem}" for number, path in enumerate(paths, 1)]
