"""The patch-based classifier: an image is what its best patch says that it is."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from smallsight.errors import ImageError, InputError
from smallsight.models.base import PyramidModel
from smallsight.models.design import DENSE_SCORERS, Design
from smallsight.models.file import under
from smallsight.nets.scorer import Scorer, load_tensors, tensors_of
from smallsight.nets.training import seeded
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.patches.explanation import PyramidMetadata
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array, resize, to_bytes_or_unit

LARGEST_SIDE = 256  # of an image with a patch at every pixel


@dataclass(eq=False, repr=False)
class PatchModel(PyramidModel):
    """The scores of a size are ``slopes[size] * raw + offsets[size]``."""

    kind: ClassVar[str] = "patch"
    classes_: Array
    design: Design
    scorer: Scorer
    slopes: Array
    offsets: Array
    false_scores: Array

    def __post_init__(self) -> None:
        design = self.design
        design.apply(self.scorer)
        self.is_dense = design.scorer in DENSE_SCORERS
        self.smallest_side = design.sizes[-1] if self.is_dense else 1
        self.metadata = PyramidMetadata(
            self.classes_.tolist(), design.aggregation, self.false_scores, design.normal
        )

    def prepare(self, image: Array) -> Array:
        (height, width), largest = image.shape[:2], self.design.sizes[-1]
        if self.is_dense and min(height, width) < largest:
            raise ImageError(
                f"the image is {width}x{height} pixels, smaller than the model's patch size of "
                f"{largest}; enlarge it, or train with smaller sizes"
            )
        if self.is_dense and height * width > LARGEST_SIDE**2:
            raise ImageError(
                f"the image is {width}x{height} pixels, and this model is for small images, of up "
                f"to {LARGEST_SIDE}x{LARGEST_SIDE}; shrink it to the size of the training images"
            )
        return to_bytes_or_unit(image)

    def pyramids(self, prepared: Iterable[Array]) -> Iterator[ScorePyramid]:
        return self._top_levels(prepared, len(self.design.sizes))

    def logits(self, prepared: Sequence[Array]) -> Array:
        aggregate = AGGREGATIONS[self.design.aggregation]
        return np.stack([aggregate(level.scores) for (level,) in self._top_levels(prepared, 1)])

    def as_patches(self, images: Sequence[Array]) -> Iterator[Array]:
        """For each size, the scores of whole images that are resized to it: (images, classes)."""
        for size, slope, offsets in zip(self.design.sizes, self.slopes, self.offsets, strict=True):
            (scores,) = self.scorer.read([resize(image, size, size) for image in images], [size])
            yield slope * scores[:, 0, 0] + offsets

    def describe(self) -> str:
        design = self.design
        sizes = " to ".join(map(str, dict.fromkeys((design.sizes[0], design.sizes[-1]))))
        details = [f"{design.scorer} scorer"]
        details += [f"with {design.pretrained['architecture']}"] if design.pretrained else []
        details += ["winner-directed"] if design.aggregation == "winner" else []
        colour = "grey" if design.channels == 1 else "colour"
        return f"{colour} patches of {sizes} pixels ({', '.join(details)})"

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        tensors = {f"scorer.{name}": value for name, value in tensors_of(self.scorer).items()}
        own = {"slopes": self.slopes, "offsets": self.offsets, "false_scores": self.false_scores}
        return asdict(self.design), tensors | own

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        network = settings.pop("network", None)
        design = Design(**settings)
        if design.own_network and network is None:
            raise InputError(
                "this model was trained with its own network, and a model file holds no code; "
                "open it in Python with smallsight.load(path, network=...)"
            )
        own = [tensors[name] for name in ("slopes", "offsets", "false_scores")]
        shape = (len(design.sizes), len(classes))
        if [each.shape for each in own] != [shape[:1], shape, shape] or not (
            design.aggregation in AGGREGATIONS
            and design.channels in (1, 3)
            and design.normal in (None, *range(len(classes)))
            and design.mirror in ([], [0], [1], [0, 1])
            and design.sizes == sorted(set(design.sizes))
            and (design.scorer not in DENSE_SCORERS or set(design.sizes) <= set(range(1, 129)))
        ):
            raise ValueError("the settings do not fit the tensors")
        with seeded(0):
            scorer = design.build(len(classes), network if design.own_network else None)
        if scorer.sizes != design.sizes:
            raise ValueError("the sizes are not the scorer's")
        load_tensors(scorer, under("scorer.", tensors))
        return cls(classes, design, scorer, *own)

    def _top_levels(self, prepared: Iterable[Array], count: int) -> Iterator[ScorePyramid]:
        calibration = list(zip(self.slopes[-count:], self.offsets[-count:], strict=True))
        for pyramid in self.scorer.scan(prepared, self.design.sizes[-count:]):
            yield [
                replace(level, scores=slope * level.scores + offsets)
                for level, (slope, offsets) in zip(pyramid, calibration, strict=True)
            ]
