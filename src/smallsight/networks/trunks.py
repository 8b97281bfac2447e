"""The network that learns photos from scratch. Every output cell depends on one square of pixels.

Cell ``j`` of a level covers the pixels from ``j * stride`` to ``j * stride + size``, and a level
has just the cells that fit in the input.
"""

import torch
from torch import Tensor, nn

# Kernel, stride and channels of the layers that lead from each patch size to the next.
STAGES = {
    16: ((4, 2, 16), (3, 2, 32), (3, 1, 32)),
    40: ((3, 2, 64), (3, 1, 64)),
    88: ((3, 2, 96), (3, 1, 96)),
    184: ((3, 2, 96), (3, 1, 96)),
}
DARK = 0.03  # added before the logarithm, so that noise in the shadows does not dominate


class ScratchTrunk(nn.Module):
    """Unpadded convolutions on log brightness, in which exposure is only an offset."""

    def __init__(self, largest: int, channels: int) -> None:
        super().__init__()
        self.sizes = [size for size in STAGES if size <= largest]
        self.strides, self.widths, stride = list[int](), list[int](), 1
        self.stages = nn.ModuleList()
        for size in self.sizes:
            layers: list[nn.Module] = []
            for kernel, step, width in STAGES[size]:
                convolution = nn.Conv2d(channels, width, kernel, step, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
                channels, stride = width, stride * step
            self.stages.append(nn.Sequential(*layers))
            self.strides.append(stride)
            self.widths.append(channels)

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.training:  # all but two of the first filters stay detectors of contrast
            first = self._convolutions()[0].data[2:]
            first -= first.mean(dim=(2, 3), keepdim=True)
        features = [torch.log(images.clamp(min=0) + DARK) + 1]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]

    def filters(self) -> list[Tensor]:
        return self._convolutions()[1:]

    def _convolutions(self) -> list[Tensor]:
        return [layer.weight for layer in self.modules() if isinstance(layer, nn.Conv2d)]
