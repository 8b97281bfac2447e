"""The training loop."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from smallsight.errors import InputError
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.feed import Feed
from smallsight.nets.recipes import Recipe
from smallsight.nets.scorer import Scorer
from smallsight.progress import track


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Repeatable torch, with the caller's random state put back afterwards."""
    with torch.random.fork_rng(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        torch.manual_seed(seed)
        yield


def train(
    scorer: Scorer, feed: Feed, recipe: Recipe, seed: int, checkpoint: Checkpoint | None = None
) -> None:
    """Train in place. Each epoch's randomness depends only on the seed and its number."""
    scorer.place()
    scorer.train()
    optimizers = recipe.optimizers(scorer)
    first = checkpoint.restore(scorer, optimizers) if checkpoint else 0
    groups = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    each_epoch = feed.steps(recipe.batch)

    def run_epoch(epoch: int) -> Iterator[None]:
        random = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(random.integers(1 << 62)))
        for step, (images, labels) in enumerate(feed.batches(recipe.batch, epoch, random)):
            done = (epoch + step / each_epoch) / recipe.epochs
            scorer.zero_grad()
            for levels in scorer.for_training(images.to(scorer.device)):
                bags = [
                    scorer.muted(each.reshape(len(labels), -1, scorer.classes)) for each in levels
                ]
                torch.autograd.backward(recipe.loss(bags, labels.to(scorer.device), done))
            for group, rate in groups:
                group["lr"] = rate * recipe.rate(done)
            for optimizer in optimizers:
                optimizer.step()
            yield
        if not all(parameter.isfinite().all() for parameter in scorer.parameters()):
            raise InputError("training diverged: the network's weights are no longer finite")
        if checkpoint:
            checkpoint.save(scorer, optimizers, epoch + 1)

    steps = (step for epoch in range(first, recipe.epochs) for step in run_epoch(epoch))
    with seeded(seed), torch.enable_grad():
        for _ in track(steps, "Training", (recipe.epochs - first) * each_epoch):
            pass
    scorer.zero_grad()
    scorer.eval()
