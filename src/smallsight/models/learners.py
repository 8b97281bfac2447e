"""From options to a way of training, and from images to examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smallsight.data.fingerprint import Fingerprint, fingerprint
from smallsight.data.images import OnError, Source, map_images
from smallsight.errors import InputError, require_choice, require_extra, require_whole
from smallsight.models.base import Learner, Model
from smallsight.pixels import Array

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


def read_inputs(
    learner: Learner | Model, images: Sequence[Source], on_error: OnError | None = None
) -> tuple[list[int], list[Array], list[Fingerprint]]:
    """The index, prepared input and fingerprint of each usable image, from one reading."""

    def both(image: Array) -> tuple[Array, Fingerprint]:
        return learner.prepare(image), fingerprint(image)

    rows = list(map_images(both, images, "Reading images", on_error))
    if not rows:
        raise InputError("there is no usable image")
    return [row[0] for row in rows], [row[1][0] for row in rows], [row[1][1] for row in rows]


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
