"""Approximate nearest neighbours, in time that grows as n log n.

The vectors are clustered again and again until each cluster is small. Only vectors of one cluster
are compared, so a neighbour on the other side of a cluster's border is missed, unless another
clustering puts the two together.
"""

from collections.abc import Iterator

import numpy as np

from smallsight.compiling import compiled
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

# Larger clusters miss fewer neighbours. The time for each vector grows in step with their size.
LARGEST_CLUSTER = 2048
# Each clustering finds some neighbours that the others cut apart, and takes as long again.
CLUSTERINGS = 3
# More branches cut fewer neighbours apart, and take longer to assign.
MOST_BRANCHES = 128
KMEANS_ROUNDS, KMEANS_SAMPLES_PER_BRANCH = 3, 50
RUN = 64  # products that are screened at once, since most are too small to keep
CHUNK = 256  # rows multiplied at a time, so that their products stay in cache


def nearest_neighbours(
    vectors: Array, owners: Array, members: Array, asks: Array, count: int
) -> Array:
    """Find the vectors with the largest dot products, among those of other owners.

    Parameters
    ----------
    vectors
        Shape (n, length), all of about the same norm.
    owners
        An int32 for each vector. Vectors of one owner are never each other's neighbours.
    members
        The indices of the vectors that take part.
    asks
        A mask of shape (n,) over the vectors whose neighbours are wanted.
    count
        How many neighbours to find for each.

    Returns
    -------
    Array
        Indices of shape (n, count), the nearest first, and -1 where there is none.
    """

    def search(cluster: Array) -> None:
        candidates = vectors[cluster].astype(np.float32)
        queries = np.flatnonzero(asks[cluster])
        for start in range(0, len(queries), CHUNK):
            rows = queries[start : start + CHUNK]
            products = candidates[rows] @ candidates.T
            _keep_largest(products, cluster[rows], cluster, owners, neighbours, values)

    neighbours = np.full((len(vectors), count), -1, np.int32)
    values = np.zeros((len(vectors), count), np.float32)
    random = np.random.default_rng(0)
    for _ in range(CLUSTERINGS if len(members) > LARGEST_CLUSTER else 1):
        for _ in ordered_map(search, _clusters(vectors, members, random)):
            pass
    return neighbours


def _clusters(vectors: Array, members: Array, random: np.random.Generator) -> Iterator[Array]:
    """Split ``members`` by spherical k-means, until no cluster is too large."""
    if len(members) <= LARGEST_CLUSTER:
        yield members
        return
    branches = min(2 * len(members) // LARGEST_CLUSTER, MOST_BRANCHES)
    sample = vectors[random.choice(members, branches * KMEANS_SAMPLES_PER_BRANCH)]
    centres = _kmeans(sample.astype(np.float32), branches)
    branch_of = np.zeros(len(members), np.uint8)
    for start in range(0, len(members), 16 * CHUNK):
        rows = slice(start, start + 16 * CHUNK)
        branch_of[rows] = (vectors[members[rows]].astype(np.float32) @ centres.T).argmax(axis=1)
    if np.bincount(branch_of).max() > 0.95 * len(members):  # they are all but equal
        branch_of = random.integers(branches, size=len(members), dtype=np.uint8)
    for branch in range(branches):
        yield from _clusters(vectors, members[branch_of == branch], random)


def _kmeans(sample: Array, count: int) -> Array:
    centres = sample[:count]
    for _ in range(KMEANS_ROUNDS):
        belongs = (sample @ centres.T).argmax(axis=1) == np.arange(count)[:, None]
        centres = belongs.astype(np.float32) @ sample
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
    return centres


@compiled
def _keep_largest(
    products: Array, rows: Array, columns: Array, owners: Array, neighbours: Array, values: Array
) -> None:
    """Sort each row's positive products into its list, but for those of its own owner."""
    for row, query in enumerate(rows):
        best, largest, line = neighbours[query], values[query], products[row]
        for start in range(0, len(line), RUN):
            run, least, better = line[start : start + RUN], largest[-1], 0
            for at in range(len(run)):
                better += run[at] > least
            for at in range(len(run) if better else 0):
                product, other = run[at], columns[start + at]
                if product > largest[-1] and owners[other] != owners[query] and other not in best:
                    place = len(best) - 1
                    while place and product > largest[place - 1]:
                        largest[place], best[place] = largest[place - 1], best[place - 1]
                        place -= 1
                    largest[place], best[place] = product, other
