"""A fine-tuned timm network: the fractal paper's deep baseline."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from smallsight.adapters.torch_module import TorchAdapter
from smallsight.data.preprocessing import Preprocessing
from smallsight.data.splits import hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.models.base import Examples, Fit, Model
from smallsight.models.calibration import fit_calibration, log_loss
from smallsight.models.file import under
from smallsight.models.learners import RECIPES
from smallsight.models.symmetry import keeps_labels
from smallsight.models.zfrac_net import PATIENCE
from smallsight.nets import zoo
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.feed import Variation, WholeImageFeed
from smallsight.nets.recipes import FineTuningRecipe, QuickRecipe, Recipe
from smallsight.nets.scorer import load_tensors, tensors_of
from smallsight.nets.training import seeded, train
from smallsight.nets.whole import WholeScorer
from smallsight.outputs import PathLike
from smallsight.parallel import batches
from smallsight.pixels import Array, to_bytes_or_unit, to_grey, to_unit

EPOCHS, BATCH = 10, 16
FEWEST_VIEWS = 2000  # over all epochs, by default
PRETRAINED_RATE, UNTRAINED_RATE = 3e-4, 1e-3
STEADY_SHARE = 0.1  # of those rates, for networks without batch normalization


def _prepare(image: Array, preprocessing: Preprocessing, grey: bool) -> Array:
    image = to_grey(to_unit(image)) if grey and image.ndim == 3 else to_bytes_or_unit(image)
    if image.shape[:2] == tuple(preprocessing.size or ()):
        return image
    resized = replace(preprocessing, channels=None).resized(image)
    return np.ascontiguousarray(resized[..., 0] if image.ndim == 2 else resized)


@dataclass(eq=False, repr=False)
class CNNModel(Model):
    kind: ClassVar[str] = "cnn"
    batch_size: ClassVar[int] = 8
    classes_: Array
    architecture: str
    preprocessing: Preprocessing
    grey: bool
    scorer: WholeScorer
    slope: Array
    offsets: Array

    def prepare(self, image: Array) -> Array:
        return _prepare(image, self.preprocessing, self.grey)

    def logits(self, prepared: Sequence[Array]) -> Array:
        (scores,) = self.scorer.read(prepared, self.scorer.sizes)
        return self.slope * scores[:, 0, 0] + self.offsets

    def describe(self) -> str:
        height, width = self.preprocessing.size or ()
        return f"{self.architecture} at {width}x{height} pixels" + ", in grey" * self.grey

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings = {
            "architecture": self.architecture,
            "preprocessing": asdict(self.preprocessing),
            "grey": self.grey,
        }
        tensors = {f"scorer.{name}": value for name, value in tensors_of(self.scorer).items()}
        return settings, tensors | {"slope": self.slope, "offsets": self.offsets}

    @classmethod
    def restore(cls, classes: Array, settings: dict[str, Any], tensors: dict[str, Array]) -> Self:
        name, way = settings["architecture"], Preprocessing(**settings["preprocessing"])
        zoo.require_known(name, 2 * sum(each.size for each in tensors.values()))
        way = way.overruled(way.size or 0, way.mean, way.std)
        if (tensors["slope"].shape, tensors["offsets"].shape) != ((1,), classes.shape):
            raise ValueError("the calibration does not fit the classes")
        with seeded(0):
            network = zoo.fetch(name, False, **_size_options(name, way.size))
            network.reset_classifier(len(classes))
        scorer = WholeScorer(network, way, len(classes))
        load_tensors(scorer, under("scorer.", tensors))
        return cls(
            classes, name, way, bool(settings["grey"]), scorer, tensors["slope"], tensors["offsets"]
        )


def _size_options(network: PathLike, size: Any) -> dict[str, Any]:
    """A network with a fixed input size, as a transformer has, must be built for ours."""
    is_fixed = size is not None and zoo.configuration(network).get("fixed_input_size")
    return {"img_size": tuple(np.resize(size, 2).tolist())} if is_fixed else {}


@dataclass(frozen=True)
class CNNLearner:
    """The fields are described under ``CNNClassifier``."""

    quick: ClassVar[bool] = False
    network: PathLike = "resnet18"
    pretrained: bool = True
    size: int | None = None
    recipe: str = "default"
    epochs: int | None = None
    grey: bool = False
    seed: int = 0
    checkpoint: PathLike | None = None

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, RECIPES)
        require_whole("seed", self.seed, 0)
        require_whole("epochs", 1 if self.epochs is None else self.epochs, 1)
        with self._start.borrowed():  # so that a size that is too small is reported at once
            self._start.run([self._start.preprocessing(np.zeros((8, 8), np.uint8))])

    @cached_property
    def _start(self) -> TorchAdapter:
        Preprocessing().overruled(self.size)
        options = _size_options(self.network, self.size)
        with seeded(self.seed):
            network = zoo.fetch(self.network, self.pretrained, "pass --no-pretrained", **options)
        return TorchAdapter(network, size=self.size)

    def prepare(self, image: Array) -> Array:
        return _prepare(image, self._start.preprocessing, self.grey)

    def validation(self, examples: Examples) -> Array:
        return hold_out(examples.labels, examples.groups, examples.parts, self.seed)

    def fit(self, examples: Examples) -> Fit:
        held, classes = self.validation(examples), examples.classes
        if not held.any():
            raise InputError("a cnn needs more images: none can be spared to validate it")
        shown, kept, way = examples.take(~held), examples.take(held), self._start.preprocessing
        network: Any = deepcopy(self._start.module)
        with seeded(self.seed):
            network.reset_classifier(len(classes))
        scorer, name = (
            WholeScorer(network, way, len(classes)),
            network.pretrained_cfg["architecture"],
        )
        model = CNNModel(classes, name, way, self.grey, scorer, np.ones(1), np.zeros(len(classes)))

        def held_logits() -> Array:
            scorer.eval()
            return np.concatenate([model.logits(b) for b in batches(kept.inputs, model.batch_size)])

        losses: list[float] = []

        def has_levelled_off() -> bool:
            losses.append(log_loss(held_logits(), np.eye(len(classes))[kept.labels]))
            return len(losses) - 1 - int(np.argmin(losses)) >= PATIENCE

        variation, recipe = self._schedule(shown, scorer)
        feed = WholeImageFeed(shown.inputs, shown.labels, 3, variation)
        if self.recipe == "paper":
            train(scorer, feed, recipe, self.seed, should_stop=has_levelled_off)
        else:
            settings = (name, self.pretrained, way, recipe, self.seed)
            resume = Checkpoint.of(self.checkpoint, settings, shown.inputs, shown.labels)
            train(scorer, feed, recipe, self.seed, resume)
        raw = held_logits()
        slope, offsets = fit_calibration(raw, kept.labels, kept.groups)
        model.slope, model.offsets = np.array([slope], "f4"), offsets.astype(np.float32)
        return Fit(model, held, slope * raw + offsets)

    def _schedule(self, shown: Examples, scorer: WholeScorer) -> tuple[Variation, Recipe]:
        if self.recipe == "paper":
            return Variation(), FineTuningRecipe(epochs=self.epochs or FineTuningRecipe.epochs)
        mirror, flip = keeps_labels(shown, [np.fliplr, np.flipud], self.seed)
        rate = PRETRAINED_RATE if self.pretrained else UNTRAINED_RATE
        if not any(name.endswith("running_mean") for name, _ in scorer.named_buffers()):
            rate *= STEADY_SHARE
        epochs = self.epochs or max(EPOCHS, min(FEWEST_VIEWS // len(shown), 5 * EPOCHS))
        recipe = QuickRecipe("independent", epochs, BATCH, delicate_rate=rate)
        return Variation(mirror, flip, distort=True), recipe
