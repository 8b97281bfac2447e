"""Keypoints: spots that can be found again in a shifted, turned, mirrored or zoomed view.

A keypoint is a blob, found as a peak of the determinant of the Hessian. Its descriptor holds the
first circular harmonics of the rings around it, turned and mirrored to a standard pose.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from smallsight.compiling import compiled
from smallsight.pixels import Array

# The blur of each scale, in thumbnail pixels, and how many blobs are kept there. More keypoints
# find smaller overlaps, and cost time and memory. The range of scales limits the zoom.
SCALES = ((1.0, 24), (1.3, 18), (1.7, 13), (2.2, 9))
KEYPOINTS = sum(count for _, count in SCALES)
# Radii of the rings, in units of the blur. Wider rings are more distinctive, and more often cut
# off by the image's edge.
RINGS = (2.0, 4.0, 6.0, 8.0)
RING_SAMPLES = 16
HARMONICS = 4
DESCRIPTOR_LENGTH = 2 * HARMONICS * len(RINGS)
# How far a match may lie from where another match puts it, in pixels and as a share of their
# distance. Looser limits accept more distortion, and more chance agreements.
SLACK_PIXELS, SLACK_SHARE = 2.0, 0.25
SLACK_DEGREES = 30.0
# A symmetric or repeating design agrees with itself in several ways. More guesses find the right
# one more often, and take longer.
GUESSES = 3
# How firmly a fit keeps to one match's turn, and to no stretch, in squared pixels. Higher values
# suit few matches, and lower ones stretched copies.
TURN_PRIOR, STRETCH_PRIOR = 10.0, 100.0
# Contrast is evened out over this many pixels, so that blobs come from the grain and not only from
# a design's edges. Detail below the floor is amplified less, since it may be noise.
CONTRAST_SIGMA, CONTRAST_FLOOR = 2.5, 8.0

_ANGLES = np.arange(RING_SAMPLES) * (2 * np.pi / RING_SAMPLES)
_WAVES = np.exp(1j * np.outer(np.arange(1, HARMONICS + 1), _ANGLES)).astype(np.complex64)


class Keypoints(NamedTuple):
    """The keypoints of one image, or with a first axis more, of many. Unused rows are zero.

    Attributes
    ----------
    frames
        float32 of shape (KEYPOINTS, 5): the position x and y, an arrow dx and dy whose length is
        the scale and whose direction is the orientation, and the handedness, 1 or -1.
    descriptors
        int8 of shape (KEYPOINTS, DESCRIPTOR_LENGTH), each of length 127.
    """

    frames: Array
    descriptors: Array


def find_keypoints(detail: Array) -> Keypoints:
    """Detect and describe the strongest blobs of a thumbnail.

    Parameters
    ----------
    detail
        A fingerprint's thumbnail, of shape (height, width).

    Returns
    -------
    Keypoints
    """
    frames = np.zeros((KEYPOINTS, 5), np.float32)
    descriptors = np.zeros((KEYPOINTS, DESCRIPTOR_LENGTH), np.int8)
    image, first = even_contrast(detail), 0
    for sigma, count in SCALES:
        blurred = cv2.GaussianBlur(image, (2 * round(2.5 * sigma) + 1,) * 2, sigma)
        rows = slice(first, first + count)
        _detect(blurred, sigma, frames[rows])
        _describe(blurred, frames[rows], descriptors[rows])
        first += count
    return Keypoints(frames, descriptors)


def even_contrast(detail: Array) -> Array:
    """A thumbnail divided by its local contrast, as float32 of the same shape."""
    image = detail.astype(np.float32)
    image /= np.sqrt(cv2.GaussianBlur(image * image, (11, 11), CONTRAST_SIGMA) + CONTRAST_FLOOR**2)
    return image


@compiled
def _detect(image: Array, sigma: float, frames: Array) -> None:
    """Fill ``frames`` with the strongest blobs, upright."""
    height, width = image.shape
    response = np.zeros((height, width), np.float32)
    for y in range(1, height - 1):
        above, row, below, out = image[y - 1], image[y], image[y + 1], response[y]
        for x in range(width - 2):
            xx = row[x] + row[x + 2] - row[x + 1] - row[x + 1]
            yy = above[x + 1] + below[x + 1] - row[x + 1] - row[x + 1]
            xy = (above[x] + below[x + 2] - above[x + 2] - below[x]) * np.float32(0.25)
            out[x + 1] = xx * yy - xy * xy

    strongest = np.zeros(len(frames), np.float32)
    margin = 2 + int(2 * sigma)
    for y in range(margin, height - margin):
        for x in range(margin, width - margin):
            peak = response[y, x]
            if peak <= strongest[-1]:
                continue
            left, right = response[y, x - 1], response[y, x + 1]
            up, down = response[y - 1, x], response[y + 1, x]
            corners_above = max(response[y - 1, x - 1], response[y - 1, x + 1])
            corners_below = max(response[y + 1, x - 1], response[y + 1, x + 1])
            if peak <= max(left, right, up, down, corners_above, corners_below):
                continue
            place = len(frames) - 1
            while place and peak > strongest[place - 1]:
                strongest[place] = strongest[place - 1]
                frames[place, 0], frames[place, 1] = frames[place - 1, 0], frames[place - 1, 1]
                place -= 1
            strongest[place] = peak
            # The top of a parabola through three values places the blob between pixels.
            frames[place, 0] = x + 0.5 * (right - left) / (2 * peak - left - right)
            frames[place, 1] = y + 0.5 * (down - up) / (2 * peak - up - down)
    for index in range(len(frames)):
        frames[index, 2] = sigma if strongest[index] > 0 else 0.0


@compiled
def _describe(image: Array, frames: Array, descriptors: Array) -> None:
    """Give each frame its orientation and handedness, and fill in its descriptor."""
    height, width = image.shape
    harmonics = np.zeros((HARMONICS, len(RINGS)), np.complex64)
    for index in range(len(frames)):
        centre_x, centre_y, sigma = frames[index, 0], frames[index, 1], frames[index, 2]
        if sigma == 0:
            break
        harmonics[:] = 0
        for ring in range(len(RINGS)):
            for sample in range(RING_SAMPLES):
                x = centre_x + RINGS[ring] * sigma * _WAVES[0, sample].real
                y = centre_y + RINGS[ring] * sigma * _WAVES[0, sample].imag
                if 0 <= x < width - 1 and 0 <= y < height - 1:
                    value = interpolate(image, x, y)
                    for order in range(HARMONICS):
                        harmonics[order, ring] += value * _WAVES[order, sample]

        # The inner rings' brighter side gives the orientation, and their skew the handedness.
        brighter_side = harmonics[0, 0] + harmonics[0, 1] + 1e-6
        direction = brighter_side / abs(brighter_side)
        skew = (harmonics[1, 0] + harmonics[1, 1]) / (direction * direction)
        hand = 1.0 if skew.imag >= 0 else -1.0
        frames[index, 2], frames[index, 3] = sigma * direction.real, sigma * direction.imag
        frames[index, 4] = hand

        # Every harmonic gets the same weight, or a nearby edge would decide the descriptor.
        turn = 1 + 0j
        for order in range(HARMONICS):
            turn *= direction.conjugate()
            energy = 1e-6
            for value in harmonics[order]:
                energy += value.real**2 + value.imag**2
            for ring in range(len(RINGS)):
                value = harmonics[order, ring] * turn * (127 / math.sqrt(HARMONICS * energy))
                column = 2 * (order * len(RINGS) + ring)
                descriptors[index, column] = round(value.real)
                descriptors[index, column + 1] = round(value.imag * hand)


@compiled
def interpolate(image: Array, x: float, y: float) -> float:
    """The bilinear value at a point, which must lie before the last row and column."""
    column, row = np.uint32(x), np.uint32(y)
    across, down = np.float32(x) - np.float32(column), np.float32(y) - np.float32(row)
    top_left, top_right = np.float32(image[row, column]), np.float32(image[row, column + 1])
    low_left, low_right = np.float32(image[row + 1, column]), np.float32(image[row + 1, column + 1])
    top = top_left + across * (top_right - top_left)
    low = low_left + across * (low_right - low_left)
    return float(top + down * (low - top))


def match_keypoints(keypoints: Keypoints, pairs: Array) -> tuple[Array, Array]:
    """Find the shifts, turns, zooms and mirrorings on which most keypoints of two images agree.

    Parameters
    ----------
    keypoints
        Those of all the images, stacked.
    pairs
        Indices of images, of shape (pairs, 2).

    Returns
    -------
    inliers
        How many matches agree with each guess, of shape (pairs, GUESSES), the best first.
    transforms
        Affine maps from the first thumbnail to the second, of shape (pairs, GUESSES, 2, 3).
    """
    frames = keypoints.frames[pairs].astype(np.float32)
    descriptors = keypoints.descriptors[pairs].astype(np.float32)
    likeness = descriptors[:, 0] @ descriptors[:, 1].mT
    matched = np.take_along_axis(frames[:, 1], likeness.argmax(axis=2)[..., None], axis=1)
    inliers = np.zeros((len(pairs), GUESSES), np.int16)
    transforms = np.zeros((len(pairs), GUESSES, 2, 3), np.float32)
    _find_consensus(np.ascontiguousarray(frames[:, 0]), matched, inliers, transforms)
    return inliers, transforms


@compiled
def _find_consensus(first: Array, second: Array, inliers: Array, transforms: Array) -> None:
    """Each match implies a whole transform. Take the best supported, and fit each to its inliers.

    Points are complex numbers, so that turning and zooming is one multiplication.
    """
    source = np.zeros(KEYPOINTS, np.complex64)
    target = np.zeros(KEYPOINTS, np.complex64)
    factor = np.zeros(KEYPOINTS, np.complex64)
    hand = np.zeros(KEYPOINTS, np.float32)
    agreeing = np.zeros((KEYPOINTS, KEYPOINTS), np.uint8)
    for pair in range(len(first)):
        for match in range(KEYPOINTS):
            own, other = first[pair, match], second[pair, match]
            hand[match] = own[4] * other[4]
            source[match] = complex(own[0], hand[match] * own[1])
            target[match] = complex(other[0], other[1])
            arrow_back = complex(own[2], -hand[match] * own[3])
            length_squared = own[2] * own[2] + own[3] * own[3] + 1e-9
            factor[match] = complex(other[2], other[3]) * arrow_back * (1 / length_squared)

        for seed in range(KEYPOINTS):
            for match in range(KEYPOINTS):
                agreeing[seed, match] = _agrees(source, target, factor, hand, seed, match)

        unexplained = np.ones(KEYPOINTS, np.uint8)
        for guess in range(GUESSES):
            best = 0
            for seed in range(KEYPOINTS):
                support = 0
                for match in range(KEYPOINTS * unexplained[seed]):
                    support += agreeing[seed, match] & unexplained[match]
                if support > inliers[pair, guess]:
                    best, inliers[pair, guess] = seed, support
            if not inliers[pair, guess]:
                break
            transform = transforms[pair, guess]
            _fit_affine(source, target, agreeing[best], factor[best], hand[best], transform)
            for match in range(KEYPOINTS):
                unexplained[match] &= 1 - agreeing[best, match]


@compiled
def _fit_affine(
    source: Array, target: Array, weights: Array, prior: complex, hand: float, transform: Array
) -> None:
    """Fit ``target = turn * source + stretch * conj(source) + shift`` by least squares.

    The fit is drawn towards a turn of ``prior`` and no stretch, for points that lie close together
    or in a line.
    """
    source_mean, target_mean, count = 0j, 0j, 0.0
    for at in range(KEYPOINTS):
        source_mean += weights[at] * source[at]
        target_mean += weights[at] * target[at]
        count += weights[at]
    source_mean, target_mean = source_mean / count, target_mean / count

    spread, elongation = 0.0, 0j
    with_turn, with_stretch = TURN_PRIOR * prior, 0j
    for at in range(KEYPOINTS):
        offset, moved = source[at] - source_mean, weights[at] * (target[at] - target_mean)
        spread += weights[at] * (offset.real**2 + offset.imag**2)
        elongation += weights[at] * offset * offset
        with_turn += moved * offset.conjugate()
        with_stretch += moved * offset
    turn_spread, stretch_spread = spread + TURN_PRIOR, spread + STRETCH_PRIOR
    determinant = turn_spread * stretch_spread - abs(elongation) ** 2
    turn = (with_turn * stretch_spread - with_stretch * elongation.conjugate()) / determinant
    stretch = (with_stretch * turn_spread - with_turn * elongation) / determinant

    shift = target_mean - turn * source_mean - stretch * source_mean.conjugate()
    for column, value in enumerate((turn + stretch, 1j * hand * (turn - stretch), shift)):
        transform[0, column], transform[1, column] = value.real, value.imag


@compiled
def _agrees(source: Array, target: Array, factor: Array, hand: Array, seed: int, at: int) -> bool:
    """Whether the match ``at`` has the seed's handedness and turn, and lies where it predicts."""
    step = factor[seed] * (source[at] - source[seed])
    miss = target[at] - target[seed] - step
    allowed = SLACK_PIXELS**2 + SLACK_SHARE**2 * (step.real**2 + step.imag**2)
    turn = factor[at] * factor[seed].conjugate()
    turns_alike = abs(turn.imag) < math.tan(math.radians(SLACK_DEGREES)) * turn.real
    return bool((hand[at] == hand[seed]) & turns_alike & (miss.real**2 + miss.imag**2 < allowed))
