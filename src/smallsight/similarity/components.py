"""The principal components of a representation, which every kind of CCA starts from."""

from typing import NamedTuple, Self

import numpy as np

from smallsight.pixels import Array
from smallsight.similarity.gram import Gram

# Variances below these shares of the largest are rounding errors. A lower limit would take
# noise for components, and a higher one would lose faint, real ones.
FLOAT32_NOISE = 1e-6
FLOAT64_NOISE = 1e-12


class PrincipalComponents(NamedTuple):
    """The principal components of a set of samples, strongest first.

    Attributes
    ----------
    scores
        Shape (samples, components). The columns are centred and orthonormal.
    variances
        Shape (components,), in arbitrary units.
    """

    scores: Array
    variances: Array

    @classmethod
    def of_gram(cls, gram: Gram) -> Self:
        """From the inner products of the samples."""
        variances, scores = np.linalg.eigh(gram.products)
        kept = np.flatnonzero(variances > FLOAT32_NOISE * variances[-1])[::-1]
        return cls(scores[:, kept], variances[kept])

    @classmethod
    def of_rows(cls, rows: Array) -> Self:
        """From an array of shape (samples, features)."""
        if rows.shape[1] >= len(rows):
            return cls.of_gram(Gram.of(rows))
        centred = np.subtract(rows, rows[0], dtype=float)  # a constant becomes exactly 0
        centred -= centred.mean(axis=0)

        # The span comes from standardized features, so that one in small units is not lost.
        units = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
        units[units == 0] = 1
        standardized = np.divide(centred, units, out=centred)
        variances, axes = np.linalg.eigh(standardized.T @ standardized)
        kept = variances > FLOAT64_NOISE * variances[-1]
        axes, lengths = axes[:, kept], np.sqrt(variances[kept])

        # Within that span, the components are ordered by the variance in the true units.
        loadings = (axes * lengths).T * units
        rotation, deviations, _ = np.linalg.svd(loadings, full_matrices=False)
        return cls(standardized @ ((axes / lengths) @ rotation), deviations**2)

    def leading(self, share: float) -> Array:
        """The scores of the fewest components that hold ``share`` of the variance."""
        held = self.variances.cumsum()
        count = np.searchsorted(held, share * self.variances.sum()) + 1
        return self.scores[:, :count]
