"""The early layers of a timm network, as a trunk."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from smallsight.errors import InputError, require_extra
from smallsight.nets.trunks import Trunk

STRIDES = (4, 8)
PROBE_WIDTH = 640


def fetch(name: str) -> nn.Module:
    """A network with its weights, by timm's name for it or from a folder as the hub has it."""
    require_extra("timm", "torch", "a pretrained network")
    import timm

    is_folder = Path(name).is_dir()
    if not is_folder and not timm.models.is_model(name):
        raise InputError(f"{name!r} is neither a folder nor a timm network, such as resnet18")
    try:
        return timm.create_model(f"local-dir:{name}" if is_folder else name, pretrained=True)
    except Exception as error:  # the hub's errors share no other base
        raise InputError(
            f"cannot get the weights of {name}; pass a folder with its config.json and "
            "model.safetensors, or leave the network out to train from scratch"
        ) from error


def describe(network: Any) -> dict[str, Any]:
    """What ``PretrainedTrunk`` needs to build the same layers again."""
    return {key: network.pretrained_cfg[key] for key in ("architecture", "mean", "std")}


class PretrainedTrunk(Trunk):
    """Its convolutions are padded, so the cells that would see the padding are dropped."""

    def __init__(self, about: dict[str, Any], source: nn.Module | None = None) -> None:
        super().__init__()
        require_extra("timm", "torch", "a model with a pretrained network")
        self.name, self.body = about["architecture"], _early_layers(about["architecture"])
        if source is not None:
            # timm's feature extractors turn some dots of the names into underscores.
            known = {key.replace(".", "_"): value for key, value in source.state_dict().items()}
            names = self.body.state_dict()
            self.body.load_state_dict({key: known[key.replace(".", "_")] for key in names})
        self.mean, self.std = (
            nn.Buffer(torch.tensor(about[k]).view(-1, 1, 1)) for k in ("mean", "std")
        )
        self.strides = self.body.feature_info.reduction()
        self.widths = self.body.feature_info.channels()
        self.sizes, self.overhangs = self.eval()._measure()

    def train(self, mode: bool = True) -> Self:
        """Batch statistics stay as they were learnt."""
        return super().train(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        # The first whole cell of the last level is made to start at the first pixel.
        lead, stride = -self.overhangs[-1] % self.strides[-1], self.strides[-1]
        bottom, right = (-(side + lead) % stride for side in images.shape[2:])
        padded = nn.functional.pad((images - self.mean) / self.std, (lead, right, lead, bottom))
        levels = []
        for index, features in enumerate(self.body(padded)):
            size, step = self.sizes[index], self.strides[index]
            first = (lead + self.overhangs[index]) // step
            rows, columns = ((side - size) // step + 1 for side in images.shape[2:])
            levels.append(features[:, :, first : first + rows, first : first + columns])
        return levels

    def _measure(self) -> tuple[list[int], list[int]]:
        """Each level's patch size, and how far left of its cell's own place a patch starts.

        A column of NaN spoils exactly the cells that depend on it. A patch is widened, if need be,
        to start on the grid of the last level's.
        """
        columns = PROBE_WIDTH // 2 + torch.arange(self.strides[-1])
        probes = torch.zeros(len(columns), 3, 64, PROBE_WIDTH)
        probes[torch.arange(len(columns)), :, :, columns] = torch.nan
        with torch.no_grad():
            spoilt = [level.isnan().any(dim=1).any(dim=1) for level in self.body(probes)]
        if any(level[:, 0].any() or not level.any() for level in spoilt):
            raise InputError(
                f"the early layers of {self.name} look at the whole image, so their boxes would "
                "mean nothing; use a plainly convolutional network, such as resnet18"
            )
        spans = []
        for level, stride in zip(spoilt, self.strides, strict=True):
            probe, cell = level.nonzero().T
            spans.append(
                (
                    int((cell * stride - columns[probe]).max()),
                    int((columns[probe] - cell * stride).max()),
                )
            )
        overhangs = [
            left + (spans[-1][0] - left) % stride
            for (left, _), stride in zip(spans, self.strides, strict=True)
        ]
        return [
            left + right + 1 for left, (_, right) in zip(overhangs, spans, strict=True)
        ], overhangs


def _early_layers(architecture: str) -> Any:
    import timm

    if not timm.models.is_model(architecture):  # a model file may name nothing else
        raise InputError(f"the installed timm has no network {architecture!r}; upgrade timm")
    with torch.device("meta"):
        levels = getattr(timm.create_model(architecture), "feature_info", [])
    indices = [index for index, level in enumerate(levels) if level["reduction"] in STRIDES]
    if [levels[index]["reduction"] for index in indices] != list(STRIDES):
        raise InputError(f"{architecture} has no layers at strides 4 and 8; try resnet18")
    return timm.create_model(architecture, features_only=True, out_indices=indices)
