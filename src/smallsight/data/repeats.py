"""Finding copies and repeated shots, so that a split keeps each object on one side.

No fixed threshold of similarity works: parts made to one design can look more alike than two
photos of one rough casting. So a pair is judged against its crowd, the similarity that each of the
two has to its 21st closest image, which is too far down the list to be another shot.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smallsight.data.fingerprint import SIDE, Fingerprint
from smallsight.pixels import Array
from smallsight.progress import track

CROWD_RANK = 21
STANDS_OUT = 0.2  # a repeated shot is this much more similar than the crowd
NEAR_COPY = 0.93  # a near copy covers this share of the way from the crowd to identical
CHANCE = 0.15  # the least that a crowd is taken to reach, since a small set has none
BLOCK_PAIRS = 1 << 20


class Links(NamedTuple):
    """Pairs of indices, as arrays of shape (pairs, 2)."""

    near_copies: Array
    shots: Array


def find_links(prints: Sequence[Fingerprint]) -> Links:
    neighbours, similarity = nearest(np.stack([each.pattern for each in prints]), CROWD_RANK)
    own = np.maximum(similarity[:, -1], CHANCE)
    crowd = np.maximum(own[:, None], own[neighbours])
    pairs = np.stack([np.indices(neighbours.shape)[0], neighbours], axis=-1)
    gain = similarity - crowd
    return Links(pairs[gain > NEAR_COPY * (1 - crowd) + 1e-5], pairs[gain > STANDS_OUT])


def nearest(patterns: Array, count: int) -> tuple[Array, Array]:
    """Each pattern's closest others, best first, by correlation in the best of eight poses.

    A pattern is split into parts that each mirroring keeps or negates. The products of the parts
    then give all four mirrorings for the price of one, and transposing doubles that to eight.
    """
    total = len(patterns)
    count = min(count, total - 1)
    parts, turned = _mirror_parts(patterns), _mirror_parts(patterns.transpose(0, 2, 1))
    neighbours, similarity = np.empty((total, count), int), np.empty((total, count), np.float32)
    starts = range(0, total, max(BLOCK_PAIRS // total, 128))
    for start in track(starts, "Looking for repeated shots", len(starts)):
        rows = slice(start, start + starts.step)
        scores = np.maximum(
            _best_mirroring(parts[:, rows], parts), _best_mirroring(turned[:, rows], parts)
        )
        scores[np.arange(len(scores)), np.arange(total)[rows]] = -2
        best = np.argpartition(scores, total - count, axis=1)[:, total - count :]
        order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable")
        neighbours[rows] = np.take_along_axis(best, order, 1)
        similarity[rows] = np.take_along_axis(scores, neighbours[rows], 1)
    return neighbours, similarity


def _mirror_parts(patterns: Array) -> Array:
    half = SIDE // 2
    top, bottom = patterns[:, :half], patterns[:, : half - 1 : -1]
    parts = [
        rows[..., :half] + sign * rows[..., : half - 1 : -1]
        for rows in (top + bottom, top - bottom)
        for sign in (1, -1)
    ]
    return np.stack(parts).reshape(4, len(patterns), -1) / 2


def _best_mirroring(some: Array, others: Array) -> Array:
    kept, across, down, both = some @ others.transpose(0, 2, 1)
    return kept + np.maximum(abs(across + down) + both, abs(across - down) - both)


def equal_pairs(keys: Iterable[Hashable]) -> Array:
    """Links from each item to the first with its key. An empty key links to nothing."""
    first: dict[Hashable, int] = {}
    pairs = [(index, first.setdefault(key, index)) for index, key in enumerate(keys) if key != ""]
    return np.array(pairs, int).reshape(-1, 2)


def join(count: int, *links: Array) -> Array:
    """A group number for each of ``count`` items, shared by all that the links connect."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for one, other in np.concatenate(links).tolist():
        low, high = sorted((root(one), root(other)))
        parent[high] = low
    return np.unique([root(item) for item in range(count)], return_inverse=True)[1]
