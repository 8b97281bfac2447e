"""From options to a way of training, and from images to examples."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.data.fingerprint import Fingerprint, fingerprint
from smallsight.data.images import OnError, Source, map_images
from smallsight.errors import InputError, require_choice, require_extra, require_whole
from smallsight.models.base import Learner, Model
from smallsight.pixels import Array, at_depth, white_level

RECIPES = ("default", "paper")


def fractal_learner(recipe: str, grey: bool, seed: int) -> Learner:
    from smallsight.models.fractal import FractalLearner
    from smallsight.models.zfrac_net import ZFracNetLearner

    require_choice("recipe", recipe, RECIPES)
    require_whole("seed", seed, 0)
    return ZFracNetLearner(seed) if recipe == "paper" else FractalLearner(bool(grey), seed)


def patch_learner(**options: Any) -> Learner:
    """The options are those of ``PatchClassifier``."""
    require_extra("torch", "torch", "a patch model")
    from smallsight.models.patch_learner import PatchLearner

    return PatchLearner(**options)


def cnn_learner(**options: Any) -> Learner:
    """The options are those of ``CNNClassifier``."""
    require_extra("torch", "torch", "the cnn method")
    from smallsight.models.cnn import CNNLearner

    return CNNLearner(**options)


def auto_learner(needs_boxes: bool = False, **options: Any) -> Learner:
    """The options are for the patch model."""
    require_extra("torch", "torch", "the auto method", otherwise="pass --method fractal")
    from smallsight.models.auto import AutoLearner
    from smallsight.models.patch_learner import PatchLearner

    return AutoLearner(PatchLearner(**options), needs_boxes)


class Inputs(NamedTuple):
    """The usable ones of some images."""

    kept: list[int]
    prepared: ArrayCache
    prints: list[Fingerprint]
    white: float | None
    """That of the 16-bit images, if there are any."""
    seconds_each: float


def read_inputs(
    reader: Learner | Model,
    images: Sequence[Source],
    on_error: OnError | None = None,
    white: float | None = None,
) -> Inputs:
    """Without ``white``, the 16-bit images are taken to share the level that most of them fit."""

    def read(image: Array) -> tuple[Array, Fingerprint, float | None]:
        level = white_level(image) if image.dtype == np.uint16 else None
        return reader.prepare(at_depth(image, white)), fingerprint(image), level

    kept, inputs, prints, levels, start = [], ArrayCache(), [], [], time.perf_counter()
    for index, (prepared, mark, level) in map_images(read, images, "Reading images", on_error):
        kept.append(index)
        inputs.append(prepared)
        prints.append(mark)
        levels += [level] if level else []
    if not kept:
        raise InputError("there is no usable image")
    if white is None and levels:
        white = float(np.quantile(levels, 0.9, method="higher"))
        if white > min(levels):  # some dark frames were read too bright
            del inputs
            inputs = read_inputs(reader, [images[index] for index in kept], None, white).prepared
    return Inputs(kept, inputs, prints, white, (time.perf_counter() - start) / len(kept))


def number_classes(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each label's place among them."""
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"all images are of the class {str(classes[0])!r}; training needs two classes or more"
        )
    if len(classes) > max(20, len(labels) / 2):
        raise InputError(
            f"{len(labels)} images have {len(classes)} different labels; "
            "a label must name a class that several images share"
        )
    return classes, numbers
