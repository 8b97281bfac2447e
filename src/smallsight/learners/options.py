"""The options of a training, for the command line and for Python alike. They are checked once."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_choice, require_whole
from smallsight.model.thresholds import Target
from smallsight.outputs import PathLike
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.pixels import Array

SMALL_SIDE = 64  # the time for a patch at every pixel grows with its cube
RECIPES = ("default", "paper")
SCORERS = ("one-pass", "photo", "resize")
NETWORK_OPTIONS = ("epochs", "network", "pretrained")
PATCH_OPTIONS = (*NETWORK_OPTIONS, "sizes", "scorer", "aggregation", "separate", "weights")
OWN_OPTIONS = {
    "auto": PATCH_OPTIONS,
    "fractal": (),
    "patch": PATCH_OPTIONS,
    "cnn": (*NETWORK_OPTIONS, "size"),
}
"""For each method, which of the options for networks it takes."""


@dataclass(frozen=True)
class Options:
    """How to train. No option is needed.

    Parameters
    ----------
    method
        ``"auto"`` trains the inspection model. ``"fractal"`` takes seconds, and suits textures.
        ``"patch"`` is the patch paper's classifier for small images, and the inspection model for
        photos. ``"cnn"`` fine-tunes a timm network.
    recipe
        ``"default"``, or ``"paper"`` for the method as its paper has it.
    grey
        Ignore colour.
    seed
        The same seed gives the same model on the same machine.
    normal
        The class of good parts, None for none, or ``"auto"`` to go by names such as "good".
    miss_rate, false_reject_rate
        Either one sets the threshold.
    white
        The value of a white pixel, such as 4095. By default the training images settle it.
    region
        The region of interest: left, top, width and height, or a mask as a path or an array.
    weights
        A folder with DINOv2's ``model.safetensors``, to use in place of the hub's.
    epochs
        The length of a network's training. By default it suits the number of images.
    network
        A timm name or folder. For ``"patch"`` it may also be a torch module from
        (N, channels, 32, 32) to (N, classes), or a function of ``channels`` and ``classes`` that
        makes one, which then takes All-CNN-C's place.
    pretrained
        False starts from random weights, and downloads nothing.
    size
        The side to which a cnn resizes images. By default it is the network's own.
    sizes
        Patch sides in pixels. By default they suit the images. The largest decides.
    scorer
        ``"one-pass"``, ``"photo"`` or the paper's ``"resize"``. By default it suits the images.
    aggregation
        ``"independent"`` (equation 3 of the patch paper) or ``"winner"`` (equation 4).
    separate
        Give each size of the one-pass scorer a network of its own.
    checkpoint
        A file that a torch network's training writes after each epoch, and resumes from.
    """

    method: str = "auto"
    recipe: str = "default"
    grey: bool = False
    seed: int = 0
    normal: Any = "auto"
    miss_rate: float | None = None
    false_reject_rate: float | None = None
    white: float | None = None
    region: Any = None
    weights: PathLike | None = None
    epochs: int | None = None
    network: Any = None
    pretrained: bool = True
    size: int | None = None
    sizes: Sequence[int] | None = None
    scorer: str | None = None
    aggregation: str = "independent"
    separate: bool = False
    checkpoint: PathLike | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, OWN_OPTIONS)
        require_choice("recipe", self.recipe, RECIPES)
        require_choice("scorer", self.scorer, (*SCORERS, None))
        require_choice("aggregation", self.aggregation, AGGREGATIONS)
        require_whole("seed", self.seed, 0)
        require_whole("epochs", 1 if self.epochs is None else self.epochs, 1)
        Target.of(self.miss_rate, self.false_reject_rate)
        if self.sizes is not None and (np.ndim(self.sizes) != 1 or not len(self.sizes)):
            raise InputError(f"sizes must be a list of patch sides; got {self.sizes!r}")
        for size in () if self.sizes is None else self.sizes:
            require_whole("a patch size", size, 1)
        for name in sorted(self._changed & {*PATCH_OPTIONS, "size"} - {*OWN_OPTIONS[self.method]}):
            fitting = " or ".join(x for x in ("patch", "cnn") if name in OWN_OPTIONS[x])
            flag = "no-pretrained" if name == "pretrained" else name
            raise InputError(
                f"--{flag} does not apply to {self.method}; it is for --method {fitting}"
            )
        if self.weights is not None and self.asks_for_torch:
            raise InputError("--weights is for the default model; name other ones with --network")

    @property
    def target(self) -> Target | None:
        return Target.of(self.miss_rate, self.false_reject_rate)

    @property
    def names_network(self) -> bool:
        return isinstance(self.network, str | os.PathLike)

    @property
    def asks_for_torch(self) -> bool:
        """Whether some option is for a patch network alone, and not for the inspection model."""
        only_there = {"recipe", "network", "pretrained", "sizes", "aggregation", "separate"}
        return bool(self._changed & only_there) or self.scorer in ("one-pass", "resize")

    @property
    def _changed(self) -> set[str]:
        """The names of the options that differ from their defaults."""
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {
            name
            for name, (value, default) in values.items()
            if (value is not None if default is None else value != default)
        }


def are_small(shapes: Array) -> bool:
    """Whether images of these heights and widths can have a patch at every pixel.

    The patch sizes end at the smallest image, so the images must also be of about one size.
    """
    are_alike = shapes.min() >= max(2, 2 / 3 * np.median(shapes.min(axis=1)))
    return bool(shapes.max() <= SMALL_SIDE and are_alike)
