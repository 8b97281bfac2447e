"""Which features a network's layers encode, and how two networks' layers compare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_extra
from smallsight.pixels import Array
from smallsight.probing.representations import Sample, feature_grams, network_grams
from smallsight.similarity.cka import SIGMA
from smallsight.similarity.collector import Grams
from smallsight.similarity.measures import Measure, measure_named
from smallsight.similarity.peaks import Curves, Score, all_scores, find_peaks

PAPER_METRICS = ("cka", "cca", "pearson", "spearman", "kendall")
STRENGTHS = {"strongly": 0.7, "partly": 0.3, "weakly": -1}
Features = Sequence[str | Callable[[Array], Any]] | Mapping[str, Any] | Callable[[Array], Any]


@dataclass(frozen=True, repr=False)
class Probe:
    """Layers against features. The dictionaries go by the names of the metrics."""

    network: str
    images: int
    layers: list[str]
    features: list[str]
    measures: dict[str, Measure]
    curves: dict[str, Curves]
    between_features: dict[str, Array]
    is_exact: bool
    """False where wide layers were sketched."""

    @property
    def scores(self) -> dict[str, Array]:
        """Arrays of shape (layers, features)."""
        return {metric: curves.values for metric, curves in self.curves.items()}

    def peak(self, feature: str, metric: str | None = None) -> tuple[str, Score]:
        """The layer most like a feature, and its score; by default by the first metric."""
        curves, index = self.curves[metric or next(iter(self.curves))], self.features.index(feature)
        return self.layers[int(curves.values[:, index].argmax())], curves.peaks[index]

    @property
    def findings(self) -> list[str]:
        """In words, by the first metric."""
        title, sentences = next(iter(self.measures.values())).title, []
        peaks = {feature: self.peak(feature) for feature in self.features}
        found = [feature for feature in peaks if peaks[feature][1].is_above_chance]
        for feature in sorted(found, key=lambda feature: -peaks[feature][1].value):
            layer, score = peaks[feature]
            how = next(word for word, least in STRENGTHS.items() if score.value >= least)
            depth = ("early", "middle", "late")[3 * self.layers.index(layer) // len(self.layers)]
            sentences.append(
                f"{feature} is {how} encoded, most in the {depth} layer {layer} "
                f"({title} {score.value:.2f}; chance reaches {score.baseline:.2f})."
            )
        if missing := [feature for feature in peaks if feature not in found]:
            sentences.append(f"No layer is above chance for {', '.join(missing)}.")
        return sentences

    def __repr__(self) -> str:
        return "\n".join([f"Probe of {self.network} on {self.images:,} images:", *self.findings])

    def as_dict(self) -> dict[str, Any]:
        def peak(feature: str, metric: str) -> dict[str, Any]:
            layer, score = self.peak(feature, metric)
            return {"layer": layer, **score.as_dict(), "above_chance": score.is_above_chance}

        return {
            "network": self.network,
            "images": self.images,
            "exact": self.is_exact,
            "findings": self.findings,
            "layers": self.layers,
            "features": self.features,
            "peaks": {f: {m: peak(f, m) for m in self.curves} for f in self.features},
            "scores": {m: values.round(5).tolist() for m, values in self.scores.items()},
            "between_features": {m: v.round(5).tolist() for m, v in self.between_features.items()},
        }


def probe(
    network: Any,
    images: Any,
    features: Features | None = None,
    *,
    metrics: Sequence[str] = PAPER_METRICS,
    sigma: float = SIGMA,
    **options: Any,
) -> Probe:
    """Compare every layer of a network with hand-made features. Needs the ``torch`` extra.

    Parameters
    ----------
    network
        A torch module, which is left as it was found, or a timm name or folder.
    images
        At least 16 paths or arrays; or a tensor (N, channels, H, W), which is fed as it is.
    features
        By default ZFrac at each window size, GLCM, Harris, HOG and Prewitt. Otherwise a list or
        a dictionary of their names and of your own functions, from an image to its numbers.
    metrics
        Names that ``similarity_score`` takes. The findings go by the first.
    layers
        Names or patterns such as ``"layer1.*"``; all by default.
    size, mean, std
        The preprocessing, for a network that does not carry its own.
    pretrained, batch_size
        ``pretrained=False`` gives a timm name random weights. No result depends on the batch size.
    """
    require_extra("skimage", "torch", "probing")
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    measures = {name: measure_named(name, sigma) for name in names}
    if not measures:
        raise InputError("metrics is empty; name at least one, such as 'cka'")
    sample = Sample.of(images)
    wanted = feature_grams(sample, features)
    name, layers = network_grams(network, sample, **options)
    distinct, which = layers.distinct()
    curves, between = {}, {}
    for metric, measure in measures.items():
        values, peaks = find_peaks(measure, distinct, wanted)
        curves[metric] = Curves(values[which], peaks)
        between[metric] = all_scores(measure, wanted, wanted)[..., 0]
    exact = not any(layers.noises + wanted.noises)
    return Probe(name, len(sample), layers.names, wanted.names, measures, curves, between, exact)


class LayerComparison:
    """Each layer of one network, in the rows, against each of another."""

    def __init__(self, names: tuple[str, str], a: Grams, b: Grams, sigma: float) -> None:
        self.networks, self.layers_a, self.layers_b = names, a.names, b.names
        self.images, self.is_exact = len(a[0]), not any(a.noises + b.noises)
        self._a, self._b, self._sigma = a.distinct(), b.distinct(), sigma
        self.cka = self.scores("cka")

    def __repr__(self) -> str:
        return f"LayerComparison({' and '.join(self.networks)}, {self.cka.shape} layers)"

    def scores(self, metric: str) -> Array:
        """By any metric that ``similarity_score`` takes."""
        (a, rows), (b, columns) = self._a, self._b
        found = all_scores(measure_named(metric, self._sigma), a, b)
        return found[np.ix_(rows, columns)][..., 0]

    @cached_property
    def best_matches(self) -> list[tuple[str, Score]]:
        """For each layer of the first network, the other's that is most like it, by CKA."""
        (a, rows), (b, _) = self._a, self._b
        values, peaks = find_peaks(measure_named("cka"), b, a)
        return [(b.names[values[:, row].argmax()], peaks[row]) for row in rows]

    def as_dict(self) -> dict[str, Any]:
        matches = zip(self.layers_a, self.best_matches, strict=True)
        return {
            "networks": self.networks,
            "images": self.images,
            "exact": self.is_exact,
            "layers_a": self.layers_a,
            "layers_b": self.layers_b,
            "cka": self.cka.round(5).tolist(),
            "best_matches": {own: {"layer": name, **s.as_dict()} for own, (name, s) in matches},
        }


def compare_layers(
    network_a: Any, network_b: Any, images: Any, *, sigma: float = SIGMA, **options: Any
) -> LayerComparison:
    """The CKA of every layer of one network with every layer of another, as ``.cka``.

    The networks, the images and the options are as for ``probe``.
    """
    sample = Sample.of(images)
    name_a, a = network_grams(network_a, sample, **options)
    is_same = network_a is network_b or (isinstance(network_a, str) and network_a == network_b)
    name_b, b = (name_a, a) if is_same else network_grams(network_b, sample, **options)
    return LayerComparison((name_a, name_b), a, b, sigma)
