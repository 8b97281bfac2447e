"""Deciding which images count as one object, so that a split keeps each on one side."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smallsight.data.fingerprint import Fingerprint
from smallsight.data.images import Source
from smallsight.data.repeats.clustering import LARGE, attach, dominates_a_class, equal_pairs, join
from smallsight.data.repeats.copy_names import FileName, file_names, original_names
from smallsight.data.repeats.search import find_repeats
from smallsight.pixels import Array

log = logging.getLogger(__name__)

DOUBT = (
    "The images of a class look so alike that they may all show one or two objects. "
    "If they do, the score is too high: add more objects, and a table with a group column."
)

# The user is warned once this share of a class may show one object. A lower share would also warn
# of the few parts without repeats in a set of bursts.
SUSPECT_SHARE = 0.5


class Grouping(NamedTuple):
    """A group number for each image, and whether a class may show far fewer objects than that."""

    numbers: Array
    is_doubtful: bool = False


def find_groups(
    prints: Sequence[Fingerprint],
    labels: Array,
    named: Sequence[str],
    sources: Sequence[Source] | None = None,
) -> Array:
    """The numbers of ``group_objects``. A doubt about them is logged."""
    grouping = group_objects(prints, labels, named, sources)
    if grouping.is_doubtful:
        log.warning(DOUBT)
    return grouping.numbers


def group_objects(
    prints: Sequence[Fingerprint],
    labels: Array,
    named: Sequence[str],
    sources: Sequence[Source] | None = None,
) -> Grouping:
    """Put the copies and repeated shots of each object into one group.

    Named groups are trusted, and identical images always share a group. An image without a named
    group joins those that its file name or its pixels show to be of the same object.

    Parameters
    ----------
    prints
        The fingerprint of each image.
    labels
        A class number for each image. They may all be the same.
    named
        The group that the user gave each image, or "" for none.
    sources
        The images' paths or arrays, for their file names. No image is read again.

    Returns
    -------
    Grouping
        A group number for each image, from 0 up in the order of first appearance.
    """
    count = len(prints)
    certain = [equal_pairs(named), equal_pairs(each.digest for each in prints)]
    if count < 2 or all(named):
        return Grouping(join(count, *certain))

    names = file_names(sources, count)
    repeats = find_repeats(prints, labels, names)
    unnamed = np.array([name == "" for name in named])
    suspects = np.bincount(labels, repeats.suspects & unnamed)
    is_doubtful = bool((suspects > SUSPECT_SHARE * np.bincount(labels)).any())
    # A blank cell joins a named group, and never joins two of them to each other.
    by_look = attach(repeats.objects, unnamed)
    by_name = attach(_copy_families(names, labels), unnamed)
    return Grouping(join(count, *certain, by_look, by_name), is_doubtful)


def objects_per_class(labels: Array, groups: Array) -> Array:
    """How many groups each class has, given a class number and a group number for each image."""
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def _copy_families(names: Sequence[FileName | None], labels: Array) -> Array:
    """A number for each image, shared by those whose names say that they have one original."""
    families = join(len(names), equal_pairs(original_names(names)))
    # Where nearly a whole class is called "image", the name was a default and says nothing.
    is_default = dominates_a_class(families, labels) & (np.bincount(families)[families] > LARGE)
    return np.where(is_default, len(names) + np.arange(len(names)), families)
