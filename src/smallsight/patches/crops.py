"""Asking a model that scores whole images about crops of one, and when its answer is evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from smallsight.errors import InputError
from smallsight.pixels import Array, resize, to_grey, to_unit

Judge = Callable[[Sequence[Array]], Array]
"""From crops of one shape to log-probabilities of shape (crops, classes)."""

FLAT = 0.006  # the deviation of a flat crop, where white is 1
NOISE_CORRELATION, NOISE_PEAK = 0.15, 5.0
TOLD_FROM_NOISE = 8  # pixels a side; smaller crops count only if no tiny noise falls in the class
SMALL_IMAGE, TINY_CONTROLS = 208, 32  # larger images are not searched that far down
CONTROL_MARGIN = 1.0  # by which a crop's log-odds must pass those of a blank one in the class
SUREST = 20.0  # log-odds


class Crop(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    detail: float = 1.0
    """The share of its resolution that is kept."""

    def of(self, image: Array) -> Array:
        pixels = image[self.top : self.top + self.height, self.left : self.left + self.width]
        if self.detail == 1:
            return pixels
        coarse = resize(pixels, *(max(round(side * self.detail), 1) for side in pixels.shape[:2]))
        return resize(coarse, self.height, self.width)


@dataclass(frozen=True)
class Answer:
    odds: float
    """The log-odds of the class."""
    is_evidence: bool

    @property
    def confidence(self) -> float:
        return float(0.5 + 0.5 * np.tanh(self.odds / 2))


class CropEvaluator:
    """A model's answers about one class in one image. Each crop is scored once, on its own.

    A crop is evidence where the class comes first, with a confidence of ``q``; or, where the whole
    image falls short of that, of half the whole image's. Every model puts blank crops in some
    class. So a flat or noise crop is never evidence, and where blank controls fall in this class,
    a crop must clearly beat them.
    """

    def __init__(
        self,
        judge: Judge,
        image: Array,
        label: int | None,
        q: float,
        budget: int,
        predicted: int | None = None,
    ) -> None:
        self.judge, self.image, self.answers = judge, image, dict[Crop, Answer]()
        self.budget = budget
        self.whole = Crop(0, 0, image.shape[1], image.shape[0])
        (self.whole_scores,) = judge([image])
        self.predicted = int(self.whole_scores.argmax()) if predicted is None else predicted
        self.label = self.predicted if label is None else label
        if self.label >= len(self.whole_scores):
            raise InputError(
                f"the model has {len(self.whole_scores)} classes, and no class {label}"
            )
        self.calls, self.bar = 1, float(np.log(q / (1 - q)))
        if self.whole_scores.argmax() == self.label and self._odds(self.whole_scores) < self.bar:
            half = np.exp(self.whole_scores[self.label]) / 2
            self.bar = float(np.log(half / (1 - half)))
        self.blank_bar = -np.inf
        for control in _controls(image):
            (scores,), self.calls = judge([control]), self.calls + 1
            if scores.argmax() == self.label:
                self.blank_bar = max(self.blank_bar, self._odds(scores) + CONTROL_MARGIN)
        self.bar, self.least_side = max(self.bar, self.blank_bar), 1
        if max(image.shape[:2]) <= SMALL_IMAGE and (count := min(TINY_CONTROLS, budget // 8)):
            self.calls += count
            if (judge(_tiny_noise(image, count)).argmax(axis=1) == self.label).any():
                self.least_side = min(TOLD_FROM_NOISE, max(image.shape[:2]))
        self.answers[self.whole] = self._answer(image, self.whole_scores)

    def ask(self, crops: Sequence[Crop]) -> list[Answer]:
        by_shape: dict[tuple[int, int], list[Crop]] = {}
        for crop in dict.fromkeys(crop for crop in crops if crop not in self.answers):
            by_shape.setdefault((crop.width, crop.height), []).append(crop)
        for alike in by_shape.values():
            pixels, self.calls = [crop.of(self.image) for crop in alike], self.calls + len(alike)
            self.answers.update(
                zip(alike, map(self._answer, pixels, self.judge(pixels)), strict=True)
            )
        return [self.answers[crop] for crop in crops]

    def _odds(self, scores: Array) -> float:
        rest = np.logaddexp.reduce(np.delete(scores, self.label))
        return float(np.clip(scores[self.label] - rest, -SUREST, SUREST))

    def _answer(self, pixels: Array, scores: Array) -> Answer:
        odds, others = self._odds(scores), np.delete(scores, self.label).max()
        passes = scores[self.label] > others and odds >= self.bar
        is_large = max(pixels.shape[:2]) >= self.least_side
        return Answer(odds, bool(passes) and is_large and not is_blank(pixels))


def is_blank(pixels: Array) -> bool:
    """Flat, or white noise: no pixel goes with its neighbours, and no spot stands out."""
    unit = pixels if pixels.dtype == np.float32 else to_unit(pixels)
    if np.ptp(unit, axis=(0, 1)).max() <= 2 * FLAT:
        return True
    plane = to_grey(unit) - to_grey(unit).mean()
    if min(plane.shape) < TOLD_FROM_NOISE or plane.std() == 0:
        return False
    plane /= plane.std()
    across, down = (plane[:, 1:] * plane[:, :-1]).mean(), (plane[1:] * plane[:-1]).mean()
    if max(abs(across), abs(down)) > max(NOISE_CORRELATION, 2.5 / plane.size**0.5):
        return False
    return bool(3 * abs(cv2.blur(plane, (3, 3))[1:-1, 1:-1]).max(initial=0) < NOISE_PEAK)


def _controls(image: Array) -> list[Array]:
    """A flat image of the usual colour, and two of noise with the usual spread about it."""
    random, controls = np.random.default_rng(0), []
    for shrunk, share in ((4, 0), (2, 1), (8, 1)):
        shape = [min(max(side // shrunk, 4), side, 512) for side in image.shape[:2]]
        controls.append(_like(image, share * random.standard_normal(shape)))
    return controls


def _tiny_noise(image: Array, count: int) -> list[Array]:
    """Of every usual brightness and contrast."""
    random = np.random.default_rng(0)
    levels, contrasts = random.uniform(-1.5, 1.5, (2, count, 1, 1))
    return list(_like(image, levels + contrasts * random.standard_normal((count, 4, 4))))


def _like(image: Array, deviations: Array) -> Array:
    """Pixels within the image's usual range, which cannot hold what a rare bright spot does."""
    step = -(-max(image.shape[:2]) // 256)
    usual = np.median(image[::step, ::step], axis=(0, 1))
    spread = 1.48 * np.median(abs(image[::step, ::step] - usual))
    values = usual + spread * deviations.clip(-2, 2).reshape(deviations.shape + (1,) * usual.ndim)
    return values.clip(0, 255 if image.dtype == np.uint8 else 1).astype(image.dtype)
