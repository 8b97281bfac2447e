"""The training loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from smallsight.errors import InputError
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.feed import Feed
from smallsight.nets.recipes import Recipe
from smallsight.nets.scorer import Scorer, place
from smallsight.nets.team import Team
from smallsight.progress import track


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable torch, with the caller's random state put back afterwards."""
    with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(seed)
        yield


def train(
    scorer: Scorer,
    feed: Feed,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Train in place. Each epoch's randomness depends only on the seed and its number.

    Under ``torchrun``, each process takes its share of every batch.
    """
    team = Team.join()
    place(scorer).train()
    optimizers = recipe.optimizers(scorer)
    first = checkpoint.restore(scorer, optimizers) if checkpoint else 0
    team.require_same(first, "the checkpoint must lie where every process can read it")
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    each_epoch, learn = feed.steps(recipe.batch), team.wrap(_Lesson(scorer, recipe, team.size > 1))

    def run_epoch(epoch: int) -> Iterator[None]:
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(1 << 62)) + team.rank)
        for step, (images, labels) in enumerate(feed.batches(recipe.batch, epoch, random, team)):
            done = (epoch + step / each_epoch) / recipe.epochs
            scorer.zero_grad()
            learn(images.to(scorer.device), labels.to(scorer.device), done).backward()
            for group, rate in groups:
                group["lr"] = rate * recipe.rate(done)
            for optimizer in optimizers:
                optimizer.step()
            yield
        team.share_buffers(scorer)
        if not all(parameter.isfinite().all() for parameter in scorer.parameters()):
            raise InputError("training diverged: the network's weights are no longer finite")
        if checkpoint and team.rank == 0:
            checkpoint.save(scorer, optimizers, epoch + 1)

    def steps() -> Iterator[None]:
        for epoch in range(first, recipe.epochs):
            yield from run_epoch(epoch)
            if team.leader_says(should_stop()):
                return
            scorer.train()

    with seeded(seed), torch.enable_grad():
        for _ in track(steps(), "Training", (recipe.epochs - first) * each_epoch):
            pass
    scorer.zero_grad()
    scorer.eval()


class _Lesson(nn.Module):
    """The loss of a batch, as the module that DistributedDataParallel wraps."""

    def __init__(self, scorer: Scorer, recipe: Recipe, all_at_once: bool) -> None:
        super().__init__()
        self.scorer, self.recipe, self.all_at_once = scorer, recipe, all_at_once

    def forward(self, images: Tensor, labels: Tensor, done: float) -> Tensor:
        """Unless ``all_at_once``, each network but the last takes its gradient here and now."""
        scorer, losses = self.scorer, list[Tensor]()
        for levels in scorer.for_training(images):
            if losses and not self.all_at_once:
                torch.autograd.backward(losses.pop())
            bags = [scorer.muted(each.reshape(len(labels), -1, scorer.classes)) for each in levels]
            losses.append(self.recipe.loss(bags, labels, done))
        return torch.stack(losses).sum()
