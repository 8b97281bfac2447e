"""Multiple-instance training of the small networks on a frozen timm network's cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smallsight.data.cache import ArrayCache
from smallsight.networks.ensemble import HeadEnsemble
from smallsight.pixels import Array
from smallsight.progress import track

BATCH, RATE, DECAY = 20, 2e-3, 0.05
FIRST_TOP, LAST_TOP = 4, 2  # an image's score is the mean of so many of its best cells
SHORTLIST, FULL_EVERY = 48, 3  # between full scans of an image, only its best cells are scored
MOST_CELLS = 1024  # of an image, to measure what is usual


class Views(NamedTuple):
    """The cells of views of the training images, and each view's label and fold."""

    cells: ArrayCache
    labels: Array
    folds: Array


def fit_heads(heads: HeadEnsemble, views: Views, normal: int | None, steps: int, seed: int) -> None:
    random, device = np.random.default_rng(seed), heads.centre.device

    def cells_of(index: int, rows: Array | None = None) -> Tensor:
        cells = views.cells[index].reshape(-1, heads.widths[-1])
        return torch.from_numpy(cells if rows is None else cells[rows]).to(device).float()

    sample = torch.cat(
        [cells_of(i)[:MOST_CELLS] for i in random.permutation(len(views.labels))[:100]]
    )
    heads.centre[:], heads.gain[:] = sample.mean(dim=0), 1 / (sample.std(dim=0) + 0.01)
    classes = heads.offsets[0].shape[1]
    rivals = torch.arange(classes, device=device) != (-1 if normal is None else normal)
    draw_weights = np.bincount(views.labels)[views.labels] ** -0.5  # halfway to even classes
    optimizer = torch.optim.AdamW(heads.parameters(), RATE, weight_decay=DECAY, fused=True)
    visits, shortlists = np.zeros(len(draw_weights), int), dict[int, Array]()
    for step in track(range(steps), "Training on pretrained features", steps):
        drawn = random.choice(len(draw_weights), BATCH, p=draw_weights / draw_weights.sum())
        known = [shortlists.get(i) if visits[i] % FULL_EVERY else None for i in drawn]
        images = list(map(cells_of, drawn, known, strict=True))
        visits[drawn] += 1
        cells, counts = torch.cat(images), [len(each) for each in images]
        labels = torch.from_numpy(views.labels[drawn]).to(device).long()
        shown = torch.from_numpy(views.folds[drawn] != np.arange(heads.members)[:, None]).to(device)
        top = round(FIRST_TOP + (LAST_TOP - FIRST_TOP) * step / steps)
        optimizer.zero_grad()
        for level, width in enumerate(heads.widths):
            with torch.no_grad():
                each = torch.split(heads(cells, level), counts)
                best = _best_cells(each, top)
            with torch.enable_grad():
                scores = heads.own_scores(
                    functional.embedding(best, cells[:, :width].contiguous()), level
                ).unflatten(1, (BATCH, top))
                losses = functional.cross_entropy(
                    (scores.mean(dim=2) * rivals).permute(0, 2, 1),
                    labels.expand(heads.members, -1),
                    label_smoothing=0.05,
                    reduction="none",
                )
                torch.autograd.backward((losses * shown).sum() / BATCH)
        for index, rows, own in zip(drawn, known, each, strict=True):
            if rows is None:
                standing = (own - own.mean(dim=0))[..., rivals].amax(dim=(1, 2))
                shortlists[index] = standing.topk(min(SHORTLIST, len(own))).indices.cpu().numpy()
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimizer.step()


def _best_cells(scores: Sequence[Tensor], top: int) -> Tensor:
    """The rows of each image's best cells, as (members, images * top, classes)."""
    rows, start = [], 0
    for own in (each.permute(1, 2, 0).contiguous() for each in scores):
        found = own.topk(min(top, own.shape[2])).indices
        rows.append(start + found[..., torch.arange(top) % found.shape[2]])
        start += own.shape[2]
    return torch.cat(rows, dim=2).mT
