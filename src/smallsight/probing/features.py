"""From images to the Gram matrices of features: built in, the user's functions, or precomputed."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_choice, require_extra
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array, resize, to_grey, to_unit
from smallsight.probing.precomputed import precomputed_grams, precomputed_rows
from smallsight.probing.sample import Sample
from smallsight.progress import track
from smallsight.similarity.collector import Collector, Grams, collect_in_passes
from smallsight.similarity.features import MIXED_UNITS, built_in

# The sides at which the built-in features are measured. Larger images cost time by their area,
# and smaller ones would have no room for HOG's cells.
SMALLEST_SIDE, LARGEST_SIDE = 8, 512
# Values of one feature that are held for an exact result. Beyond this they are sketched.
AT_ONCE = 1 << 26

type Function = Callable[[Array], Any]


def feature_grams(wanted: Any, sample: Sample | None) -> Grams:
    """A Gram matrix for each feature. ``wanted`` is the ``features`` argument of ``probe``."""
    if sample is None:
        return _without_images(wanted)
    known = _built_in_features(sample)
    chosen: dict[str, Any] = dict(known) if wanted is None else _chosen(wanted, known)

    widths = {}
    for name, feature in chosen.items():
        if callable(feature):
            widths[name] = _values(name, feature, sample, sample.images[0]).size
        else:
            chosen[name] = precomputed_rows(name, feature, sample)
            widths[name] = chosen[name].shape[1]

    def run(collectors: dict[str, Collector]) -> None:
        for name, collector in track(collectors.items(), "Measuring features", len(collectors)):
            feature = chosen[name]
            if not callable(feature):
                collector.add(feature)
                continue
            is_built_in = feature is known.get(name)
            mapper = ordered_map if is_built_in else map  # the user's may not be safe on threads
            rows = mapper(
                partial(_values, name, feature, sample, width=widths[name]), sample.images
            )
            for batch in batches(rows, max(AT_ONCE // widths[name], 1)):
                block = np.stack(batch)
                collector.add(
                    _standardized(block) if is_built_in and name in MIXED_UNITS else block
                )

    return collect_in_passes(widths, len(sample), run)


def _without_images(wanted: Any) -> Grams:
    tables = {} if wanted is None else _entries(wanted)
    if not tables or any(callable(each) or isinstance(each, str) for each in tables.values()):
        raise InputError("these features are measured on images; pass the images too")
    return precomputed_grams(_chosen(wanted, {}), None)


def _built_in_features(sample: Sample) -> dict[str, Function]:
    """Each works on a grey copy of an image, at the median size of the set."""
    require_extra("skimage", "torch", "probing")
    shape = np.median(sample.images.shapes, axis=0)
    shape *= min(1, LARGEST_SIDE / shape.max())
    height, width = (max(round(side), SMALLEST_SIDE) for side in shape)
    low, high = sample.value_range if sample.is_prepared else (0.0, 1.0)

    def on_grey(feature: Function, image: Array) -> Array:
        if low < 0 or high > 1:  # normalized tensors
            grey = (image.mean(axis=2) - low) / (high - low or 1)
        elif image.ndim == 3 and image.shape[2] != 3:
            grey = image.mean(axis=2)
        else:
            grey = to_grey(to_unit(image))
        return feature(resize(grey, height, width))

    return {name: partial(on_grey, each) for name, each in built_in((height, width)).items()}


def _entries(wanted: Any) -> dict[Any, Any]:
    """The features by the user's names for them, or by their places in a list."""
    if isinstance(wanted, Mapping):
        return {str(name): feature for name, feature in wanted.items()}
    is_names = getattr(wanted, "ndim", 0) == 1 and all(isinstance(each, str) for each in wanted)
    if hasattr(wanted, "shape") and not is_names:
        return {"precomputed": wanted}
    if callable(wanted) or isinstance(wanted, str):
        return {0: wanted}
    if not isinstance(wanted, Iterable):
        raise InputError(f"features must be names, functions or arrays; got {wanted!r}")
    entries = list(wanted)
    if entries and all(isinstance(each, Real) for each in entries):
        return {"precomputed": entries}
    return dict(enumerate(entries))


def _chosen(wanted: Any, known: Mapping[str, Function]) -> dict[str, Any]:
    """Each feature's function or table, under the name that the results will give it."""
    chosen: dict[str, Any] = {}
    for key, feature in _entries(wanted).items():
        if isinstance(feature, str):
            family = [name for name in known if feature in (name, name.split("-")[0])]
            if not family:
                require_choice("a feature", feature, known)
            named = {name: known[name] for name in family}
        elif isinstance(key, str):
            named = {key: feature}
        else:
            name = getattr(feature, "__name__", "").strip("<>")
            named = {name if name and name not in chosen else f"feature-{key}": feature}
        for name, each in named.items():
            if chosen.setdefault(name, each) is not each:
                raise InputError(f"two features are called {name}; rename yours in a dictionary")
    if not chosen:
        raise InputError("features is empty; leave it out for the paper's")
    return chosen


def _values(
    name: str, function: Function, sample: Sample, image: Array, width: int | None = None
) -> Array:
    """One image's feature, as a flat array."""
    values = np.ravel(function(sample.pixels(image).copy()))
    if values.dtype.kind not in "buif" or not values.size or values.size != (width or values.size):
        raise InputError(f"the feature {name} must give the same number of numbers for each image")
    return values if values.dtype == np.float32 else values.astype(float)


def _standardized(rows: Array) -> Array:
    spread = rows.std(axis=0)
    return rows / np.where(spread > 1e-9, spread, 1).astype(rows.dtype)
