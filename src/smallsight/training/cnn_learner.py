"""Fine-tuning a timm network on whole images: the fractal paper's deep baseline."""

from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from smallsight.adapters.torch_module import TorchAdapter
from smallsight.data.cache import ArrayCache
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError
from smallsight.heads.aggregation import PatchAggregation
from smallsight.learners.base import Fit, validation_split, without_cells
from smallsight.learners.early_stopping import EarlyStopping
from smallsight.learners.examples import Examples
from smallsight.learners.options import Options
from smallsight.model.branch import Branch
from smallsight.model.calibration import log_loss
from smallsight.networks import zoo
from smallsight.networks.base import seeded
from smallsight.networks.cnn import WholeImageNetwork
from smallsight.parallel import batches
from smallsight.pixels import Array
from smallsight.training.checkpoint import Checkpoint
from smallsight.training.loop import train
from smallsight.training.recipes import FineTuningRecipe, QuickRecipe
from smallsight.training.sampling import Augmentation, WholeImageSampler
from smallsight.training.symmetry import keeps_labels

USUAL_NETWORK = "resnet18"
EPOCHS, BATCH = 10, 16
FEWEST_VIEWS = 2000  # over all epochs; a small set gets more epochs, to reach this
PRETRAINED_RATE, UNTRAINED_RATE = 3e-4, 1e-3
STEADY_SHARE = 0.1  # of those rates, for networks without batch normalization


@dataclass(frozen=True)
class CNNLearner:
    options: Options
    cross_validates = False

    def __post_init__(self) -> None:
        with self._start.borrowed():  # so that a size that is too small is reported at once
            self._start.run([self._start.preprocessing(np.zeros((8, 8), np.uint8))])

    def fit(self, examples: Examples) -> Fit:
        options, classes = self.options, len(examples.classes)
        held = validation_split(examples, options.target, options.seed)
        if not held.any():
            raise InputError("a cnn needs more images: none can be spared to validate it")
        network = self._network(classes)
        shown, validation = examples.take(~held), examples.take(held).cache(network.prepare)
        if options.recipe == "paper":
            checkpoint = None
            self._train_as_the_paper(network, shown, validation, examples.labels[held])
        else:
            checkpoint = self._train(network, shown)
        unchanged = PatchAggregation("independent", np.ones(1, "f4"), np.zeros((1, classes), "f4"))
        scores = without_cells({"cnn": _logits(network, validation)}, len(validation))
        fit = Fit("cnn", (Branch(network, {"cnn": unchanged}),), held, scores)
        return fit if checkpoint is None else replace(fit, clean_up=checkpoint.remove)

    @cached_property
    def _start(self) -> TorchAdapter:
        options, name = self.options, self.options.network or USUAL_NETWORK
        Preprocessing().overruled(options.size)
        sized = zoo.size_options(name, options.size)
        with seeded(options.seed):
            module = zoo.fetch(name, options.pretrained, "pass --no-pretrained", **sized)
        return TorchAdapter(module, size=options.size)

    def _network(self, classes: int) -> WholeImageNetwork:
        module = deepcopy(self._start.module)
        with seeded(self.options.seed):
            return WholeImageNetwork(
                vars(module)["pretrained_cfg"]["architecture"],
                zoo.model_args(self.options.network or USUAL_NETWORK),
                asdict(self._start.preprocessing),
                self.options.grey,
                classes,
                module,
            )

    def _train(self, network: WholeImageNetwork, shown: Examples) -> Checkpoint | None:
        options, images = self.options, shown.cache(network.prepare)
        mirror, flip = keeps_labels(shown, [np.fliplr, np.flipud], options.seed)
        rate = PRETRAINED_RATE if options.pretrained else UNTRAINED_RATE
        if not any(name.endswith("running_mean") for name, _ in network.named_buffers()):
            rate *= STEADY_SHARE
        epochs = options.epochs or max(EPOCHS, min(FEWEST_VIEWS // len(shown), 5 * EPOCHS))
        recipe = QuickRecipe("independent", epochs, BATCH, fine_tuning_rate=rate)
        run = (network.own_settings(), options.pretrained, recipe, options.seed)
        checkpoint = Checkpoint.of(options.checkpoint, run, images, shown.labels)
        sampler = WholeImageSampler(
            images, shown.labels, 3, Augmentation(mirror, flip, distort=True)
        )
        train(network, sampler, recipe, options.seed, checkpoint)
        return checkpoint

    def _train_as_the_paper(
        self, network: WholeImageNetwork, shown: Examples, validation: ArrayCache, labels: Array
    ) -> None:
        stopping, targets = EarlyStopping(), np.eye(network.classes)[labels]

        def should_stop() -> bool:
            stopping.record(log_loss(_logits(network, validation), targets))
            return stopping.should_stop

        sampler = WholeImageSampler(shown.cache(network.prepare), shown.labels, 3, Augmentation())
        recipe = FineTuningRecipe(epochs=self.options.epochs or FineTuningRecipe.epochs)
        train(network, sampler, recipe, self.options.seed, should_stop=should_stop)


def _logits(network: WholeImageNetwork, images: ArrayCache) -> Array:
    network.eval()
    scores = [network.read(some, network.sizes)[0] for some in batches(images, network.batch_size)]
    return np.concatenate(scores)[:, 0, 0]
