"""Small networks that score a frozen trunk's cells, learnt from image labels alone.

Each size has several members, and each member is kept from one fold of the images. So every image
has a score from a member that never saw it, and the members' mean has learnt from them all.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from smallsight.data.cache import ArrayCache
from smallsight.pixels import Array
from smallsight.progress import track

HIDDEN, HIDDEN_BELOW = 64, 16  # units of a member, at the largest size and at the others
BATCH, RATE, DECAY, DROPOUT = 20, 2e-3, 0.05, 0.5
FIRST_TOP, LAST_TOP = 4, 2  # an image's score is the mean of so many of its best cells
SHORTLIST, FULL_EVERY = 48, 3  # between full scans of an image, only its best cells are scored
MOST_CELLS = 1024  # of an image, to measure what is usual


class Heads(nn.Module):
    """The head of a size reads the first ``widths[size]`` features of a cell."""

    def __init__(self, widths: Sequence[int], classes: int, members: int) -> None:
        super().__init__()
        self.widths, self.members = list(widths), members
        self.centre, self.gain = (
            nn.Buffer(torch.zeros(widths[-1])),
            nn.Buffer(torch.ones(widths[-1])),
        )
        units = [HIDDEN_BELOW] * (len(widths) - 1) + [HIDDEN]
        self.hidden = nn.ModuleList(
            nn.Linear(w, members * n) for w, n in zip(widths, units, strict=True)
        )
        self.weights = nn.ParameterList(
            torch.randn(members, n, classes) / (3 * n) ** 0.5 for n in units
        )
        self.offsets = nn.ParameterList(torch.zeros(members, classes) for _ in units)

    def forward(self, cells: Tensor, level: int) -> Tensor:
        """From (..., features) to (..., members, classes)."""
        width = self.widths[level]
        weights, lift = self.hidden[level].parameters()
        first = weights * self.gain[:width]  # standardizes the cells without a pass over them
        hidden = functional.linear(cells[..., :width], first, lift - first @ self.centre[:width])
        hidden = hidden.relu_().unflatten(-1, (self.members, -1))
        return torch.einsum("...mh,mhc->...mc", hidden, self.weights[level]) + self.offsets[level]

    def lift(self, images: Iterable[Tensor]) -> None:
        """Raise the scores so that the members' mean peaks as high, on average, as one member does.

        Members peak in different places, so their mean peaks lower. Without this, a calibration or
        a threshold from single members' scores would let too many defects pass. An image's cells
        have the shape (rows, columns, views, features).
        """
        with torch.no_grad():
            gaps = [
                [s.amax(dim=0).mean(dim=0) - s.mean(dim=1).amax(dim=0) for s in scores]
                for cells in images
                for scores in [
                    [self(cells.flatten(0, 1), n).mean(dim=1) for n in range(len(self.widths))]
                ]
            ]
            for offsets, own in zip(self.offsets, zip(*gaps, strict=True), strict=True):
                offsets.add_(torch.stack(own).mean(dim=0))

    def own_scores(self, cells: Tensor, level: int) -> Tensor:
        """With dropout, from members' cells for each class: (members, N, classes, features)."""
        width, layer = self.widths[level], self.hidden[level]
        kept = functional.dropout(self.gain[:width].expand(cells.shape[1:]), DROPOUT)
        inputs = (cells - self.centre[:width]) * kept
        first, lift = (each.unflatten(0, (self.members, -1)) for each in layer.parameters())
        hidden = torch.baddbmm(lift[:, None], inputs.flatten(1, 2), first.mT).relu()
        scores = torch.einsum(
            "mnch,mhc->mnc", hidden.unflatten(1, cells.shape[1:3]), self.weights[level]
        )
        return scores + self.offsets[level][:, None]


class Views(NamedTuple):
    """The cells of views of the training images, and each view's label and fold."""

    cells: ArrayCache
    labels: Array
    folds: Array


def fit_heads(heads: Heads, views: Views, normal: int | None, steps: int, seed: int) -> None:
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
    chances = np.bincount(views.labels)[views.labels] ** -0.5  # halfway to even classes
    optimizer = torch.optim.AdamW(heads.parameters(), RATE, weight_decay=DECAY, fused=True)
    visits, shortlists = np.zeros(len(chances), int), dict[int, Array]()
    for step in track(range(steps), "Training on pretrained features", steps):
        drawn = random.choice(len(chances), BATCH, p=chances / chances.sum())
        known = [shortlists.get(i) if visits[i] % FULL_EVERY else None for i in drawn]
        images, visits[drawn] = list(map(cells_of, drawn, known)), visits[drawn] + 1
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
