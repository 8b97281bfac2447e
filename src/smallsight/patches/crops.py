"""Asking a model that scores whole images about crops of one, and when its answer is evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from smallsight.pixels import Array, resize, to_grey, to_unit

FLAT = 0.006  # the deviation of a flat crop, where white is 1; more would rule out faint marks
# Noise has neighbours that correlate less than this, and no spot of so many deviations. Higher
# values catch more noise, and take more fine textures and small spots for it.
NOISE_CORRELATION, NOISE_PEAK = 0.15, 5.0
TOLD_FROM_NOISE = 8  # pixels a side; smaller crops count only if no tiny noise falls in the class
SMALL_IMAGE, TINY_CONTROLS = 208, 32  # larger images are not searched that far down
CONTROL_MARGIN = 1.0  # by which a crop's log-odds must pass those of a blank one in the class
SUREST = 20.0  # log-odds; single precision tells no surer answers apart


class CropScorer(Protocol):
    """A model that scores whole images."""

    @property
    def is_multilabel(self) -> bool:
        """Whether each class has a probability of its own."""

    def __call__(self, crops: Sequence[Array]) -> Array:
        """From crops of one shape to log-probabilities of shape (crops, classes)."""


class Crop(NamedTuple):
    """A rectangle of an image, in pixels."""

    left: int
    top: int
    width: int
    height: int
    detail: float = 1.0
    """The share of its resolution that is kept."""

    def of(self, image: Array) -> Array:
        """Its pixels, at its own height and width."""
        pixels = image[self.top : self.top + self.height, self.left : self.left + self.width]
        if self.detail == 1:
            return pixels
        coarse = resize(pixels, *(max(round(side * self.detail), 1) for side in pixels.shape[:2]))
        return resize(coarse, self.height, self.width)


@dataclass(frozen=True)
class Answer:
    """What a model says of one crop."""

    odds: float
    """The log-odds of the class."""
    is_evidence: bool

    @property
    def confidence(self) -> float:
        return float(0.5 + 0.5 * np.tanh(self.odds / 2))


class CropEvaluator:
    """A model's answers about one label in one image. Each crop is scored once, on its own.

    A crop is evidence where the label comes first, with a confidence of ``q``; or, where the whole
    image falls short of that, of half the whole image's. Every model puts blank crops in some
    class. So a flat or noise crop is never evidence, and where blank controls fall in this class,
    a crop must clearly beat them.

    Parameters
    ----------
    model, image
        The image is (H, W) or (H, W, 3), of bytes or of floats from 0 to 1.
    labels
        The indices of the classes that make up the label; None is the predicted class.
    q, budget
        The confidence that counts as recognized, and the most crops to score.
    predicted
        The model's answer for the whole image, where that need not be its likeliest class.
    """

    def __init__(
        self,
        model: CropScorer,
        image: Array,
        labels: Sequence[int] | None,
        q: float,
        budget: int,
        predicted: int | None = None,
    ) -> None:
        self.model, self.image, self.budget = model, image, budget
        self.whole = Crop(0, 0, image.shape[1], image.shape[0])
        (self.whole_scores,) = model([image])
        self.calls = 1
        self.predicted = int(self.whole_scores.argmax()) if predicted is None else predicted
        self.labels = [self.predicted] if labels is None else list(labels)

        whole_odds, leads = self._standing(self.whole_scores)
        # A threshold may choose a class that is not the likeliest. A crop that is as sure of it as
        # the whole image would be chosen too.
        is_chosen = predicted is not None and predicted in self.labels
        self._must_lead = leads or not is_chosen
        self.is_accepted = leads or is_chosen
        """Whether the model gives the whole image this label."""
        self.bar = _log_odds(q) if self._must_lead else whole_odds
        """The log-odds that a crop must reach."""
        if leads and whole_odds < self.bar:
            self.bar = _log_odds(Answer(whole_odds, True).confidence / 2)
        self.blank_bar = self._blank_bar()
        self.least_side = self._least_side()
        self.bar = max(self.bar, self.blank_bar)
        self.answers = {self.whole: self._answer(image, self.whole_scores)}

    def ask(self, crops: Sequence[Crop]) -> list[Answer]:
        """The answer for each crop. Only new crops count as calls."""
        by_shape: dict[tuple[int, int], list[Crop]] = {}
        for crop in dict.fromkeys(crop for crop in crops if crop not in self.answers):
            by_shape.setdefault((crop.width, crop.height), []).append(crop)
        for alike in by_shape.values():
            pixels = [crop.of(self.image) for crop in alike]
            for crop, view, scores in zip(alike, pixels, self._score(pixels), strict=True):
                self.answers[crop] = self._answer(view, scores)
        return [self.answers[crop] for crop in crops]

    def _score(self, crops: Sequence[Array]) -> Array:
        self.calls += len(crops)
        return self.model(crops)

    def _blank_bar(self) -> float:
        """The log-odds that clearly beat those of the blank controls that get the label."""
        bar = -np.inf
        for control in _controls(self.image):
            (scores,) = self._score([control])
            if self._gets_label(scores):
                bar = max(bar, self._standing(scores)[0] + CONTROL_MARGIN)
        return bar

    def _least_side(self) -> int:
        """Crops too small to tell from noise are ruled out, where tiny noise gets the label."""
        side, count = max(self.image.shape[:2]), min(TINY_CONTROLS, self.budget // 8)
        if side > SMALL_IMAGE or count == 0:
            return 1
        noise_scores = self._score(_tiny_noise(self.image, count))
        return min(TOLD_FROM_NOISE, side) if any(map(self._gets_label, noise_scores)) else 1

    def _standing(self, scores: Array) -> tuple[float, bool]:
        """The label's log-odds, and whether it comes first."""
        if self.model.is_multilabel:  # the only rival of a class is its absence
            own = scores[self.labels].max()
            rest = rival = np.log(max(-np.expm1(own), np.exp(-2 * SUREST)))
        else:
            own, others = np.logaddexp.reduce(scores[self.labels]), np.delete(scores, self.labels)
            rest, rival = np.logaddexp.reduce(others), others.max()
        return float(np.clip(own - rest, -SUREST, SUREST)), bool(own > rival)

    def _gets_label(self, scores: Array) -> bool:
        odds, leads = self._standing(scores)
        return leads if self._must_lead else odds >= self.bar

    def _answer(self, pixels: Array, scores: Array) -> Answer:
        odds, leads = self._standing(scores)
        passes = odds >= self.bar and (leads or not self._must_lead)
        is_large = max(pixels.shape[:2]) >= self.least_side
        return Answer(odds, passes and is_large and not is_blank(pixels))


def _log_odds(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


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
