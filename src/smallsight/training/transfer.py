"""Training small heads on the frozen early layers of a timm network that the user has named."""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import torch

from smallsight.data.cache import ArrayCache
from smallsight.data.splits import assign_folds, by_turns
from smallsight.learners.base import Fit
from smallsight.learners.examples import Examples
from smallsight.learners.options import Options
from smallsight.networks import zoo
from smallsight.networks.base import place, seeded
from smallsight.networks.pretrained import PretrainedNetwork
from smallsight.pixels import Array, to_unit
from smallsight.progress import track
from smallsight.training.ensemble import Views, fit_heads
from smallsight.training.patch_calibration import calibrate_patches
from smallsight.training.sampling import Augmentation
from smallsight.training.schedules import PHOTO_EPOCHS

LARGEST_AREA = 200_000  # of the typical image, as the network sees it; larger ones are shrunk
PIXELS = 540_000_000  # that it runs on, over all views; this sets the time to train
MOST_VIEWS, MEMBERS = 6, 6
FEWEST_STEPS, MOST_STEPS = 300, 2500
ZOOM, GAIN = (-0.2, 0.1), 0.2  # of a view, as logs
ENOUGH_TO_LIFT = 500  # images


def fit_on_frozen_network(
    source: Any, examples: Examples, held: Array, augmentation: Augmentation, options: Options
) -> Fit:
    """``source`` is the timm network. Every image that is used gets a held-out score."""
    random, effort = (
        np.random.default_rng(options.seed),
        (options.epochs or PHOTO_EPOCHS) / PHOTO_EPOCHS,
    )
    areas = examples.shapes.prod(axis=1)
    shrink = 1 << max(int(np.ceil(np.log2(np.median(areas) / LARGEST_AREA) / 2)), 0)

    # As many images as the effort allows, and then as many views of each.
    costs, order = areas / shrink**2, by_turns(examples.labels, random)
    plain_views = 1 + bool(augmentation.axes)
    used = held.copy()
    used[order[plain_views * costs[order].cumsum() <= PIXELS * effort]] = True
    used[order[: 4 * len(examples.classes)]] = True
    views = int(np.clip(PIXELS * effort // costs.sum(), plain_views, MOST_VIEWS))
    sample = examples.take(used)
    images, folds = (
        sample.cache(),
        assign_folds(sample.labels, sample.groups, MEMBERS, options.seed),
    )

    with seeded(options.seed):
        network = PretrainedNetwork(
            **{key: source.pretrained_cfg[key] for key in ("architecture", "mean", "std")},
            model_args=zoo.model_args(options.network) if options.names_network else {},
            shrink=shrink,
            members=MEMBERS,
            source=source,
            channels=examples.channels,
            classes=len(examples.classes),
            normal=examples.normal,
            mirror=augmentation.axes,
        )
        place(network)
        seen = _cells(network, images, _varied(images, views - plain_views, augmentation, random))
        indices = np.arange(len(sample))
        image_of_view = np.r_[indices.repeat(plain_views), np.tile(indices, views - plain_views)]
        shown = track(seen, "Running the pretrained network", len(image_of_view))
        cells = ArrayCache(view.clamp(-6e4, 6e4).half().cpu().numpy() for view in shown)
        steps = int(np.clip(len(cells) // 2, FEWEST_STEPS, MOST_STEPS) * min(effort, 1)) + 1
        labelled = Views(cells, sample.labels[image_of_view], folds[image_of_view])
        fit_heads(network.heads, labelled, examples.normal, steps, options.seed)

    def plain(index: int) -> torch.Tensor:
        own = np.stack([cells[index * plain_views + view] for view in range(plain_views)], axis=2)
        return torch.from_numpy(own).to(network.device).float()

    pyramids = [
        network.pyramid(plain(index), shape, network.sizes, int(folds[index]))
        for index, shape in enumerate(sample.shapes.tolist())
    ]
    network.heads.lift(map(plain, random.permutation(len(sample))[:ENOUGH_TO_LIFT]))
    return calibrate_patches(network, options.aggregation, examples, used, pyramids)


def _cells(
    network: PretrainedNetwork, images: ArrayCache, varied: Iterable[Array]
) -> Iterator[torch.Tensor]:
    """First each image's views as they are scored, side by side; then the ``varied`` ones."""
    for image in images:
        yield from network.cells(image, network.mirror).unbind(2)
    for view in varied:
        yield network.cells(view)[:, :, 0]


def _varied(
    images: ArrayCache, count: int, augmentation: Augmentation, random: np.random.Generator
) -> Iterator[Array]:
    """All the images, ``count`` times. The first two times, each is reversed along one axis."""
    for number in range(count):
        for index, image in enumerate(images):
            turn = (number + index) % 2 + 1 if number < 2 else random.integers(4)
            down = -1 if turn & 1 and augmentation.flip else 1
            across = -1 if turn & 2 and augmentation.mirror else 1
            zoom, gain = np.exp([random.uniform(*ZOOM), random.uniform(-GAIN, GAIN)]).tolist()
            shape = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
            # Linear blending would smooth away the noise that whole images have.
            view = cv2.resize(image[::down, ::across], shape, interpolation=cv2.INTER_CUBIC)
            yield (view if view.dtype == np.float32 else to_unit(view)) * np.float32(gain)
