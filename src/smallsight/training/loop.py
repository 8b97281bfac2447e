"""The training loop."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.errors import InputError
from smallsight.networks.base import TrainableNetwork, place, seeded
from smallsight.progress import track
from smallsight.training.checkpoint import Checkpoint
from smallsight.training.distributed import DistributedContext
from smallsight.training.recipes import Recipe
from smallsight.training.sampling import Sampler


def train(
    network: TrainableNetwork,
    sampler: Sampler,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Train in place. Each epoch's randomness depends only on the seed and its number.

    Under ``torchrun``, each process takes its share of every batch.
    """
    context = DistributedContext.join()
    place(network).train()
    optimizers = recipe.optimizers(network)
    first = checkpoint.restore(network, optimizers) if checkpoint else 0
    context.require_same(first, "the checkpoint must lie where every process can read it")
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    each_epoch, learn = (
        sampler.steps(recipe.batch),
        context.wrap(_BatchLoss(network, recipe, context.size > 1)),
    )

    def run_epoch(epoch: int) -> Iterator[None]:
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(1 << 62)) + context.rank)
        for step, (images, labels) in enumerate(
            sampler.batches(recipe.batch, epoch, random, context)
        ):
            done = (epoch + step / each_epoch) / recipe.epochs
            network.zero_grad()
            learn(images.to(network.device), labels.to(network.device), done).backward()
            for group, rate in groups:
                group["lr"] = rate * recipe.rate(done)
            for optimizer in optimizers:
                optimizer.step()
            yield
        context.share_buffers(network)
        if not all(parameter.isfinite().all() for parameter in network.parameters()):
            raise InputError("training diverged: the network's weights are no longer finite")
        if checkpoint and context.rank == 0:
            checkpoint.save(network, optimizers, epoch + 1)

    def steps() -> Iterator[None]:
        for epoch in range(first, recipe.epochs):
            yield from run_epoch(epoch)
            if context.broadcast(should_stop()):
                return
            network.train()

    with seeded(seed), torch.enable_grad():
        for _ in track(steps(), "Training", (recipe.epochs - first) * each_epoch):
            pass
    network.zero_grad()
    network.eval()


class _BatchLoss(nn.Module):
    """The loss of a batch, as the module that DistributedDataParallel wraps."""

    def __init__(self, network: TrainableNetwork, recipe: Recipe, all_at_once: bool) -> None:
        super().__init__()
        self.network, self.recipe, self.all_at_once = network, recipe, all_at_once

    def forward(self, images: Tensor, labels: Tensor, done: float) -> Tensor:
        """Unless ``all_at_once``, each network but the last takes its gradient here and now."""
        network, losses = self.network, list[Tensor]()
        for levels in network.for_training(images):
            if losses and not self.all_at_once:
                torch.autograd.backward(losses.pop())
            bags = [
                network.without_normal(each.reshape(len(labels), -1, network.classes))
                for each in levels
            ]
            losses.append(self.recipe.loss(bags, labels, done))
        return torch.stack(losses).sum()
