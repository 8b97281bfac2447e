"""Minimal recognizable configurations, by the rule of Ullman et al. (2016).

A crop has five descendants: four at its corners with 80% of its sides, and itself at 80% of its
resolution. A MIRC is recognized, and none of its descendants is.
"""

import heapq
from dataclasses import dataclass, field
from typing import Any

from smallsight.patches.crops import Answer, Crop, CropEvaluator
from smallsight.patches.pyramid import Box

SHARE = 0.8
NAMES = ("top left", "top right", "bottom left", "bottom right", "lower resolution")
FEWEST_SAMPLES = 2  # along a side; with fewer a crop is flat


@dataclass(eq=False)
class Node:
    """A crop in the tree of descendants. Its own are listed only if they were scored."""

    crop: Crop
    answer: Answer
    finest: int
    """The most samples along a side that the model sees."""
    parent: Node | None = None
    descendants: list[Node] = field(default_factory=list)

    @property
    def box(self) -> Box:
        return Box(*self.crop[:4], self.answer.confidence)

    @property
    def samples(self) -> float:
        """Its resolution, along its longer side."""
        return min(max(self.crop.width, self.crop.height) * self.crop.detail, self.finest)

    @property
    def is_mirc(self) -> bool:
        recognized = [each.answer.is_evidence for each in self.descendants]
        return self.answer.is_evidence and bool(recognized) and not any(recognized)

    @property
    def gap(self) -> float:
        """The recognition gap: its confidence less that of its best descendant."""
        return self.answer.confidence - max(each.answer.confidence for each in self.descendants)

    @property
    def lineage(self) -> list[Node]:
        """From the whole image down to this crop."""
        return [*(self.parent.lineage if self.parent else ()), self]

    def as_dict(self, with_descendants: bool = True) -> dict[str, Any]:
        own = self.box.as_dict() | {"samples": round(self.samples)}
        if not with_descendants:
            return own
        return own | {"gap": self.gap, "descendants": [d.as_dict(False) for d in self.descendants]}


def descendants(crop: Crop, finest: int) -> list[Crop]:
    """In the order of ``NAMES``. ``finest`` is the most samples a side that the model sees."""
    width, height = (max(min(round(SHARE * side), side - 1), 1) for side in crop[2:4])
    lefts, tops = (
        (crop.left, crop.left + crop.width - width),
        (crop.top, crop.top + crop.height - height),
    )
    corners = [Crop(left, top, width, height, crop.detail) for top in tops for left in lefts]
    detail = SHARE * min(crop.detail, finest / max(crop.width, crop.height))
    return [*corners, crop._replace(detail=round(detail, 6))]


def find_mircs(evaluator: CropEvaluator, finest: int) -> tuple[list[Node], bool]:
    """Those found within the budget, with the fewest samples first, and whether that is all.

    The search goes deepest first, and among equals the most confident first.
    """
    root = Node(evaluator.whole, evaluator.answers[evaluator.whole], finest)
    waiting = [(0, 0.0, 0, root)] if root.answer.is_evidence else []
    seen, mircs = {root.crop}, []
    while waiting and evaluator.calls + len(NAMES) <= evaluator.budget:
        depth, _, _, node = heapq.heappop(waiting)
        if node.samples < FEWEST_SAMPLES:
            continue
        crops = descendants(node.crop, finest)
        node.descendants = [
            Node(*each, finest, node) for each in zip(crops, evaluator.ask(crops), strict=True)
        ]
        if node.is_mirc:
            mircs.append(node)
        for each in node.descendants:
            if each.answer.is_evidence and each.crop not in seen:
                seen.add(each.crop)
                heapq.heappush(waiting, (depth - 1, -each.answer.odds, len(seen), each))
    return sorted(mircs, key=lambda node: (node.samples, -node.answer.odds)), not waiting


def move_crops(mircs: list[Node], left: int, top: int) -> None:
    """Shift these MIRCs, their ancestors and their descendants to another origin."""
    ancestors = {node for mirc in mircs for node in mirc.lineage}
    children = {child for parent in ancestors for child in parent.descendants}
    for node in ancestors | children:
        node.crop = node.crop._replace(left=node.crop.left + left, top=node.crop.top + top)
