"""Scoring photos with the frozen early layers of a timm network, and small heads on them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smallsight.backbones.base import FeatureGrid
from smallsight.errors import InputError
from smallsight.networks.base import PatchNetwork, full_precision, to_batch
from smallsight.networks.ensemble import HeadEnsemble
from smallsight.networks.tracing import repeat_edges, trace
from smallsight.networks.zoo import require_known
from smallsight.parts import Settings
from smallsight.patches.geometry import Lattice, spans
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph

STRIDES = (4, 8, 16)
STRIDE = STRIDES[-1]
MOST_WEIGHTS = 2e8  # of the whole network
TILE = 1024
PROBE_WIDTH = 768


class PretrainedNetwork(PatchNetwork):
    """Its patches of all sizes lie ``stride`` apart, around the same centres.

    The convolutions are padded, so a patch at the edge hangs over it, and sees nothing there.

    Parameters
    ----------
    architecture, model_args, mean, std
        The timm network, and its normalization.
    shrink
        The image is first averaged over squares of so many pixels.
    members
        The number of small networks whose scores are averaged.
    source
        The network to take the frozen weights from, unless they are loaded afterwards.
    """

    title = "pretrained scorer"

    def __init__(
        self,
        architecture: str,
        model_args: Settings,
        mean: Sequence[float],
        std: Sequence[float],
        shrink: int,
        members: int,
        source: nn.Module | None = None,
        **shared: Any,
    ) -> None:
        if shrink not in range(1, 129) or members not in range(1, 17):
            raise ValueError("the pretrained scorer's settings are out of range")
        super().__init__([], **shared)
        self.architecture, self.model_args, self.shrink = architecture, model_args, shrink
        self.body = _early_layers(architecture, model_args, source)
        self.mean = nn.Buffer(torch.tensor(mean).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(std).view(-1, 1, 1))
        self.stride = STRIDE * shrink
        widths, reaches = self._receptive_fields(architecture)
        self.overhangs = [before * shrink for before, _ in reaches]
        self.sizes = [(before + after) * shrink for before, after in reaches]
        self.heads = HeadEnsemble(np.cumsum(widths).tolist(), self.classes, members)

    def own_settings(self) -> Settings:
        return {
            "architecture": self.architecture,
            "model_args": self.model_args,
            "mean": self.mean.ravel().tolist(),
            "std": self.std.ravel().tolist(),
            "shrink": self.shrink,
            "members": self.heads.members,
        }

    def describe(self) -> str:
        return f"{super().describe()[:-1]}, with {self.architecture})"

    def levels(self, images: Tensor, mirror: Sequence[int] = ()) -> list[Tensor]:
        """The features of each size, at one stride. The images' sides are multiples of that.

        With ``mirror``, they are those of the reversed images, put back in their places.
        """
        images = functional.avg_pool2d(images, self.shrink) if self.shrink > 1 else images
        rows, columns = (side // STRIDE for side in images.shape[2:])
        axes = [2 + axis for axis in mirror]
        if mirror:  # a cell's centre is its first pixel, so one more puts centres on centres
            more = (0, int(1 in mirror), 0, int(0 in mirror))
            images = functional.pad(images, more, "replicate").flip(axes)
        steps = (STRIDE // stride for stride in STRIDES)
        levels = [
            functional.avg_pool2d(each, step + 1, step, step // 2) if step > 1 else each
            for each, step in zip(self.body((images - self.mean) / self.std), steps, strict=True)
        ]
        return [each.flip(axes)[..., :rows, :columns] for each in levels] if mirror else levels

    def features(self, images: Tensor, mirror: Sequence[int]) -> Tensor:
        """Of shape (N, rows, columns, views, features). A second view is the mirror image's."""
        views = [self.levels(images, axes) for axes in ([(), mirror] if mirror else [()])]
        return torch.stack([torch.cat(each, dim=1).permute(0, 2, 3, 1) for each in views], dim=3)

    def forward(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        """For each size, the scores (N, rows, columns, classes), as ``to_onnx`` traces them."""
        cells = self.features(images, self.mirror)
        levels = [self.heads(cells, self.sizes.index(size)).mean(dim=(3, 4)) for size in sizes]
        return [self.without_normal(scores) for scores in levels]

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        padded, shape = planes, (planes.shape[2], planes.shape[3])
        for axis, side in zip((2, 3), shape, strict=True):
            whole_cells = (side + self.stride - 1) // self.stride * self.stride
            padded = repeat_edges(padded, axis, 0, whole_cells)
        levels = enumerate(trace(self, graph, padded, multiple_of=self.stride))
        return [
            FeatureGrid(scores, self._lattice(index, scores, shape)) for index, scores in levels
        ]

    def _lattice(self, index: int, scores: Array, shape: Sequence[Any]) -> Lattice:
        geometry = self.sizes[index], self.stride, self.overhangs[index]
        rows, columns = (spans(scores.shape[n], *geometry, shape[n], scores) for n in (0, 1))
        return Lattice(self.sizes[index], rows, columns)

    def cells(self, image: Array, mirror: Sequence[int] = (), tile: int = TILE) -> Tensor:
        """The features of an image of any size, as (rows, columns, views, features)."""
        stride, counts = self.stride, [-(-side // self.stride) for side in image.shape[:2]]
        below, beside = (-side % stride for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
        halo = -(-self.sizes[-1] // (2 * stride)) + 1  # the cells around a tile that it depends on
        reach = max(tile // stride, 16 // self.shrink, 4)
        result = torch.empty(*counts, 1 + bool(mirror), self.heads.widths[-1], device=self.device)
        for row, column in product(*(range(0, count, reach) for count in counts)):
            top, left = max(row - halo, 0), max(column - halo, 0)
            bottom, right = row + reach + halo, column + reach + halo
            part = padded[top * stride : bottom * stride, left * stride : right * stride]
            with torch.no_grad(), full_precision():
                (found,) = self.features(to_batch([part], self), mirror)
            own = found[row - top :, column - left :][:reach, :reach]
            result[row : row + reach, column : column + reach] = own
        return result

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        return (
            self.pyramid(self.cells(image, self.mirror), image.shape, sizes) for image in images
        )

    def pyramid(
        self, cells: Tensor, shape: Sequence[int], sizes: Sequence[int], member: int | None = None
    ) -> ScorePyramid:
        """By the mean of the heads' members, or by one of them."""
        levels = []
        for index in map(self.sizes.index, sizes):
            with torch.no_grad():
                by_member = self.heads(cells, index).mean(dim=2)
                chosen = by_member.mean(dim=-2) if member is None else by_member[..., member, :]
                scores = self.without_normal(chosen).cpu().numpy()
            lattice = self._lattice(index, scores, shape)
            levels.append(Level(lattice.size, scores, lattice.rows, lattice.columns))
        return levels

    def _receptive_fields(self, name: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Each level's features, and how far its patch reaches before and after its cell's start.

        A column of NaN spoils exactly the cells that depend on it, in either view.
        """
        columns = PROBE_WIDTH // 2 + torch.arange(STRIDE)
        probes = torch.zeros(STRIDE, 3, STRIDE, PROBE_WIDTH)
        probes[torch.arange(STRIDE), :, :, columns] = torch.nan
        shrink, self.shrink = self.shrink, 1
        try:
            with torch.no_grad():
                both = zip(self.levels(probes), self.levels(probes, [1]), strict=True)
                levels = [plain + mirrored for plain, mirrored in both]
        except RuntimeError as error:
            raise InputError(f"the layers of {name} are not padded; try resnet18") from error
        self.shrink, reaches = shrink, [(0, STRIDE - 1)]
        for spoilt in (level.isnan().any(dim=1).any(dim=1) for level in levels):
            if spoilt[:, 0].any() or not spoilt.any():
                raise InputError(
                    f"the early layers of {name} look at the whole image, so their boxes would "
                    "mean nothing; use a plainly convolutional network, such as resnet18"
                )
            probe, cell = spoilt.nonzero().T
            offsets = columns[probe] - cell * STRIDE
            before, after = reaches[-1]  # each patch holds those of the levels before it
            reaches.append((max(-int(offsets.min()), before), max(int(offsets.max()), after) + 1))
        return [level.shape[1] for level in levels], reaches[1:]


def _early_layers(architecture: str, model_args: Settings, source: nn.Module | None) -> Any:
    """Up to the first block at the last stride, with weights that fit in half precision."""
    require_known(architecture, model_args, MOST_WEIGHTS)
    import timm

    with torch.device("meta"):
        levels = getattr(timm.create_model(architecture, **model_args), "feature_info", [])
    indices = [index for index, level in enumerate(levels) if level["reduction"] in STRIDES]
    if [levels[index]["reduction"] for index in indices] != list(STRIDES):
        raise InputError(f"{architecture} has no layers at strides 4, 8 and 16; try resnet18")
    body = timm.create_model(architecture, features_only=True, out_indices=indices, **model_args)
    last = getattr(body, levels[indices[-1]]["module"].replace(".", "_"), None)
    if isinstance(last, nn.Sequential) and len(set(map(type, last))) == 1:
        del last[1:]
    if source is not None:
        # timm's feature extractors turn some dots of the names into underscores.
        known = {key.replace(".", "_"): value for key, value in source.state_dict().items()}
        body.load_state_dict({key: known[key.replace(".", "_")] for key in body.state_dict()})
    for weights in body.parameters():
        weights.data = weights.data.half().float()
    return body.eval().requires_grad_(False)
