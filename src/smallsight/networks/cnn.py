"""A timm network that scores whole images: the fractal paper's deep baseline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.backbones.base import FeatureGrid, brightness
from smallsight.data.preprocessing import Preprocessing
from smallsight.networks import zoo
from smallsight.networks.base import TrainableNetwork
from smallsight.networks.precision import autocast
from smallsight.networks.tracing import trace
from smallsight.parts import Settings, Tensors
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array, to_grey, to_unit

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph

ONNX_MODES = {"bilinear": "linear", "bicubic": "cubic"}


class WholeImageNetwork(TrainableNetwork):
    """Its one patch is the whole image, resized as ``preprocessing`` says.

    ``architecture`` and ``model_args`` are timm's. ``network`` is that network, where it has been
    built already. With ``grey``, colour is ignored.
    """

    title = "cnn"
    batch_size = 8

    def __init__(
        self,
        architecture: str,
        model_args: Settings,
        preprocessing: Settings,
        grey: bool,
        classes: int,
        network: Any = None,
    ) -> None:
        stated = Preprocessing(**preprocessing)
        self.preprocessing = stated.overruled(stated.size or 0, stated.mean, stated.std)
        self.input_size: Sequence[int] = self.preprocessing.size or ()
        super().__init__([max(self.input_size)], 3, classes)
        self.architecture, self.model_args, self.grey = architecture, model_args, bool(grey)
        if network is None:
            options = model_args | zoo.size_options(architecture, self.input_size)
            network = zoo.fetch(architecture, False, **options)
        network.reset_classifier(classes)
        self.network = network
        self.mean = nn.Buffer(
            torch.tensor(self.preprocessing.mean).view(-1, 1, 1), persistent=False
        )
        self.std = nn.Buffer(torch.tensor(self.preprocessing.std).view(-1, 1, 1), persistent=False)

    def own_settings(self) -> Settings:
        return {
            "architecture": self.architecture,
            "model_args": self.model_args,
            "preprocessing": asdict(self.preprocessing),
            "grey": self.grey,
            "classes": self.classes,
        }

    def contents(self) -> tuple[Settings, Tensors]:
        return self.own_settings(), super().contents()[1]

    @classmethod
    def restore(cls, settings: Settings, tensors: Tensors) -> Self:
        most_weights = 2 * sum(each.size for each in tensors.values())
        zoo.require_known(settings["architecture"], settings["model_args"], most_weights)
        return super().restore(settings, tensors)

    def describe(self) -> str:
        height, width = self.input_size
        return f"{self.architecture} at {width}x{height} pixels" + ", in grey" * self.grey

    def prepare(self, image: Array) -> Array:
        if self.grey and image.ndim == 3:
            image = to_grey(to_unit(image))
        if image.shape[:2] == tuple(self.input_size):
            return image
        resized = replace(self.preprocessing, channels=None).resized(image)
        return np.ascontiguousarray(resized[..., 0] if image.ndim == 2 else resized)

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        return [self.network((images - self.mean) / self.std)[:, None, None]]

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        with autocast(images.device):
            (scores,) = self.dense(images, self.sizes)
        yield [scores.flatten(1, 2).float()]

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        (scores,) = self.read(list(images), self.sizes)
        return ([Level.regular(self.sizes[0], each)] for each in scores)

    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        return ([FeatureGrid(level.scores)] for (level,) in self.scan(prepared, self.sizes))

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        if self.grey:
            planes = graph.Expand(brightness(planes), [1, 3, 1, 1])
        like_pillow = {"antialias": 1, "cubic_coeff_a": -0.5, "exclude_outside": 1}
        mode = ONNX_MODES[self.preprocessing.interpolation]
        shape = [1, 3, *self.input_size]
        resized = np.clip(graph.Resize(planes, None, None, shape, mode=mode, **like_pillow), 0, 1)
        return [FeatureGrid(trace(self, graph, resized, fixed_shape=self.input_size)[0])]

    def fine_tuned(self) -> list[Tensor]:
        head = self.network.get_classifier()
        parts = head if isinstance(head, tuple) else [head]
        new = {id(each) for part in parts for each in part.parameters()}
        return [each for each in self.parameters() if id(each) not in new]
