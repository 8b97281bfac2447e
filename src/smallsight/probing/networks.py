"""From a network and images to the Gram matrices of its layers, with the right preprocessing."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, require_extra, require_whole
from smallsight.pixels import Array, to_grey, to_unit
from smallsight.probing.precomputed import precomputed_grams
from smallsight.probing.sample import Sample
from smallsight.probing.saved_cnn import SavedCNN, saved_cnn
from smallsight.similarity.collector import Grams

log = logging.getLogger(__name__)

USUAL_SIDE = 224  # for a small network of unknown input size, where the images' sizes differ
OVERSHOOT = 1e-3  # by which rounding may take a tensor of pixels outside 0 to 1

type Prepare = Callable[[Array], Array]


@dataclass(frozen=True)
class NetworkOptions:
    """How to run one network. The fields are described under ``probe``."""

    layers: str | Sequence[str] | None = None
    size: Any = None
    mean: Any = None
    std: Any = None
    transform: Any = None
    pretrained: bool = True
    batch_size: int | None = None

    @property
    def preprocessing(self) -> dict[str, Any]:
        """Those of ``size``, ``mean``, ``std`` and ``transform`` that were given."""
        values = {name: getattr(self, name) for name in ("size", "mean", "std", "transform")}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def patterns(self) -> list[str] | None:
        """The wanted layers as a list, or None for all."""
        if self.layers is None:
            return None
        patterns = [self.layers] if isinstance(self.layers, str) else list(self.layers)
        if not patterns or not all(isinstance(each, str) for each in patterns):
            raise InputError(
                "layers must be a list of names or patterns, such as ['layer1.*']; "
                "for each of two networks, give layers_a and layers_b"
            )
        return patterns


def network_grams(
    network: Any, sample: Sample | None, options: NetworkOptions
) -> tuple[str, Grams]:
    """The network's name, and a Gram matrix for each of its layers."""
    if isinstance(network, Mapping):
        return "precomputed activations", _activation_grams(network, sample, options)
    if sample is None:
        raise InputError("a network needs images to run on; pass them after the network")
    if options.batch_size is not None:
        require_whole("batch_size", options.batch_size, 1)
    require_extra("torch", "torch", "probing")
    from smallsight.adapters.feeding import Known, settle
    from smallsight.adapters.torch_module import TorchAdapter
    from smallsight.probing.layers import layer_grams

    given = options.preprocessing
    saved = saved_cnn(network)
    if saved is None:
        is_prepared = sample.is_prepared and "transform" not in given
        adapter = TorchAdapter(network, options.pretrained, prepared=is_prepared, **given)
        preprocessing = adapter.preprocessing
    elif not options.pretrained:
        raise InputError("random weights are for a network given by its name, not a trained model")
    else:
        adapter = TorchAdapter(saved.module, prepared=True)
        preprocessing = settle(adapter.name, Known(saved.preprocessing, True), True, **given)

    if sample.is_prepared:
        prepare = _for_tensors(sample, preprocessing, given, adapter.name)
    else:
        prepare = _for_pixels(sample, preprocessing, saved)
    grams = layer_grams(adapter, sample.images, prepare, options.patterns, options.batch_size)
    return adapter.name, grams


def _activation_grams(
    activations: Mapping[Any, Any], sample: Sample | None, options: NetworkOptions
) -> Grams:
    unusable = [*options.preprocessing, *(["layers"] if options.layers is not None else [])]
    if unusable:
        raise InputError(
            f"{unusable[0]} does not apply to precomputed activations; leave it out, or give it "
            f"for one of two networks as {unusable[0]}_a or {unusable[0]}_b"
        )
    return precomputed_grams(activations, sample)


def _for_pixels(sample: Sample, preprocessing: Preprocessing, saved: SavedCNN | None) -> Prepare:
    """All of a network's preprocessing. What a small network leaves open, the images settle."""
    if type(preprocessing) is Preprocessing:  # a transform leaves nothing open
        shapes = sample.images.shapes
        if preprocessing.size is None and (shapes != shapes[0]).any():
            preprocessing = replace(preprocessing, size=(USUAL_SIDE, USUAL_SIDE))
        if preprocessing.channels is None:
            preprocessing = replace(preprocessing, channels=3 if sample.has_colour else 1)

    def prepare(image: Array) -> Array:
        pixels = sample.pixels(image, saved.white if saved else None)
        if saved and saved.region:
            pixels = saved.region.cut(np.atleast_3d(pixels))
            pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        if saved and saved.grey:
            pixels = to_grey(to_unit(pixels))
        return preprocessing(pixels)

    return prepare


def _for_tensors(
    sample: Sample, preprocessing: Preprocessing, given: Mapping[str, Any], name: str
) -> Prepare:
    """Tensors are ready for the network, so they get only the steps that the user asks for."""
    low, high = sample.value_range
    are_pixels = low >= -OVERSHOOT and high <= 1 + OVERSHOOT
    for step in ("mean", "std", "transform"):
        if step in given and not are_pixels:
            raise InputError(
                f"{step} is for pixels from 0 to 1, and these tensors run from {low:.3g} to "
                f"{high:.3g}; leave it out if they are normalized already, or scale them to 0 to 1"
            )
    channels = sample.images[0].shape[2]
    if "transform" in given:
        if channels not in (1, 3):
            raise InputError(f"a transform takes 1 or 3 channels; these tensors have {channels}")
        return lambda image: preprocessing(image[..., 0] if channels == 1 else image)

    mean, std = np.array(preprocessing.mean, "f4"), np.array(preprocessing.std, "f4")
    normalizes = "mean" in given or "std" in given
    if normalizes and channels != 1 and not {len(mean), len(std)} <= {1, channels}:
        raise InputError(f"mean and std take one value, or one for each of {channels} channels")
    if not normalizes and are_pixels and mean.any():
        log.warning(
            "the tensors are fed as they are, from 0 to 1, but %s expects normalized images; "
            "pass mean=%s and std=%s to have that done",
            name,
            list(preprocessing.mean),
            list(preprocessing.std),
        )

    def prepare(image: Array) -> Array:
        if "size" in given:
            image = _resized(image, preprocessing)
        return (image - mean) / std if normalizes else image

    return prepare


def _resized(values: Array, preprocessing: Preprocessing) -> Array:
    """As images are resized, but for values in any range and any number of channels."""
    height, width = preprocessing.size or values.shape[:2]
    method = Image.Resampling[preprocessing.interpolation.upper()]
    planes = [Image.fromarray(np.ascontiguousarray(plane)) for plane in values.transpose(2, 0, 1)]
    return np.dstack([np.asarray(plane.resize((width, height), method)) for plane in planes])
