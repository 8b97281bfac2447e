"""Telling the shots of one object from the parts of one design, by how they cluster.

No fixed threshold of similarity does that: two parts in a fixture can look more alike than two
noisy shots of one casting. But as the threshold is lowered, the shots of an object join early and
then stay alone, while look-alikes keep on gathering others. So a cluster is taken for an object
where it is stable, as in the detection of maximally stable extremal regions.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from smallsight.pixels import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The thresholds that are tried, in equal steps of Fisher's z, from 0.2 to 0.995.
THRESHOLDS = np.tanh(np.arange(0.2, 3.05, 0.1))
# A cluster must stay stable for this many steps, so the weakest link that counts is 0.38. More
# steps keep more look-alikes apart, and miss more noisy shots.
STABLE_STEPS = 2
# Over those steps a stable cluster may double, and gain this many images more. A larger allowance
# finds objects with weakly matching shots, and joins more look-alikes.
STRAGGLERS = 8
# A cluster of more images than this may be a design. A lower limit splits more objects whose
# shots differ in label, and a higher one joins more small batches of one design.
LARGE = 30
# A large cluster is a design if it holds this share of a class...
DOMINANT_SHARE = 0.8
# ...or if this many of its images, and this share, differ from its commonest label. Lower values
# take more bursts with a few wrong labels for designs.
MIXED_IMAGES, MIXED_SHARE = 3, 0.03
# Where this share of the images have no repeat, the set was shot one image to an object. A cluster
# of CROWD images and CROWD_SHARE of the set is then a design, unless its images are as alike as a
# still burst's. Lower shares keep more designs apart, and split more long, noisy bursts.
LONE_SHARE, CROWD, CROWD_SHARE, STILL_BURST = 0.2, 12, 0.04, 0.96
# A large cluster is not held together by links that are this much weaker, in Fisher's z, than its
# images' best links, unless they reach FIRM_LINK. A smaller gap keeps more bursts of look-alike
# parts apart, and breaks up more clips whose frames are partly blank.
LOOSE_GAP, FIRM_LINK = 0.7, 0.7
# The user is told of a design that holds together at this threshold, since it may be one object.
SUSPECT_THRESHOLD = 0.6
# A strip of frames that fills a class is cut into this many stretches. More of them fill folds more
# evenly, and each cut puts overlapping frames into two groups.
STRETCHES = 10
# How many pairs of distant frames are compared to confirm a strip. More are surer and slower.
DISTANT_PAIRS = 12

type Compare = Callable[[Array], tuple[Array, Array]]


class Clusters(NamedTuple):
    """The outcome of clustering.

    Attributes
    ----------
    objects
        An object number for each image.
    suspects
        A mask over the images that were kept apart as parts of one design, though they are alike
        enough to be shots of one object.
    """

    objects: Array
    suspects: Array


def find_clusters(pairs: Array, similarities: Array, labels: Array, compare: Compare) -> Clusters:
    """Decide which images show one object.

    Parameters
    ----------
    pairs
        Indices of the images that were compared, of shape (pairs, 2).
    similarities
        The similarity of each pair.
    labels
        A class number for each image.
    compare
        Compares further pairs, and returns them with their similarities.

    Returns
    -------
    Clusters
    """
    count = len(labels)
    objects = np.arange(count)
    is_settled, suspects = np.zeros(count, bool), np.zeros(count, bool)
    best = np.zeros(count)
    np.maximum.at(best, pairs.ravel(), np.arctanh(similarities).repeat(2))
    looser: list[tuple[Array, Array]] = []
    for threshold in THRESHOLDS:
        links = pairs[similarities >= threshold]
        components = join(count, links)
        sizes = np.bincount(components)[components]
        is_dominant = dominates_a_class(components, labels)
        typical_best = np.bincount(components, best)[components] / sizes
        is_design = is_dominant | _mixes_labels(components, labels)
        is_design |= _crowds_lone_images(sizes) & (np.tanh(typical_best) < STILL_BURST)
        looser.append((sizes, is_design))
        if len(looser) <= STABLE_STEPS:
            continue
        looser_sizes, was_design = looser.pop(0)
        is_stable = ~is_settled & (sizes > 1) & (looser_sizes <= 2 * sizes + STRAGGLERS)
        first_number = objects.max() + 1
        is_loose = (sizes > LARGE) & (
            threshold < np.tanh(typical_best - LOOSE_GAP).clip(max=FIRM_LINK)
        )
        is_object = is_stable & ~(was_design | is_design | is_loose)
        objects[is_object] = first_number + components[is_object]
        is_settled |= is_object

        for component in np.unique(components[is_stable & is_design & (sizes > LARGE)]):
            members = np.flatnonzero(components == component)
            frames = _order_along_strip(_graph(count, links), members, compare)
            if frames is not None:
                share = 1 if is_dominant[members[0]] else len(members) / count
                stretches = max(round(STRETCHES * share), 1)
                stretch_of = np.arange(len(members)) * stretches // len(members)
                objects[frames] = objects.max() + 1 + stretch_of
                is_settled[members] = True
        if threshold >= SUSPECT_THRESHOLD:
            suspects |= is_dominant & (sizes > 1)
    return Clusters(np.unique(objects, return_inverse=True)[1], suspects & ~is_settled)


def dominates_a_class(groups: Array, labels: Array) -> Array:
    """A mask over the images whose group holds all of a class, or is large and holds most of one.

    Parameters
    ----------
    groups, labels
        A group number and a class number for each image.
    """
    group, label, members = _count_labels(groups, labels)
    class_size = np.bincount(labels)[label]
    holds_all = (members == class_size) & (class_size > 1)
    holds_most = (members > LARGE) & (members >= DOMINANT_SHARE * class_size)
    return np.isin(groups, group[holds_all | holds_most])


def _crowds_lone_images(sizes: Array) -> Array:
    """A mask over the images of huge clusters among lone images. ``sizes`` has each one's."""
    is_huge = sizes >= max(CROWD, CROWD_SHARE * len(sizes))
    return is_huge & (np.mean(sizes == 1) >= LONE_SHARE)


def _mixes_labels(groups: Array, labels: Array) -> Array:
    group, _, members = _count_labels(groups, labels)
    sizes = np.bincount(groups)
    commonest = np.zeros_like(sizes)
    np.maximum.at(commonest, group, members)
    is_mixed = sizes - commonest >= np.maximum(MIXED_IMAGES, MIXED_SHARE * sizes)
    return (is_mixed & (sizes > LARGE))[groups]


def _count_labels(groups: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each group and label that occur together, and how often."""
    classes = labels.max() + 1
    keys, members = np.unique(groups.astype(np.int64) * classes + labels, return_counts=True)
    return keys // classes, keys % classes, members


def _order_along_strip(graph: csr_array, members: Array, compare: Compare) -> Array | None:
    """The frames of a moving strip from one end to the other, or None if they form no strip.

    Each frame overlaps only its neighbours, so many links lie between the two ends, and
    distant frames have nothing in common. Any two parts of one design look alike.
    """
    from scipy.sparse.csgraph import dijkstra

    end = members[dijkstra(graph, False, members[0], unweighted=True)[members].argmax()]
    hops = dijkstra(graph, False, end, unweighted=True)[members]
    if hops.max() < 2 * math.log2(len(members)):
        return None
    frames = members[np.argsort(hops, kind="stable")]
    starts = np.linspace(0, len(frames) // 3 - 1, DISTANT_PAIRS).astype(int)
    distant = np.column_stack([frames[starts], frames[starts + 2 * len(frames) // 3]])
    _, similarities = compare(distant)
    return frames if (similarities >= THRESHOLDS[0]).sum() < DISTANT_PAIRS / 4 else None


def equal_pairs(keys: Iterable[Hashable]) -> Array:
    """Links from each item to the first with its key, of shape (links, 2).

    An empty key, or None, links to nothing.

    Examples
    --------
    >>> equal_pairs(["a", "", "a", ""]).tolist()
    [[0, 0], [2, 0]]
    """
    first: dict[Hashable, int] = {}
    pairs = [
        (index, first.setdefault(key, index))
        for index, key in enumerate(keys)
        if key not in ("", None)
    ]
    return np.array(pairs, int).reshape(-1, 2)


def attach(found: Array, is_free: Array) -> Array:
    """Link each free item to one that was found with it: one that is not free, if there is any.

    Parameters
    ----------
    found
        A number for each item, shared by those that were found together.
    is_free
        A mask over the items that need a link. No two others become connected.

    Returns
    -------
    Array
        Pairs of indices, of shape (links, 2).

    Examples
    --------
    >>> attach(np.array([5, 5, 5]), np.array([True, False, False])).tolist()
    [[0, 1]]
    """
    free_last = np.argsort(is_free, kind="stable")
    links = free_last[equal_pairs(found[free_last].tolist())]
    return links[is_free[links[:, 0]]]


def join(count: int, *links: Array) -> Array:
    """Number the connected components of a graph, in the order of their first items.

    Parameters
    ----------
    count
        How many items there are.
    *links
        Pairs of indices, each array of shape (links, 2).

    Returns
    -------
    Array
        A number for each item, shared by all that the links connect.

    Examples
    --------
    >>> join(4, np.array([[3, 1]])).tolist()
    [0, 1, 2, 1]
    """
    from scipy.sparse.csgraph import connected_components

    _, components = connected_components(_graph(count, np.concatenate(links)), directed=False)
    return np.asarray(components, np.int64)


def _graph(count: int, links: Array) -> csr_array:
    from scipy.sparse import csr_array

    first, second = links.T.astype(np.int32)
    return csr_array((np.ones(len(links)), (first, second)), shape=(count, count))
