"""Which features a network's layers encode, and how two networks' layers compare."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from smallsight.errors import InputError
from smallsight.probing.features import feature_grams
from smallsight.probing.networks import NetworkOptions, network_grams
from smallsight.probing.results import LayerComparison, Probe
from smallsight.probing.sample import Sample
from smallsight.similarity.cka import SIGMA, require_sigma
from smallsight.similarity.collector import Grams
from smallsight.similarity.measures import measure_named
from smallsight.similarity.peaks import Curves, all_scores, find_peaks

PAPER_METRICS = ("cka", "cca", "pearson", "spearman", "kendall")


def probe(
    network: Any,
    images: Any = None,
    features: Any = None,
    *,
    metrics: str | Sequence[str] = PAPER_METRICS,
    sigma: float = SIGMA,
    layers: str | Sequence[str] | None = None,
    size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    transform: Any = None,
    pretrained: bool = True,
    batch_size: int | None = None,
) -> Probe:
    """Compare every layer of a network with hand-made features. Needs the ``torch`` extra.

    Parameters
    ----------
    network
        A torch module, which is left as it was found; a timm or Hugging Face name or folder; a CNN
        that smallsight trained; or a dictionary of precomputed activations, by layer.
    images
        From 16 to 2,000 images: paths, arrays, a tensor (N, C, H, W), a ``Dataset`` or a
        ``DataLoader``. Tensors of floats are taken as ready for the network, and get only the
        ``size``, ``mean``, ``std`` or ``transform`` that you give. Leave the images out if both
        the activations and the features are precomputed.
    features
        By default ZFrac at each window size, GLCM, Harris, HOG and Prewitt. Otherwise a list or a
        dictionary of their names, of your own functions from an image to its numbers, and of
        precomputed arrays with one row for each image.
    metrics
        Names that ``similarity_score`` takes. The findings go by the first.
    sigma
        The width of the RBF kernels, as a fraction of the median distance between images.
    layers
        Names, or patterns such as ``"layer1.*"``; all by default.
    size, mean, std
        The input's side, or its height and width, and the normalization of pixels from 0 to 1.
        They overrule the network's own.
    transform
        Instead of those three, a function from a Pillow image to a tensor, or a Hugging Face
        processor.
    pretrained
        False gives a named network random weights.
    batch_size
        How many images run at a time. With all of them at once, no layer is sketched.

    Returns
    -------
    Probe
        It has the scores, ``findings`` in words, ``plot()`` and tables.

    Examples
    --------
    >>> import numpy as np
    >>> signal, noise = np.random.default_rng(0).normal(size=(2, 50, 3))
    >>> found = probe({"first": noise, "second": 2 * signal}, features={"signal": signal})
    >>> layer, score = found.peak("signal")
    >>> layer, round(score.value, 2)
    ('second', 1.0)
    """
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    measures = {name: measure_named(name, sigma) for name in names}
    if not measures:
        raise InputError("metrics is empty; name at least one, such as 'cka'")
    options = NetworkOptions(layers, size, mean, std, transform, pretrained, batch_size)

    sample = None if images is None else Sample.of(images)
    of_features = feature_grams(features, sample)
    name, of_layers = network_grams(network, sample, options)
    _require_same_images(of_layers, of_features)

    distinct, row_of_layer = of_layers.distinct()
    curves, between_features = {}, {}
    for metric, measure in measures.items():
        values, peaks = find_peaks(measure, distinct, of_features)
        curves[metric] = Curves(values[row_of_layer], peaks)
        between_features[metric] = all_scores(measure, of_features, of_features)[..., 0]
    return Probe(
        network=name,
        images=of_layers.samples,
        layers=of_layers.names,
        features=of_features.names,
        measures=measures,
        curves=curves,
        between_features=between_features,
        is_exact=of_layers.is_exact and of_features.is_exact,
    )


def compare_layers(
    network_a: Any, network_b: Any, images: Any = None, *, sigma: float = SIGMA, **options: Any
) -> LayerComparison:
    """Compare every layer of one network with every layer of another.

    Parameters
    ----------
    network_a, network_b, images, sigma
        As for ``probe``. Each network gets its own preprocessing.
    **options
        ``layers``, ``size``, ``mean``, ``std``, ``transform``, ``pretrained`` and ``batch_size``,
        as for ``probe``, apply to both networks. With ``_a`` or ``_b`` at the end, as in
        ``layers_a`` or ``size_b``, they apply to one.

    Returns
    -------
    LayerComparison
        It has the CKA of each pair as ``.cka``, other measures by ``scores()``, ``plot()`` and
        tables.

    Examples
    --------
    >>> import numpy as np
    >>> x, y = np.random.default_rng(0).normal(size=(2, 50, 3))
    >>> found = compare_layers({"a": x}, {"unrelated": y, "mirrored": -x})
    >>> found.cka.shape, found.best_matches[0][0]
    ((1, 2), 'mirrored')
    """
    require_sigma(sigma)
    shared, only_a, only_b = _split_options(options)
    sample = None if images is None else Sample.of(images)

    name_a, a = network_grams(network_a, sample, replace(shared, **only_a))
    is_same = network_a is network_b or (isinstance(network_a, str) and network_a == network_b)
    if is_same and not only_a and not only_b:
        name_b, b = name_a, a
    else:
        name_b, b = network_grams(network_b, sample, replace(shared, **only_b))
    _require_same_images(a, b)
    return LayerComparison((name_a, name_b), a, b, sigma)


def _split_options(
    options: dict[str, Any],
) -> tuple[NetworkOptions, dict[str, Any], dict[str, Any]]:
    """The options for both networks, and those that overrule them for the first and the second."""
    known = [field.name for field in fields(NetworkOptions)]
    groups: dict[str, dict[str, Any]] = {"": {}, "_a": {}, "_b": {}}
    for key, value in options.items():
        suffix = key[-2:] if key.endswith(("_a", "_b")) else ""
        name = key.removesuffix(suffix)
        if name not in known:
            raise InputError(
                f"compare_layers has no option {key!r}; it takes {', '.join(known)}, "
                "each also with _a or _b at the end"
            )
        if value is not None:
            groups[suffix][name] = value
    return NetworkOptions(**groups[""]), groups["_a"], groups["_b"]


def _require_same_images(one: Grams, other: Grams) -> None:
    if one.samples != other.samples:
        raise InputError(
            f"{one.names[0]} has {one.samples} rows and {other.names[0]} has {other.samples}; "
            "both need one row for each of the same images"
        )
