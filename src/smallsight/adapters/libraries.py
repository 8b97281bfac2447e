"""What the networks of timm, torchvision and transformers say about themselves."""

import inspect
import sys
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from smallsight.adapters.feeding import Known, from_processor_config, from_transform
from smallsight.adapters.hub import quiet_hub
from smallsight.data.preprocessing import Preprocessing

MODEL_PACKAGES = ("timm.models", "torchvision.models", "transformers.models")
STOCK_PACKAGES = ("timm.", "torchvision.", "torch.nn.")


@dataclass(frozen=True)
class Description:
    """A network's own account of its input and its classes."""

    input: Known
    classes: Any = None
    """Their names, as a list or a dictionary by index."""


def library_of(module: nn.Module) -> str | None:
    """``"timm"``, ``"torchvision"`` or ``"transformers"``, where the class is one of theirs."""
    home = type(module).__module__
    return home.partition(".")[0] if home.startswith(MODEL_PACKAGES) else None


def unwrapped(module: nn.Module) -> nn.Module:
    """The network inside ``DataParallel``, ``DistributedDataParallel`` or ``torch.compile``."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    compiled = dict(module.named_children()).get("_orig_mod")
    return module if compiled is None else unwrapped(compiled)


def describe(module: nn.Module, channels: int | None, processor: Any = None) -> Description:
    """All that is certain about a network.

    Parameters
    ----------
    channels
        Of its first filters, where it has any.
    processor
        Its Hugging Face image processor, where that is at hand already.
    """
    module = unwrapped(module)
    if getattr(module, "pretrained_cfg", None):
        return Description(Known(_timm_preprocessing(module, channels), True))
    if library_of(module) == "torchvision" and (weights := _torchvision_weights(module)):
        return Description(_torchvision_input(weights), weights.meta["categories"])
    if hasattr(module, "name_or_path") and hasattr(module, "config"):
        known = _transformers_input(module, channels, processor)
        return Description(known, getattr(module.config, "id2label", None))
    if type(module) is nn.Sequential and len(module):  # its input goes straight to its first part
        first = describe(module[0], channels)
        keeps_classes = not list(module[1:].parameters())
        return first if keeps_classes else Description(first.input)
    return Description(Known(Preprocessing(channels=channels)))


def lacks_head(module: nn.Module) -> bool:
    """Whether a network gives features in place of class scores, by its own account."""
    module = unwrapped(module)
    library = library_of(module)
    if library == "transformers":
        return "Classification" not in type(module).__name__
    if hasattr(module, "pretrained_cfg"):
        head = module.get_classifier() if hasattr(module, "get_classifier") else None  # type: ignore[operator]
        return isinstance(head, nn.Identity)
    children = dict(module.named_children())
    heads = (children.get(name) for name in ("fc", "classifier", "head", "heads"))
    return library == "torchvision" and any(isinstance(head, nn.Identity) for head in heads)


def meaning_of_scores(module: Any) -> str | None:
    """One of ``scores.MEANINGS``, where the kind of network or its last layer settles it."""
    module = unwrapped(module)
    if type(module) is nn.Sequential and len(module):
        return meaning_of_scores(module[-1])
    if isinstance(module, nn.Sigmoid):
        return "sigmoids"
    if library_of(module) == "transformers":
        is_multilabel = getattr(module.config, "problem_type", "") == "multi_label_classification"
        return "multilabel-logits" if is_multilabel else "logits"
    if library_of(module):  # it gives logits, unless its head was replaced
        parts = list(module.modules())
        if isinstance(parts[-1], nn.Sigmoid):
            return "sigmoids"
        is_stock = all(type(part).__module__.startswith(STOCK_PACKAGES) for part in parts)
        return "logits" if is_stock and not isinstance(parts[-1], nn.Softmax) else None
    return "logits" if isinstance(module, nn.Linear) else None


def _timm_preprocessing(module: Any, channels: int | None) -> Preprocessing:
    config = module.pretrained_cfg
    _, *size = config["input_size"]
    size = getattr(getattr(module, "patch_embed", None), "img_size", None) or size
    mean, std = config["mean"], config["std"]
    if channels == 1:  # timm leaves the configuration as it was for colour
        mean, std = [np.mean(mean)], [np.mean(std)]
    return Preprocessing(size, channels or 3, mean, std, config["interpolation"])


def _torchvision_input(weights: Any) -> Known:
    preset = weights.transforms()
    preprocessing = Preprocessing(channels=3, interpolation=preset.interpolation.value)
    return Known(preprocessing.overruled(preset.crop_size, preset.mean, preset.std), True)


def _torchvision_weights(module: nn.Module) -> Any:
    """The published weights that a torchvision network holds, or None.

    The network does not record them. So it is compared with the files that torchvision has
    downloaded for its family of networks. One that was trained further matches none.
    """
    from torchvision.models import WeightsEnum

    family = vars(sys.modules[type(module).__module__]).values()
    enums: list[Any] = [
        each for each in family if inspect.isclass(each) and issubclass(each, WeightsEnum)
    ]
    count = sum(weights.numel() for weights in module.parameters())
    candidates = [weights for enum in enums for weights in enum]
    candidates.sort(key=lambda weights: abs(weights.meta["num_params"] - count))
    for weights in candidates:
        file = Path(torch.hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
        if file.is_file() and hasattr(weights.transforms(), "crop_size"):
            published = torch.load(file, map_location="cpu", weights_only=True)
            if _checksums(module.parameters()) <= _checksums(published.values()):
                return weights
    return None


def _checksums(tensors: Any) -> set[int]:
    """By value alone, since torchvision renames the tensors of some files as it loads them."""
    return {zlib.crc32(each.detach().cpu().float().numpy().tobytes()) for each in tensors}


def _transformers_input(module: Any, channels: int | None, processor: Any) -> Known:
    if processor is None and module.name_or_path:
        from transformers import AutoImageProcessor

        try:
            with quiet_hub():
                processor = AutoImageProcessor.from_pretrained(module.name_or_path)
        except OSError, ValueError:  # it was saved without one
            processor = None
    if processor is None:
        return Known(Preprocessing(channels=channels))
    exact = from_transform(processor, channels)
    stated = from_processor_config(processor.to_dict())
    plain = replace(stated.preprocessing, size=exact.size, channels=channels)
    # Most processors only resize, crop and normalize, and then we can leave out their crop. One
    # that does more, such as swapping the channels, gives other values for a flat colour.
    colour = np.full((64, 64, 3), (200, 120, 30), np.uint8)
    is_plain = stated.normalization and np.allclose(plain(colour), exact(colour), atol=0.02)
    return Known(plain if is_plain else exact, True)
