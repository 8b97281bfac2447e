"""All that it takes to build a patch model's scorer, but for the weights."""

from dataclasses import dataclass, field
from typing import Any

from torch import nn

from smallsight.nets.one_pass import OnePassScorer
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.pretrained import PretrainedTrunk
from smallsight.nets.resize import NetworkMaker, ResizeScorer
from smallsight.nets.scorer import Scorer
from smallsight.nets.trunks import ScratchTrunk

SCORERS = ("one-pass", "photo", "resize")


@dataclass(frozen=True)
class Design:
    scorer: str
    sizes: list[int]
    channels: int
    aggregation: str
    normal: int | None = None
    mirror: list[int] = field(default_factory=list)
    separate: bool = False
    own_network: bool = False
    pretrained: dict[str, Any] | None = None
    """The timm architecture of a photo scorer's trunk, and its input's mean and deviation."""

    def build(
        self, classes: int, network: NetworkMaker | None = None, to_edge: bool = True
    ) -> Scorer:
        """``network`` is the user's own for the resize scorer, or holds a trunk's first weights."""
        scorer: Scorer
        if self.scorer == "one-pass":
            scorer = OnePassScorer(self.sizes, self.channels, classes, self.separate)
        elif self.scorer == "resize":
            scorer = ResizeScorer(self.sizes, self.channels, classes, network, to_edge)
        elif self.pretrained:
            source = network if isinstance(network, nn.Module) else None
            scorer = PhotoScorer(PretrainedTrunk(self.pretrained, source), self.channels, classes)
        else:
            scorer = PhotoScorer(
                ScratchTrunk(self.sizes[-1], self.channels), self.channels, classes
            )
        scorer.normal = self.normal
        return scorer
