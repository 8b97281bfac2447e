"""What ``probe`` and ``compare_layers`` return."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from smallsight.errors import require_choice
from smallsight.pixels import Array
from smallsight.probing.notebook import notebook_html
from smallsight.similarity.collector import Grams
from smallsight.similarity.measures import Measure, measure_named
from smallsight.similarity.peaks import Curves, Score, all_scores, find_peaks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The shares of the way from chance to 1 at which a feature is strongly, or partly, encoded.
STRONGLY, PARTLY = 0.7, 0.3

type Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Probe:
    """A network's layers against features.

    Attributes
    ----------
    network, images
        The network's name, and the number of images.
    layers, features
        The names of the rows and of the columns of ``scores``.
    measures, curves
        Each metric's measure and results, by its name.
    between_features
        By each metric, the score of every feature with every other: shape (features, features).
    is_exact
        False where wide layers were sketched.
    """

    network: str
    images: int
    layers: list[str]
    features: list[str]
    measures: dict[str, Measure]
    curves: dict[str, Curves]
    between_features: dict[str, Array]
    is_exact: bool

    @property
    def scores(self) -> dict[str, Array]:
        """By each metric, an array of shape (layers, features)."""
        return {metric: curves.values for metric, curves in self.curves.items()}

    def peak(self, feature: str, metric: str | None = None) -> tuple[str, Score]:
        """The layer most like a feature, and its score; by default by the first metric."""
        require_choice("feature", feature, self.features)
        curves = self.curves[self._metric(metric)]
        column = self.features.index(feature)
        return self.layers[int(curves.values[:, column].argmax())], curves.peaks[column]

    @property
    def findings(self) -> list[str]:
        """The results by the first metric, in sentences, with the strongest feature first."""
        title = self.measures[self._metric(None)].title
        peaks = {feature: self.peak(feature) for feature in self.features}
        encoded = [feature for feature, (_, score) in peaks.items() if score.is_above_chance]
        sentences = []
        for feature in sorted(encoded, key=lambda feature: -peaks[feature][1].value):
            layer, score = peaks[feature]
            sentences.append(
                f"{feature} is {_strength(score)} encoded, most in the {self._depth(layer)}layer "
                f"{layer} ({title} {score.value:.2f}; chance reaches {score.baseline:z.2f})."
            )
        if missing := [feature for feature in peaks if feature not in encoded]:
            sentences.append(f"No layer is above chance for {', '.join(missing)}, by {title}.")
        return sentences

    def table(self) -> list[Row]:
        """Every score, as rows that ``pandas.DataFrame`` takes.

        The columns are ``metric``, ``feature``, ``layer``, ``value``, and ``baseline``, which is
        the chance level of that feature by that metric.
        """
        rows = []
        for metric, (values, peaks) in self.curves.items():
            for feature, curve, peak in zip(self.features, values.T, peaks, strict=True):
                for layer, value in zip(self.layers, curve.tolist(), strict=True):
                    names = {"metric": metric, "feature": feature, "layer": layer}
                    rows.append({**names, "value": value, "baseline": peak.baseline})
        return rows

    def peak_table(self) -> list[Row]:
        """Each feature's best layer by each metric, as rows that ``pandas.DataFrame`` takes.

        After the columns of ``table`` come the interval's ``low`` and ``high``, ``above_chance``,
        and for CCA its ``pairs``, ``layer_components`` and ``feature_components``.
        """
        rows = []
        for metric in self.curves:
            for feature in self.features:
                layer, score = self.peak(feature, metric)
                row = {"metric": metric, "feature": feature, "layer": layer, **_columns(score)}
                used = score.components
                row["pairs"] = used and used.pairs
                row["layer_components"] = used and used.x
                row["feature_components"] = used and used.y
                rows.append(row)
        return rows

    def plot(self, metric: str | None = None) -> Figure:
        """Each feature's score along the layers, with its chance level, as a matplotlib figure.

        ``metric`` is by default the first.
        """
        from smallsight.plots.probe import curves_figure

        metric = self._metric(metric)
        values, peaks = self.curves[metric]
        baselines = [peak.baseline for peak in peaks]
        title = self.measures[metric].title
        return curves_figure(values, baselines, self.layers, self.features, title)

    def summary(self) -> list[list[str]]:
        """The peaks as rows of text, under a heading row, with the chance levels in brackets."""
        rows = [["Best layer's score (chance)", *(each.title for each in self.measures.values())]]
        for feature in self.features:
            scores = [self.peak(feature, metric)[1] for metric in self.measures]
            rows.append(
                [feature, *(f"{each.value:z.2f} ({each.baseline:z.2f})" for each in scores)]
            )
        return rows

    def as_dict(self) -> dict[str, Any]:
        """Everything, as ``probe --json`` prints it."""
        peaks: dict[str, dict[str, Any]] = {feature: {} for feature in self.features}
        for feature, by_metric in peaks.items():
            for metric in self.curves:
                layer, score = self.peak(feature, metric)
                by_metric[metric] = {"layer": layer, **score.as_dict()}
        return {
            "network": self.network,
            "images": self.images,
            "exact": self.is_exact,
            "findings": self.findings,
            "layers": self.layers,
            "features": self.features,
            "peaks": peaks,
            "scores": {metric: _rounded(values) for metric, values in self.scores.items()},
            "between_features": {
                metric: _rounded(values) for metric, values in self.between_features.items()
            },
        }

    def __repr__(self) -> str:
        return "\n".join([f"Probe of {self.network} on {self.images:,} images:", *self.findings])

    def _repr_html_(self) -> str:
        title = f"Probe of {self.network} on {self.images:,} images"
        return notebook_html(title, self.findings, self.plot(), self.summary())

    def _metric(self, metric: str | None) -> str:
        if metric is None:
            return next(iter(self.curves))
        require_choice("metric", metric, self.curves)
        return metric

    def _depth(self, layer: str) -> str:
        if len(self.layers) == 1:
            return ""
        return ("early ", "middle ", "late ")[3 * self.layers.index(layer) // len(self.layers)]


class LayerComparison:
    """Each layer of one network against each layer of another.

    Attributes
    ----------
    networks, images
        The two networks' names, and the number of images.
    layers_a, layers_b
        The names of the rows and of the columns of ``cka``.
    cka
        Debiased linear CKA, of shape (layers_a, layers_b).
    is_exact
        False where wide layers were sketched.
    """

    def __init__(self, names: tuple[str, str], a: Grams, b: Grams, sigma: float) -> None:
        self.networks, self.images = names, a.samples
        self.layers_a, self.layers_b = a.names, b.names
        self.is_exact = a.is_exact and b.is_exact
        self._a, self._rows = a.distinct()
        self._b, self._columns = b.distinct()
        self._sigma = sigma
        self._scores: dict[str, Array] = {}
        self.cka = self.scores("cka")

    def scores(self, metric: str) -> Array:
        """Shape (layers_a, layers_b), by any metric that ``similarity_score`` takes."""
        if metric not in self._scores:
            found = all_scores(measure_named(metric, self._sigma), self._a, self._b)[..., 0]
            self._scores[metric] = found[np.ix_(self._rows, self._columns)]
        return self._scores[metric]

    @cached_property
    def best_matches(self) -> list[tuple[str, Score]]:
        """For each layer of the first network, the other's that is most like it, by CKA."""
        values, peaks = find_peaks(measure_named("cka"), self._b, self._a)
        return [(self._b.names[values[:, row].argmax()], peaks[row]) for row in self._rows]

    def table(self, metric: str = "cka") -> list[Row]:
        """Every score, as rows that ``pandas.DataFrame`` takes.

        The columns are ``metric``, ``layer_a``, ``layer_b`` and ``value``.
        """
        rows = []
        for layer_a, values in zip(self.layers_a, self.scores(metric).tolist(), strict=True):
            for layer_b, value in zip(self.layers_b, values, strict=True):
                rows.append(
                    {"metric": metric, "layer_a": layer_a, "layer_b": layer_b, "value": value}
                )
        return rows

    def peak_table(self) -> list[Row]:
        """``best_matches``, as rows that ``pandas.DataFrame`` takes.

        After the columns of ``table`` come ``baseline``, ``low``, ``high`` and ``above_chance``.
        """
        return [
            {"metric": "cka", "layer_a": layer_a, "layer_b": layer_b, **_columns(score)}
            for layer_a, (layer_b, score) in zip(self.layers_a, self.best_matches, strict=True)
        ]

    def plot(self, metric: str = "cka") -> Figure:
        """The scores of all pairs of layers, as a heat map in a matplotlib figure."""
        from smallsight.plots.probe import matrix_figure

        title = measure_named(metric).title
        return matrix_figure(
            self.scores(metric), self.layers_a, self.layers_b, self.networks, title
        )

    def summary(self) -> list[list[str]]:
        """``best_matches`` as rows of text, under a heading row."""
        first, second = self.networks
        rows = [[f"Layer of {first}", f"Most like, in {second}", "CKA", "Chance"]]
        for own, (other, score) in zip(self.layers_a, self.best_matches, strict=True):
            rows.append([own, other, f"{score.value:z.2f}", f"{score.baseline:z.2f}"])
        return rows

    def as_dict(self) -> dict[str, Any]:
        """Everything, as ``probe --against NETWORK --json`` prints it."""
        matches = zip(self.layers_a, self.best_matches, strict=True)
        return {
            "networks": self.networks,
            "images": self.images,
            "exact": self.is_exact,
            "layers_a": self.layers_a,
            "layers_b": self.layers_b,
            "cka": _rounded(self.cka),
            "best_matches": {
                own: {"layer": other, **score.as_dict()} for own, (other, score) in matches
            },
        }

    def __repr__(self) -> str:
        return f"LayerComparison({' and '.join(self.networks)}, {self.cka.shape} layers)"

    def _repr_html_(self) -> str:
        title = f"{' against '.join(self.networks)}, on {self.images:,} images"
        meaning = "CKA is 1 where two layers find the same images alike, and near 0 if unrelated."
        return notebook_html(title, [meaning], self.plot())


def _strength(score: Score) -> str:
    chance = max(score.baseline, 0)
    share = (score.value - chance) / (1 - chance)
    if share >= STRONGLY:
        return "strongly"
    return "partly" if share >= PARTLY else "weakly"


def _columns(score: Score) -> Row:
    return {
        "value": score.value,
        "baseline": score.baseline,
        "low": score.interval[0],
        "high": score.interval[1],
        "above_chance": score.is_above_chance,
    }


def _rounded(values: Array) -> Any:
    return values.round(5).tolist()
