"""Gathering a wide representation a batch at a time, in bounded space.

One that is too wide is folded to ``width`` values with random signs (a count sketch, Charikar et
al. 2002). That keeps inner products unbiased, and adds a variance of 1 / width to their cosines.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self, overload

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.compiling import compiled
from smallsight.data.cache import ArrayCache
from smallsight.errors import InputError
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array
from smallsight.similarity.gram import Gram, double_centred, pairs

log = logging.getLogger(__name__)

WIDTHS = (4093, 8191, 16381, 32749, 65521)  # primes, so that no channel folds onto itself
USUAL_VALUES = 300_000_000  # kept in a pass; the width is chosen to fit them
MOST_VALUES = 3_000_000_000  # of two bytes each; more take another pass
IN_MEMORY = 2 * USUAL_VALUES  # bytes
BLUR = 0.05  # the share of a Gram matrix's energy that may be the sketch's noise
WIDENINGS = 2  # each by a factor of 8


@dataclass(frozen=True)
class Grams(Sequence[Gram]):
    """Named Gram matrices, in a cache that spills to disk. Several names may share one.

    Attributes
    ----------
    names, places
        Each matrix's name, and its index in ``cache`` and ``noises``.
    cache, noises
        The matrices, and the variance that sketching added to each.
    """

    names: list[str]
    places: list[int]
    cache: ArrayCache
    noises: list[float]

    @classmethod
    def of(cls, grams: Mapping[str, Gram]) -> Self:
        """From the matrices by their names."""
        cache = ArrayCache(gram.products.astype(np.float32) for gram in grams.values())
        noises = [gram.noise for gram in grams.values()]
        return cls(list(grams), list(range(len(grams))), cache, noises)

    @property
    def samples(self) -> int:
        """The number of samples that each matrix is of."""
        return int(self.cache.shapes[0, 0])

    @property
    def is_exact(self) -> bool:
        """Whether none was sketched."""
        return not any(self.noises[place] for place in self.places)

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, index: int) -> Gram: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Gram]: ...
    def __getitem__(self, index: int | slice) -> Gram | Sequence[Gram]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        return Gram(self.cache[self.places[index]].astype(float), self.noises[self.places[index]])

    def under_names(self, aliases: Mapping[str, str]) -> Grams:
        """The same matrices under new names. ``aliases`` gives the old name for each new one."""
        known = dict(zip(self.names, self.places, strict=True))
        kept = {name: known[source] for name, source in aliases.items() if source in known}
        return Grams(list(kept), list(kept.values()), self.cache, self.noises)

    def distinct(self) -> tuple[Grams, Array]:
        """Each matrix once, and for each name the index of its own among those."""
        places, first, which = np.unique(self.places, return_index=True, return_inverse=True)
        names = [self.names[index] for index in first]
        return Grams(names, places.tolist(), self.cache, self.noises), which


class Collector:
    """Takes the rows of ``count`` samples. If they all come at once, nothing is sketched."""

    def __init__(self, count: int, width: int, seed: int, cache: ArrayCache) -> None:
        self.count, self.width, self.seed, self.cache = count, width, seed, cache
        self.samples, self._noise = 0, 0.0
        self._parts: list[tuple[int, float]] = []
        self._origin: Array | None = None
        self._whole: Gram | None = None

    def add(self, rows: Array) -> None:
        """Take the next samples, of shape (samples, features)."""
        self.samples += len(rows)
        if len(rows) == self.count:
            self._whole = Gram.of(rows)
            return
        rows = np.ascontiguousarray(rows)
        if rows.shape[1] > self.width:
            self._noise = 1 / self.width - 1 / rows.shape[1]
            rows = sketch(rows, self.width, self.seed)
        self._origin = rows[0].copy() if self._origin is None else self._origin
        packed = np.zeros(rows.shape, np.int16)
        self._parts.append((len(self.cache), _pack(rows, self._origin, packed)))
        self.cache.append(packed)

    def gram(self) -> Gram:
        """The Gram matrix of all the samples."""
        if self._whole is not None:
            return self._whole
        first_place, _ = self._parts[0]
        rows = np.empty((self.count, self.cache[first_place].shape[1]), np.float32)
        first = 0
        largest = max(scale for _, scale in self._parts) or 1.0
        for place, scale in self._parts:
            packed = self.cache[place]
            np.multiply(packed, np.float32(scale / largest), out=rows[first : first + len(packed)])
            first += len(packed)
        return Gram(double_centred((rows @ rows.T).astype(float)) / 1e9, self._noise)


def collect_in_passes(
    widths: Mapping[str, int], count: int, run: Callable[[dict[str, Collector]], None]
) -> Grams:
    """The Gram matrices of many representations, in bounded memory.

    Where samples are nearly unrelated, as noise is, a sketch blurs what little they share. Those
    representations are then collected again, with wider sketches.

    Parameters
    ----------
    widths
        The number of features in each representation, by its name.
    count
        The number of samples.
    run
        Hands all samples to the collectors that it is given. It may be called several times.
    """
    width, left = _sketch_width(widths, count), list(widths)
    places: dict[str, int] = {}
    noises: list[float] = []
    cache = ArrayCache(room=IN_MEMORY)
    for _ in range(WIDENINGS + 1):
        blurred = []
        for name, gram in _passes(widths, left, count, width, run):
            places[name] = len(cache)
            cache.append(gram.products.astype(np.float32))
            noises.append(gram.noise)
            if _is_blurred(gram):
                blurred.append(name)
        left, width = blurred, 8 * width + 1
    if left:
        log.warning("the images share next to nothing in %s, whose scores are rough", left[0])
    return Grams(list(places), list(places.values()), cache, noises)


def _sketch_width(widths: Mapping[str, int], count: int) -> int:
    """The widest sketch with which all the representations fit in memory, or else the narrowest."""
    for width in reversed(WIDTHS):
        values = count * sum(min(own, width) for own in widths.values())
        if values <= USUAL_VALUES:
            return width
    return WIDTHS[0]


def _passes(
    widths: Mapping[str, int],
    names: list[str],
    count: int,
    width: int,
    run: Callable[[dict[str, Collector]], None],
) -> Iterator[tuple[str, Gram]]:
    seeds = {name: seed for seed, name in enumerate(widths)}
    for some in batches(names, len(names), MOST_VALUES, lambda n: count * min(widths[n], width)):
        cache = ArrayCache(room=IN_MEMORY)
        collectors = {name: Collector(count, width, seeds[name], cache) for name in some}
        run(collectors)
        for name in [name for name in some if collectors[name].samples != count]:
            log.warning("left out %s, which is not there for every image", name)
            del collectors[name]
        with threadpool_limits(1, "blas"):
            grams = ordered_map(Collector.gram, collectors.values())
            for name, gram in zip(collectors, grams, strict=True):
                if not np.isfinite(gram.products).all():
                    raise InputError(f"{name} has NaN or infinite values")
                yield name, gram


def _is_blurred(gram: Gram) -> bool:
    shared = np.mean(gram.products.ravel()[pairs(len(gram))] ** 2)
    return bool(gram.noise * gram.products.diagonal().mean() ** 2 > BLUR * shared)


def sketch(rows: Array, width: int, seed: int) -> Array:
    """Fold shape (samples, features) to (samples, width), with random signs.

    Each fold of ``width`` columns takes its signs from a random place in one long row.
    """
    signs, folded = _signs(width), np.zeros((len(rows), width), rows.dtype)
    starts = np.random.default_rng(seed).integers(
        len(signs) - width, size=rows.shape[1] // width + 1
    )
    _fold(rows, signs, starts, folded)
    return folded


@lru_cache(2)
def _signs(width: int) -> Array:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.int8), width + (1 << 20))


def _pack(rows: Array, origin: Array, packed: Array) -> float:
    """Without its offset, and at a known scale, a row loses nothing that matters in two bytes."""
    offsets = rows - origin
    scale = max(float(offsets.max()), -float(offsets.min())) / 30_000
    if 0 < scale < np.inf:
        _round(offsets, offsets.dtype.type(1 / scale), packed)
    return scale


@compiled
def _round(values: Array, gain: float, packed: Array) -> None:
    for sample in range(len(values)):
        for column in range(values.shape[1]):
            packed[sample, column] = np.int32(np.rint(values[sample, column] * gain))


@compiled
def _fold(rows: Array, signs: Array, starts: Array, folded: Array) -> None:
    width = folded.shape[1]
    for sample in range(len(rows)):
        total = folded[sample]
        for fold in range(len(starts)):
            values, own = rows[sample, fold * width : (fold + 1) * width], signs[starts[fold] :]
            for column in range(len(values)):
                total[column] += values[column] * own[column]
