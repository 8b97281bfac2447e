"""Which patch to score next: a Gaussian process over place and size, from the scores so far."""

import numpy as np

from smallsight.pixels import Array

REACH, DEPTH = 0.3, 0.55  # how far a score tells: in sides of the patch, and in the log of its size
NOISE = 0.08  # the share of the variance that neighbours do not share
MOST_KNOWN, MOST_CANDIDATES = 192, 1024


def promising(known: Array, margins: Array, candidates: Array, count: int) -> Array:
    """The indices of the candidates that are likeliest to reach a margin of 0.

    Patches are rows of centre x, centre y and size. Each pick lowers the doubt around it, so that
    a batch spreads out.
    """
    size, random = candidates[:, 2].max(), np.random.default_rng(len(known))
    near = np.argsort(abs(np.log(known[:, 2] / size)) - 0.01 * margins, kind="stable")[:MOST_KNOWN]
    known, margins = known[near], np.arcsinh(margins[near] / 2)
    kept = np.arange(len(candidates))
    if len(kept) > MOST_CANDIDATES:  # those around the best so far, and some others
        nearness = _kernel(candidates, known[np.argsort(-margins)[:8]]).max(axis=1)
        order = np.argsort(-nearness, kind="stable")
        half = MOST_CANDIDATES // 2
        kept = np.r_[order[:half], random.choice(order[half:], half, replace=False)]
    candidates = candidates[kept]
    among = _kernel(known, known) + NOISE * np.eye(len(known))
    lower = np.linalg.cholesky(among)
    ones, values = np.linalg.solve(lower, np.column_stack([np.ones(len(known)), margins])).T
    level = min(ones @ values / (ones @ ones), -0.5)
    values, links = values - level * ones, np.linalg.solve(lower, _kernel(known, candidates))
    mean, doubt = level + values @ links, 1 + NOISE - (links**2).sum(axis=0)
    scale, picks = max(float(values.std()), 0.5), list[int]()
    for _ in range(min(count, len(candidates))):
        # Among candidates that should pass, take the best; among others, the likeliest to.
        promise = np.where(mean > 0, mean, mean / (scale * np.sqrt(doubt.clip(1e-6))))
        promise[picks] = -np.inf
        picks.append(int(promise.argmax()))
        shared = _kernel(candidates[picks[-1:]], candidates)[0] - links[:, picks[-1]] @ links
        links = np.vstack([links, shared / np.sqrt(max(doubt[picks[-1]], NOISE))])
        doubt = doubt - links[-1] ** 2
    return kept[picks]


def _kernel(some: Array, others: Array) -> Array:
    """Paciorek and Schervish's (2004), for a reach that grows with the patch."""
    (x, y, size), (other_x, other_y, other_size) = some.T[..., None], others.T
    squares = size**2 + other_size**2
    apart = ((x - other_x) ** 2 + (y - other_y) ** 2) / (REACH**2 * squares)
    apart += (np.log(size / other_size) / DEPTH) ** 2 / 2
    return 2 * size * other_size / squares * np.exp(-apart)
