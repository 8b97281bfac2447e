"""The measures by name, behind one interface, so that many representations are compared cheaply.

A measure first reduces each representation to an *embedding*, once. Comparing two embeddings is
then quick, also with the samples of one of them shuffled.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from smallsight.errors import require_choice
from smallsight.parallel import ordered_map
from smallsight.pixels import Array
from smallsight.similarity import cca, correlation, held_out_cca
from smallsight.similarity.cka import SIGMA, alignment_vector, require_sigma
from smallsight.similarity.components import PrincipalComponents
from smallsight.similarity.gram import Gram, as_rows, pairs


class Shuffled(NamedTuple):
    """A representation, ready to be compared with its samples in their order and in random ones.

    Attributes
    ----------
    values
        Its embedding, or a stack of them, as the measure needs.
    orders
        The orders of the samples, along the first axis. The first is the true one.
    """

    values: Array
    orders: Array


class Measure(Protocol):
    """A way to score how alike two representations of the same samples are."""

    @property
    def title(self) -> str:
        """Its name in tables and sentences."""

    def embed(self, gram: Gram, subsets: Sequence[Array]) -> Iterator[Array]:
        """The embedding of each subset of the samples, given as indices."""

    def shuffle(self, gram: Gram, shuffles: int) -> Shuffled:
        """The representation in its true order, and in ``shuffles`` random ones."""

    def compare(self, one: Array, other: Array) -> float:
        """The score of two embeddings."""

    def scores(self, embeddings: Sequence[Array], others: Sequence[Shuffled]) -> Array:
        """Each embedding against each order of each other: shape (embeddings, others, orders)."""

    def components(self, one: Array, other: Array) -> cca.Components | None:
        """The components that CCA uses for two embeddings. Other measures have none."""


@dataclass(frozen=True)
class _InnerProduct:
    """A measure that is the inner product of two vectors: CKA and the correlations."""

    title: str
    vector: Callable[[Gram], Array]

    def embed(self, gram: Gram, subsets: Sequence[Array]) -> Iterator[Array]:
        return (self.vector(gram.take(subset)).astype(np.float32, copy=False) for subset in subsets)

    def shuffle(self, gram: Gram, shuffles: int) -> Shuffled:
        return _embed_each_order(self, gram, shuffles)

    def compare(self, one: Array, other: Array) -> float:
        return float(np.clip(one @ other, -1, 1))

    def scores(self, embeddings: Sequence[Array], others: Sequence[Shuffled]) -> Array:
        stack = np.stack(embeddings)
        return np.stack([stack @ other.values.T for other in others], axis=1).clip(-1, 1)

    def components(self, one: Array, other: Array) -> None:
        return None


@dataclass(frozen=True)
class _PlainCCA:
    """CCA that is fitted and scored on the same samples. It embeds as orthonormal columns."""

    title: str
    method: str

    def embed(self, gram: Gram, subsets: Sequence[Array]) -> Iterator[Array]:
        columns = cca.columns_for(self.method, PrincipalComponents.of_gram(gram))
        for subset in subsets:
            rows = columns[subset]
            if len(rows) < len(columns) and rows.size:  # no longer centred or orthonormal
                rows = PrincipalComponents.of_rows(rows).scores
            yield rows.astype(np.float32)

    def shuffle(self, gram: Gram, shuffles: int) -> Shuffled:
        return _embed_each_order(self, gram, shuffles)

    def compare(self, one: Array, other: Array) -> float:
        return float(cca.plain_correlation(one, other))

    def scores(self, embeddings: Sequence[Array], others: Sequence[Shuffled]) -> Array:
        def against_all(one: Array) -> list[Array]:
            return [cca.plain_correlation(one, other.values) for other in others]

        return np.array(list(ordered_map(against_all, embeddings)))

    def components(self, one: Array, other: Array) -> cca.Components:
        return cca.Components.of(one.shape[1], other.shape[1])


@dataclass(frozen=True)
class _HeldOutCCA:
    """CCA that is scored on samples it was not fitted on. It embeds as whitened folds."""

    title: str

    def embed(self, gram: Gram, subsets: Sequence[Array]) -> Iterator[Array]:
        columns = PrincipalComponents.of_gram(gram).scores.astype(np.float32)
        return (held_out_cca.whiten(columns, subset) for subset in subsets)

    def shuffle(self, gram: Gram, shuffles: int) -> Shuffled:
        return Shuffled(embed(self, gram), held_out_cca.shuffled_orders(len(gram), shuffles))

    def compare(self, one: Array, other: Array) -> float:
        return float(self._unshuffled(one, other).scores[0])

    def scores(self, embeddings: Sequence[Array], others: Sequence[Shuffled]) -> Array:
        def against_all(one: Array) -> list[Array]:
            return [held_out_cca.correlate(one, each.values, each.orders).scores for each in others]

        return np.array(list(ordered_map(against_all, embeddings)))

    def components(self, one: Array, other: Array) -> cca.Components:
        return cca.Components.of_folds(self._unshuffled(one, other).components[0])

    def _unshuffled(self, one: Array, other: Array) -> held_out_cca.Result:
        return held_out_cca.correlate(one, other, held_out_cca.shuffled_orders(one.shape[1], 0))


def _embed_each_order(measure: Measure, gram: Gram, shuffles: int) -> Shuffled:
    random = np.random.default_rng(0)
    orders = [np.arange(len(gram))] + [random.permutation(len(gram)) for _ in range(shuffles)]
    return Shuffled(np.stack(list(measure.embed(gram, orders))), np.stack(orders))


def measures(sigma: float = SIGMA) -> dict[str, Measure]:
    """Every measure by its name. ``sigma`` is the width of the RBF kernels, as for ``cka``."""
    require_sigma(sigma)

    def cka(title: str, debiased: bool, width: float | None) -> Measure:
        return _InnerProduct(title, partial(alignment_vector, debiased=debiased, sigma=width))

    def of_distances(title: str, vector: Callable[[Array], Array]) -> Measure:
        return _InnerProduct(title, lambda gram: vector(gram.distances.ravel()[pairs(len(gram))]))

    return {
        "cka": cka("CKA", True, None),
        "cca": _HeldOutCCA("CCA"),
        "pearson": of_distances("Pearson", correlation.pearson_vector),
        "spearman": of_distances("Spearman", correlation.spearman_vector),
        "kendall": of_distances("Kendall", correlation.kendall_vector),
        "rbf-cka": cka("RBF CKA", True, sigma),
        "plain-cka": cka("Plain CKA", False, None),
        "plain-rbf-cka": cka("Plain RBF CKA", False, sigma),
        "plain-cca": _PlainCCA("Plain CCA", "plain"),
        "svcca": _PlainCCA("SVCCA", "svcca"),
    }


def measure_named(name: str, sigma: float = SIGMA) -> Measure:
    """One of ``measures``. An unknown name is refused."""
    require_choice("metric", name, measures())
    return measures(sigma)[name]


def embed(measure: Measure, gram: Gram) -> Array:
    """The embedding of all the samples, in their order."""
    return next(measure.embed(gram, [np.arange(len(gram))]))


def between(measure: Measure, one: Gram, other: Gram) -> float:
    """The score of two representations."""
    return measure.compare(embed(measure, one), embed(measure, other))


def grams_of(x: Any, y: Any) -> tuple[Gram, Gram]:
    """The Gram matrices of two arrays or tensors of shape (samples, features), checked."""
    one, other = as_rows(x, y, cca.FEWEST_SAMPLES)
    return Gram.of(one), Gram.of(other)
