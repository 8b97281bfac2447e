"""Comparing many layers with many features, and how far the best of them can be believed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from smallsight.parallel import batches
from smallsight.pixels import Array
from smallsight.progress import track
from smallsight.similarity.cca import Components
from smallsight.similarity.cka import SIGMA
from smallsight.similarity.gram import Gram
from smallsight.similarity.measures import Measure, embed, grams_of, measure_named

SHUFFLES = 19  # so that chance beats them all one time in 20
JACKKNIFE_PARTS = 10  # more would steady the interval, and take longer
T_95 = 2.262  # Student's t for a 95% interval, with 9 degrees of freedom
ROUNDING = 1e-4  # a score must beat its baseline by more than this
# The features' embeddings that are in memory at a time. With fewer, layers are embedded more often.
HELD_VALUES = 1 << 27
# The layers' embeddings that are compared at a time, which trades memory for larger products.
LAYERS_AT_ONCE = 32
LAYER_VALUES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Score:
    """A similarity, with what is needed to judge it.

    Attributes
    ----------
    value
        The score.
    baseline
        The chance level: the highest that any shuffling of the samples gave, in any layer.
    interval
        The 95% interval, by the jackknife.
    components
        For the kinds of CCA, the numbers of pairs and of principal components that were used.
        In a probe, ``x`` is the layer and ``y`` the feature.
    """

    value: float
    baseline: float
    interval: tuple[float, float]
    components: Components | None = None

    @property
    def is_above_chance(self) -> bool:
        """Whether the value beats the baseline."""
        return self.value > self.baseline + ROUNDING

    def as_dict(self) -> dict[str, Any]:
        """The fields, for JSON. ``components`` is there only for CCA."""
        record = {"value": self.value, "baseline": self.baseline, "interval": self.interval}
        record["above_chance"] = self.is_above_chance
        if self.components is None:
            return record
        return {**record, "components": asdict(self.components)}


class Curves(NamedTuple):
    """Each feature's scores along the layers.

    Attributes
    ----------
    values
        Shape (layers, features).
    peaks
        The score of each feature's best layer.
    """

    values: Array
    peaks: list[Score]


def similarity_score(x: Any, y: Any, metric: str = "cka", *, sigma: float = SIGMA) -> Score:
    """How alike two representations are, with a chance level and an interval.

    Parameters
    ----------
    x, y
        Arrays or tensors of shape (samples, features). Further axes count as features.
    metric
        ``"cka"``, ``"rbf-cka"``, ``"cca"``, ``"svcca"``, ``"pearson"``, ``"spearman"``,
        ``"kendall"``, or the paper's ``"plain-cka"``, ``"plain-rbf-cka"`` or ``"plain-cca"``.
    sigma
        The RBF kernel's width, as a fraction of the median distance between samples.

    Returns
    -------
    Score

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(100, 5))
    >>> score = similarity_score(x, x[:, :2], "cca")
    >>> round(score.value, 3), score.is_above_chance, score.components
    (1.0, True, Components(pairs=2, x=5, y=2))
    """
    measure = measure_named(metric, sigma)
    one, other = grams_of(x, y)
    return find_peaks(measure, [one], [other]).peaks[0]


def find_peaks(measure: Measure, layers: Sequence[Gram], features: Sequence[Gram]) -> Curves:
    """Score every layer with every feature, and judge each feature's best layer."""
    found = all_scores(measure, layers, features, SHUFFLES)
    values = found[..., 0]
    baselines = found[..., 1:].max(axis=(0, 2))
    peaks = []
    for feature, curve, baseline in zip(features, values.T, baselines, strict=True):
        best = layers[int(curve.argmax())]
        peaks.append(_judged(measure, best, feature, float(curve.max()), float(baseline)))
    return Curves(values, peaks)


def all_scores(
    measure: Measure, some: Sequence[Gram], others: Sequence[Gram], shuffles: int = 0
) -> Array:
    """Every score of two lists of representations, in bounded memory.

    Returns
    -------
    Shape (some, others, 1 + shuffles). The true score comes first along the last axis, and then
    those with the samples of the others shuffled.
    """
    found = np.empty((len(some), len(others), 1 + shuffles))
    shuffled = (measure.shuffle(gram, shuffles) for gram in others)
    first_column = 0
    for held in batches(shuffled, len(others), HELD_VALUES, lambda each: each.values.size):
        grams = track(some, f"Measuring {measure.title}", len(some))
        embeddings = (embed(measure, gram) for gram in grams)
        first_row = 0
        for batch in batches(embeddings, LAYERS_AT_ONCE, LAYER_VALUES_AT_ONCE, np.size):
            rows = slice(first_row, first_row + len(batch))
            found[rows, first_column : first_column + len(held)] = measure.scores(batch, held)
            first_row += len(batch)
        first_column += len(held)
    return found


def _judged(measure: Measure, one: Gram, other: Gram, value: float, baseline: float) -> Score:
    """The interval comes from leaving out each tenth of the samples in turn.

    The bootstrap would repeat samples, and a repeated sample is alike in every representation.
    """
    part_of = np.random.default_rng(1).permutation(len(one)) % JACKKNIFE_PARTS
    subsets = [np.arange(len(one))]
    subsets += [np.flatnonzero(part_of != part) for part in range(JACKKNIFE_PARTS)]
    embeddings = zip(measure.embed(one, subsets), measure.embed(other, subsets), strict=True)

    components = measure.components(*next(embeddings))
    estimates = [measure.compare(*pair) for pair in embeddings]
    margin = T_95 * float(np.std(estimates)) * (JACKKNIFE_PARTS - 1) ** 0.5
    interval = (max(value - margin, -1), min(value + margin, 1))
    return Score(value, baseline, interval, components)
