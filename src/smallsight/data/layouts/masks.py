"""Telling the masks in a folder from its photos, and pairing them."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from smallsight.data.images import measure
from smallsight.data.layouts.parts import IMAGE_FOLDERS, split_of
from smallsight.errors import ImageError
from smallsight.pixels import Array, to_grey

log = logging.getLogger(__name__)

MASK_FOLDER = re.compile(r"masks?|ground[ _-]?truths?|gt|labels?|annotations?|segmentations?")
MASK_AFFIX = re.compile(r"^(mask|gt)[ ._-]|[ ._-]?mask$|[ ._-](gt|label|seg|segmentation)$")
SAMPLES = 8  # files of one naming scheme that are opened: more are surer, and slower
FEW_LEVELS = 16  # a mask may give each kind of defect its own level
FLAT_SHARE = 0.9  # of a mask's pixels that are nearly black or white; the rest are soft edges


class Name(NamedTuple):
    """A file's place below the data set's root, in lower case."""

    folders: tuple[str, ...]
    stem: str


def separate_masks(root: Path, files: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Divide the image files below ``root`` into photos and masks.

    A mask lies in a folder such as ``ground_truth`` or ``masks``, or is named as ``x_mask.png``
    is for ``x.jpg``, or is a PNG beside a JPEG or BMP file of the same name. Since a class can be
    called "mask" too, the pixels have to agree where the names leave doubt.

    Returns
    -------
    photos : list of str
        The files that are not masks, in their order.
    masks : dict
        The mask of each photo that has one.
    """
    names = {path: _name_below(root, path) for path in files}
    masks = _find_masks(names)
    photos = [path for path in files if path not in masks]
    pairs = _pair({path: names[path] for path in photos}, masks)
    if unpaired := sorted(masks.keys() - pairs.values()):
        message = "%s: left out %d mask(s) that match no image, such as %s"
        log.warning(message, root, len(unpaired), unpaired[0])
    if pairs:
        log.info("%s: took %d image(s) as masks of the others", root, len(pairs))
    return photos, pairs


def pair_with_masks_in(
    folder: Path, root: Path, photos: Sequence[str], files: Sequence[str]
) -> dict[str, str]:
    """Pair the ``photos`` below ``root`` with the mask ``files`` of a ``folder`` outside it."""
    masks = {path: _without_mask_words(_name_below(folder, path)) for path in files}
    return _pair({path: _name_below(root, path) for path in photos}, masks)


def _name_below(root: Path, path: str) -> Name:
    *folders, file = PurePath(path).parts[len(root.parts) :]
    kept = tuple(name for name in map(str.lower, folders) if name not in IMAGE_FOLDERS)
    return Name(kept, file.rpartition(".")[0].lower())


def _without_mask_words(name: Name) -> Name:
    folders = tuple(folder for folder in name.folders if not MASK_FOLDER.fullmatch(folder))
    return Name(folders, MASK_AFFIX.sub("", name.stem))


def _find_masks(names: dict[str, Name]) -> dict[str, Name]:
    """The masks, each with the name that its photo should have."""
    all_names = set(names.values())
    not_png = {name for path, name in names.items() if not path.lower().endswith(".png")}
    by_scheme = defaultdict[str, list[str]](list)
    for path, name in names.items():
        if folder := next(filter(MASK_FOLDER.fullmatch, name.folders), None):
            by_scheme[f"{folder}/"].append(path)
        elif affix := MASK_AFFIX.search(name.stem):
            by_scheme[affix[0]].append(path)
        elif name in not_png and path.lower().endswith(".png"):
            by_scheme[".png"].append(path)

    masks = {}
    for scheme, paths in by_scheme.items():
        meant = {path: _without_mask_words(names[path]) for path in paths}
        is_folder = scheme.endswith("/")
        beside_photos = not is_folder and not all_names.isdisjoint(meant.values())
        certain = scheme.startswith("ground") or (beside_photos and "mask" in scheme)
        if certain or ((is_folder or beside_photos) and _look_like_masks(paths)):
            masks.update(meant)
    # Where nothing else is left, they are the photos: a set of silhouettes, say.
    return masks if len(masks) < len(names) else {}


def _look_like_masks(paths: list[str]) -> bool:
    verdicts = []
    for path in paths[:: max(len(paths) // SAMPLES, 1)]:
        try:
            verdicts.append(measure(path, _is_flat))
        except ImageError:
            continue  # it is named when it is used
    return sum(verdicts) > len(verdicts) / 2


def _is_flat(image: Array) -> bool:
    brightness = to_grey(image).astype(np.float32)
    peak = brightness.max()
    is_extreme = (brightness <= peak / 16) | (brightness >= peak * 15 / 16)
    has_black = brightness.min() <= peak / 16
    is_two_tone = is_extreme.mean() >= FLAT_SHARE
    return bool(has_black and (is_two_tone or len(np.unique(brightness)) <= FEW_LEVELS))


def _pair(photos: dict[str, Name], masks: dict[str, Name]) -> dict[str, str]:
    """Pair by the whole name where that works, and then by less and less of it."""

    def without_split(name: Name) -> Name:
        return Name(tuple(folder for folder in name.folders if not split_of(folder)), name.stem)

    def scored_without_split(name: Name) -> Name | None:
        return None if "train" in map(split_of, name.folders) else without_split(name)

    def without_class(name: Name) -> Name:
        return Name(tuple(filter(split_of, name.folders)), name.stem)

    # MVTec AD numbers each folder from 000, and its masks belong to the test images.
    shortenings: list[Callable[[Name], Name | None]] = [
        lambda name: name,
        scored_without_split,
        without_split,
        without_class,
        lambda name: Name((), name.stem),
    ]
    pairs: dict[str, str] = {}
    unpaired = dict(masks)
    for shorten in shortenings:
        if not unpaired:
            break
        photos_by_name = defaultdict[Name | None, list[str]](list)
        for path, name in photos.items():
            photos_by_name[shorten(name)].append(path)
        for mask, name in list(unpaired.items()):
            found = photos_by_name.get(name, [])
            if len(found) == 1 and found[0] not in pairs:
                pairs[found[0]] = mask
                del unpaired[mask]
    return pairs
