"""The scikit-learn faces of the models. ``X`` is a list of image paths or arrays."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from smallsight.data.images import Source, as_sources
from smallsight.errors import InputError
from smallsight.learners.examples import read_examples
from smallsight.learners.fitting import fit_model
from smallsight.learners.labels import as_labels, is_missing
from smallsight.learners.options import Options
from smallsight.outputs import PathLike, check_outputs
from smallsight.parallel import is_leader
from smallsight.pixels import Array
from smallsight.workflows.methods import Method


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the classifiers share. Their parameters are those of ``smallsight.Options``.

    Attributes
    ----------
    model_
        The trained model.
    classes_
        Shape (classes,).
    choice_
        Which model was chosen and why, where there was a choice.
    """

    method: ClassVar[str]

    def fit(self, X: Iterable[Source], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on images and their labels.

        ``groups`` names the object that each image shows. For images without one, repeated shots
        are found from their pixels.
        """
        started, options = time.perf_counter(), Options(self.method, **self.get_params(deep=False))
        check_outputs([None if options.checkpoint is None else Path(options.checkpoint)])
        method, images, labels = Method.of(options), as_sources(X), as_labels(y)
        named = np.full(len(images), "") if groups is None else np.asarray(groups, object)
        for name, column in (("y", labels), ("groups", named)):
            if column.shape != (len(images),):
                raise InputError(f"{name} must have shape ({len(images)},); got {column.shape}")
        names = ["" if is_missing(group) else str(group) for group in named]
        examples, _, _ = read_examples(images, labels, names, options)
        trained = fit_model(method.learner_for(examples), examples, options, started)
        if is_leader():
            trained.fit.clean_up()
        self.model_, self.classes_ = trained.model, trained.model.classes_
        self.choice_ = "" if trained.fit.selection is None else trained.fit.selection.sentence
        return self

    def predict(self, X: Iterable[Source]) -> Array:
        """The class of each image, after the threshold: shape (images,)."""
        check_is_fitted(self)
        return self.model_.predict(X)

    def predict_proba(self, X: Iterable[Source]) -> Array:
        """Probabilities of shape (images, classes), in the order of ``classes_``."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def save(self, path: PathLike) -> None:
        """Write the model as one ``.safetensors`` file, which ``smallsight.load`` opens."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.string = True
        return tags


class FractalClassifier(ImageClassifier):
    """A calibrated classifier of textures and diffuse damage, for images of any size.

    ``recipe="paper"`` is the fractal paper's ZFrac+NN. ``smallsight.Options`` describes the
    parameters.

    Examples
    --------
    >>> noise = np.random.default_rng(0).random((20, 32, 32))
    >>> images = [*noise[:10], *noise[10:].cumsum(axis=1) / 32]
    >>> fitted = FractalClassifier().fit(images, ["rough"] * 10 + ["smooth"] * 10)
    >>> fitted.predict(images[:1]).tolist()
    ['rough']
    """

    method = "fractal"

    def __init__(
        self,
        recipe: str = "default",
        grey: bool = False,
        seed: int = 0,
        normal: Any = "auto",
        miss_rate: float | None = None,
        false_reject_rate: float | None = None,
        white: float | None = None,
        region: Any = None,
    ) -> None:
        self.recipe = recipe
        self.grey = grey
        self.seed = seed
        self.normal = normal
        self.miss_rate = miss_rate
        self.false_reject_rate = false_reject_rate
        self.white = white
        self.region = region


class PatchClassifier(ImageClassifier):
    """Classifies an image by its best patches.

    For images of up to 64 pixels this is the patch paper's classifier, which needs the ``torch``
    extra. For photos it is the inspection model, unless a parameter asks for a torch network.
    ``smallsight.Options`` describes the parameters.
    """

    method = "patch"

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
        white: float | None = None,
        region: Any = None,
        weights: PathLike | None = None,
    ) -> None:
        self.sizes = sizes
        self.scorer = scorer
        self.aggregation = aggregation
        self.recipe = recipe
        self.separate = separate
        self.network = network
        self.epochs = epochs
        self.grey = grey
        self.seed = seed
        self.checkpoint = checkpoint
        self.normal = normal
        self.miss_rate = miss_rate
        self.false_reject_rate = false_reject_rate
        self.pretrained = pretrained
        self.white = white
        self.region = region
        self.weights = weights

    def patch_scores(self, image: Source) -> dict[int, Array]:
        """For each patch size, the scores of the patches alone: shape (rows, columns, classes)."""
        check_is_fitted(self)
        return self.model_.patch_scores(image)


class AutoClassifier(PatchClassifier):
    """The default of ``smallsight train``: the inspection model, for any number of defects.

    It takes the parameters of ``PatchClassifier``. Where those ask for a torch network, it trains
    that and the fractal model, and keeps one or their blend; ``choice_`` then says which and why.
    """

    method = "auto"


class CNNClassifier(ImageClassifier):
    """Fine-tunes a timm network on whole images. It needs the ``torch`` extra.

    ``network`` may also be the fractal paper's VGG19, InceptionV3, ResNet152V2 or DenseNet201.
    ``smallsight.Options`` describes the parameters.
    """

    method = "cnn"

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
        white: float | None = None,
        region: Any = None,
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
        self.white = white
        self.region = region
