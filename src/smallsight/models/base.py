"""What every trained model does, and what every way of training one provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.data.images import OnError, Source, as_sources, map_images, measure
from smallsight.models.file import write_model
from smallsight.outputs import PathLike
from smallsight.parallel import batches
from smallsight.patches.explanation import Reading
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array
from smallsight.probability import softmax


class Model(ABC):
    """A trained classifier. Its methods take lists of paths or of arrays."""

    kind: ClassVar[str]
    batch_size: ClassVar[int] = 64
    classes_: Array

    @abstractmethod
    def prepare(self, image: Array) -> Array:
        """The work on one image, which may run on any thread."""

    @abstractmethod
    def logits(self, prepared: Sequence[Array]) -> Array:
        """Calibrated scores of shape (images, classes)."""

    @abstractmethod
    def describe(self) -> str:
        """What the model is, in a phrase."""

    @abstractmethod
    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The settings and tensors that ``restore`` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        """The model again, from its ``contents``."""

    def check(self, prepared: Array) -> None:
        """Raise ValueError unless the tensors fit each other and the classes."""
        if self.logits([prepared]).shape != (1, len(self.classes_)):
            raise ValueError("the tensors do not give one score for each class")

    def stream(
        self, images: Sequence[Source], on_error: OnError | None = None
    ) -> Iterator[tuple[int, Array]]:
        """Yield ``(index, probabilities)`` in order, in memory that does not grow with the list."""
        prepared = map_images(self.prepare, images, "Classifying", on_error)
        # Idle BLAS threads spin, and would take the cores from the threads that decode.
        with threadpool_limits(1 if len(images) > self.batch_size else None, "blas"):
            for batch in batches(prepared, self.batch_size):
                indices, inputs = zip(*batch, strict=True)
                yield from zip(indices, softmax(self.logits(inputs).astype(float)), strict=True)

    def predict_proba(self, images: Iterable[Source]) -> Array:
        """Probabilities of shape (images, classes), in the order of ``classes_``."""
        rows = [row for _, row in self.stream(as_sources(images))]
        return np.array(rows).reshape(len(rows), len(self.classes_))

    def predict(self, images: Iterable[Source]) -> Array:
        """The likeliest class of each image."""
        return self.classes_[self.predict_proba(images).argmax(axis=1)]

    def save(self, path: PathLike) -> None:
        """Write one ``.safetensors`` file. An existing one is replaced whole or not at all."""
        settings, tensors = self.contents()
        header = {"kind": self.kind, "classes": self.classes_.tolist(), "settings": settings}
        write_model(path, header, tensors)


class PyramidModel(Model):
    """A model that scores patches, and so can show what decides it."""

    reading: Reading

    @abstractmethod
    def pyramids(self, prepared: Iterable[Array]) -> Iterator[ScorePyramid]:
        """The scores of all patches of each image, a few images at a time."""

    def patch_scores(self, image: Source) -> dict[int, Array]:
        """For each patch size, an array of scores indexed by row, column and class."""
        (pyramid,) = self.pyramids([measure(image, self.prepare)])
        return {level.size: level.scores for level in pyramid}


@dataclass(frozen=True)
class Examples:
    """Prepared images to learn from. ``labels`` index ``classes``; ``groups`` number objects."""

    inputs: list[Array]
    labels: Array
    groups: Array
    classes: Array

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, mask: Array) -> "Examples":
        inputs = [self.inputs[index] for index in np.flatnonzero(mask)]
        return Examples(inputs, self.labels[mask], self.groups[mask], self.classes)


class Learner(Protocol):
    """A way to train a model. All its tuning stays within the examples that it is given."""

    quick: ClassVar[bool]
    """Whether a fit is cheap enough to repeat for cross-validation."""

    @property
    def seed(self) -> int: ...

    def prepare(self, image: Array) -> Array:
        """The same as the trained model's ``prepare``."""

    def fit(self, examples: Examples) -> Model: ...
