"""A timm network, as a scorer whose one patch is the whole image."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from smallsight.data.preprocessing import Preprocessing
from smallsight.nets.scorer import Scorer


class WholeScorer(Scorer):
    name: ClassVar[str] = "whole"

    def __init__(self, network: Any, preprocessing: Preprocessing, classes: int) -> None:
        super().__init__([max(preprocessing.size or ())], 3, classes)
        self.network = network
        self.mean, self.std = (
            nn.Buffer(torch.tensor(values).view(-1, 1, 1), persistent=False)
            for values in (preprocessing.mean, preprocessing.std)
        )

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        return [self.network((images - self.mean) / self.std)[:, None, None]]

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        yield [scores.flatten(1, 2) for scores in self.dense(images, self.sizes)]

    def delicate(self) -> list[Tensor]:
        head = self.network.get_classifier()
        parts = head if isinstance(head, tuple) else [head]
        new = {id(each) for part in parts for each in part.parameters()}
        return [each for each in self.parameters() if id(each) not in new]
