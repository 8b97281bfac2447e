"""DINOv2's vision transformer as ONNX nodes, with INT8 matrix products.

Each token is quantized by its own range. One range for a whole tensor, as ONNX Runtime's dynamic
quantization has it, would let a few huge values drown the rest, and would make an image's tokens
depend on the others in its batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smallsight.backbones.dinov2_weights import POSITIONS, WIDTH
from smallsight.graph.builder import RUNTIME_DOMAIN, Graph
from smallsight.parts import Tensors

PATCH, HEADS, PREFIX_TOKENS = 14, 6, 5
EPSILON = 1e-6
GELU_ZERO, GELU_LEAST_PEAK = 15, 2.9
"""GELU never falls below -0.17, so it needs only 15 of the 256 levels for its negative values."""


def patch_tokens(graph: Graph, images: Any, weights: Tensors, blocks: Sequence[int]) -> list[Any]:
    """The patch tokens after some blocks, each through the final normalization.

    Parameters
    ----------
    images
        Shape (N, 1 or 3, H, W), where white is 1. The sides are multiples of ``PATCH``.
    weights
        From ``dinov2_weights.convert``. For one channel, its filters have one too.
    blocks
        Counted from 1.

    Returns
    -------
    For each block, shape (N, tokens, ``WIDTH``), row by row.
    """
    filters, bias = weights["embed.filters"], weights["embed.bias"]
    patches = graph.Conv(images, filters, bias, strides=[PATCH, PATCH]).transpose(0, 2, 3, 1)
    count, rows, columns = (patches.shape[axis] for axis in range(3))
    tokens = (patches + _positions(graph, weights, rows, columns)).reshape(count, -1, WIDTH)
    prefix = graph.Expand(weights["prefix"], np.stack([count, PREFIX_TOKENS, WIDTH]))
    tokens = np.concatenate([prefix, tokens], axis=1)

    def normalized(values: Any, name: str) -> Any:
        scale, shift = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return graph.LayerNormalization(values, scale, shift, epsilon=EPSILON)

    outputs, tokens = [], tokens.reshape(-1, WIDTH)
    for block in range(max(blocks)):
        packed = _product(graph, normalized(tokens, f"{block}.norm1"), weights, f"{block}.attn.qkv")
        attended = _attention(graph, packed, weights[f"{block}.attn.qkv.bias"], count)
        tokens = tokens + _linear(graph, attended, weights, f"{block}.attn.proj")
        hidden = _linear(graph, normalized(tokens, f"{block}.norm2"), weights, f"{block}.mlp.fc1")
        tokens = tokens + _linear(graph, graph.Gelu(hidden), weights, f"{block}.mlp.fc2", True)
        if block + 1 in blocks:
            by_image = tokens.reshape(count, -1, WIDTH)
            outputs.append(normalized(by_image[:, PREFIX_TOKENS:], "norm"))
    return outputs


def _attention(graph: Graph, packed: Any, bias: Any, count: Any) -> Any:
    """Shape (tokens, ``WIDTH``), from the packed queries, keys and values of ``count`` images.

    The operator adds their bias as it splits them into heads, which saves a pass.
    """
    by_image = packed.reshape(count, -1, 3 * WIDTH)
    parts = graph.add("Split", [by_image], ["f4"] * 3, axis=2, num_outputs=3)
    attended = graph.MultiHeadAttention(*parts, bias, num_heads=HEADS, domain=RUNTIME_DOMAIN)
    return attended.reshape(-1, WIDTH)


def _positions(graph: Graph, weights: Tensors, rows: Any, columns: Any) -> Any:
    """The position embeddings, resampled as timm does: shape (rows, columns, ``WIDTH``).

    Resizing an identity matrix gives the resampling along one axis as a matrix, which is quicker
    to apply than to resize all the channels.
    """
    identity = np.eye(POSITIONS, dtype=np.float32)[None, None]
    bicubic = {"mode": "cubic", "antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
    down, across = (
        graph.Resize(identity, None, None, np.stack([1, 1, length, POSITIONS]), **bicubic)[0, 0]
        for length in (rows, columns)
    )
    return across @ (down @ weights["positions"]).reshape(rows, POSITIONS, WIDTH)


def _linear(graph: Graph, rows: Any, weights: Tensors, name: str, is_gelu: bool = False) -> Any:
    """A fully connected layer, from shape (tokens, inputs) to (tokens, outputs)."""
    return _product(graph, rows, weights, name, is_gelu) + weights[f"{name}.bias"]


def _product(graph: Graph, rows: Any, weights: Tensors, name: str, is_gelu: bool = False) -> Any:
    """``_linear`` without its bias. ``is_gelu`` says that the rows come straight from a GELU."""
    matrix = weights[f"{name}.weight"]
    if is_gelu:
        zero, steps = GELU_ZERO, np.maximum(rows.max(axis=1), GELU_LEAST_PEAK) / (255 - GELU_ZERO)
    else:
        zero, steps = 128, np.maximum(rows.max(axis=1), -rows.min(axis=1)) / 127
    zeros = graph.Expand(np.uint8(zero), steps.shape)
    quantized = graph.add("QuantizeLinear", [rows, steps, zeros], [np.uint8], axis=0)
    operands = [quantized, matrix, np.float32(1), weights[f"{name}.scale"], np.uint8(zero)]
    products = graph.add("MatMulIntegerToFloat", operands, [np.float32], domain=RUNTIME_DOMAIN)
    return products * steps[:, None]
