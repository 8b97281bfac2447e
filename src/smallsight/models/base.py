"""What every trained model does, and what every way of training one provides."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.data.cache import ArrayCache
from smallsight.data.images import OnError, Source, as_sources, map_images, measure
from smallsight.models.file import write_model
from smallsight.models.policy import Policy
from smallsight.outputs import PathLike
from smallsight.parallel import batches
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.patches.explanation import Criteria, Explanation, PyramidMetadata, Verdict
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array, at_depth
from smallsight.probability import softmax

R = TypeVar("R")
BATCH_VALUES = 1 << 22


class Model(ABC):
    """A trained classifier. Its methods take lists of paths or of arrays."""

    kind: ClassVar[str]
    batch_size: ClassVar[int] = 64
    classes_: Array
    policy = Policy()
    smallest_side = 1
    white: float | None = None
    """The white level of the 16-bit images that it was trained on."""
    training_seconds: float | None = None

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

    def read(self, image: Array) -> Array:
        """``prepare``, at the depth of the training images."""
        return self.prepare(at_depth(image, self.white))

    def check(self, prepared: Array) -> None:
        """Raise ValueError unless the tensors fit each other and the classes."""
        if self.logits([prepared]).shape != (1, len(self.classes_)):
            raise ValueError("the tensors do not give one score for each class")

    def judge(self, prepared: Iterable[Array]) -> Iterator[Verdict]:
        """The verdict on each image, a few images at a time."""
        for chances in self.probabilities(prepared):
            yield Verdict(chances, int(self.policy.decide(chances)))

    def probabilities(self, prepared: Iterable[Array]) -> Iterator[Array]:
        for batch in batches(prepared, self.batch_size, BATCH_VALUES, np.size):
            yield from softmax(self.logits(batch).astype(float))

    def stream(
        self,
        work: Callable[[Iterable[Array]], Iterator[R]],
        images: Sequence[Source],
        on_error: OnError | None = None,
    ) -> Iterator[tuple[int, R]]:
        """Read and prepare images on all cores, and yield ``(index, result of work)`` in order.

        Memory does not grow with the number of images.
        """
        indices: deque[int] = deque()

        def inputs() -> Iterator[Array]:
            for index, prepared in map_images(self.read, images, "Classifying", on_error):
                indices.append(index)
                yield prepared

        # Idle BLAS threads spin, and would take the cores from the threads that decode.
        with threadpool_limits(1, "blas") if len(images) > 8 else nullcontext():
            for result in work(inputs()):
                yield indices.popleft(), result

    def predict_proba(self, images: Iterable[Source]) -> Array:
        """Probabilities of shape (images, classes), in the order of ``classes_``."""
        rows = [row for _, row in self.stream(self.probabilities, as_sources(images))]
        return np.array(rows).reshape(len(rows), len(self.classes_))

    def predict(self, images: Iterable[Source]) -> Array:
        """The class of each image: the likeliest, unless the model has a threshold."""
        return self.classes_[self.policy.decide(self.predict_proba(images))]

    def save(self, path: PathLike) -> None:
        """Write one ``.safetensors`` file. An existing one is replaced whole or not at all."""
        settings, tensors = self.contents()
        header = {"kind": self.kind, "classes": self.classes_.tolist(), "settings": settings}
        own = {"white": self.white, "training_seconds": self.training_seconds}
        write_model(path, header | asdict(self.policy) | own, tensors)


class PyramidModel(Model):
    """A model that scores patches, and so can show what decides it."""

    metadata: PyramidMetadata

    @abstractmethod
    def pyramids(self, prepared: Iterable[Array]) -> Iterator[ScorePyramid]:
        """The scores of all patches of each image, a few images at a time."""

    def combine(self, image: Array, patch_logits: Array) -> Array:
        """The model's logits, given those of its largest patches."""
        return patch_logits

    def explanations(
        self, prepared: Iterable[Array], criteria: Criteria, labels: Iterable[int | None]
    ) -> Iterator[Explanation]:
        """``labels`` index the class to explain in each image; None is the predicted one."""
        waiting: deque[Array] = deque()

        def inputs() -> Iterator[Array]:
            for image in prepared:
                waiting.append(image)
                yield image

        aggregate = AGGREGATIONS[self.metadata.aggregation]
        for pyramid, label in zip(self.pyramids(inputs()), labels, strict=False):
            logits = self.combine(waiting.popleft(), aggregate(pyramid[-1].scores))
            chances = softmax(logits.astype(float))
            verdict = Verdict(chances, int(self.policy.decide(chances)))
            yield Explanation(pyramid, self.metadata, criteria, label, verdict)

    def explain_all(
        self, images: Sequence[Source], labels: Iterable[int | None], criteria: Criteria
    ) -> Iterator[tuple[int, Explanation]]:
        return self.stream(partial(self.explanations, criteria=criteria, labels=labels), images)

    def judge(self, prepared: Iterable[Array]) -> Iterator[Verdict]:
        for each in self.explanations(prepared, Criteria(), repeat(None)):
            yield each.verdict._replace(evidence=each.evidence)

    def patch_scores(self, image: Source) -> dict[int, Array]:
        """For each patch size, an array of scores indexed by row, column and class."""
        (pyramid,) = self.pyramids([measure(image, self.read)])
        return {level.size: level.scores for level in pyramid}


@dataclass(frozen=True)
class Examples:
    """Prepared images to learn from. ``labels`` index ``classes``; ``groups`` number objects."""

    inputs: ArrayCache
    labels: Array
    groups: Array
    classes: Array
    normal: int | None = None
    white: float | None = None
    seconds_each: float = 0.0
    """What it took to read and prepare an image."""
    parts: int = 6
    """A learner that sets validation data aside takes one part in so many."""

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, mask: Array) -> "Examples":
        inputs = self.inputs.take(np.flatnonzero(mask))
        return replace(self, inputs=inputs, labels=self.labels[mask], groups=self.groups[mask])


@dataclass(frozen=True)
class Fit:
    """A trained model, and its logits for the examples that were ``held`` out of its fitting."""

    model: Model
    held: Array
    logits: Array
    choice: str = ""
    """Why this model, where there was a choice."""


class Learner(Protocol):
    """A way to train a model. All its tuning stays within the examples that it is given."""

    quick: ClassVar[bool]
    """Whether a fit is cheap enough to repeat for cross-validation."""

    @property
    def seed(self) -> int: ...

    def prepare(self, image: Array) -> Array:
        """What ``fit`` needs of one image."""

    def validation(self, examples: Examples) -> Array:
        """A mask of the examples that ``fit`` will, at the least, give held-out logits for."""

    def fit(self, examples: Examples) -> Fit: ...
