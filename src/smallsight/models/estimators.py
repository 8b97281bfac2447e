"""The scikit-learn faces of the models. ``X`` is a list of image paths or arrays."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from smallsight.data.groups import find_groups
from smallsight.data.images import Source, as_sources, map_images
from smallsight.errors import InputError, require_choice
from smallsight.fractal.pooled import pooled_features
from smallsight.fractal.zfrac import zfrac
from smallsight.models.base import Examples, Learner
from smallsight.models.fitting import fit
from smallsight.models.learners import (
    auto_learner,
    cnn_learner,
    fractal_learner,
    number_classes,
    patch_learner,
    read_inputs,
)
from smallsight.models.loading import as_patch_model
from smallsight.models.policy import Target, find_normal
from smallsight.outputs import PathLike, check_outputs
from smallsight.pixels import Array


class FractalFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns images into rows of fractal features. It learns nothing.

    Parameters
    ----------
    kind
        ``"pooled"`` has one length for images of any size, and uses colour. ``"zfrac"`` is the
        paper's vector, for images of one size.
    windows
        The window sizes for ``"zfrac"``; all by default.
    """

    def __init__(self, kind: str = "pooled", windows: Sequence[int] | None = None) -> None:
        self.kind = kind
        self.windows = windows

    def fit(self, X: Iterable[Source], y: object = None) -> Self:
        return self

    def transform(self, X: Iterable[Source]) -> Array:
        require_choice("kind", self.kind, ("pooled", "zfrac"))
        if self.kind == "pooled" and self.windows is not None:
            raise InputError("windows applies to kind='zfrac' only")
        function = (
            pooled_features if self.kind == "pooled" else partial(zfrac, windows=self.windows)
        )
        measured = map_images(lambda im: (im.shape[:2], function(im)), as_sources(X), "Measuring")
        rows = [row for _, row in measured]
        if not rows:
            raise InputError("there is no image to measure")
        if self.kind == "zfrac" and len({shape for shape, _ in rows}) > 1:
            raise InputError("kind='zfrac' needs images of one size; kind='pooled' takes any")
        return np.stack([features for _, features in rows])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the classifiers share. After ``fit``, ``model_`` is the trained model.

    Parameters
    ----------
    grey
        Ignore colour.
    normal
        The class of good parts, None for none, or ``"auto"`` to go by names such as "good".
    miss_rate, false_reject_rate
        Either one sets a threshold, which ``predict`` applies.
    seed
        The same seed gives the same model on the same machine.
    """

    normal: Any
    miss_rate: float | None
    false_reject_rate: float | None

    def _learner(self) -> Learner:
        raise NotImplementedError

    def _options(self) -> dict[str, Any]:
        shared = ("normal", "miss_rate", "false_reject_rate")
        return {k: v for k, v in self.get_params(deep=False).items() if k not in shared}

    def fit(self, X: Iterable[Source], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. ``groups`` names each image's object; without it, repeated shots are found."""
        learner, images, labels = self._learner(), as_sources(X), np.asarray(y)
        named = np.full(len(images), "") if groups is None else np.asarray(groups).astype(str)
        for name, column in (("y", labels), ("groups", named)):
            if column.shape != (len(images),):
                raise InputError(f"{name} must have shape ({len(images)},); got {column.shape}")
        target = Target.of(self.miss_rate, self.false_reject_rate)
        _, inputs, prints, white, seconds = read_inputs(learner, images)
        classes, numbers = number_classes(labels)
        found = find_groups(prints, numbers, named.tolist())
        examples = Examples(
            inputs, numbers, found, classes, find_normal(classes, self.normal), white, seconds
        )
        fitted = fit(learner, examples, target)
        self.model_, self.choice_ = fitted.model, fitted.choice
        self.classes_ = classes
        return self

    def predict(self, X: Iterable[Source]) -> Array:
        check_is_fitted(self)
        return self.model_.predict(X)

    def predict_proba(self, X: Iterable[Source]) -> Array:
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def save(self, path: PathLike) -> None:
        check_is_fitted(self)
        self.model_.save(path)


class FractalClassifier(ImageClassifier):
    """A calibrated classifier of textures and diffuse damage, for images of any size.

    Parameters
    ----------
    recipe
        ``"default"`` pools fractal maps over position. ``"paper"`` is ZFrac+NN.
    grey, normal, miss_rate, false_reject_rate, seed
        See ``ImageClassifier``.
    """

    def __init__(
        self,
        recipe: str = "default",
        grey: bool = False,
        seed: int = 0,
        normal: Any = "auto",
        miss_rate: float | None = None,
        false_reject_rate: float | None = None,
    ) -> None:
        self.recipe = recipe
        self.grey = grey
        self.seed = seed
        self.normal = normal
        self.miss_rate = miss_rate
        self.false_reject_rate = false_reject_rate

    def _learner(self) -> Learner:
        return fractal_learner(self.recipe, self.grey, self.seed)


class PatchClassifier(ImageClassifier):
    """Classifies an image by its best patch, at every patch size. Needs the ``torch`` extra.

    Parameters
    ----------
    sizes
        Patch sides in pixels; by default to suit the images. The largest gives the prediction.
    scorer
        By default ``"one-pass"`` for images of up to 64 pixels and ``"photo"`` for larger ones, or
        the paper's ``"resize"`` with its recipe.
    aggregation
        ``"independent"`` (equation 3) or ``"winner"`` (equation 4).
    recipe
        ``"default"``, or ``"paper"`` for the training of section IV-B.
    separate
        Give each size of the one-pass scorer a network of its own.
    network
        For photos, a timm name or folder to use in place of ResNet-18. Or, in place of
        All-CNN-C, a torch module from (N, channels, 32, 32) to (N, classes), which is copied for
        each size, or a function of ``channels`` and ``classes`` that makes one.
    epochs
        By default the recipe's.
    grey, normal, miss_rate, false_reject_rate, seed
        See ``ImageClassifier``.
    checkpoint
        A file that is written after each epoch, and removed at the end. ``fit`` resumes from it.
    pretrained
        False trains on photos from scratch alone, and downloads nothing.
    """

    def __init__(
        self,
        sizes: Sequence[int] | None = None,
        scorer: str | None = None,
        aggregation: str = "independent",
        recipe: str = "default",
        separate: bool = False,
        network: Any = None,
        epochs: int | None = None,
        grey: bool = False,
        seed: int = 0,
        checkpoint: PathLike | None = None,
        normal: Any = "auto",
        miss_rate: float | None = None,
        false_reject_rate: float | None = None,
        pretrained: bool = True,
    ) -> None:
        self.pretrained = pretrained
        self.sizes = sizes
        self.scorer = scorer
        self.aggregation = aggregation
        self.recipe = recipe
        self.separate = separate
        self.network = network
        self.epochs = epochs
        self.grey = grey
        self.seed = seed
        self.normal = normal
        self.miss_rate = miss_rate
        self.false_reject_rate = false_reject_rate
        self.checkpoint = checkpoint

    def _learner(self) -> Learner:
        return patch_learner(**self._options())

    def fit(self, X: Iterable[Source], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        checkpoint = None if self.checkpoint is None else Path(self.checkpoint)
        check_outputs([checkpoint])
        super().fit(X, y, groups)
        if checkpoint is not None:
            checkpoint.unlink(missing_ok=True)
        return self

    def patch_scores(self, image: Source) -> dict[int, Array]:
        """For each patch size, an array of scores indexed by row, column and class."""
        check_is_fitted(self)
        return as_patch_model(self.model_).patch_scores(image)


class AutoClassifier(PatchClassifier):
    """The fractal model, the patch model or their blend, whichever validates best.

    It takes the parameters of ``PatchClassifier``. After ``fit``, ``choice_`` says which and why.
    """

    def _learner(self) -> Learner:
        return auto_learner(**self._options())


class CNNClassifier(ImageClassifier):
    """Fine-tunes a timm network on whole images. Needs the ``torch`` extra.

    Parameters
    ----------
    network
        A timm name or folder; or the paper's VGG19, InceptionV3, ResNet152V2 or DenseNet201.
    pretrained
        False starts from random weights.
    size
        The side to which images are resized; by default the network's own.
    recipe
        ``"default"``, or ``"paper"`` for section 4.1 of the fractal paper.
    epochs, grey, normal, miss_rate, false_reject_rate, seed
        See ``PatchClassifier``.
    """

    def __init__(
        self,
        network: PathLike = "resnet18",
        pretrained: bool = True,
        size: int | None = None,
        recipe: str = "default",
        epochs: int | None = None,
        grey: bool = False,
        seed: int = 0,
        normal: Any = "auto",
        miss_rate: float | None = None,
        false_reject_rate: float | None = None,
    ) -> None:
        self.network = network
        self.pretrained = pretrained
        self.size = size
        self.recipe = recipe
        self.epochs = epochs
        self.grey = grey
        self.seed = seed
        self.normal = normal
        self.miss_rate = miss_rate
        self.false_reject_rate = false_reject_rate

    def _learner(self) -> Learner:
        return cnn_learner(**self._options())
