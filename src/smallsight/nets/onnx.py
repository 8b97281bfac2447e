"""Tracing a scorer to ONNX."""

import logging
import warnings
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from smallsight.nets.scorer import Scorer


class _Largest(nn.Module):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.scorer = deepcopy(scorer).cpu().to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor) -> Tensor:
        return self.scorer(images, self.scorer.sizes[-1:])[0]


def trace_largest(scorer: Scorer, opset: int) -> Any:
    """From an image of any size to its largest patches' scores, (1, rows, columns, classes)."""
    size, step = scorer.sizes[-1], getattr(scorer, "stride", 0)
    shape = (6 * step, 8 * step) if step else (size + 64, size + 96)
    example = torch.rand(1, scorer.channels, *shape, generator=torch.Generator())
    sides: list[Any] = [torch.export.Dim.DYNAMIC] * 2
    if step:  # it takes whole cells only
        sides = [step * torch.export.Dim(name, min=1) for name in ("rows", "columns")]
    free = {"images": dict(zip((2, 3), sides, strict=True))}
    quieted = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter remarks on operators that are not used here
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _Largest(scorer).eval(),
                (example,),
                dynamic_shapes=free,
                opset_version=opset,
                verbose=False,
            )
    finally:
        logging.disable(quieted)
    return program.model_proto
