"""A convolution as one matrix product (im2col), which trains faster on small feature maps."""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def unfolded_convolution(features: Tensor, weights: Tensor, stride: int) -> Tensor:
    """``conv2d`` with a square kernel and no padding, on shape (N, channels, H, W)."""
    windows = _Windows.apply(features.permute(0, 2, 3, 1), weights.shape[-1], stride)
    matrix = weights.permute(0, 2, 3, 1).flatten(1)
    return functional.linear(windows.flatten(3), matrix).permute(0, 3, 1, 2)


class _Windows(torch.autograd.Function):
    """From (N, H, W, channels) to (N, rows, columns, kernel, kernel, channels).

    The gradient that torch has for ``unfold`` would take longer than the convolution.
    """

    @staticmethod
    def forward(context: Any, features: Tensor, kernel: int, stride: int) -> Tensor:
        context.shape, context.stride = features.shape, stride
        windows = features.unfold(1, kernel, stride).unfold(2, kernel, stride)
        return windows.permute(0, 1, 2, 4, 5, 3).contiguous()

    @staticmethod
    def backward(context: Any, by_windows: Tensor) -> tuple[Tensor, None, None]:
        _, rows, columns, kernel, *_ = by_windows.shape
        stride, by_features = context.stride, by_windows.new_zeros(context.shape)
        for top, left in product(range(kernel), repeat=2):
            places = by_features[:, top::stride, left::stride][:, :rows, :columns]
            places.add_(by_windows[:, :, :, top, left])
        return by_features, None, None
