"""Setting the limits beyond which a frame is ``unknown``, from the training images alone."""

from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.backbones.fractal import FractalBackbone
from smallsight.heads.frame_check import Check, FrameCheck, fit_frame_check
from smallsight.learners.examples import Examples
from smallsight.model.decision import Limit
from smallsight.pixels import Array, resize

HEAD = "frame"
UNLIKE_SHARE = 0.003
"""Of ordinary images that may be called unlike. With the other checks that stays under 1%."""
TAIL = 1.8
"""The limit lies at least so many times as far above the median as the 90th percentile does."""
FEW = 8.0  # with n images, each margin widens by FEW / n of their spread, as their range may
RESCALINGS, RESCALED_IMAGES = (0.7, 1.4), 10
TWO_BITS_FEWER = np.log(4) - 1e-3

SIZE = "its size differs from the training images', so it may have another resolution"
REASONS = {
    Check.BLANK: "it is blank: overexposed or covered",
    Check.GREY: "it is grey, and the training images are in colour",
    Check.TALL: SIZE,
    Check.WIDE: SIZE,
    Check.SHORT: SIZE,
    Check.NARROW: SIZE,
    Check.DARK: "it is too dark: unlit or covered, or it has fewer bits and needs --white",
    Check.BLURRED: "it is less sharp than the training images: out of focus, or enlarged",
    Check.UNLIKE: "its texture is unlike the training images: another part, view or resolution",
}
MARGINS = {
    Check.BLANK: np.log(4),
    Check.GREY: np.log(30),
    **dict.fromkeys((Check.TALL, Check.WIDE, Check.SHORT, Check.NARROW), np.log(1.2)),
    Check.DARK: np.log(1.5),
    Check.BLURRED: np.log(1.15),
}
"""How far past the most extreme training image each limit lies."""


@dataclass(frozen=True)
class FrameFit:
    """A frame check, and what its limits are set from.

    Attributes
    ----------
    scores
        Shape (images, checks): each training image's, from a head that was fitted without it.
    texture_tells_scale
        Whether rescaled images are found by their texture. If so, a larger or smaller view at the
        same scale is welcome. If not, only the size can tell.
    """

    head: FrameCheck
    scores: Array
    texture_tells_scale: bool

    def limits(self, among: Array | slice = slice(None)) -> tuple[Limit, ...]:
        """From the scores of these training images."""
        scores, limits = self.scores[among].astype(float), {}
        for check, margin in MARGINS.items():
            own = scores[:, check]
            # A rare black or grey frame among the training images does not make others ordinary.
            extreme = np.quantile(own, 1 - UNLIKE_SHARE / 3, method="higher")
            limits[check] = extreme + margin + FEW * own.std() / len(own)
        darkest = np.quantile(scores[:, Check.DARK], 1 - UNLIKE_SHARE, method="higher")
        if darkest < TWO_BITS_FEWER:
            limits[Check.DARK] = min(limits[Check.DARK], TWO_BITS_FEWER + FEW / len(scores) / 4)
        limits[Check.UNLIKE] = _unlike_limit(scores[:, Check.UNLIKE])
        wanted = [x for x in Check if REASONS[x] != SIZE or not self.texture_tells_scale]
        return tuple(Limit(HEAD, int(x), float(limits[x]), REASONS[x]) for x in wanted)

    @property
    def largest_area(self) -> float | None:
        """In pixels. Any larger image fails a limit on its size. None without such limits."""
        most = [x.most for x in self.limits() if x.column in (Check.TALL, Check.WIDE)]
        return float(np.exp(sum(most))) if most else None


def fit_frames(examples: Examples, seed: int) -> FrameFit:
    random, folds = np.random.default_rng(seed), examples.folds(seed)
    head = fit_frame_check(examples.texture, random)
    scores = _scores(head, examples.texture)
    for fold in np.unique(folds) if folds.any() else ():
        without = fit_frame_check(examples.texture[folds != fold], random)
        scores[folds == fold] = _scores(without, examples.texture[folds == fold])

    backbone = FractalBackbone(examples.grey)

    def rescaled(image: Array) -> Array:
        middle = image[: 1 << 10, : 1 << 10]  # enough for its texture
        shapes = [np.maximum(np.multiply(middle.shape[:2], x).astype(int), 1) for x in RESCALINGS]
        return np.stack([backbone.prepare(resize(middle, *shape)) for shape in shapes])

    sample = examples.take(random.permutation(len(examples))[:RESCALED_IMAGES])
    distances = _scores(head, np.concatenate(list(sample.map(rescaled, "Rescaling"))))
    tells = (distances[:, Check.UNLIKE] > _unlike_limit(scores[:, Check.UNLIKE])).all()
    return FrameFit(head, scores, bool(tells))


def _scores(head: FrameCheck, features: Array) -> Array:
    return head.score([FeatureGrid(features[:, None])]).images


def _unlike_limit(distances: Array) -> float:
    median, high = np.quantile(distances, [0.5, 0.9])
    by_rank = np.quantile(distances, 1 - UNLIKE_SHARE, method="higher")
    by_tail = median + TAIL * (high - median)
    return float(max(by_rank, by_tail) + 4 * FEW * (high - median + 0.2) / len(distances))
