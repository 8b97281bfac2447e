"""A trained classifier, of any kind."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple, Self

import numpy as np

from smallsight.blas import one_blas_thread
from smallsight.data.images import OnError, Source, as_sources, measure
from smallsight.data.labels import UNKNOWN
from smallsight.data.reading import map_pixels, path_of
from smallsight.errors import InputError
from smallsight.model import file, localizing
from smallsight.model.branch import BatchScores, Branch, Cells
from smallsight.model.decision import Decision, Scores, Verdicts
from smallsight.model.patch_scores import CropScorer, Pyramid, pyramid_of_cells
from smallsight.model.prediction import Defect, Prediction
from smallsight.model.preprocessing import ImagePreprocessing
from smallsight.model.thresholds import HeldOutScores
from smallsight.outputs import PathLike
from smallsight.parallel import batches
from smallsight.patches.pyramid import Box
from smallsight.pixels import Array


class Frame(NamedTuple):
    """The height and width of an image as it was given, and as the backbones see it."""

    shape: tuple[int, int]
    inner_shape: tuple[int, int]


class Prepared(NamedTuple):
    """One image after the work that may run on any thread. ``inputs`` has one for each branch."""

    frame: Frame
    inputs: list[Any]
    pixels: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier: preprocessing, branches and one decision. It is never changed.

    Its methods take lists of paths or of arrays.

    Attributes
    ----------
    kind
        The way in which it was trained, such as ``"inspection"`` or ``"fractal"``.
    classes_
        Shape (classes,): the labels, in the order of the probabilities.
    false_scores
        Shape (patch sizes, classes): the patch paper's expected false scores. None for a model
        that sees only whole images.
    held_out
        The scores from which another threshold can be set, for a model with a normal class.
    history
        How it came about: ``training_seconds``, and where known ``trained_on`` and ``version``.
    crop_scorer
        What scores the patches, where the first backbone's own features depend on their context.

    Examples
    --------
    >>> model = smallsight.load("model.safetensors")  # doctest: +SKIP
    >>> model.predict(["part.png"])  # doctest: +SKIP
    array(['good'], dtype='<U5')
    """

    kind: str
    classes_: Array
    preprocessing: ImagePreprocessing
    branches: tuple[Branch, ...]
    decision: Decision
    false_scores: Array | None = None
    held_out: HeldOutScores | None = None
    history: dict[str, Any] = field(default_factory=dict)
    crop_scorer: CropScorer | None = None

    def __repr__(self) -> str:
        return f"Model({self.describe()}; classes {self.classes_.tolist()})"

    @property
    def has_patches(self) -> bool:
        """Whether it can say where in an image its evidence lies."""
        return self.false_scores is not None

    @property
    def smallest_side(self) -> int:
        return max(branch.backbone.smallest_side for branch in self.branches)

    def describe(self) -> str:
        """What the model is, in a phrase."""
        used = [branch for branch in self.branches if self.decision.heads & set(branch.heads)]
        return " and ".join(branch.backbone.describe() for branch in used)

    def with_white(self, white: float | None) -> Self:
        """A model for a camera whose white has this value, such as 4095. None changes nothing."""
        if white is None:
            return self
        levels = replace(self.preprocessing.white, given=white)
        return replace(self, preprocessing=replace(self.preprocessing, white=levels))

    def predict(self, images: Iterable[Source]) -> Array:
        """The class of each image, after the threshold: shape (images,).

        It keeps to ``classes_``. An image that ``smallsight.predict`` calls unknown gets the
        likeliest class that is not the normal one.
        """
        return self.classes_[[index for index, _ in self._verdicts(images)]]

    def predict_proba(self, images: Iterable[Source]) -> Array:
        """Probabilities of shape (images, classes), in the order of ``classes_``."""
        rows = [probabilities for _, probabilities in self._verdicts(images)]
        return np.array(rows, float).reshape(len(rows), len(self.classes_))

    def patch_scores(self, image: Source) -> dict[int, Array]:
        """For each patch size, the scores of the patches alone: shape (rows, columns, classes)."""
        if not self.has_patches:
            raise InputError(
                f"this needs a patch model, and a {self.kind} model scores whole images only; "
                "train one with --method patch, or PatchClassifier"
            )
        is_file = isinstance(image, str | os.PathLike)
        # The other branches have a say only where the whole image is the largest patch.
        model = self if self.crop_scorer else replace(self, branches=self.branches[:1])
        prepared = measure(image, partial(model.prepare, is_file=is_file, keep_pixels=True))
        pyramid = model.pyramid(prepared, model.score([prepared]))
        return {level.size: level.scores for level in pyramid.levels}

    def save(self, path: PathLike) -> None:
        """Write one ``.safetensors`` file. An existing one is replaced whole or not at all."""
        file.write_file(path, *file.contents_of(self))

    def predictions(
        self, images: Sequence[Source], on_error: OnError | None = None, heat_maps: bool = False
    ) -> Iterator[tuple[int, Prediction]]:
        """Yield each usable image's index and record, in order and in bounded memory."""

        def records(batch: list[Prepared]) -> list[Prediction]:
            frames = [each.frame for each in batch]
            return self.records(self.score(batch), frames, heat_maps)

        for index, record in self.stream(records, images, on_error):
            yield index, replace(record, path=path_of(images[index]))

    def stream[R](
        self,
        work: Callable[[list[Prepared]], Iterable[R]],
        images: Sequence[Source],
        on_error: OnError | None = None,
        keep_pixels: bool = False,
    ) -> Iterator[tuple[int, R]]:
        """Read and prepare images on all cores, and yield ``(index, result)`` in order.

        ``work`` takes a batch of prepared images, and gives a result for each.
        """
        indices: deque[int] = deque()

        def prepared() -> Iterator[Prepared]:
            prepare = partial(self.prepare, keep_pixels=keep_pixels)
            for index, each in map_pixels(prepare, images, "Classifying", on_error):
                indices.append(index)
                yield each

        with one_blas_thread():
            for batch in self.batches(prepared()):
                for result in work(batch):
                    yield indices.popleft(), result

    def prepare(self, image: Array, is_file: bool = False, keep_pixels: bool = False) -> Prepared:
        """Preprocess one image, and do each branch's work on it that may run on any thread."""
        pixels = self.preprocessing(image, is_file)
        frame = Frame(image.shape[:2], pixels.shape[:2])
        inputs = [branch.prepare(pixels) for branch in self.branches]
        return Prepared(frame, inputs, pixels if keep_pixels else None)

    def batches(self, prepared: Iterable[Prepared]) -> Iterator[list[Prepared]]:
        """As many images at a time as suit the first backbone, which does most of the work."""
        backbone = self.branches[0].backbone

        def values(each: Prepared) -> int:
            return getattr(each.inputs[0], "size", 0)

        return batches(prepared, backbone.batch_size, backbone.batch_values, values)

    def score(self, batch: Sequence[Prepared], every_size: bool = True) -> BatchScores:
        """Every head's scores for some prepared images."""
        by_branch = [
            branch.score([each.inputs[number] for each in batch], every_size)
            for number, branch in enumerate(self.branches)
        ]
        return reduce(or_, by_branch)

    def records(
        self, scores: BatchScores, frames: Sequence[Frame], heat_maps: bool = False
    ) -> list[Prediction]:
        """Decide on some images, and find where their evidence lies."""
        decision, classes = self.decision, self.classes_.tolist()
        verdicts, reasons = self._decide(scores), decision.reasons
        odds = chances = [None] * len(frames)
        if decision.normal is not None:
            odds = decision.defect_odds(verdicts.logits).tolist()
            chances = (1 - verdicts.probabilities[:, decision.normal]).tolist()
        records = []
        for row, (frame, cells) in enumerate(zip(frames, scores.cells, strict=True)):
            index, reason = int(verdicts.choice[row]), reasons[verdicts.reason[row]] or None
            label, probabilities = (
                UNKNOWN if reason else classes[index],
                verdicts.probabilities[row],
            )
            record = Prediction(
                label, index, probabilities, chances[row], odds[row], reason, shape=frame.shape
            )
            if cells and (heat_maps or verdicts.is_flagged[row]):
                own = {name: each[row : row + 1] for name, each in scores.images.items()}
                flagged = bool(verdicts.is_flagged[row])
                record = self._localized(record, own, cells, frame, flagged, heat_maps)
            records.append(record)
        return records

    def pyramid(self, prepared: Prepared, scores: BatchScores) -> Pyramid:
        """The scores of one image's patches, each with nothing of the image outside it."""
        assert self.false_scores is not None
        assert prepared.pixels is not None
        corner = self.preprocessing.corner(*prepared.frame.shape)
        if self.crop_scorer is None:
            return pyramid_of_cells(self.branches[0], self.false_scores, scores).shifted(*corner)
        parts = self.branches[0].backbone, self.decision, self.false_scores
        return self.crop_scorer.pyramid(*parts, prepared.pixels, scores).shifted(*corner)

    def _decide(self, scores: BatchScores) -> Verdicts:
        """In double precision, which keeps the order of probabilities near 1."""
        return self.decision.decide({name: x.astype(float) for name, x in scores.images.items()})

    def _verdicts(self, images: Iterable[Source]) -> Iterator[tuple[int, Array]]:
        def decide(batch: list[Prepared]) -> Iterator[tuple[int, Array]]:
            verdicts = self._decide(self.score(batch, every_size=False))
            return zip(verdicts.choice.tolist(), verdicts.probabilities, strict=True)

        return (verdict for _, verdict in self.stream(decide, as_sources(images)))

    def _localized(
        self,
        record: Prediction,
        scores: Scores,
        cells: Cells,
        frame: Frame,
        is_flagged: bool,
        with_heat_map: bool,
    ) -> Prediction:
        decision, corner = self.decision, self.preprocessing.corner(*frame.shape)
        levels = localizing.cell_logits(decision, scores, cells)
        if with_heat_map:
            heat = localizing.heat_map(decision, levels, record.index, frame.shape, corner)
            record = replace(record, heat_map=heat)
        if not is_flagged:
            return record
        place = localizing.locate(levels, record.index, np.array(frame.inner_shape), corner)
        left, top, width, height = place.tolist()
        record = replace(record, box=Box(left, top, width, height, record.confidence))
        if decision.normal is None:
            return record
        defects: list[Defect] = []
        for corners, chances in localizing.separate_defects(decision, levels, frame.inner_shape):
            left, top, right, bottom = corners.tolist()
            chance = 1 - float(chances[decision.normal])
            box = Box(left + corner[0], top + corner[1], right - left, bottom - top, chance)
            chances[decision.normal] = -1
            kind = self.classes_.tolist()[int(chances.argmax())]
            defects.append(Defect(kind if defects else record.label, box))
        return replace(record, defects=tuple(defects))
