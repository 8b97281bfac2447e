"""The processes that ``torchrun`` has started to train one network. Usually there is just one."""

import atexit
import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import distributed, nn

from smallsight.errors import InputError
from smallsight.pixels import Array


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> Self:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
            return cls()
        if not distributed.is_initialized():
            if torch.cuda.is_available():
                local_rank, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
                if int(os.environ.get("LOCAL_WORLD_SIZE", local_rank + 1)) > gpus:
                    raise InputError(
                        f"there are more processes than GPUs; pass --nproc-per-node {gpus}"
                    )
                torch.cuda.set_device(local_rank)
            backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
            distributed.init_process_group(backend)
            atexit.register(distributed.destroy_process_group)
        return cls(distributed.get_rank(), distributed.get_world_size())

    def share(self, items: Array) -> Array:
        """This process's part. It has two at the least, which batch normalization needs."""
        own = items[self.rank :: self.size]
        return own if len(own) > 1 else np.roll(items, -self.rank)[:2]

    def own(self, random: np.random.Generator) -> np.random.Generator:
        return random if self.size == 1 else random.spawn(self.size)[self.rank]

    def wrap(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(
            module, broadcast_buffers=False, find_unused_parameters=True
        )

    def share_buffers(self, module: nn.Module) -> None:
        """Give all the first process's batch statistics."""
        for buffer in module.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)

    def broadcast(self, value: bool) -> bool:
        return bool(self._gather(value)[0])

    def require_same(self, value: object, remedy: str) -> None:
        if len(set(self._gather(value))) > 1:
            raise InputError(f"the processes of this training disagree: {remedy}")

    def _gather(self, value: object) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values
