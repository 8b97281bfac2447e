"""Finding copies and repeated shots from the pixels.

``matching`` finds and scores the pairs that look alike, and ``clustering`` decides which of them
show one object. The two take turns, because an image in a burst finds only its own burst at first.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.data.fingerprint import Fingerprint
from smallsight.data.repeats.background import without_background
from smallsight.data.repeats.clustering import (
    STABLE_STEPS,
    THRESHOLDS,
    attach,
    equal_pairs,
    find_clusters,
    join,
)
from smallsight.data.repeats.copy_names import FileName
from smallsight.data.repeats.matching import Matcher
from smallsight.pixels import Array

# More rounds join the pieces of more broken-up clips. Later rounds are short.
MOST_ROUNDS = 4
# Objects with this many shots look for partners again: fewer cannot crowd out an image's others.
FEWEST_CROWDING = 3
# How many shots stand for an object in later rounds. More find more of its overlaps, more slowly.
REPRESENTATIVES = 4
# Where this share of the images look alike, they may show one fixed scene, and the search is made
# again without it. That search counts if it finds repeats of as many images. A lower share doubles
# the time for more sets, and trusts more chance matches.
MOST_IMAGES = 0.5


class Repeats(NamedTuple):
    """What the search found in a set of images.

    Attributes
    ----------
    objects
        An object number for each image.
    suspects
        A mask over the images that were kept apart as parts of one design, though they are alike
        enough to be shots of one object.
    pairs
        Indices of the images that were compared or are identical, of shape (pairs, 2).
    similarities
        The similarity of each pair, from 0 to 1.
    """

    objects: Array
    suspects: Array
    pairs: Array
    similarities: Array


def find_repeats(
    prints: Sequence[Fingerprint], labels: Array, names: Sequence[FileName | None]
) -> Repeats:
    """Find the images that show one object.

    Parameters
    ----------
    prints
        The fingerprint of each image. There must be at least one.
    labels
        A class number for each image. Labels only help to tell a design from an object.
    names
        The name of each image's file, or None. Neighbours in their order are always compared.

    Returns
    -------
    Repeats
    """
    identical = equal_pairs(each.digest for each in prints)
    _, distinct, version_of = np.unique(
        join(len(prints), identical), return_index=True, return_inverse=True
    )
    details = [prints[index].detail for index in distinct]
    order = _name_order([names[index] for index in distinct])
    with threadpool_limits(1, "blas"):  # the search has its own threads, and small products
        found = _search(details, labels[distinct], order)
        foregrounds = without_background(details) if _share_a_scene(found) else None
        if foregrounds is not None:
            found = _combine(found, _search(foregrounds, labels[distinct], order))
    return Repeats(
        found.objects[version_of],
        found.suspects[version_of],
        np.concatenate([distinct[found.pairs], identical]),
        np.concatenate([found.similarities, np.ones(len(identical))]),
    )


def _is_alone(objects: Array) -> Array:
    return np.bincount(objects)[objects] == 1


def _share_a_scene(found: Repeats) -> bool:
    """Whether most images look like one another, or have look-alikes and yet no repeats."""
    count = len(found.objects)
    weak_links = found.pairs[found.similarities >= THRESHOLDS[0]]
    firm_links = found.pairs[found.similarities >= THRESHOLDS[STABLE_STEPS]]
    in_largest_cluster = np.bincount(join(count, firm_links)).max()
    unexplained = np.count_nonzero(np.isin(np.arange(count), weak_links) & _is_alone(found.objects))
    return bool(max(in_largest_cluster, unexplained) > MOST_IMAGES * count)


def _combine(whole: Repeats, moved: Repeats) -> Repeats:
    """The search without the background has the last word. The other places what it left alone."""
    # What is left of parts in a fixture gives a few chance matches, or matches all over.
    if _is_alone(moved.objects).mean() > 1 - MOST_IMAGES or moved.suspects.any():
        return whole
    by_whole_frame = attach(whole.objects, _is_alone(moved.objects))
    objects = join(len(moved.objects), equal_pairs(moved.objects), by_whole_frame)
    return Repeats(
        objects,
        whole.suspects & _is_alone(objects),
        np.concatenate([whole.pairs, moved.pairs]),
        np.concatenate([whole.similarities, moved.similarities]),
    )


def _search(details: Sequence[Array], labels: Array, order: Array) -> Repeats:
    """Match and cluster by turns, until no object grows."""
    matcher = Matcher(details)
    neighbours = np.column_stack([order[:-1], order[1:]])
    objects = np.arange(len(details))
    members = asks = np.ones(len(details), bool)
    pairs, similarities = np.zeros((0, 2), int), np.zeros(0)
    for _ in range(MOST_ROUNDS):
        are_apart = objects[neighbours[:, 0]] != objects[neighbours[:, 1]]
        successive = neighbours[are_apart & asks[neighbours].any(axis=1)]
        proposed = np.concatenate([matcher.propose(objects, members, asks), successive])
        new_pairs, new_similarities = matcher.score(proposed, successive)
        pairs = np.concatenate([pairs, new_pairs])
        similarities = np.concatenate([similarities, new_similarities])

        earlier_sizes = np.bincount(objects)[objects]
        objects, suspects = find_clusters(pairs, similarities, labels, matcher.score)
        sizes = np.bincount(objects)[objects]
        members = _representatives(objects, order)
        asks = members & (sizes > earlier_sizes) & (sizes >= FEWEST_CROWDING)
        if not asks.any():
            break
    return Repeats(objects, suspects, pairs, similarities)


def _name_order(names: Sequence[FileName | None]) -> Array:
    """Indices sorted by name, with "frame9" before "frame10". Arrays keep their order."""

    def key(index: int) -> tuple[str, str]:
        folder, stem = names[index] or ("", "")
        return folder, re.sub(r"\d+", lambda digits: digits[0].zfill(20), stem)

    return np.array(sorted(range(len(names)), key=key))


def _representatives(objects: Array, order: Array) -> Array:
    """A mask over a few images of each object, spread evenly from its first to its last."""
    by_object = order[np.argsort(objects[order], kind="stable")]
    sizes = np.bincount(objects)
    starts = np.cumsum(sizes) - sizes
    offsets = np.rint(np.outer(sizes - 1, np.linspace(0, 1, REPRESENTATIVES))).astype(int)
    chosen = np.zeros(len(objects), bool)
    chosen[by_object[starts[:, None] + offsets]] = True
    return chosen
