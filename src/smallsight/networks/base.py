"""What the backbones that are torch modules share. Their features are already class scores."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.backbones.base import Backbone, FeatureGrid
from smallsight.parts import Settings, Tensors
from smallsight.patches.geometry import Lattice
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array, to_planes


class PatchNetwork(nn.Module, Backbone):
    """Gives class scores to the patches of an image, each from its own pixels alone.

    A subclass is built again from its ``own_settings`` and the parameters here, as keywords.

    Parameters
    ----------
    sizes
        The sides of the patches, which are its receptive fields, in rising order.
    channels, classes
        The numbers of each: 1 or 3 channels.
    normal
        The class that needs no evidence: every patch's score for it counts as 0.
    mirror
        A patch's score is averaged with its copy's, reversed along these axes (0 is down).
    """

    title: ClassVar[str]

    def __init__(
        self,
        sizes: Sequence[int],
        channels: int,
        classes: int,
        normal: int | None = None,
        mirror: Sequence[int] = (),
    ) -> None:
        super().__init__()
        is_valid = channels in (1, 3) and normal in (None, *range(classes))
        if not (is_valid and set(mirror) <= {0, 1} and list(sizes) == sorted(set(sizes))):
            raise ValueError("the network's settings are out of range")
        self.sizes, self.channels, self.classes = list(sizes), channels, classes
        self.normal, self.mirror = normal, list(mirror)

    @abstractmethod
    def own_settings(self) -> Settings:
        """The subclass's own arguments, as JSON."""

    @abstractmethod
    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        """Yield each image's raw scores for the patches of these sizes."""

    def prepare(self, image: Array) -> Array:
        return image

    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        for pyramid in self.scan(prepared, self.sizes if every_size else self.sizes[-1:]):
            yield [FeatureGrid(x.scores, Lattice(x.size, x.rows, x.columns)) for x in pyramid]

    def describe(self) -> str:
        sizes = " to ".join(map(str, dict.fromkeys((self.sizes[0], self.sizes[-1]))))
        colour = "grey" if self.channels == 1 else "colour"
        return f"{colour} patches of {sizes} pixels ({self.title})"

    def contents(self) -> tuple[Settings, Tensors]:
        shared = {name: getattr(self, name) for name in ("channels", "classes", "normal", "mirror")}
        tensors = {name: _stored(value) for name, value in self.state_dict().items()}
        return shared | self.own_settings(), tensors

    @classmethod
    def restore(cls, settings: Settings, tensors: Tensors) -> Self:
        with seeded(0):
            network = cls(**settings)
        network.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
        return place(network.eval())

    def without_normal(self, scores: Tensor) -> Tensor:
        """The scores, with 0 for the normal class."""
        if self.normal is None:
            return scores
        return scores * (torch.arange(self.classes, device=scores.device) != self.normal)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class TrainableNetwork(PatchNetwork):
    """A network that ``training.loop`` trains whole. It takes (N, channels, H, W), from 0 to 1."""

    @abstractmethod
    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """For each size, the scores of every patch: (N, rows, columns, classes)."""

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        """For each separate network in turn, the scores of its sizes: (N, patches, classes)."""
        yield [scores.flatten(1, 2) for scores in self.dense(images, self.sizes)]

    def filters(self) -> list[Tensor]:
        """The hidden convolutions whose output is normalized, so that their scale is free."""
        return []

    def fine_tuned(self) -> list[Tensor]:
        """The weights that need small steps: pretrained ones, and those of unknown networks."""
        return []

    def forward(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """The scores as they are read: ``dense``, but for ``mirror`` and ``normal``."""
        if not self.mirror:
            return [self.without_normal(scores) for scores in self.dense(images, sizes)]
        mirrored = images.flip([2 + axis for axis in self.mirror])
        levels = []
        for scores in self.dense(torch.cat([images, mirrored]), sizes):
            own, of_mirrored = scores.chunk(2)
            put_back = of_mirrored.flip([1 + axis for axis in self.mirror])
            levels.append(self.without_normal((own + put_back) / 2))
        return levels

    def read(self, images: Sequence[Array], sizes: Sequence[int]) -> list[Array]:
        """``forward``, from preprocessed images of one shape to arrays."""
        with torch.inference_mode(), full_precision():
            return [scores.cpu().numpy() for scores in self(to_batch(images, self), sizes)]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable torch, with the caller's random state and settings put back afterwards."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


@contextmanager
def full_precision() -> Iterator[None]:
    """A GPU's convolutions round to TF32 by default, by more than ``export`` tolerates."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


def to_any_gpu(value: Any) -> Any:
    """A tensor or module, moved to the GPU if there is one."""
    return value.to("cuda" if torch.cuda.is_available() else "cpu")


def place[M: nn.Module](module: M) -> M:
    """Move to the GPU if there is one, in the memory layout that convolutions like."""
    to_any_gpu(module)
    for parameter in module.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return module


def to_batch(images: Sequence[Array], network: PatchNetwork) -> Tensor:
    """Images of one shape, as the network takes them."""
    stacked = np.stack([to_planes(image, network.channels) for image in images])
    return torch.from_numpy(stacked).to(network.device).permute(0, 3, 1, 2)


def centred(images: Tensor) -> Tensor:
    """Values near 0 with a spread near 1. Nothing but a pixel itself decides its value."""
    return (images - 0.5) * 4


def _stored(value: Tensor) -> Array:
    """Filters that half precision holds exactly are stored in it."""
    value = value.detach().cpu()
    is_exact = value.ndim == 4 and value.half().float().equal(value)
    return (value.half() if is_exact else value).numpy()
