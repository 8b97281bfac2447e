"""Canonical correlation analysis (fractal paper, section 3.2.1), and SVCCA (Raghu et al. 2017)."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from smallsight.errors import require_choice
from smallsight.pixels import Array
from smallsight.similarity import held_out_cca
from smallsight.similarity.components import PrincipalComponents
from smallsight.similarity.gram import as_rows

METHODS = ("held-out", "plain", "svcca")
FEWEST_SAMPLES = 16  # so that four are held out at a time
SVCCA_VARIANCE = 0.99  # the share that Raghu et al. keep


@dataclass(frozen=True)
class Components:
    """What a CCA score was computed from.

    Attributes
    ----------
    pairs
        The number of canonical correlations that the score is the mean of.
    x, y
        The number of principal components of each representation in which the pairs were sought.
        Held-out CCA chooses them anew in each fold, and these are from the median fold.
    """

    pairs: int
    x: int
    y: int

    @classmethod
    def of(cls, x: int, y: int) -> Components:
        """From the two numbers of principal components; the smaller is the number of pairs."""
        return cls(int(min(x, y)), int(x), int(y))

    @classmethod
    def of_folds(cls, counts: Array) -> Components:
        """From the numbers of principal components in each fold, of shape (folds, 2)."""
        median_fold = counts.sum(axis=1).argsort()[len(counts) // 2]
        return cls.of(*counts[median_fold])


class CCAResult(NamedTuple):
    """A CCA score, with the components that it used."""

    value: float
    components: Components


@overload
def cca(x: Any, y: Any, method: str = ..., *, return_components: Literal[False] = ...) -> float: ...
@overload
def cca(x: Any, y: Any, method: str = ..., *, return_components: Literal[True]) -> CCAResult: ...
def cca(
    x: Any, y: Any, method: str = "held-out", *, return_components: bool = False
) -> float | CCAResult:
    """The mean canonical correlation of two representations of the same samples.

    Parameters
    ----------
    x, y
        Arrays or tensors of shape (samples, features). Further axes count as features.
    method
        ``"held-out"`` finds pairs of directions on three quarters of the samples and correlates
        them on the rest, in turn, so unrelated data scores near 0. It takes one pair for each 8
        samples, up to 32, however wide the representations are; a narrower one has a pair for
        each of its dimensions. ``"plain"`` is the paper's, which gives 1 for anything once features
        outnumber samples. ``"svcca"`` is plain CCA on the principal components that hold 99% of
        the variance.
    return_components
        Also return the numbers of pairs and of principal components that were used.

    Returns
    -------
    value : float
        1 where one representation is a linear map of the other, and 0 where either is constant.
    components : Components
        Only with ``return_components``.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> x, y = random.normal(size=(2, 100, 5000))
    >>> round(cca(x, 3 * x + 1), 3), abs(cca(x, y)) < 0.1, round(cca(x, y, "plain"), 3)
    (1.0, True, 1.0)
    >>> mixed = x[:, :60] @ random.normal(size=(60, 60))
    >>> value, components = cca(x[:, :60], mixed, return_components=True)
    >>> round(value, 3), components.pairs
    (1.0, 12)
    """
    require_choice("method", method, METHODS)
    both = as_rows(x, y, FEWEST_SAMPLES if method == "held-out" else 3)
    one, other = (columns_for(method, PrincipalComponents.of_rows(rows)) for rows in both)
    if method == "held-out":
        unshuffled = held_out_cca.shuffled_orders(len(one), shuffles=0)
        found = held_out_cca.correlate(
            held_out_cca.whiten(one), held_out_cca.whiten(other), unshuffled
        )
        result = CCAResult(float(found.scores[0]), Components.of_folds(found.components[0]))
    else:
        components = Components.of(one.shape[1], other.shape[1])
        result = CCAResult(float(plain_correlation(one, other)), components)
    return result if return_components else result.value


def columns_for(method: str, components: PrincipalComponents) -> Array:
    """The principal component scores that a method works on, of shape (samples, components)."""
    return components.leading(SVCCA_VARIANCE) if method == "svcca" else components.scores


def plain_correlation(one: Array, others: Array) -> Array:
    """The mean cosine of the principal angles between two spans, which is textbook CCA.

    Both are centred, orthonormal columns of shape (samples, components). ``others`` may have more
    axes in front, and the result has those axes.
    """
    if not one.size or not others.size:
        return np.zeros(others.shape[:-2])
    if max(one.shape[-1], others.shape[-1]) == len(one) - 1:  # it spans every direction
        return np.ones(others.shape[:-2])
    cosines = np.linalg.svd(one.T @ others, compute_uv=False)
    return cosines.mean(axis=-1).clip(0, 1)
