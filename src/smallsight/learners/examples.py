"""The images that a model learns from, after one look at each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from smallsight.backbones.fractal import FractalBackbone
from smallsight.data.cache import ArrayCache
from smallsight.data.depth import BYTES, WhiteLevels, pixel_type, robust_peak
from smallsight.data.fingerprint import Fingerprint, fingerprint
from smallsight.data.groups import group_objects
from smallsight.data.images import OnError, Source, map_images
from smallsight.data.labels import UNKNOWN
from smallsight.data.reading import map_pixels
from smallsight.data.region import Region
from smallsight.data.splits import assign_folds
from smallsight.errors import InputError
from smallsight.heads.frame_check import BLUE_LEVEL, INDEX, RED_LEVEL
from smallsight.learners.labels import number_classes
from smallsight.learners.options import Options
from smallsight.model.preprocessing import ImagePreprocessing
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

FOLDS = 5


@dataclass(frozen=True)
class Examples:
    """Images to learn from. Their pixels are read again when a learner asks for them.

    Attributes
    ----------
    texture
        Shape (images, features): what ``FractalBackbone(grey)`` gives for each.
    frame_shapes
        Shape (images, 2): each one's height and width, before preprocessing.
    labels, groups
        Shape (images,): indices into ``classes``, and numbers of objects.
    normal
        The index of the class of good parts, or None.
    has_doubtful_groups
        Whether a class looks so alike that it may show far fewer objects than it has groups.
    """

    sources: list[Source]
    preprocessing: ImagePreprocessing
    grey: bool
    texture: Array
    frame_shapes: Array
    labels: Array
    groups: Array
    classes: Array
    normal: int | None
    has_doubtful_groups: bool = False

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def shapes(self) -> Array:
        """Shape (images, 2): each one's height and width, after preprocessing."""
        return self.texture[:, -2:].astype(int)

    @property
    def channels(self) -> int:
        """3 if any image has colour that counts, and otherwise 1."""
        return 3 if self.texture[:, INDEX[[RED_LEVEL, BLUE_LEVEL]].ravel()].any() else 1

    @property
    def is_defective(self) -> Array:
        return self.labels != self.normal

    @property
    def is_usual(self) -> Array:
        """A mask of the good parts or, without a normal class, of all the images."""
        return np.ones(len(self), bool) if self.normal is None else ~self.is_defective

    @property
    def knows_defects(self) -> bool:
        """False for good parts alone, whose other class is ``"unknown"``."""
        return self.classes.tolist()[1:] != [UNKNOWN] or self.normal != 0

    def objects(self, among: Array) -> int:
        """The number of distinct objects that these images show."""
        return len(np.unique(self.groups[among]))

    def folds(self, seed: int) -> Array:
        """Each image's fold for cross-validation. Groups stay whole."""
        return assign_folds(self.labels, self.groups, FOLDS, seed)

    def take(self, chosen: Array) -> Self:
        """Some of the images, by a mask or by their indices."""
        indices = np.arange(len(self))[chosen]
        columns = ("texture", "frame_shapes", "labels", "groups")
        arrays = {name: getattr(self, name)[indices] for name in columns}
        return replace(self, sources=[self.sources[index] for index in indices], **arrays)

    def map[R](self, function: Callable[[Array], R], description: str) -> Iterator[R]:
        """Yield ``function(preprocessed image)`` for each, in order, using all cores."""

        def apply(image: Array, is_file: bool) -> R:
            return function(self.preprocessing(image, is_file))

        return (result for _, result in map_pixels(apply, self.sources, description))

    def map_numbered[R](self, function: Callable[[Array, int], R], description: str) -> Iterator[R]:
        """The same, for a function that also takes each image's index."""
        numbered = enumerate(self.map(np.asarray, description))
        return ordered_map(lambda pair: function(pair[1], pair[0]), numbered)

    def cache(self, function: Callable[[Array], Array] = np.asarray) -> ArrayCache:
        """The same results, kept for a training that goes over them many times."""
        return ArrayCache(self.map(function, "Reading images"))


class _FirstLook(NamedTuple):
    mark: Fingerprint
    shape: tuple[int, ...]
    depth: tuple[str, float]
    texture: Array | None


def read_examples(
    sources: Sequence[Source],
    labels: Array,
    named_groups: Sequence[str],
    options: Options,
    on_error: OnError | None = None,
) -> tuple[Examples, list[int], list[Fingerprint]]:
    """Read the images, settle their white level, and find which of them show one object.

    Returns
    -------
    examples
        The usable images. The others have been handed to ``on_error``.
    kept
        Their indices.
    prints
        Their fingerprints.
    """
    backbone = FractalBackbone(bool(options.grey))
    is_plain = options.region is None and options.white is None

    def first_look(image: Array) -> _FirstLook:
        # Bytes need no white level to be settled, so they are not read a second time.
        texture = backbone.prepare(image) if is_plain and pixel_type(image) == BYTES else None
        depth = pixel_type(image), robust_peak(image)
        return _FirstLook(fingerprint(image), image.shape[:2], depth, texture)

    looks = dict(map_images(first_look, sources, "Reading images", on_error))
    if not looks:
        raise InputError("there is no usable image")
    preprocessing = _preprocessing(list(looks.values()), options)

    def second_look(image: Array, is_file: bool) -> Array:
        return backbone.prepare(preprocessing(image, is_file))

    waiting = [index for index, look in looks.items() if look.texture is None]
    textures: dict[int, Any] = {i: x.texture for i, x in looks.items() if x.texture is not None}
    again = map_pixels(second_look, [sources[i] for i in waiting], "Measuring images", on_error)
    textures |= {waiting[place]: texture for place, texture in again}
    kept = sorted(textures)
    if not kept:
        raise InputError("there is no usable image")

    usable, prints = [sources[index] for index in kept], [looks[index].mark for index in kept]
    shapes = np.array([looks[index].shape for index in kept])
    del looks
    texture = np.stack([textures.pop(index) for index in kept])
    classes, numbers, normal = number_classes(labels[kept], options.normal)
    groups, is_doubtful = group_objects(
        prints, numbers, [named_groups[index] for index in kept], usable
    )
    about = usable, preprocessing, backbone.grey, texture, shapes
    return Examples(*about, numbers, groups, classes, normal, is_doubtful), kept, prints


def _preprocessing(looks: Sequence[_FirstLook], options: Options) -> ImagePreprocessing:
    levels = WhiteLevels.settle(look.depth for look in looks)
    if options.white is not None:
        levels = WhiteLevels(dict.fromkeys(levels.by_type, float(options.white)), options.white)
    if options.region is None:
        return ImagePreprocessing(levels)
    shapes, counts = np.unique([look.shape for look in looks], axis=0, return_counts=True)
    return ImagePreprocessing(
        levels, Region.parse(options.region, shapes[counts.argmax()].tolist())
    )
