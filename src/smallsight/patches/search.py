"""Minimal patches for a model that scores whole images, within a budget of calls to it."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np

from smallsight.patches.cmirc import sub_patches
from smallsight.patches.crops import SUREST, Crop, CropEvaluator
from smallsight.patches.explanation import Criteria, Explanation, PyramidMetadata, Verdict
from smallsight.patches.guess import promising
from smallsight.patches.pyramid import Box, Level
from smallsight.pixels import Array
from smallsight.progress import track

DENSE_SIDE = 40  # images up to this get the paper's grid: every second size, at every pixel
SHRINK, OVERLAP = 0.8, 4  # otherwise each size is this share of the last, a quarter of it apart
SMALLEST, SMALLEST_SHARE = 4, 1 / 32  # of a patch; each smaller size has half again as many
LARGEST_BATCH = 256  # patches that are cut out at once
KEPT_FOR_PARTS = 4  # calls, for the MRP's own sub-patches


def grid(height: int, width: int) -> list[Level]:
    """The patches to choose from, smallest first and as yet unscored. The last is the whole image.

    A patch is a square, cut to the image where that is narrower.
    """
    side = max(height, width)
    sizes = list(range(side, 1, -2)) or [side]
    if side > DENSE_SIDE:
        ladder = (round(side * SHRINK**step) for step in range(32))
        sizes = [
            size for size in dict.fromkeys(ladder) if size >= max(SMALLEST, SMALLEST_SHARE * side)
        ]
    levels = []
    for size in sizes[::-1]:
        stride = max(size / OVERLAP, 1) if side > DENSE_SIDE else 1
        rows, columns = (_spans(length, min(size, length), stride) for length in (height, width))
        levels.append(Level(size, np.full((len(rows), len(columns), 1), np.nan), rows, columns))
    return levels


def _spans(length: int, size: int, stride: float) -> Array:
    starts = np.linspace(0, length - size, int(np.ceil((length - size) / stride - 0.1)) + 1)
    return starts.round().astype(int)[:, None] + (0, size)


class Search:
    """Descends size by size, and at each looks for one patch that is evidence."""

    def __init__(self, evaluator: CropEvaluator) -> None:
        self.evaluator, self.budget = evaluator, evaluator.budget
        self.levels = grid(*evaluator.image.shape[:2])
        self.found = [np.zeros(level.scores.shape[:2], bool) for level in self.levels]
        self._known: list[tuple[float, ...]] = []
        self._score(len(self.levels) - 1, [(0, 0)])

    def run(self, rule: str) -> None:
        """Spend the budget. ``rule`` is the one by which the MRP's size will be read."""
        for _ in track(self._steps(rule), "Searching", self.budget):
            pass

    def _steps(self, rule: str) -> Iterator[None]:
        """Yields once for each call of the model."""
        if self._unscored(*range(len(self.levels))) <= self._left:
            yield from self._complete(range(len(self.levels)))
        smallest = len(self.levels) - 1
        if not self.found[-1].any() and rule == "stable":
            return
        for index in reversed(range(len(self.levels) - 1)):
            # By the literal rule a size may fail and a smaller one pass, so each gets a share.
            floor = KEPT_FOR_PARTS if rule == "stable" else self._left * 2 // 3
            yield from self._look(index, floor)
            if self.found[index].any():
                smallest = index
            elif rule == "stable":
                break
        while smallest and self.found[smallest].any():
            yield from self._score_parts(smallest)
            if not self.found[smallest - 1].any():
                break
            smallest -= 1
        for index in range(max(smallest - 1, 0), len(self.levels)):
            if self._unscored(index) <= self._left:
                yield from self._complete([index])

    @property
    def _left(self) -> int:
        return self.budget - self.evaluator.calls

    def _unscored(self, *indices: int) -> int:
        return sum(int(np.isnan(self.levels[index].scores).sum()) for index in indices)

    def _look(self, index: int, floor: int) -> Iterator[None]:
        """Try the most promising patches of a size, until one passes or ``floor`` calls remain."""
        level, tries = self.levels[index], 0
        if level.size < self.evaluator.least_side:
            return
        while not self.found[index].any() and self._unscored(index) and self._left > floor:
            cells = np.argwhere(np.isnan(level.scores[..., 0]))
            centres = [
                level.columns.mean(axis=1)[cells[:, 1]],
                level.rows.mean(axis=1)[cells[:, 0]],
            ]
            candidates = np.column_stack([*centres, np.full(len(cells), level.size)])
            count = min(2 + tries // 8, LARGEST_BATCH, self._left - floor)
            known = np.array(self._known)
            chosen = cells[promising(known[:, :3], known[:, 3], candidates, count)]
            yield from self._score(index, chosen.tolist())
            tries += count

    def _score_parts(self, index: int) -> Iterator[None]:
        """Score the sub-patches of a size's best patch, which settles whether it is a cMIRC."""
        level, below = self.levels[index], self.levels[index - 1]
        row, column = best_cell(level, self.found[index])
        rows, columns = sub_patches(level, below)
        cells = product(np.unique(rows[row]), np.unique(columns[column]))
        new = [cell for cell in cells if np.isnan(below.scores[cell][0])]
        yield from self._score(index - 1, new[: max(self._left, 0)])

    def _complete(self, indices: Iterable[int]) -> Iterator[None]:
        """Score all the remaining patches of these sizes."""
        for index in indices:
            cells = np.argwhere(np.isnan(self.levels[index].scores[..., 0])).tolist()
            for start in range(0, len(cells), LARGEST_BATCH):
                yield from self._score(index, cells[start : start + LARGEST_BATCH])

    def _score(self, index: int, cells: list[Any]) -> list[None]:
        level = self.levels[index]
        crops = [Crop(*level.place(*cell)) for cell in cells]
        for cell, crop, answer in zip(cells, crops, self.evaluator.ask(crops), strict=True):
            level.scores[tuple(cell)] = answer.odds
            self.found[index][tuple(cell)] = answer.is_evidence
            margin = answer.odds - self.evaluator.bar
            if not answer.is_evidence and margin >= 0:  # blank, or beaten by another class
                margin = -2.0
            centre = crop.left + crop.width / 2, crop.top + crop.height / 2
            self._known.append((*centre, level.size, margin))
        return [None] * len(cells)


def best_cell(level: Level, found: Array) -> tuple[int, int]:
    """That of the best evidence or, where there is none, of the highest score."""
    merit = np.nan_to_num(level.scores[..., 0], nan=-np.inf) + 3 * SUREST * found
    row, column = np.unravel_index(merit.argmax(), merit.shape)
    return int(row), int(column)


class SearchedExplanation(Explanation):
    """Its pyramid holds the log-odds of the label, and NaN for the patches that were not scored.

    Attributes
    ----------
    calls, patches
        How many crops the model scored, and how many patches the grid has.
    indices
        The classes that make up the label. ``index`` is the likeliest of them.
    """

    def __init__(self, search: Search, classes: list[Any], criteria: Criteria) -> None:
        evaluator = search.evaluator  # not kept, since it holds the model and the image
        self._is_like_blank = evaluator.answers[evaluator.whole].odds < evaluator.blank_bar
        kept = [i for i, level in enumerate(search.levels) if np.isfinite(level.scores).any()]
        # One unscored level stays below, so that no patch passes for being of the smallest size.
        self._below = search.levels[max(kept[0] - 1, 0) : kept[0]]
        self.pyramid, self.criteria = [search.levels[index] for index in kept], criteria
        self._found = {search.levels[index].size: search.found[index] for index in kept}
        self.sizes = list(self._found)
        self.metadata = PyramidMetadata(classes, "independent", np.zeros(0))

        self.verdict = Verdict(np.exp(evaluator.whole_scores), evaluator.predicted)
        self.indices, self.is_normal = evaluator.labels, False
        self.index = self.indices[evaluator.whole_scores[self.indices].argmax()]
        self.label, self.predicted = classes[self.index], classes[self.verdict.choice]
        if len(self.indices) > 1:
            self.label = " + ".join(str(classes[index]) for index in self.indices)
        self._is_accepted = evaluator.is_accepted
        self._is_multilabel = evaluator.model.is_multilabel
        self.right = np.array([found.any() for found in self._found.values()])
        self.confidence = np.array([self.best_patch(size).confidence for size in self.sizes])
        self._whole_confidence = float(self.confidence[-1])

        self.calls = evaluator.calls
        self.patches = sum(level.scores.size for level in search.levels)
        self.complete = all(np.isfinite(level.scores).all() for level in search.levels)
        smaller = [level for level in search.levels if level.size < (self.mrp_size or np.inf)]
        if criteria.rule == "stable":  # one size without evidence settles it
            smaller = smaller[-1:] if self.mrp_size else []
        self.proven = all(
            level.size < evaluator.least_side or np.isfinite(level.scores).all()
            for level in smaller
        )

    @property
    def note(self) -> str | None:
        """Why there is no MRP, where there is none."""
        if self.mrp_size is not None:
            return None
        if self._is_accepted and self._is_like_blank:
            return f"no MRP: the model is about as sure of '{self.label}' for a blank image"
        if self._is_accepted:
            return "no MRP: the image is flat, or noise"
        if self._is_multilabel:
            return f"no MRP: the model does not find '{self.label}' in the image"
        return super().note

    @property
    def whole_confidence(self) -> float:
        return self._whole_confidence

    def take_verdict(self, verdict: Verdict) -> None:
        """For a model with a verdict of its own, whose crops are scored against its threshold."""
        self.verdict = verdict
        self._whole_confidence = float(verdict.probabilities[self.indices].sum())

    @property
    def evidence(self) -> Box | None:
        return self.mrp

    def best_patch(self, size: int) -> Box:
        level = self._level(size)
        cell = best_cell(level, self._found[size])
        return Box(*level.place(*cell), float(self.patch_confidence(size)[cell]))

    def patch_confidence(self, size: int) -> Array:
        return 0.5 + 0.5 * np.tanh(self._level(size).scores[..., 0] / 2)

    def recognizable(self, size: int, kind: str = "q-local") -> Array:
        """Which patches are evidence, whatever the ``kind``."""
        self._level(size)
        return self._found[size]

    def _judged_levels(self) -> Iterator[tuple[Level, Array, Array]]:
        for level in self._below:
            yield level, level.scores[..., 0], np.isfinite(level.scores[..., 0])
        yield from super()._judged_levels()

    def as_dict(self, sub_patches: bool = False) -> dict[str, Any]:
        effort = {"calls": self.calls, "patches": self.patches, "complete": self.complete}
        return super().as_dict(sub_patches) | effort
