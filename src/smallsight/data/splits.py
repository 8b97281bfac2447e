"""Folds that keep each group whole and each class spread out."""

import numpy as np

from smallsight.pixels import Array


def assign_folds(labels: Array, groups: Array, count: int, seed: int) -> Array:
    """A fold number for each image, from 0 up; fewer than ``count`` where groups are fewer.

    Groups go, largest first, to the fold that has the least of their classes so far.
    """
    _, group_of = np.unique(groups, return_inverse=True)
    content = np.zeros((group_of.max() + 1, labels.max() + 1))
    np.add.at(content, (group_of, labels), 1)
    shares = content / np.maximum(content.sum(axis=0), 1)
    shuffled = np.random.default_rng(seed).permutation(len(content))
    held = np.zeros((min(count, len(content)), content.shape[1]))
    sizes, fold_of = np.zeros(len(held)), np.zeros(len(content), int)
    for group in shuffled[np.argsort(-content.sum(axis=1)[shuffled], kind="stable")]:
        fold = fold_of[group] = np.argmin(held @ shares[group] + 1e-15 * sizes)
        held[fold] += shares[group]
        sizes[fold] += content[group].sum()
    return fold_of[group_of]


def hold_out(labels: Array, groups: Array, parts: int, seed: int) -> Array:
    """A mask over about one part in ``parts``, which leaves every class something to train on."""
    held = assign_folds(labels, groups, parts, seed) == 0
    for label in np.unique(labels):
        if held[labels == label].all():
            held &= groups != groups[labels == label][0]
    return held


def by_turns(labels: Array, random: np.random.Generator) -> Array:
    """A random order in which the classes take turns, so that any start of it has the rare ones."""
    order = random.permutation(len(labels))
    turn = np.empty(len(labels), int)
    for label in np.unique(labels):
        members = labels[order] == label
        turn[members] = np.arange(members.sum())
    return order[np.argsort(turn, kind="stable")]
