"""Running someone else's torch module, and leaving it as it was found."""

import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.adapters.feeding import Known, first_line, looks_standard, settle
from smallsight.adapters.hub import load_network
from smallsight.adapters.libraries import describe, library_of, unwrapped
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, ShapeError
from smallsight.networks.base import place, seeded
from smallsight.networks.zoo import class_names
from smallsight.pixels import Array


class TorchAdapter:
    """A torch network with the preprocessing that it needs.

    Parameters
    ----------
    network
        A module, a ``torch.export`` program, a transformers pipeline, or a name or folder that
        ``hub.load_network`` takes.
    pretrained
        False gives a named network random weights.
    prepared
        True says that the caller feeds ready tensors, so that an unknown preprocessing is no fault.
    transform, size, mean, std
        These overrule the network's own preprocessing; see ``feeding.settle``.

    Attributes
    ----------
    module, name
        The network, and what messages call it.
    preprocessing
        Called with an image, it gives the network's input as floats of shape (H, W, channels).
    fixed_batch
        The one batch size that an exported program takes, or None.

    Raises
    ------
    InputError
        For a standard deep network whose preprocessing neither it nor the caller gives.
    """

    def __init__(
        self,
        network: Any,
        pretrained: bool = True,
        *,
        prepared: bool = False,
        transform: Any = None,
        **given: Any,
    ) -> None:
        self.name, self.module = _open(network, pretrained)
        self.is_timm = type(unwrapped(self.module)).__module__.startswith("timm.")
        self.fixed_batch, channels, *size = _exported_shape(self.module, self.name)
        channels = channels or _first_filters_channels(self.module)

        processor = getattr(network, "image_processor", None)
        description = describe(self.module, channels, processor)
        known = description.input
        if all(size):
            known = Known(replace(known.preprocessing, size=size), known.normalization)
        self._classes = getattr(transform, "meta", {}).get("categories") or description.classes
        # Weights that we drew at random were trained on no input, so none is wrong for them.
        is_random = not pretrained and isinstance(network, str | os.PathLike)
        is_strict = not prepared and not is_random and _is_standard(self.module)
        self.preprocessing: Preprocessing = settle(
            self.name, known, is_strict, transform=transform, **given
        )

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Evaluation mode, without gradients. Afterwards the module is as it was."""
        modes = [(module, module.training) for module in self.module.modules()]
        try:
            with suppress(NotImplementedError):  # an exported program has only one mode
                self.module.eval()
            for module, _ in modes:
                module.training = False
            # Tensors that are made in inference mode cannot be watched for changes in place.
            with torch.inference_mode(False), seeded(0), torch.no_grad():
                yield
        finally:
            for module, training in modes:
                module.training = training

    def scores(self, crops: Sequence[Array]) -> Any:
        """The network's output for images of one shape."""
        with self.borrowed():
            return self.run([self.preprocessing(crop) for crop in crops])

    def class_names(self, count: int) -> Any:
        """The network's own names for its ``count`` classes, or None."""
        if self._classes is not None and len(self._classes) == count:
            return self._classes
        network = unwrapped(self.module)
        if type(network) is nn.Sequential and not list(network[1:].parameters()):
            network = network[0]
        return class_names(network, count)

    def run(self, inputs: Sequence[Array]) -> Any:
        """The output for preprocessed images, (H, W, channels). Call it while ``borrowed``."""
        batch = torch.from_numpy(np.stack(inputs)).permute(0, 3, 1, 2)
        like = next((p for p in self.module.parameters() if p.is_floating_point()), batch)
        # A user's ``view`` may need the plain layout; timm's networks are faster in the other.
        batch = (batch if self.is_timm else batch.contiguous()).to(like.device, like.dtype)
        try:
            return self.module(batch)
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            raise ShapeError(
                f"{self.name} cannot take a batch of shape {tuple(batch.shape)}; give the size "
                f"that it expects. It failed with: {first_line(error)}"
            ) from error

    def to_onnx(self, metadata: dict[str, str]) -> bytes:
        """The network as an ONNX file, whose input ``image`` has the shape (1, channels, H, W)."""
        import onnx

        blank = self.preprocessing(np.zeros((8, 8, 3), np.uint8))
        example = torch.from_numpy(blank[None]).permute(0, 3, 1, 2)
        file: Any = io.BytesIO()
        with self.borrowed(), warnings.catch_warnings(action="ignore"):
            # The older exporter needs no further package, and takes a quarter of the time.
            torch.onnx.export(self.module, (example,), file, input_names=["image"], dynamo=False)
        model = onnx.load_from_string(file.getvalue())
        onnx.helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


def tensors_in(output: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors in any nest of tuples, lists and dictionaries, each with its subscripts."""
    if isinstance(output, Tensor):
        yield name, output
    elif isinstance(output, tuple | list | Mapping):
        parts = output.items() if isinstance(output, Mapping) else enumerate(output)
        for key, part in parts:
            yield from tensors_in(part, f"{name}[{key}]")


def _open(network: Any, pretrained: bool) -> tuple[str, nn.Module]:
    if isinstance(network, str | os.PathLike):
        with torch.inference_mode(False), seeded(0):
            module = place(load_network(network, pretrained))
        return os.fspath(network).removeprefix("timm:"), module
    if isinstance(network, torch.export.ExportedProgram):
        return "the exported program", network.module()
    if hasattr(network, "image_processor") and not isinstance(network, nn.Module):
        network = network.model  # of a transformers pipeline
    if not isinstance(network, nn.Module):
        raise InputError(f"expected a torch module or a timm name; got a {type(network).__name__}")
    return type(unwrapped(network)).__name__, network


def _is_standard(module: nn.Module) -> bool:
    if any(library_of(part) for part in module.modules()):
        return True
    return looks_standard([weights.shape for weights in module.parameters()])


def _first_filters_channels(module: nn.Module) -> int | None:
    filters = (weights for weights in module.parameters() if weights.ndim == 4)
    return next((each.shape[1] for each in filters if each.shape[1] in (1, 3)), None)


def _exported_shape(module: nn.Module, name: str) -> list[Any]:
    """The input's (N, C, H, W) as ``torch.export`` fixed it, with None for each free axis."""
    if not isinstance(module, torch.fx.GraphModule):
        return [None] * 4
    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema is not None and ("batch_norm" in schema.name or "dropout" in schema.name):
            values = dict(zip((each.name for each in schema.arguments), node.args, strict=False))
            if values.get("training") or (values.get("train") and values.get("p")):
                raise InputError(f"{name} was exported in training mode; call .eval() before that")
    examples = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    if not examples or not isinstance(examples[0], Tensor) or examples[0].ndim != 4:
        return [None] * 4
    return [side if isinstance(side, int) else None for side in examples[0].shape]
