"""The measures by name, behind one interface, so that many representations are compared cheaply."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from smallsight.errors import require_choice
from smallsight.parallel import ordered_map
from smallsight.pixels import Array
from smallsight.similarity import cca, correlation
from smallsight.similarity.cka import SIGMA, alignment_vector
from smallsight.similarity.gram import Gram, as_rows, pairs


class Measure(Protocol):
    @property
    def title(self) -> str: ...

    def signatures(self, gram: Gram, orders: Sequence[Array]) -> Iterator[Array]:
        """What the measure needs of a representation, with its samples in each order."""

    def scores(self, some: Sequence[Array], others: Array) -> Array:
        """Shape (some, others), from signatures. The others are stacked."""


@dataclass(frozen=True)
class _InnerProduct:
    title: str
    vector: Callable[[Gram], Array]

    def signatures(self, gram: Gram, orders: Sequence[Array]) -> Iterator[Array]:
        return (self.vector(gram.take(order)).astype(np.float32) for order in orders)

    def scores(self, some: Sequence[Array], others: Array) -> Array:
        return (np.stack(some) @ others.T).clip(-1, 1)


@dataclass(frozen=True)
class _Canonical:
    title: str
    method: str

    def signatures(self, gram: Gram, orders: Sequence[Array]) -> Iterator[Array]:
        columns = cca.Components.of(gram).for_method(self.method)
        return (cca.whiten(columns[order], self.method).astype(np.float32) for order in orders)

    def scores(self, some: Sequence[Array], others: Array) -> Array:
        return np.stack(list(ordered_map(partial(cca.mean_correlation, others=others), some))).clip(
            -1, 1
        )


def _of_distances(vector: Callable[[Array], Array], gram: Gram) -> Array:
    return vector(gram.distances.ravel()[pairs(len(gram))])


def measures(sigma: float = SIGMA) -> dict[str, Measure]:
    def cka(title: str, debiased: bool, width: float | None) -> Measure:
        return _InnerProduct(title, partial(alignment_vector, debiased=debiased, sigma=width))

    return {
        "cka": cka("CKA", True, None),
        "cca": _Canonical("CCA", "held-out"),
        "pearson": _InnerProduct("Pearson", partial(_of_distances, correlation.pearson_vector)),
        "spearman": _InnerProduct("Spearman", partial(_of_distances, correlation.spearman_vector)),
        "kendall": _InnerProduct("Kendall", partial(_of_distances, correlation.kendall_vector)),
        "rbf-cka": cka("RBF CKA", True, sigma),
        "plain-cka": cka("Plain CKA", False, None),
        "plain-rbf-cka": cka("Plain RBF CKA", False, sigma),
        "plain-cca": _Canonical("Plain CCA", "plain"),
        "svcca": _Canonical("SVCCA", "svcca"),
    }


def measure_named(name: str, sigma: float = SIGMA) -> Measure:
    require_choice("metric", name, measures())
    return measures(sigma)[name]


def signature(measure: Measure, gram: Gram) -> Array:
    return next(measure.signatures(gram, [np.arange(len(gram))]))


def between(measure: Measure, one: Gram, other: Gram) -> float:
    return measure.scores([signature(measure, one)], signature(measure, other)[None]).item()


def grams_of(x: Any, y: Any) -> tuple[Gram, Gram]:
    one, other = as_rows(x, y, cca.FEWEST_SAMPLES)
    return Gram.of(one), Gram.of(other)
