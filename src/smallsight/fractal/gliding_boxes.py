"""Counting the positions at which a box touches a set, in images and volumes.

A box touches a set at as many positions as the set has pixels once it is dilated by the box. The
set is held as bits, 64 pixels to a word, so a dilation is a few shifts and ORs of whole words.
"""

from typing import NamedTuple

import numpy as np

from smallsight.compiling import compiled
from smallsight.pixels import Array

u64 = np.uint64


class PackedSet(NamedTuple):
    """A set cropped to its bounding box, as bits."""

    words: Array
    """Shape (planes, rows, words). Bit i of a row's word j is its pixel 64 j + i."""
    extent: tuple[int, ...]
    """The sides of the bounding box in pixels: two for an image, three for a volume."""


def pack(mask: Array) -> PackedSet | None:
    """Pack a boolean image or volume. An empty set gives None."""
    packed = np.packbits(mask, axis=-1, bitorder="little")
    if spare := -packed.shape[-1] % 8:
        packed = np.concatenate([packed, np.zeros((*packed.shape[:-1], spare), np.uint8)], axis=-1)
    words = np.ascontiguousarray(packed).view("<u8")
    cropped, width = _crop(words[None] if mask.ndim == 2 else words)
    if width == 0:
        return None
    return PackedSet(cropped, (*cropped.shape[:2], width)[-mask.ndim :])


def touching_positions(packed: PackedSet, sizes: Array) -> Array:
    """At how many positions a square or cube of each side touches the set.

    Divided by the box's area or volume, this is the number of boxes of a grid that touch the set,
    averaged over every position of the grid.

    Parameters
    ----------
    sizes
        Sides in pixels, in rising order.

    >>> touching_positions(pack(np.ones((1, 10), bool)), np.array([1, 2, 5])).tolist()
    [10.0, 22.0, 70.0]
    """
    return _dilate_and_count(packed.words, sizes, len(packed.extent) == 3)


@compiled
def _crop(words: Array) -> tuple[Array, int]:
    """The words of the bounding box, and the box's width in pixels."""
    planes, rows, row_words = words.shape
    columns = np.zeros(row_words, np.uint64)
    front, back, top, bottom = planes, 0, rows, 0
    for z in range(planes):
        for y in range(rows):
            row, anything = words[z, y], u64(0)
            for x in range(row_words):
                columns[x] |= row[x]
                anything |= row[x]
            if anything:
                front, back = min(front, z), z + 1
                top, bottom = min(top, y), max(bottom, y + 1)
    if back == 0:
        return np.zeros((0, 0, 0), np.uint64), 0

    left, right = 0, 64 * row_words - 1
    while not columns[left // 64] >> u64(left % 64) & u64(1):
        left += 1
    while not columns[right // 64] >> u64(right % 64) & u64(1):
        right -= 1
    # The crop keeps whole words, so up to 63 empty pixels stay on the left.
    first, last = left // 64, right // 64
    cropped = np.empty((back - front, bottom - top, last - first + 1), np.uint64)
    for z in range(cropped.shape[0]):
        for y in range(cropped.shape[1]):
            for x in range(cropped.shape[2]):
                cropped[z, y, x] = words[front + z, top + y, first + x]
    return cropped, right - left + 1


@compiled
def _dilate_and_count(words: Array, sizes: Array, is_volume: bool) -> Array:
    # The set grows towards higher indices, into a margin that is wide enough for the largest box.
    # As no bit then crosses the end of a row or plane, each dilation is a shift of one flat array.
    planes, rows, filled_words = words.shape
    margin = sizes[-1] - 1
    row_words = filled_words + (margin + 63) // 64
    plane_words = (rows + margin) * row_words
    length = (planes + margin) * plane_words if is_volume else plane_words
    bits, spare = np.zeros(length, np.uint64), np.zeros(length, np.uint64)
    for z in range(planes):
        for y in range(rows):
            for x in range(filled_words):
                bits[z * plane_words + y * row_words + x] = words[z, y, x]

    positions = np.empty(len(sizes))
    reached = 1
    for index, size in enumerate(sizes):
        while reached < size:
            step = min(size - reached, reached)  # a longer step would leave gaps
            reached += step
            if is_volume:
                in_use = (planes + reached - 1) * plane_words
            else:
                in_use = (rows + reached - 1) * row_words
            _add_shifted_bits(bits[:in_use], step, spare)
            _add_shifted_words(spare[:in_use], step * row_words, bits)
            if is_volume:
                _add_shifted_words(bits[:in_use], step * plane_words, spare)
                bits, spare = spare, bits
        positions[index] = _count_bits(bits)
    return positions


@compiled
def _add_shifted_bits(source: Array, shift: int, target: Array) -> None:
    """``target = source | source << shift``, with each array taken as one long number."""
    whole, part = shift // 64, u64(shift % 64)
    if part == 0:
        _add_shifted_words(source, whole, target)
        return
    for i in range(whole + 1):
        target[i] = source[i]
    target[whole] |= source[0] << part
    kept, moved, out = source[whole + 1 :], source[1:], target[whole + 1 :]
    for i in range(len(kept)):
        out[i] = kept[i] | moved[i] << part | source[i] >> (u64(64) - part)


@compiled
def _add_shifted_words(source: Array, shift: int, target: Array) -> None:
    """``target[i] = source[i] | source[i - shift]``."""
    for i in range(shift):
        target[i] = source[i]
    kept, out = source[shift:], target[shift:]
    for i in range(len(kept)):
        out[i] = kept[i] | source[i]


@compiled
def _count_bits(words: Array) -> int:
    total = u64(0)
    for i in range(len(words)):
        # The compiler knows this as a population count, and uses the processor's instruction.
        word = words[i]
        word -= (word >> u64(1)) & u64(0x5555555555555555)
        word = (word & u64(0x3333333333333333)) + ((word >> u64(2)) & u64(0x3333333333333333))
        word = (word + (word >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)
        total += (word * u64(0x0101010101010101)) >> u64(56)
    return int(total)
