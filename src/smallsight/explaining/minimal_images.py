"""A model's confidence in the minimal images of people, and in their parts (patch paper, VI-B2)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from smallsight.adapters.class_names import class_indices
from smallsight.adapters.ours import as_whole
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError, map_images
from smallsight.errors import InputError
from smallsight.model.model import Model
from smallsight.patches.recognizability import patch_confidence
from smallsight.pixels import Array, resize
from smallsight.progress import track

SIDE, PART = 32, 26  # pixels, as in the paper


@dataclass(frozen=True)
class Drops:
    """For each image of one folder, at the patch size where its drop is largest."""

    classes: list[Any]
    confidence: Array
    drop: Array
    """Its confidence less that of the best of its 49 parts."""

    def as_dict(self) -> dict[str, Any]:
        recognized = self.confidence > 0.5
        return {
            "classes": self.classes,
            "images": len(self.drop),
            "mean_confidence": float(self.confidence.mean()),
            "mean_drop": float(self.drop.mean()),
            "largest_drop": float(self.drop.max()),
            "recognized": int(recognized.sum()),
            "mean_drop_where_recognized": (
                float(self.drop[recognized].mean()) if recognized.any() else None
            ),
        }


def minimal_image_drops(
    model: Model | WholeImageModel,
    data: Dataset,
    meanings: Mapping[str, Sequence[str]],
    on_error: OnError | None = None,
) -> dict[str, Drops]:
    """``meanings`` gives the model's classes for a folder, whose confidences then add up.

    Without any, the folders that are named for one of the model's classes are used.
    """
    whole = as_whole(model)
    classes = whole.class_list(np.zeros((SIDE, SIDE), np.uint8))
    meanings = meanings or {name: [name] for name in data.labels if name in map(str, classes)}
    if not meanings or not set(meanings) <= set(data.labels):
        raise InputError(
            "say which of the model's classes a folder shows, as --match FOLDER=CLASS; "
            f"the folders are {', '.join(map(repr, dict.fromkeys(data.labels)))}"
        )
    result = {}
    for folder, names in meanings.items():
        indices = class_indices(classes, list(names))
        judge: Callable[[list[Array]], Array] = partial(_by_whole, whole, indices)
        if not isinstance(model, WholeImageModel) and model.has_patches and model.smallest_side > 1:
            judge = partial(_by_size, model, indices)
        paths = [path for path, own in zip(data.paths, data.labels, strict=True) if own == folder]
        images = [image for _, image in map_images(whole.read, paths, "Reading images", on_error)]
        if images:
            rows = [
                whole.with_reading(partial(_drop, judge, image), resize(image, SIDE, SIDE))
                for image in track(images, f"Scoring {folder}", len(images))
            ]
            result[folder] = Drops([classes[index] for index in indices], *np.array(rows).T)
    return result


def _drop(judge: Callable[[list[Array]], Array], image: Array) -> tuple[float, float]:
    image, starts = resize(image, SIDE, SIDE), range(SIDE - PART + 1)
    parts = [image[top : top + PART, left : left + PART] for top in starts for left in starts]
    (own,), best = judge([image]), judge(parts).max(axis=0)
    return own[(own - best).argmax()], (own - best).max()


def _by_whole(model: WholeImageModel, indices: list[int], crops: list[Array]) -> Array:
    """Shape (crops, 1). Classes add up, unless each has a probability of its own."""
    probabilities = np.exp(model(crops))[:, indices]
    if model.is_multilabel:
        return probabilities.max(axis=1, keepdims=True)
    return probabilities.sum(axis=1, keepdims=True)


def _by_size(model: Any, indices: list[int], crops: list[Array]) -> Array:
    """Shape (crops, sizes): each crop as the one patch of each size's network."""
    network, head = model.branches[0].backbone, model.branches[0].heads["patch"]
    columns = []
    for level, size in enumerate(network.sizes):
        (raw,) = network.read([resize(crop, size, size) for crop in crops], [size])
        scores = head.slopes[level] * raw[:, 0, 0] + head.offsets[level]
        false_scores = model.false_scores[level]
        columns.append(sum(patch_confidence(scores, index, false_scores) for index in indices))
    return np.column_stack(columns).clip(0, 1)
