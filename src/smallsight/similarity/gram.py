"""A representation as the inner products of its samples, which is all that the measures need."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from smallsight.errors import InputError
from smallsight.pixels import Array

BLOCK_VALUES = 1 << 19  # centred and multiplied at a time, so that they stay in cache
FEWEST_COLUMNS = 1024  # in a block


@dataclass(frozen=True)
class Gram:
    """``products[i, j]`` is the inner product of samples i and j, after centring."""

    products: Array
    noise: float = 0.0
    """The variance that sketching added to a product, for samples of unit length."""

    @classmethod
    def of(cls, rows: Array) -> Self:
        """From shape (samples, features). The scale is arbitrary, as no measure depends on it."""
        products = np.zeros((len(rows),) * 2)
        step = max(BLOCK_VALUES // len(rows), FEWEST_COLUMNS)
        kind = np.float32 if rows.dtype in (np.float16, np.float32) else np.float64
        for start in range(0, rows.shape[1], step):
            # Taking off one sample removes an offset, and leaves a constant feature exactly 0.
            block = np.subtract(
                rows[:, start : start + step], rows[0, start : start + step], dtype=kind
            )
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                product = block @ block.T
                if not 1e-20 < product.trace() < 1e30:  # out of float32's range
                    product = block.astype(float) @ block.astype(float).T
            products += product
        return cls(double_centred(products) / (products.trace() or 1) * len(rows))

    def __len__(self) -> int:
        return len(self.products)

    @cached_property
    def distances(self) -> Array:
        """Euclidean, between all samples."""
        squares = self.products.diagonal()
        return np.sqrt((squares[:, None] + squares - 2 * self.products).clip(0))

    def take(self, samples: Array) -> Gram:
        """The Gram matrix of the samples with these indices, in that order."""
        return Gram(double_centred(self.products[np.ix_(samples, samples)]), self.noise)


def double_centred(matrix: Array) -> Array:
    """A symmetric matrix, shifted so that each row and each column sums to 0."""
    means = matrix.mean(axis=0, dtype=float)
    return matrix - means - means[:, None] + means.mean()


@cache
def pairs(count: int) -> Array:
    """Where each pair of different samples lies in a flattened square matrix."""
    return np.flatnonzero(np.tri(count, k=-1, dtype=bool))


def as_rows(x: Any, y: Any, fewest: int) -> tuple[Array, Array]:
    """Two arrays or tensors of the same samples, at least ``fewest``, as (samples, features)."""
    x, y = as_matrix("x", x), as_matrix("y", y)
    if len(x) != len(y):
        raise InputError(
            f"x and y must have a row for each of the same samples; got {len(x)} and {len(y)} rows"
        )
    if len(x) < fewest:
        raise InputError(f"too few samples: it takes at least {fewest}, and got {len(x)}")
    return x, y


def as_matrix(name: str, values: Any) -> Array:
    """An array, tensor or data frame as (samples, features), checked. ``name`` is for messages."""
    refusal = InputError(f"{name} must be an array of real numbers, of (samples, features)")
    try:
        rows = np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values)
        if rows.dtype == object:  # as from a data frame with columns of several types
            rows = rows.astype(float)
    except (TypeError, ValueError) as error:
        raise refusal from error
    if rows.dtype.kind not in "buif" or not rows.ndim or not rows.size:
        raise refusal
    if not np.isfinite(rows).all():
        raise InputError(f"{name} has NaN or infinite values")
    return rows.reshape(len(rows), -1)
