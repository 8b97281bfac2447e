"""All that it takes to build a patch model's scorer, but for the weights."""

from dataclasses import dataclass, field
from typing import Any

from smallsight.nets.joint import JointScorer
from smallsight.nets.one_pass import OnePassScorer
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.pretrained import PretrainedScorer
from smallsight.nets.resize import NetworkMaker, ResizeScorer
from smallsight.nets.scorer import Scorer
from smallsight.nets.trunks import ScratchTrunk

SCORERS = ("one-pass", "photo", "resize")
"""That a user can ask for. Training for photos may end with a pretrained or a joint one."""
DENSE_SCORERS = ("one-pass", "resize")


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
    """See ``nets.pretrained.describe``."""

    def build(
        self, classes: int, network: NetworkMaker | None = None, to_edge: bool = True
    ) -> Scorer:
        """``network`` is the user's own, for the resize scorer."""
        scorer: Scorer
        if self.scorer == "one-pass":
            scorer = OnePassScorer(self.sizes, self.channels, classes, self.separate)
        elif self.scorer == "resize":
            scorer = ResizeScorer(self.sizes, self.channels, classes, network, to_edge)
        elif self.scorer == "photo":
            scorer = self._scratch(self.sizes[-1], classes)
        elif self.scorer == "pretrained":
            scorer = self._pretrained(classes)
        elif self.scorer == "joint":
            scorer = JointScorer(self._scratch(self.sizes[-2], classes), self._pretrained(classes))
        else:
            raise ValueError(f"there is no scorer {self.scorer!r}")
        self.apply(scorer)
        return scorer

    def apply(self, scorer: Scorer) -> None:
        """Tell a scorer, and any that it is made of, how its scores are read."""
        for part in scorer.modules():
            if isinstance(part, Scorer):
                part.normal, part.mirror = self.normal, self.mirror

    def _scratch(self, largest: int, classes: int) -> PhotoScorer:
        return PhotoScorer(ScratchTrunk(largest, self.channels), self.channels, classes)

    def _pretrained(self, classes: int) -> PretrainedScorer:
        about = self.pretrained or {}
        if about["shrink"] not in range(1, 129) or about["members"] not in range(1, 17):
            raise ValueError("the pretrained scorer's settings are out of range")
        return PretrainedScorer(about, self.channels, classes)
