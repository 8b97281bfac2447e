"""Small networks that score a frozen trunk's cells, learnt from image labels alone.

Each size has several members, and each member is kept from one fold of the images. So every image
has a score from a member that never saw it, and the members' mean has learnt from them all.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN, HIDDEN_BELOW = 64, 16  # units of a member, at the largest size and at the others
DROPOUT = 0.5


class HeadEnsemble(nn.Module):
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
        gaps: list[list[Tensor]] = [[] for _ in self.widths]
        with torch.no_grad():
            for cells in images:
                for level, level_gaps in enumerate(gaps):
                    scores = self(cells.flatten(0, 1), level).mean(dim=1)  # cells, members, classes
                    peak_of_a_member = scores.amax(dim=0).mean(dim=0)
                    peak_of_the_mean = scores.mean(dim=1).amax(dim=0)
                    level_gaps.append(peak_of_a_member - peak_of_the_mean)
            for offsets, level_gaps in zip(self.offsets, gaps, strict=True):
                offsets.add_(torch.stack(level_gaps).mean(dim=0))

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
