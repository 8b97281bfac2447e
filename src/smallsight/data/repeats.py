"""Finding copies and repeated shots, so that a split keeps each object on one side.

No fixed threshold of similarity works: parts made to one design can look more alike than two
photos of one rough casting. So a pair is judged against its crowd, the similarity that each of the
two has to its 21st closest image, which is too far down the list to be another shot.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smallsight.compiling import compiled
from smallsight.data.fingerprint import SIDE, Fingerprint
from smallsight.pixels import Array
from smallsight.progress import track

CROWD_RANK = 21
STANDS_OUT = 0.2  # a repeated shot is this much more similar than the crowd
NEAR_COPY = 0.93  # a near copy covers this share of the way from the crowd to identical
SURE_COPY = 0.99  # wafers cut from one crystal come close to this
CHANCE = 0.15  # the least that a crowd is taken to reach, since a small set has none
BLOCK = 256  # patterns compared at a time, so that their products stay in cache


class Links(NamedTuple):
    """Pairs of indices, as arrays of shape (pairs, 2)."""

    near_copies: Array
    shots: Array


def find_links(prints: Sequence[Fingerprint]) -> Links:
    """The look-alike pairs within one set."""
    patterns = np.stack([each.pattern for each in prints])
    neighbours, similarity = nearest(patterns, np.arange(len(patterns)), len(patterns))
    own = similarity[:, -1]
    copies, shots = _judge(similarity, np.maximum(own[:, None], own[neighbours]))
    pairs = np.stack([np.indices(neighbours.shape)[0], neighbours], axis=-1)
    return Links(pairs[copies], pairs[shots])


def resemble(new: Sequence[Fingerprint], known: Sequence[Fingerprint]) -> tuple[Array, Array]:
    """Which of the ``new`` images are surely copies of ``known`` ones, and which look alike."""
    patterns = np.stack([each.pattern for each in (*known, *new)])
    neighbours, similarity = nearest(patterns, np.arange(len(known), len(patterns)), len(known))
    best, crowd = similarity[:, 0], similarity[:, -1]
    suspects = np.logical_or(*_judge(best, crowd))
    if suspects.any():
        theirs = nearest(patterns, neighbours[suspects, 0], len(known))[1][:, -1]
        crowd[suspects] = np.maximum(crowd[suspects], theirs)
    is_copy = best - crowd > SURE_COPY * (1 - crowd) + 1e-5
    return is_copy, np.logical_or(*_judge(best, crowd))


def _judge(similarity: Array, crowd: Array) -> tuple[Array, Array]:
    crowd = np.maximum(crowd, CHANCE)
    gain = similarity - crowd
    return gain > NEAR_COPY * (1 - crowd) + 1e-5, gain > STANDS_OUT


def nearest(patterns: Array, queries: Array, among: int) -> tuple[Array, Array]:
    """For each query, the closest others ``among`` the first patterns, and their correlations.

    A pair is compared in the best of eight poses. A pattern is split into parts that each
    mirroring keeps or negates. The products of the parts then give all four mirrorings for the
    price of one, and transposing doubles that to eight.
    """
    shape = (len(queries), min(CROWD_RANK, among - 1))
    neighbours, similarity = np.zeros(shape, np.int64), np.full(shape, -2, np.float32)
    is_mutual = np.array_equal(queries, np.arange(among))  # so each pair is needed only once
    parts = [_mirror_parts(patterns[at : min(at + BLOCK, among)]) for at in range(0, among, BLOCK)]
    starts = range(0, len(queries), BLOCK)
    for start in track(starts, "Looking for repeated shots", len(starts)):
        own = queries[start : start + BLOCK].astype(np.int64)
        posed = _mirror_parts(np.concatenate([patterns[own], patterns[own].transpose(0, 2, 1)]))
        for number in range(start // BLOCK + 1 if is_mutual else len(parts)):
            scores, first = _best_pose(posed @ parts[number].mT), number * BLOCK
            _keep_closest(scores, own, first, neighbours[start:], similarity[start:])
            if is_mutual and first < start:
                others = np.arange(first, first + BLOCK)
                _keep_closest(
                    scores.T.copy(), others, start, neighbours[first:], similarity[first:]
                )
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


@compiled
def _best_pose(products: Array) -> Array:
    """From the products of the four parts, for some patterns and then for their transposes."""
    count = products.shape[1] // 2
    best = np.full((count, products.shape[2]), -2, np.float32)
    for row in range(2 * count):
        kept, across, down, both = (
            products[0, row],
            products[1, row],
            products[2, row],
            products[3, row],
        )
        own = best[row % count]
        for at in range(len(own)):
            rest = max(abs(across[at] + down[at]) + both[at], abs(across[at] - down[at]) - both[at])
            own[at] = max(own[at], kept[at] + rest)
    return best


@compiled
def _keep_closest(scores: Array, own: Array, first: int, closest: Array, values: Array) -> None:
    """Sort each row's scores into its list, but for that of the pattern with itself."""
    last = values.shape[1] - 1
    for row in range(len(scores) if last >= 0 else 0):
        for column in range(scores.shape[1]):
            score, place = scores[row, column], last
            if score > values[row, last] and first + column != own[row]:
                while place and score > values[row, place - 1]:
                    values[row, place] = values[row, place - 1]
                    closest[row, place] = closest[row, place - 1]
                    place -= 1
                values[row, place], closest[row, place] = score, first + column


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
