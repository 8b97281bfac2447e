"""Every patch of every size from one pass.

Without padding, a convolution's output depends on exactly one square of pixels. Each layer here
widens that square, from the layer of a smaller size, and has a head that scores it. Training runs
the layers on a stride. Scoring every position turns each stride into a dilation of the layers
after it, which gives the same numbers wherever both have a patch.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

from smallsight.backbones.base import FeatureGrid
from smallsight.networks.base import centred
from smallsight.networks.dense import DenseNetwork
from smallsight.networks.precision import autocast
from smallsight.networks.tracing import trace
from smallsight.networks.unfolding import unfolded_convolution
from smallsight.parts import Settings
from smallsight.patches.geometry import Lattice, spans

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph


class Step(NamedTuple):
    """How the features of one patch size are made from those of a smaller (1 is the image)."""

    source: int
    kernel: int
    channels: int
    stride: int = 1
    pooled: bool = False


WIDTH = 144
UNFOLDED_FROM = 6  # the maps of smaller sizes are so large that copying their windows is slower
# The strides divide 32 - size where they can, so that training sees the far edge of CIFAR images.
FIRST_STEPS = {
    2: Step(1, 2, 12, stride=2),
    4: Step(1, 3, 64, stride=2, pooled=True),
    6: Step(4, 2, 96),
    8: Step(6, 2, WIDTH, stride=2),
    10: Step(6, 3, 64, stride=2),
    12: Step(8, 2, WIDTH),
    14: Step(10, 2, WIDTH),
}


@cache
def step_for(size: int) -> Step:
    return FIRST_STEPS.get(size) or Step(size - 4, 2, WIDTH)


@cache
def stride_of(size: int) -> int:
    """How many pixels apart the patches of a strided run lie."""
    return 1 if size == 1 else stride_of(step_for(size).source) * step_for(size).stride


def ancestry(sizes: Sequence[int]) -> list[int]:
    """These sizes and all that they are made from, smallest first."""
    needed = set()
    for size in sizes:
        while size > 1:
            needed.add(size)
            size = step_for(size).source
    return sorted(needed)


class Layer(nn.Module):
    def __init__(self, step: Step, inputs: int) -> None:
        super().__init__()
        self.step = step
        self.shortcut = step == Step(step.source, 2, inputs)
        self.convolution = nn.Conv2d(inputs, step.channels, step.kernel, bias=False)
        self.norm = nn.BatchNorm2d(step.channels, momentum=0.2)
        if step.pooled:  # start the first filters as edge detectors, nearly blind to brightness
            weights = self.convolution.weight.data
            weights -= 0.9 * weights.mean(dim=(2, 3), keepdim=True)

    def forward(self, features: Tensor, dense: bool) -> Tensor:
        stride, gap = (1, stride_of(self.step.source)) if dense else (self.step.stride, 1)
        result = functional.silu(self._convolve_and_normalize(features, stride, gap), inplace=True)
        if not self.shortcut:
            return result
        if gap == 1:
            return result + functional.avg_pool2d(features, 2, 1)
        pairs = features[:, :, gap:] + features[:, :, :-gap]
        return result.add_(pairs[..., gap:] + pairs[..., :-gap], alpha=0.25)

    def train(self, mode: bool = True) -> Self:
        vars(self).pop("_folded", None)
        return super().train(mode)

    def _convolve_and_normalize(self, features: Tensor, stride: int, gap: int) -> Tensor:
        weights = self.convolution.weight
        if self.step.pooled:
            return self.norm(_pooled_convolution(features, weights, stride))
        if self.training and gap == 1 and self.step.source >= UNFOLDED_FROM:
            return self.norm(unfolded_convolution(features, weights, stride))
        if not self.training and torch.is_inference_mode_enabled():
            return functional.conv2d(features, *self._folded, stride=stride, dilation=gap)
        return self.norm(functional.conv2d(features, weights, stride=stride, dilation=gap))

    @cached_property
    def _folded(self) -> tuple[Tensor, Tensor]:
        """The weights and bias of one convolution that includes the batch normalization."""
        norm: Any = self.norm
        statistics = norm.running_mean, norm.running_var, norm.eps
        return fuse_conv_bn_weights(
            self.convolution.weight, None, *statistics, norm.weight, norm.bias
        )


def _pooled_convolution(images: Tensor, weights: Tensor, stride: int) -> Tensor:
    """A convolution and a 2x2 maximum. On a CPU, ``max_pool2d`` takes several times as long."""
    if stride == 1:
        results = functional.conv2d(images, weights)
        pairs = torch.maximum(results[:, :, 1:], results[:, :, :-1])
        return torch.maximum(pairs[..., 1:], pairs[..., :-1])
    shifted = (functional.pad(weights, (x, 1 - x, y, 1 - y)) for x in (0, 1) for y in (0, 1))
    corners = (
        functional.conv2d(images, each.clone(memory_format=torch.channels_last), stride=stride)
        for each in shifted
    )
    return reduce(lambda best, other: best + (other - best).relu_(), corners)


class SharedLayers(nn.Module):
    def __init__(self, sizes: Sequence[int], channels: int, classes: int) -> None:
        super().__init__()
        self.sizes = list(sizes)
        widths = {1: channels} | {size: step_for(size).channels for size in ancestry(sizes)}
        self.layers = nn.ModuleDict(
            {str(s): Layer(step_for(s), widths[step_for(s).source]) for s in ancestry(sizes)}
        )
        self.heads = nn.ModuleDict({str(size): nn.Linear(widths[size], classes) for size in sizes})

    def forward(self, images: Tensor, sizes: Sequence[int], dense: bool) -> list[Tensor]:
        features, scores = {1: centred(images)}, []
        for size in ancestry(sizes):
            features[size] = self.layers[str(size)](features[step_for(size).source], dense)
            features.pop(size - 6, None)  # no later size is made from it
            if size in sizes:
                scores.append(self.heads[str(size)](features[size].permute(0, 2, 3, 1)))
        return scores


class OnePassNetwork(DenseNetwork):
    """One network for all sizes or, with ``separate``, the same layers apart for each."""

    title = "one-pass scorer"

    def __init__(
        self, sizes: Sequence[int], channels: int, classes: int, separate: bool, **shared: Any
    ) -> None:
        super().__init__(sizes, channels, classes, **shared)
        self.separate = separate
        shares = [[size] for size in sizes] if separate else [list(sizes)]
        self.parts = [SharedLayers(share, channels, classes) for share in shares]
        self.networks = nn.ModuleList(self.parts)

    def own_settings(self) -> Settings:
        return {"sizes": self.sizes, "separate": self.separate}

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        height, width = planes.shape[2], planes.shape[3]
        grids = []
        for size, scores in zip(self.sizes, trace(self, graph, planes), strict=True):
            rows, columns = (spans(n - size + 1, size, 1, 0, n, planes) for n in (height, width))
            grids.append(FeatureGrid(scores, Lattice(size, rows, columns)))
        return grids

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        lone_patch = images.shape[2:] == (min(sizes),) * 2  # the strided run has it too
        return self._run(images, sizes, dense=not lone_patch)

    def strided(self, images: Tensor) -> list[Tensor]:
        """The scores of the patches that lie ``stride_of(size)`` apart."""
        return self._run(images, self.sizes, dense=False)

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        for network in self.parts:
            with autocast(images.device):
                levels = network(images, network.sizes, False)
            yield [scores.flatten(1, 2).float() for scores in levels]

    def filters(self) -> list[Tensor]:
        layers = (layer for layer in self.modules() if isinstance(layer, Layer))
        return [layer.convolution.weight for layer in layers if layer.step.source > 1]

    def _run(self, images: Tensor, sizes: Sequence[int], dense: bool) -> list[Tensor]:
        return [
            scores
            for network in self.parts
            for scores in network(images, [size for size in network.sizes if size in sizes], dense)
        ]
