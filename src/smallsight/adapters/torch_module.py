"""Running someone else's torch module, and leaving it as it was found."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, ShapeError
from smallsight.nets.scorer import place
from smallsight.nets.training import seeded
from smallsight.nets.zoo import class_names, fetch
from smallsight.pixels import Array


class TorchAdapter:
    """``network`` is a module, or a timm name or folder. ``given`` overrules its preprocessing."""

    def __init__(self, network: Any, pretrained: bool = True, **given: Any) -> None:
        if isinstance(network, str | os.PathLike):
            self.name = os.fspath(network).removeprefix("timm:")
            with seeded(0):
                self.module: nn.Module = place(fetch(network, pretrained))
        elif isinstance(network, nn.Module):
            self.name, self.module = type(network).__name__, network
        else:
            raise InputError(
                f"expected a torch module or a timm name; got a {type(network).__name__}"
            )
        self.is_timm = type(self.module).__module__.startswith("timm.")
        self.preprocessing = _preprocessing(self.module).overruled(**given)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        modes = [(module, module.training) for module in self.module.modules()]
        try:
            self.module.eval()
            with seeded(0), torch.no_grad():
                yield
        finally:
            for module, training in modes:
                module.training = training

    def scores(self, crops: Sequence[Array]) -> Any:
        with self.borrowed():
            return self.run(list(map(self.preprocessing, crops)))

    def class_names(self, count: int) -> list[str] | None:
        return class_names(self.module, count)

    def run(self, inputs: Sequence[Array]) -> Any:
        """The output for preprocessed images of one shape. Call it while ``borrowed``."""
        batch = torch.from_numpy(np.stack(inputs)).permute(0, 3, 1, 2)
        like = next((p for p in self.module.parameters() if p.is_floating_point()), batch)
        # A user's ``view`` may need the plain layout; timm's networks are faster in the other.
        batch = (batch if self.is_timm else batch.contiguous()).to(like.device, like.dtype)
        try:
            return self.module(batch)
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            reason = (str(error).strip() or repr(error)).splitlines()[0]
            raise ShapeError(
                f"{self.name} cannot take a batch of shape {tuple(batch.shape)}; give the size "
                f"that it expects. It failed with: {reason}"
            ) from error


def tensors_in(output: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """The tensors in any nest of tuples, lists and dictionaries, each with its subscripts."""
    if isinstance(output, Tensor):
        yield name, output
    elif isinstance(output, tuple | list | dict):
        parts = output.items() if isinstance(output, dict) else enumerate(output)
        for key, part in parts:
            yield from tensors_in(part, f"{name}[{key}]")


def _preprocessing(module: nn.Module) -> Preprocessing:
    filters = (weights for weights in module.parameters() if weights.ndim == 4)
    channels = next((each.shape[1] for each in filters if each.shape[1] in (1, 3)), None)
    about = getattr(module, "pretrained_cfg", None)
    if not about:
        return Preprocessing(channels=channels)
    _, *size = about["input_size"]
    size = getattr(getattr(module, "patch_embed", None), "img_size", None) or size
    if channels == 1:  # timm leaves the configuration as it was for colour
        about = {**about, "mean": [np.mean(about["mean"])], "std": [np.mean(about["std"])]}
    return Preprocessing(size, channels or 3, about["mean"], about["std"], about["interpolation"])
