"""Nearest neighbours by Euclidean distance, and choosing the points to keep for that."""

import numpy as np

from smallsight.graph.runtime import in_chunks
from smallsight.graph.value import look_up
from smallsight.pixels import Array

CHUNK = 256  # points at a time, so that their distances stay in cache
CENTRES_AT_ONCE, FARTHEST = 32, 256  # more at once is quicker, and covers a little less evenly


def nearest(points: Array, references: Array) -> tuple[Array, Array]:
    """The index of each point's nearest reference, and their squared distance. This can be traced.

    The shapes are (points, features) and (references, features).
    """
    # One more column puts the references' lengths into the matrix product.
    lengths = np.einsum("ij,ij->i", references, references)
    augmented = np.vstack([-2 * references.T, lengths])

    def closest(some: Array) -> Array:
        return (np.concatenate([some, some[:, :1] * 0 + 1], axis=1) @ augmented).argmin(axis=1)

    indices = in_chunks(closest, points, CHUNK)
    gaps = points - look_up(references, indices)
    return indices, (gaps * gaps).sum(axis=1)


def coreset(points: Array, count: int, spread: float, random: np.random.Generator) -> Array:
    """The indices of up to ``count`` points that stand for them all.

    A share ``spread`` is chosen by greedy k-centre, which covers what is rare. The rest is drawn
    at random, which follows what is common.
    """
    order = random.permutation(len(points))
    if len(points) <= count:
        return order
    chosen = order[: max(int(count * (1 - spread)), 1)]
    _, distances = nearest(points, points[chosen])
    while len(chosen) < count:
        distances[chosen] = -1
        pool = min(FARTHEST, len(points) - len(chosen))
        farthest = np.argpartition(-distances, pool - 1)[:pool]
        new = random.permutation(farthest)[: min(CENTRES_AT_ONCE, count - len(chosen))]
        distances = np.minimum(distances, nearest(points, points[new])[1])
        chosen = np.concatenate([chosen, new])
    return chosen


def principal_axes(points: Array, count: int) -> tuple[Array, Array]:
    """The mean, and the leading axes as columns."""
    mean = points.mean(axis=0)
    centred = points - mean
    _, axes = np.linalg.eigh(centred.T @ centred / len(points))
    return mean, np.ascontiguousarray(axes[:, ::-1][:, :count])
