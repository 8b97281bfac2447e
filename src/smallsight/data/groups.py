"""Deciding which images count as one object."""

import logging
from collections.abc import Sequence

import numpy as np

from smallsight.data.copy_names import file_name, original_names
from smallsight.data.fingerprint import Fingerprint
from smallsight.data.images import Source
from smallsight.data.repeats import equal_pairs, find_links, join
from smallsight.pixels import Array

log = logging.getLogger(__name__)

FEWEST_OBJECTS = 3  # one each to train, tune and score on


def find_groups(
    prints: Sequence[Fingerprint],
    labels: Array,
    named: Sequence[str],
    sources: Sequence[Source] | None = None,
) -> Array:
    """A group number for each image.

    Named groups are trusted, and identical images always share a group. Images without a name are
    grouped by their look, unless that would leave a class next to no objects. Its images are then
    more likely variations on one design, and only copies are grouped.
    """
    count = len(prints)
    certain = [equal_pairs(named), equal_pairs(each.digest for each in prints)]
    groups = join(count, *certain)
    unnamed = np.array([name == "" for name in named])
    if count < 2 or not unnamed.any():
        return groups
    if sources is not None:
        originals = original_names([file_name(source) for source in sources])
        by_name = equal_pairs(name or "" for name in originals)
        certain.append(by_name[unnamed[by_name].any(axis=1)])
    copies, shots = (pairs[unnamed[pairs].any(axis=1)] for pairs in find_links(prints))
    needed = np.minimum(objects_per_class(labels, groups), FEWEST_OBJECTS)
    found = join(count, *certain, copies, shots)
    if (objects_per_class(labels, found) >= needed).all():
        return found
    log.warning(
        "the images of a class look so alike that they may all show one or two objects. "
        "If they do, the score is too high: add more objects, and a table with a group column"
    )
    found = join(count, *certain, copies)
    return found if (objects_per_class(labels, found) >= needed).all() else groups


def objects_per_class(labels: Array, groups: Array) -> Array:
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])
