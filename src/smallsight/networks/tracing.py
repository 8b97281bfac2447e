"""Putting a torch network into an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.backbones.base import brightness
from smallsight.errors import require_extra
from smallsight.networks.base import PatchNetwork

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph


class _EverySize(nn.Module):
    def __init__(self, network: PatchNetwork) -> None:
        super().__init__()
        self.network = deepcopy(network).cpu().to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor) -> list[Tensor]:
        return [scores[0] for scores in self.network(images, self.network.sizes)]


def trace(
    network: PatchNetwork,
    graph: Graph,
    planes: Any,
    multiple_of: int = 0,
    fixed_shape: Sequence[int] | None = None,
) -> list[Any]:
    """Add the network's ``forward`` for planes (1, 3, H, W), and return each size's scores.

    They have shape (rows, columns, classes). The planes may have any height and width, unless
    those must be a ``multiple_of`` some number, or have one ``fixed_shape``.
    """
    require_extra("onnxscript", "onnx", "exporting a torch network")
    from smallsight.graph.builder import OPSET

    largest = network.sizes[-1]
    shape: Sequence[int] = (largest + 64, largest + 96)
    sides: list[Any] = [torch.export.Dim.DYNAMIC] * 2
    if multiple_of:
        shape = (6 * multiple_of, 8 * multiple_of)
        sides = [multiple_of * torch.export.Dim(name, min=1) for name in ("rows", "columns")]
    free_axes = None if fixed_shape else {"images": dict(zip((2, 3), sides, strict=True))}
    example = torch.rand(1, network.channels, *(fixed_shape or shape), generator=torch.Generator())
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter remarks on operators that are not used here
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _EverySize(network).eval(),
                (example,),
                dynamic_shapes=free_axes,
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logging.disable(disabled)
    own_planes = brightness(planes) if network.channels == 1 else planes
    return graph.include(program.model_proto, own_planes)


def repeat_edges(values: Any, axis: int, start: int, stop: Any) -> Any:
    """``values`` from ``start`` to ``stop`` along an axis, with its ends repeated outwards."""
    places = np.arange(stop - start, like=values) + start
    return np.take(values, np.minimum(np.maximum(places, 0), values.shape[axis] - 1), axis=axis)
