"""Settling how a model's input is prepared: by the user's word, by the model's, or not at all.

A deep network that is fed wrongly still answers with confidence, so nothing is guessed for one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from PIL import Image

from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError
from smallsight.pixels import Array, to_planes

# A network counts as a standard one from either of these. Lower values would question more small
# networks that take plain pixels; higher ones would let ResNet-18 (21 layers) or the convolutions
# of AlexNet (2.5 million weights) through.
STANDARD_LAYERS, STANDARD_FILTER_WEIGHTS = 16, 1_000_000
IMAGENET_CLASS_COUNTS = (1000, 1001, 21841, 21843)
LARGEST_UNIT_STD = 10  # a larger std is for pixels up to 255; the usual ones are 0.25 and 58
TRANSFORM_TRIALS = 10  # a random flip goes unseen once in 512 times; each trial takes about 2 ms


@dataclass(frozen=True)
class Known:
    """What a model says about its own input."""

    preprocessing: Preprocessing
    normalization: bool = False
    """Whether the mean and std are the model's own, and not just the defaults."""


@dataclass(frozen=True)
class Transformed(Preprocessing):
    """Preprocessing by a function from a Pillow image to an array, as torchvision has them.

    The function does all the work. ``size`` is that of its result, where that is always the same.
    """

    transform: Callable[[Image.Image], Any] = np.asarray

    def __call__(self, image: Array) -> Array:
        """The network's input, as floats of shape (H, W, channels)."""
        return _channels_last(self.as_given(image))

    def as_given(self, image: Array) -> Any:
        """The transform's own result for an image, which it gets with 8 bits a channel."""
        planes = to_planes(image, 1 if self.channels == 1 else 3)
        pixels = np.rint(planes.clip(0, 1) * 255).astype(np.uint8)
        picture = Image.fromarray(pixels[..., 0] if self.channels == 1 else pixels)
        try:
            result = self.transform(picture)
        except Exception as error:  # it is the user's code
            raise InputError(
                f"the transform must take a Pillow image; it failed with: {first_line(error)}"
            ) from error
        is_processed = isinstance(result, Mapping) and "pixel_values" in result
        return result["pixel_values"][0] if is_processed else result


def settle(
    name: str,
    known: Known,
    is_standard: bool,
    *,
    transform: Any = None,
    size: Any = None,
    mean: Any = None,
    std: Any = None,
) -> Preprocessing:
    """The preprocessing of a model.

    Parameters
    ----------
    name
        The model's, for messages.
    known
        What the model says itself.
    is_standard
        Whether it is a deep network of the usual kind, which is refused unless its size, mean and
        std are all known. Any other model gets pixels from 0 to 1, at their own size.
    transform, size, mean, std
        What the user says, which overrules the model.
    """
    own = known.preprocessing
    if transform is not None:
        if not (size is None and mean is None and std is None):
            raise InputError("a transform does all the preprocessing; give no size, mean or std")
        return from_transform(transform, own.channels)
    if isinstance(own, Transformed) and not (size is None and mean is None and std is None):
        known = Known(Preprocessing(own.size, own.channels))
    preprocessing = known.preprocessing.overruled(size, *on_unit_scale(mean, std))
    missing = ["size"] if preprocessing.size is None else []
    if not known.normalization:
        missing += [key for key, value in (("mean", mean), ("std", std)) if value is None]
    if is_standard and missing and not isinstance(preprocessing, Transformed):
        raise InputError(
            f"{name} does not say how its input is prepared, and a wrong guess would give wrong "
            f"results; give its {_listed(missing)}, or in Python its transform (most ImageNet "
            "networks take size 224, mean 0.485,0.456,0.406 and std 0.229,0.224,0.225; "
            "for pixels from 0 to 1, give mean 0 and std 1)"
        )
    return preprocessing


def looks_standard(weight_shapes: Sequence[Sequence[int]]) -> bool:
    """Whether a network with these weights, in their order, is too large to be fed on a guess."""
    layers = [shape for shape in weight_shapes if len(shape) >= 2]
    filter_weights = sum(prod(shape) for shape in layers if len(shape) == 4)
    has_imagenet_head = bool(layers) and layers[-1][0] in IMAGENET_CLASS_COUNTS
    return (
        len(layers) >= STANDARD_LAYERS
        or filter_weights >= STANDARD_FILTER_WEIGHTS
        or has_imagenet_head
    )


def on_unit_scale(mean: Any, std: Any) -> tuple[Any, Any]:
    """A mean and std for pixels from 0 to 1, from those for either that range or 0 to 255.

    >>> on_unit_scale(127.5, 51)
    ([0.5], [0.2])
    """
    try:
        means = np.ravel(0.0 if mean is None else np.asarray(mean, float))
        stds = np.ravel(1.0 if std is None else np.asarray(std, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"mean and std must be numbers; got {mean!r} and {std!r}") from error
    if not (means.size and stds.size and np.isfinite(np.r_[means, stds]).all()):
        raise InputError(f"mean and std must be finite numbers; got {mean!r} and {std!r}")
    if means.max() <= 1 and stds.max() <= LARGEST_UNIT_STD:
        return mean, std
    if mean is None or std is None or 0 < means.max() <= 1 or stds.max() < 1:
        raise InputError(
            "give mean and std both for pixels from 0 to 1, or both for pixels from 0 to 255; "
            f"got {mean!r} and {std!r}"
        )
    return (means / 255).tolist(), (stds / 255).tolist()


def from_transform(transform: Any, channels: int | None) -> Transformed:
    """Try out a transform, a Hugging Face processor or a torchvision weights object."""
    if hasattr(transform, "meta") and hasattr(transform, "transforms"):
        transform = transform.transforms()
    if not callable(transform):
        raise InputError(f"transform must be a function of a Pillow image; got {transform!r}")
    preprocessing = Transformed(channels=channels, transform=transform)
    picture = np.random.default_rng(0).integers(256, size=(256, 320, 3), dtype=np.uint8)
    first = preprocessing(picture)
    if not all(np.array_equal(first, preprocessing(picture)) for _ in range(TRANSFORM_TRIALS - 1)):
        raise InputError("the transform is random; give the one for evaluation, not for training")
    has_one_size = preprocessing(picture[:240, :240]).shape == first.shape
    return replace(preprocessing, size=list(first.shape[:2]) if has_one_size else None)


def from_processor_config(config: Mapping[str, Any]) -> Known:
    """What the settings of a Hugging Face image processor say, as in preprocessor_config.json."""
    is_cropped = config.get("do_center_crop") and config.get("crop_size")
    size = config["crop_size"] if is_cropped else config.get("size")
    if isinstance(size, Mapping):
        size = (size["height"], size["width"]) if size.get("height") else size.get("shortest_edge")
    resampling = Image.Resampling(config.get("resample", Image.Resampling.BILINEAR))
    preprocessing = Preprocessing(interpolation=resampling.name.lower()).overruled(size)

    mean, std = config.get("image_mean"), config.get("image_std")
    if not config.get("do_normalize", True):
        mean, std = 0.0, 1.0
    other_steps = ("do_flip_channel_order", "rescale_offset", "include_top")
    if mean is None or std is None or any(config.get(step) for step in other_steps):
        return Known(preprocessing)
    white = 255 * config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 255
    return Known(preprocessing.overruled(None, np.divide(mean, white), np.divide(std, white)), True)


def first_line(error: Exception) -> str:
    """The start of an error's message, to quote in one of ours."""
    return (str(error).strip() or repr(error)).splitlines()[0]


def _channels_last(result: Any) -> Array:
    """What a transform gave, as floats of shape (H, W, channels)."""
    is_tensor = hasattr(result, "detach")
    if not (isinstance(result, np.ndarray) or (is_tensor and result.is_floating_point())):
        raise InputError(
            "the transform must give a tensor of floats or an array, as ToTensor() does; "
            f"it gave {getattr(result, 'dtype', type(result).__name__)}"
        )
    values = np.asarray(result.detach().cpu().float() if is_tensor else result, np.float32)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.ndim == 2:
        return values[..., None]
    if values.ndim != 3:
        raise InputError(f"the transform must give one image, (C, H, W); it gave {values.shape}")
    is_channels_first = is_tensor or (values.shape[0] <= 4 < values.shape[2])
    return values.transpose(1, 2, 0) if is_channels_first else values


def _listed(words: Sequence[str]) -> str:
    return " and ".join([", ".join(words[:-1]), words[-1]]) if words[1:] else words[0]
