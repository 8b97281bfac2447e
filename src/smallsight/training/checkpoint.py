"""The state of a training after an epoch, from which it goes on as if it had not stopped."""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors
import safetensors.torch
from torch import nn
from torch.optim import Optimizer

from smallsight.errors import InputError
from smallsight.outputs import PathLike, write_bytes
from smallsight.parts import under_prefix
from smallsight.pixels import Array

log = logging.getLogger(__name__)

ENTRY = "smallsight-checkpoint"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str
    """A digest of the data and settings. A file with another is not resumed."""

    @classmethod
    def of(
        cls, path: PathLike | None, settings: object, images: Iterable[Array], labels: Array
    ) -> Self | None:
        if path is None:
            return None
        digest = hashlib.sha256(repr((settings, labels.tolist())).encode())
        for image in images:
            digest.update(np.ascontiguousarray(image).data)
        return cls(Path(path), digest.hexdigest())

    def save(self, network: nn.Module, optimizers: Sequence[Optimizer], epochs: int) -> None:
        tensors = {f"network.{name}": value for name, value in network.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}.{index}.{name}": value for name, value in state.items()}
        plain = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        write_bytes(self.path, safetensors.torch.save(plain, {ENTRY: f"{self.run} {epochs}"}))

    def remove(self) -> None:
        """Delete the file, unless it is another training's."""
        with suppress(InputError):
            if self.path.exists() and self._stored()[0] == self.run:
                self.path.unlink()

    def _stored(self) -> tuple[str, str]:
        """The digest of the run that wrote the file, and its number of epochs."""
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                run, epochs = file.metadata()[ENTRY].split()
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{self.path} is not a checkpoint; move or remove it") from error
        return run, epochs

    def restore(self, network: nn.Module, optimizers: Sequence[Optimizer]) -> int:
        """The number of epochs already done."""
        if not self.path.exists():
            return 0
        run, epochs = self._stored()
        if run != self.run:
            raise InputError(
                f"{self.path} holds an unfinished training with other images or options; "
                "repeat those to resume it, or remove the file to start afresh"
            )
        tensors = safetensors.torch.load(self.path.read_bytes())
        network.load_state_dict(under_prefix("network", tensors))
        for number, optimizer in enumerate(optimizers):
            parameters = [each for group in optimizer.param_groups for each in group["params"]]
            for index, parameter in enumerate(parameters):
                optimizer.state[parameter] = {
                    # Fused optimizers take the state to lie in memory as its parameter does.
                    name: parameter.detach().clone().copy_(value) if value.ndim else value
                    for name, value in under_prefix(f"{number}.{index}", tensors).items()
                }
            optimizer.load_state_dict(optimizer.state_dict())  # puts step counts on their device
        log.info("resuming after epoch %s, from %s", epochs, self.path)
        return int(epochs)
