"""Any model that scores whole images, as one thing that can be asked about crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smallsight.adapters.class_names import as_class_list
from smallsight.adapters.scores import MULTILABEL, MisreadError, ScoreReader
from smallsight.errors import InputError, ShapeError
from smallsight.parallel import batches
from smallsight.patches.explanation import Verdict
from smallsight.pixels import Array, resize, to_bytes_or_unit

BATCH_PIXELS = 8 * 224 * 224  # larger batches take more memory, and are no faster on a CPU
LARGEST_BATCH = 256
# Networks have 192 features or more, nearly always in multiples of 64; few have so many classes.
FEWEST_FEATURES, FEATURE_STEP = 192, 64


def as_bytes_or_unit(image: Array) -> Array:
    """Bytes stay as they are, and any other depth becomes floats from 0 to 1."""
    return image if image.dtype == np.uint8 else to_bytes_or_unit(image)


@dataclass
class WholeImageModel:
    """A model that is called with crops of one shape, and gives their log-probabilities."""

    name: str
    run: Callable[[Sequence[Array]], Any]
    """From crops of one shape to whatever the model gives."""
    size: Sequence[int] | None = None
    """The height and width to which crops are resized, if they are."""
    classes: list[Any] | None = None
    name_classes: Callable[[int], Any] | None = None
    """From the number of scores to the model's own names for them, or None."""
    read: Callable[[Array], Array] = as_bytes_or_unit
    """From an image at any depth to the pixels that are cropped: bytes, or floats from 0 to 1."""
    decide: Callable[[Array], Verdict] | None = None
    """From the whole image, as ``read`` gave it, to its verdict. By default the likeliest wins."""
    cost: float = 1.0
    """Of a pixel, against a deep network's. It sets the default budget."""
    fixed_batch: int | None = None
    """The one number of crops that ``run`` takes, if it is so strict."""
    reader: ScoreReader = field(default_factory=ScoreReader)
    _stretch: tuple[int, ...] | None = field(default=None, init=False)

    def __call__(self, crops: Sequence[Array]) -> Array:
        """Log-probabilities of shape (crops, classes)."""
        if self._stretch:
            crops = [resize(crop, *self._stretch) for crop in crops]
        fitting = int(np.clip(BATCH_PIXELS // self.pixels(crops[0]), 1, LARGEST_BATCH))
        parts = [self._score(some) for some in batches(crops, self.fixed_batch or fitting)]
        return np.concatenate(parts)

    @property
    def is_multilabel(self) -> bool:
        """Whether each class has a probability of its own. It is known after the first call."""
        return self.reader.meaning in MULTILABEL and not self.reader.is_single

    def pixels(self, image: Array) -> int:
        """The most pixels that one crop of ``image`` gives the model."""
        return int(np.prod(self.size or image.shape[:2]))

    def class_list(self, image: Array) -> list[Any]:
        """The class names, or indices where there are none. The model may be run on ``image``."""
        if self.classes is None:
            self([image])
        return list(self.classes or ())

    def with_reading[R](self, work: Callable[[], R], image: Array) -> R:
        """Do some work on an image, and start again if the model turns out to be misjudged.

        Logits can look like probabilities at first. And a model of unknown input size may refuse
        crops, which are then resized to the size of their image.
        """
        self._stretch = None
        while True:
            try:
                result = work()
            except MisreadError:
                continue
            except ShapeError:
                if self.size or self._stretch:
                    raise
                self._stretch = image.shape[:2]
                continue
            self.reader.require_certainty(self.name)
            return result

    def _score(self, crops: Sequence[Array]) -> Array:
        padded = [*crops, *[crops[-1]] * ((self.fixed_batch or 0) - len(crops))]
        known = None if self.classes is None else len(self.classes)
        scores = self.reader.read(self.name, self.run(padded), len(padded), known)
        if self.classes is None:
            self.classes = self._own_classes(scores.shape[1])
        if len(self.classes) != scores.shape[1]:
            raise InputError(
                f"{self.name} gives {scores.shape[1]} scores, and there are {len(self.classes)} "
                "class names"
            )
        return scores[: len(crops)]

    def _own_classes(self, count: int) -> list[Any]:
        if names := self.name_classes and self.name_classes(count):
            return as_class_list(names)
        has_feature_width = count >= FEWEST_FEATURES and count % FEATURE_STEP == 0
        if has_feature_width and self.reader.meaning == "logits" and not self.reader.stated:
            raise InputError(
                f"{self.name} gives {count} numbers that look like features, and explain needs a "
                "classifier; if they are class scores, give the classes or set scores to logits"
            )
        return list(range(count))
