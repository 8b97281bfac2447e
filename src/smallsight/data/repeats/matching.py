"""Finding the pairs of images that may show one object, and scoring them.

Comparing all pairs would take too long. So layouts, keypoints and the order of the files each
propose a few partners for an image, and only those are aligned and compared.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from smallsight.data.repeats.alignment import find_shift, similarity
from smallsight.data.repeats.keypoints import (
    DESCRIPTOR_LENGTH,
    GUESSES,
    KEYPOINTS,
    Keypoints,
    find_keypoints,
    match_keypoints,
)
from smallsight.data.repeats.layout import FREQUENCIES, find_layout, match_layouts, pose_invariant
from smallsight.data.repeats.neighbours import nearest_neighbours
from smallsight.parallel import ordered_map
from smallsight.pixels import Array
from smallsight.progress import track

# Each of these finds more repeats when it is raised, and takes more time.
LAYOUT_PARTNERS = 4  # proposed for each image by its layout
VOTES_PER_KEYPOINT = 2  # images that a keypoint votes for, by its nearest descriptors
KEYPOINT_PARTNERS = 8  # proposed for each image by those votes
ALIGNED_PARTNERS = 3  # aligned for each image by its keypoints, and as many by its layout

# Weaker guesses than these are seldom right, and are not worth aligning.
FEWEST_INLIERS = 4
PATTERN_INLIERS = 5  # the same, for pairs whose first guess has failed
LEAST_LAYOUT_CORRELATION = 0.3
# A pair is not aligned in another way once it scores WELL_ALIGNED, and a shift is tried only below
# UNALIGNED. Higher values correct more poor alignments, and take longer.
WELL_ALIGNED, UNALIGNED = 0.5, 0.35

CHUNK = 128  # pairs handled by one thread at a time
VOTERS = 4096  # images whose votes are counted at a time, which bounds the memory


class Matcher:
    """The layouts and keypoints of a set of images, ready to be searched.

    Parameters
    ----------
    details
        The thumbnails of the images' fingerprints.
    """

    def __init__(self, details: Sequence[Array]) -> None:
        count = len(details)
        self.details = details
        self.shapes = np.array([detail.shape for detail in details])
        self.layouts = np.zeros((count, FREQUENCIES, FREQUENCIES), np.float16)
        self.invariants = np.zeros((count, FREQUENCIES**2), np.float16)
        self.keypoints = Keypoints(
            np.zeros((count, KEYPOINTS, 5), np.float16),
            np.zeros((count, KEYPOINTS, DESCRIPTOR_LENGTH), np.int8),
        )
        for _ in track(ordered_map(self._describe, range(count)), "Finding keypoints", count):
            pass

    def _describe(self, image: int) -> None:
        self.layouts[image] = layout = find_layout(self.details[image])
        self.invariants[image] = pose_invariant(layout)
        found = find_keypoints(self.details[image])
        self.keypoints.frames[image], self.keypoints.descriptors[image] = found

    def propose(self, groups: Array, members: Array, asks: Array) -> Array:
        """Pairs of images in different groups that may show one object.

        Parameters
        ----------
        groups
            A group number for each image.
        members
            A mask over the images that take part.
        asks
            A mask over the images that need partners.

        Returns
        -------
        Array
            Indices of shape (pairs, 2).
        """
        groups = groups.astype(np.int32)
        partners = nearest_neighbours(
            self.invariants, groups, np.flatnonzero(members), asks, LAYOUT_PARTNERS
        )
        image, rank = np.nonzero(partners >= 0)
        by_layout = np.column_stack([image, partners[image, rank]])
        return np.concatenate([by_layout, self._vote(groups, members, asks)])

    def _vote(self, groups: Array, members: Array, asks: Array) -> Array:
        """Pair each image with those that hold the most neighbours of its keypoints."""
        count = len(groups)
        usable = (self.keypoints.frames[..., 4] != 0) & members[:, None]
        neighbours = nearest_neighbours(
            self.keypoints.descriptors.reshape(-1, DESCRIPTOR_LENGTH),
            groups.repeat(KEYPOINTS),
            np.flatnonzero(usable).astype(np.int32),
            asks.repeat(KEYPOINTS),
            VOTES_PER_KEYPOINT,
        ).reshape(count, -1)
        elected = []
        for start in range(0, count, VOTERS):
            ballots = neighbours[start : start + VOTERS]
            voter, column = np.nonzero(ballots >= 0)
            keys = (start + voter) * count + ballots[voter, column] // KEYPOINTS
            keys, votes = np.unique(keys, return_counts=True)
            pairs = np.column_stack(np.divmod(keys[votes > 1], count))
            elected.append(pairs[_ranks(pairs[:, 0], votes[votes > 1]) < KEYPOINT_PARTNERS])
        return np.concatenate(elected)

    def score(self, pairs: Array, successive: Array | None = None) -> tuple[Array, Array]:
        """Align and compare the most promising of the proposed pairs.

        Parameters
        ----------
        pairs
            Indices of images, of shape (pairs, 2). A pair may come more than once.
        successive
            Those among them that follow each other in a clip, if there is one. They are tried
            even where other partners look more promising.

        Returns
        -------
        pairs
            Those that were compared, each once.
        similarities
            The correlation of each one's fine detail.
        """
        count = len(self.details)
        keys = np.unique(_pair_keys(pairs, count))
        is_successive = np.isin(keys, [] if successive is None else _pair_keys(successive, count))
        pairs = np.column_stack(np.divmod(keys, count))
        scores = np.zeros(len(pairs))
        if not len(pairs):
            return pairs, scores

        def attempt(chosen: Array, guesses: Array | None) -> None:
            """Align the chosen pairs from their guesses, or without any, from the best shift."""

            def compare(index: int) -> float:
                first, second = (self.details[image] for image in pairs[index].tolist())
                guess = find_shift(first, second) if guesses is None else guesses[index]
                return similarity(first, second, guess)

            indices = np.flatnonzero(chosen).tolist()
            found = track(ordered_map(compare, indices), "Looking for repeated shots", len(indices))
            scores[indices] = np.maximum(scores[indices], np.fromiter(found, float))

        inliers, by_keypoints = _in_chunks(partial(match_keypoints, self.keypoints), pairs)
        is_promising = is_successive | _is_among_best(pairs, inliers[:, 0])
        attempt(is_promising & (inliers[:, 0] >= FEWEST_INLIERS), by_keypoints[:, 0])

        likeness, by_layout = _in_chunks(partial(match_layouts, self.layouts, self.shapes), pairs)
        has_layout = (likeness >= LEAST_LAYOUT_CORRELATION) & _is_among_best(pairs, likeness)
        attempt(has_layout & (scores < WELL_ALIGNED), by_layout)

        # Where many keypoints agree and the detail does not, a pattern may have misled them.
        is_patterned = is_promising & (inliers[:, 0] >= PATTERN_INLIERS)
        same_shape = (self.shapes[pairs[:, 0]] == self.shapes[pairs[:, 1]]).all(axis=1)
        may_be_shifted = same_shape & (
            is_patterned | is_successive & (inliers[:, 0] >= FEWEST_INLIERS - 1)
        )
        attempt(may_be_shifted & (scores < UNALIGNED), None)
        for guess in range(1, GUESSES):
            has_inliers = inliers[:, guess] >= FEWEST_INLIERS
            attempt(is_patterned & has_inliers & (scores < UNALIGNED), by_keypoints[:, guess])
        return pairs[scores > 0], scores[scores > 0]


def _pair_keys(pairs: Array, count: int) -> Array:
    """One number for each pair, whichever image comes first."""
    return pairs.min(axis=1).astype(np.int64) * count + pairs.max(axis=1)


def _in_chunks(match: Callable[[Array], tuple[Array, Array]], pairs: Array) -> tuple[Array, Array]:
    chunks = np.array_split(pairs, len(pairs) // CHUNK + 1)
    supports, transforms = zip(*ordered_map(match, chunks), strict=True)
    return np.concatenate(supports), np.concatenate(transforms)


def _is_among_best(pairs: Array, support: Array) -> Array:
    """A mask over the pairs that are among the best supported of either image."""
    ranks = _ranks(pairs.ravel(), support.repeat(2)).reshape(-1, 2)
    return ranks.min(axis=1) < ALIGNED_PARTNERS


def _ranks(owners: Array, values: Array) -> Array:
    """The place of each value among those of its owner, from 0 for the largest."""
    order = np.lexsort((-values, owners))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return ranks
