"""From images to the Gram matrices of features and of layers."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.data.images import OnError, as_sources, map_images
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, require_choice, require_extra, require_whole
from smallsight.models.base import Model
from smallsight.models.loading import load
from smallsight.parallel import batches, ordered_map
from smallsight.pixels import Array, resize, to_bytes_or_unit, to_grey, to_unit
from smallsight.progress import track
from smallsight.similarity.cca import FEWEST_SAMPLES
from smallsight.similarity.collector import Collector, Grams, collect_in_passes
from smallsight.similarity.features import MIXED_UNITS, built_in

MOST_IMAGES = 2000
LARGEST_SIDE = 512  # for the built-in features
USUAL_SIDE = 224  # for a network of unknown input size, where the images' sizes differ
AT_ONCE = 1 << 26  # values of one feature; beyond this they are sketched


@dataclass(frozen=True)
class Sample:
    images: ArrayCache
    is_prepared: bool = False
    """Whether they are a network's input as they stand."""

    @classmethod
    def of(cls, images: Any, on_error: OnError | None = None) -> Self:
        if isinstance(images, cls):
            return images
        is_tensor = hasattr(images, "detach")
        if is_tensor and images.ndim != 4:
            raise InputError(f"a tensor of images is (N, C, H, W); got {tuple(images.shape)}")
        sources = images if is_tensor else as_sources(images)
        if len(sources) > MOST_IMAGES:
            raise InputError(
                f"got {len(sources):,} images, and the cost grows with their square; "
                f"take a random sample of up to {MOST_IMAGES:,}"
            )
        if is_tensor:
            kept = ArrayCache(images.detach().cpu().float().permute(0, 2, 3, 1).numpy())
        else:
            read = map_images(to_bytes_or_unit, sources, "Reading images", on_error)
            kept = ArrayCache(image for _, image in read)
        if len(kept) < FEWEST_SAMPLES:
            raise InputError(
                f"too few images: it takes at least {FEWEST_SAMPLES}, and 150 are better; "
                f"got {len(kept)}"
            )
        return cls(kept, is_tensor)

    def __len__(self) -> int:
        return len(self.images)


def network_grams(
    network: Any,
    sample: Sample,
    *,
    layers: Sequence[str] | None = None,
    batch_size: int | None = None,
    pretrained: bool = True,
    size: Any = None,
    mean: Any = None,
    std: Any = None,
) -> tuple[str, Grams]:
    """The network's name, and its layers."""
    require_extra("torch", "torch", "probing")
    from smallsight.adapters.torch_module import TorchAdapter
    from smallsight.probing.layers import layer_grams

    require_whole("batch_size", 1 if batch_size is None else batch_size, 1)
    network, about = getattr(network, "model_", network), {"size": size, "mean": mean, "std": std}
    if isinstance(network, str | os.PathLike) and Path(network).is_file():
        network = load(network)
    if isinstance(network, Model):
        if network.kind != "cnn":
            raise InputError(f"a {network.kind} model has no layers to probe; train a --method cnn")
        ours: Any = network
        network, about = ours.scorer.network, about | {"size": size or ours.preprocessing.size}
    adapter, shapes = TorchAdapter(network, pretrained, **about), sample.images.shapes
    way = Preprocessing() if sample.is_prepared else adapter.preprocessing
    if way.size is None and (shapes != shapes[0]).any():
        way = replace(way, size=(USUAL_SIDE, USUAL_SIDE))
    if way.channels is None:
        way = replace(way, channels=3 if any(image.ndim == 3 for image in sample.images) else 1)
    prepare = np.asarray if sample.is_prepared else way
    patterns = [layers] if isinstance(layers, str) else layers
    return adapter.name, layer_grams(adapter, sample.images, prepare, patterns, batch_size)


def feature_grams(sample: Sample, wanted: Any) -> Grams:
    shape = np.median(sample.images.shapes, axis=0)
    height, width = (max(round(s * min(1, LARGEST_SIDE / shape.max())), 8) for s in shape)
    low, span = 0.0, 1.0
    if sample.is_prepared:
        low = min(image.min() for image in sample.images)
        span = max(image.max() for image in sample.images) - low or 1.0

    def on_plane(feature: Callable[[Array], Array], image: Array) -> Array:
        grey = (image.mean(axis=2) - low) / span if sample.is_prepared else to_grey(to_unit(image))
        return feature(resize(grey, height, width))

    known = {name: partial(on_plane, each) for name, each in built_in((height, width)).items()}
    functions = known if wanted is None else _chosen(wanted, known)
    widths = {name: _values(name, each, sample.images[0]).size for name, each in functions.items()}

    def run(collectors: dict[str, Collector]) -> None:
        for name, collector in track(collectors.items(), "Measuring features", len(collectors)):
            is_ours = functions[name] is known.get(name)  # others may not be safe on threads
            work = partial(_values, name, functions[name], width=widths[name])
            rows = (ordered_map if is_ours else map)(work, sample.images)
            for some in map(np.stack, batches(rows, max(AT_ONCE // widths[name], 1))):
                spread = some.std(axis=0) if is_ours and name in MIXED_UNITS else 1
                collector.add(some / np.where(spread > 1e-9, spread, 1).astype(some.dtype))

    return collect_in_passes(widths, len(sample), run)


def _chosen(wanted: Any, known: Mapping[str, Any]) -> dict[str, Callable[[Array], Any]]:
    wanted = [wanted] if callable(wanted) or isinstance(wanted, str) else wanted
    chosen: dict[str, Any] = {}
    for key, each in wanted.items() if isinstance(wanted, Mapping) else enumerate(wanted):
        if callable(each):
            name = key if isinstance(key, str) else getattr(each, "__name__", "").strip("<>")
            chosen[name if name and name not in chosen else f"feature-{key}"] = each
        elif family := [name for name in known if each in (name, name.split("-")[0])]:
            chosen |= {name: known[name] for name in family}
        else:
            require_choice("a feature", each, known)
    if not chosen:
        raise InputError("features is empty; leave it out for the paper's")
    return chosen


def _values(
    name: str, function: Callable[[Array], Any], image: Array, width: int | None = None
) -> Array:
    values = np.ravel(function(image.copy()))
    if values.dtype.kind not in "buif" or not values.size or values.size != (width or values.size):
        raise InputError(f"the feature {name} must give the same number of numbers for each image")
    return values if values.dtype == np.float32 else values.astype(float)
