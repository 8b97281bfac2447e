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


def resemble(new: Sequence[Fingerprint], known: Sequence[Fingerprint]) -> Array:
    """Which of the ``new`` images look like a copy or another shot of a ``known`` one."""
    patterns = np.stack([each.pattern for each in (*known, *new)])
    neighbours, similarity = nearest(patterns, np.arange(len(known), len(patterns)), len(known))
    best, crowd = similarity[:, 0], similarity[:, -1]
    suspects = np.logical_or(*_judge(best, crowd))
    if suspects.any():
        theirs = nearest(patterns, neighbours[suspects, 0], len(known))[1][:, -1]
        crowd[suspects] = np.maximum(crowd[suspects], theirs)
    return np.logical_or(*_judge(best, crowd))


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
    count = min(CROWD_RANK, among - 1)
    parts, shape = _mirror_parts(patterns[:among]), (len(queries), count)
    neighbours, similarity = np.empty(shape, int), np.empty(shape, np.float32)
    starts = range(0, len(queries), BLOCK)
    for start in track(starts, "Looking for repeated shots", len(starts)):
        rows = slice(start, start + BLOCK)
        block = patterns[queries[rows]]
        posed = _mirror_parts(np.concatenate([block, block.transpose(0, 2, 1)]))
        scores = np.empty((len(block), among), np.float32)
        for first in range(0, among, BLOCK):
            both = _best_mirroring(posed, parts[:, first : first + BLOCK])
            scores[:, first : first + BLOCK] = np.maximum(both[: len(block)], both[len(block) :])
        inside = np.flatnonzero(queries[rows] < among)
        scores[inside, queries[rows][inside]] = -2
        best = np.argpartition(scores, among - count, axis=1)[:, among - count :]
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
