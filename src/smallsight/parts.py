"""What a model is made of, and how each part is stored.

A new backbone or head is one file, and one line in ``REGISTRY``.
"""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from typing import Any, Self

import numpy as np

from smallsight.errors import InputError, require_extra
from smallsight.pixels import Array

type Settings = dict[str, Any]
type Tensors = dict[str, Array]

REGISTRY = {
    "dinov2": "backbones.dinov2.DinoBackbone",
    "pooled-fractal": "backbones.fractal.FractalBackbone",
    "zfrac": "backbones.zfrac.ZFracBackbone",
    "cnn": "networks.cnn.WholeImageNetwork",
    "joint": "networks.joint.JointNetwork",
    "one-pass": "networks.one_pass.OnePassNetwork",
    "photo": "networks.photo.PhotoNetwork",
    "pretrained": "networks.pretrained.PretrainedNetwork",
    "resize": "networks.resize.ResizeNetwork",
    "frame-check": "heads.frame_check.FrameCheck",
    "kernel-ridge": "heads.kernel_ridge.KernelRidge",
    "linear": "heads.linear.LinearHead",
    "memory-bank": "heads.memory_bank.MemoryBank",
    "multiple-instance": "heads.multiple_instance.MultipleInstanceHead",
    "patch-aggregation": "heads.aggregation.PatchAggregation",
    "perceptron": "heads.perceptron.Perceptron",
}
"""The name that a model file uses for each part, and its class. It is imported on first use."""


class Part:
    """A backbone or a head.

    A part that is a dataclass needs no code to be stored: its arrays, and its dictionaries of
    arrays, become tensors, and its other fields become settings.
    """

    def contents(self) -> tuple[Settings, Tensors]:
        """The settings, which must be JSON, and the tensors that ``restore`` needs."""
        settings, tensors = {}, {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                tensors[field.name] = value
            elif isinstance(value, dict):
                tensors |= with_prefix(field.name, value)
            else:
                settings[field.name] = value
        return settings, {name: _compact(tensor) for name, tensor in tensors.items()}

    @classmethod
    def restore(cls, settings: Settings, tensors: Tensors) -> Self:
        """The part again, from its ``contents``."""
        fields = dict(settings)
        tensors = {name: _widened(tensor) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            field, _, key = name.partition(".")
            fields[field] = under_prefix(field, tensors) if key else tensor
        return cls(**fields)


def rounded(values: Array) -> Array:
    """float32 values that half precision holds exactly, so that they are stored in it."""
    return values.astype(np.float16).astype(np.float32)


def _compact(tensor: Array) -> Array:
    if tensor.dtype != np.float32:
        return tensor
    with np.errstate(over="ignore"):
        half = tensor.astype(np.float16)
    return half if np.array_equal(half, tensor) else tensor


def _widened(tensor: Array) -> Array:
    return tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor


def name_of(part: Part) -> str:
    """The name under which a part's class is registered."""
    path = f"{type(part).__module__}.{type(part).__name__}".removeprefix("smallsight.")
    names = {each: name for name, each in REGISTRY.items()}
    return names[path]


def part_named(name: str) -> type[Part]:
    """The class that is registered under a name."""
    if name not in REGISTRY:
        raise InputError(f"the model has a part of the unknown kind {name!r}; upgrade smallsight")
    module, _, class_name = REGISTRY[name].rpartition(".")
    if module.startswith("networks."):
        require_extra("torch", "torch", f"a model with a {name} network")
    return getattr(import_module(f"smallsight.{module}"), class_name)


def with_prefix(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors, each renamed to ``prefix.name``."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors that are named ``prefix.name``, each renamed to ``name``."""
    start = f"{prefix}."
    return {name[len(start) :]: each for name, each in tensors.items() if name.startswith(start)}
