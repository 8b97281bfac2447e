"""The patch paper's own scorer: crop, resize to 32x32, and run one network for each size."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from smallsight.errors import InputError
from smallsight.networks.base import centred
from smallsight.networks.dense import DenseNetwork
from smallsight.networks.precision import autocast
from smallsight.parts import Settings

INPUT_SIDE = 32
CHUNK = 64  # patches run at a time on a CPU, where more would leave the cache
type NetworkMaker = nn.Module | Callable[[int, int], nn.Module]


def all_cnn(channels: int, classes: int, last_relu: bool = True, width: int = 96) -> nn.Module:
    """All-CNN-C (Springenberg et al. 2015) as the patch paper changes it, in section III-C.

    Batch normalization stands where dropout was, and a 6x6 convolution where the average was.
    The networks in files of format 1 have no ``last_relu`` before that.
    """

    def layer(inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, kernel, stride, padding), nn.ReLU(inplace=True)]

    wide = 2 * width
    return nn.Sequential(
        *layer(channels, width, 3, 1, 1),
        *layer(width, width, 3, 1, 1),
        *layer(width, width, 3, 2, 1),
        nn.BatchNorm2d(width),
        *layer(width, wide, 3, 1, 1),
        *layer(wide, wide, 3, 1, 1),
        *layer(wide, wide, 3, 2, 1),
        nn.BatchNorm2d(wide),
        *layer(wide, wide, 3, 1, 0),
        *layer(wide, wide, 1, 1, 0),
        nn.Conv2d(wide, classes, 1),
        *([nn.ReLU(inplace=True)] if last_relu else []),
        nn.Conv2d(classes, classes, 6),
        nn.Flatten(),
    )


def training_starts(side: int, size: int, to_edge: bool) -> list[int]:
    """The paper's stride is half the patch, and 2 at the least. It can leave the far edge out."""
    starts = list(range(0, side - size + 1, max(size // 2, 2)))
    return [*starts, side - size] if to_edge and starts[-1] != side - size else starts


class ResizeNetwork(DenseNetwork):
    """``network`` is a module to copy for each size, or a function of channels and classes."""

    title = "resize scorer"

    def __init__(
        self,
        sizes: Sequence[int],
        channels: int,
        classes: int,
        network: NetworkMaker | None = None,
        own_network: bool = False,
        to_edge: bool = True,
        last_relu: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(sizes, channels, classes, **shared)
        if own_network and network is None:
            raise InputError(
                "this model was trained with its own network, and a model file holds no code; "
                "open it in Python with smallsight.load(path, network=...)"
            )
        self.own_network, self.to_edge, self.last_relu = network is not None, to_edge, last_relu

        def make() -> nn.Module:
            if network is None:
                return all_cnn(channels, classes, last_relu)
            is_module = isinstance(network, nn.Module)
            return deepcopy(network) if is_module else network(channels, classes)  # type: ignore[return-value]

        self.networks = nn.ModuleDict({str(size): make() for size in sizes})
        self._check(self.networks[str(sizes[0])])

    def own_settings(self) -> Settings:
        return {"sizes": self.sizes, "own_network": self.own_network, "last_relu": self.last_relu}

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        levels = []
        for size in sizes:
            patches = _patches(images, size)
            scores = self._score_all(patches.flatten(0, 2), size)
            levels.append(scores.reshape(*patches.shape[:3], -1))
        return levels

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        for size in self.sizes:
            rows, columns = (training_starts(side, size, self.to_edge) for side in images.shape[2:])
            patches = _patches(images, size)[:, rows][:, :, columns].flatten(1, 2)
            yield [self._score_winners(patches, size).float()]

    def fine_tuned(self) -> list[Tensor]:
        return list(self.parameters())

    def _score_winners(self, patches: Tensor, size: int) -> Tensor:
        """Only each class's best patch gets a gradient, so only those are run with one."""
        count, each = patches.shape[:2]
        chosen = torch.arange(each, device=patches.device).expand(count, -1)
        if each > self.classes:
            self.networks[str(size)].eval()
            with torch.no_grad(), self._training_precision():
                scores = self._score_all(patches.flatten(0, 1), size)
            chosen = scores.reshape(count, each, -1).argmax(dim=1)
            self.networks[str(size)].train(self.training)
        first = each * torch.arange(count, device=patches.device)[:, None]
        distinct, places = torch.unique(chosen + first, return_inverse=True)
        with self._training_precision():
            return self._score(patches.flatten(0, 1)[distinct], size)[places]

    def _training_precision(self) -> torch.autocast:
        """A user's own network stays in float32, since it may not work in bfloat16."""
        return autocast(self.device, enabled=not self.own_network)

    def _score_all(self, patches: Tensor, size: int) -> Tensor:
        chunk = CHUNK * (64 if patches.is_cuda else 1)
        return torch.cat([self._score(some, size) for some in torch.split(patches, chunk)])

    def _score(self, patches: Tensor, size: int) -> Tensor:
        resized = functional.interpolate(
            centred(patches), INPUT_SIDE, mode="bilinear", antialias=size > INPUT_SIDE
        )
        return self.networks[str(size)](resized).flatten(1)

    def _check(self, network: nn.Module) -> None:
        shape = (2, self.channels, INPUT_SIDE, INPUT_SIDE)
        wanted = f"network must map a batch of shape {shape} to scores of shape {(2, self.classes)}"
        try:
            with torch.no_grad():
                scores = deepcopy(network).cpu().eval()(torch.zeros(shape))
        except RuntimeError as error:
            raise InputError(f"{wanted}; it failed with: {error}") from error
        if not isinstance(scores, Tensor) or scores.numel() != 2 * self.classes:
            raise InputError(f"{wanted}; got {getattr(scores, 'shape', type(scores).__name__)}")


def _patches(images: Tensor, size: int) -> Tensor:
    """A view of shape (N, rows, columns, channels, size, size)."""
    return images.unfold(2, size, 1).unfold(3, size, 1).permute(0, 2, 3, 1, 4, 5)
