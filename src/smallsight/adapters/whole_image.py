"""Any model that scores whole images, as one thing that can be asked about crops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from smallsight.errors import InputError, ShapeError
from smallsight.parallel import batches
from smallsight.pixels import Array, resize, to_bytes_or_unit

R = TypeVar("R")
BATCH_PIXELS = 8 * 224 * 224
LEAST_PROBABILITY = 1e-12


def as_bytes_or_unit(image: Array) -> Array:
    """Bytes stay as they are, and any other depth becomes floats from 0 to 1."""
    return image if image.dtype == np.uint8 else to_bytes_or_unit(image)


@dataclass
class WholeImageModel:
    name: str
    run: Callable[[Sequence[Array]], Any]
    """From crops of one shape to whatever the model gives."""
    size: Sequence[int] | None = None
    """To which crops are resized, if they are."""
    classes: list[Any] | None = None
    name_classes: Callable[[int], list[Any] | None] | None = None
    read: Callable[[Array], Array] = as_bytes_or_unit
    """From an image at any depth to the pixels that are cropped: bytes, or floats from 0 to 1."""
    decide: Callable[[Array], int] | None = None
    """From the whole image, as ``read`` gave it, to its class. By default that is the likeliest."""
    cost: float = 1.0
    """Of a pixel, against a deep network's."""
    _gives_probabilities: bool | None = field(default=None, init=False)
    _stretch: tuple[int, ...] | None = field(default=None, init=False)

    def pixels(self, image: Array) -> int:
        """That one call takes, at the most."""
        return int(np.prod(self.size or image.shape[:2]))

    def __call__(self, crops: Sequence[Array]) -> Array:
        """Log-probabilities of shape (crops, classes)."""
        crops = [resize(crop, *self._stretch) for crop in crops] if self._stretch else crops
        most = int(np.clip(BATCH_PIXELS // self.pixels(crops[0]), 1, 256))
        return np.concatenate(
            [self._logs(self.run(some), len(some)) for some in batches(crops, most)]
        )

    def class_list(self, image: Array) -> list[Any]:
        """Indices, where neither the model nor the user has names."""
        if self.classes is None:
            self([image])
        return list(self.classes or ())

    def _logs(self, output: Any, count: int) -> Array:
        scores = _as_scores(output, count, self.name)
        could_be = bool(((scores >= 0) & (scores <= 1 + 1e-3)).all()) and (
            scores.shape[1] == 1 or bool(np.allclose(scores.sum(axis=1), 1, atol=0.02))
        )
        if self._gives_probabilities and not could_be:
            raise _MisreadError
        if self._gives_probabilities is None:
            self._gives_probabilities = could_be
        if scores.shape[1] == 1:  # the second of two classes
            scores = np.hstack([1 - scores if self._gives_probabilities else 0 * scores, scores])
        if self._gives_probabilities:
            scores = np.log(scores.clip(LEAST_PROBABILITY))
        if self.classes is None:
            named = self.name_classes and self.name_classes(scores.shape[1])
            self.classes = named or list(range(scores.shape[1]))
        if len(self.classes) != scores.shape[1]:
            raise InputError(
                f"{self.name} gives {scores.shape[1]} scores, and there are {len(self.classes)} "
                "class names"
            )
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def with_reading(self, work: Callable[[], R], image: Array) -> R:
        """Do some work on an image, and start again if the model turns out to be misjudged.

        Logits can look like probabilities at first. And a model of unknown input size may refuse
        crops, which are then resized to the size of their image.
        """
        self._stretch = None
        while True:
            try:
                return work()
            except _MisreadError:
                self._gives_probabilities = False
            except ShapeError:
                if self.size or self._stretch:
                    raise
                self._stretch = image.shape[:2]


class _MisreadError(Exception):
    pass


def _as_scores(output: Any, count: int, name: str) -> Array:
    wanted = f"{name} must give logits or probabilities of shape (images, classes)"
    if isinstance(output, dict):
        output = output.get("logits", next(iter(output.values()), None))
    if isinstance(output, tuple) and output and np.ndim(output[0]):
        output = output[0]
    try:
        scores = np.asarray(output.detach().cpu().double() if hasattr(output, "detach") else output)
    except ValueError as error:
        raise InputError(f"{wanted}; got rows of different lengths") from error
    if scores.dtype.kind not in "fiub" or (scores.dtype.kind != "f" and scores.ndim < 2):
        raise InputError(f"{wanted}; got {type(output).__name__} of {scores.dtype}, such as labels")
    if (
        scores.shape[:1] != (count,)
        or not scores.size
        or np.sum(np.array(scores.shape[1:]) > 1) > 1
    ):
        raise InputError(f"{wanted}; got shape {scores.shape} for {count} image(s)")
    scores = scores.reshape(count, -1).astype(float)
    if np.isnan(scores).any() or (scores == np.inf).any():
        raise InputError(f"{wanted}; got NaN or infinity")
    return scores.clip(-1e30)
