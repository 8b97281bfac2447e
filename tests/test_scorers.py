from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from smallsight.networks import precision
from smallsight.networks.one_pass import OnePassNetwork, _pooled_convolution, stride_of
from smallsight.networks.resize import ResizeNetwork, all_cnn, training_starts
from smallsight.networks.unfolding import unfolded_convolution
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.training.muon import orthogonalize
from smallsight.training.recipes import PaperRecipe, aggregate

SIZES = list(range(2, 33, 2))
seeds = st.integers(0, 10**6)


@cache
def one_pass(separate=False):
    torch.manual_seed(0)
    scorer = OnePassNetwork(SIZES, 1, 3, separate).requires_grad_(False)
    for _ in range(12):  # gives the normalizations real statistics
        list(scorer.for_training(noise(0, 4, 32, 32)))
    return scorer.eval()


def noise(seed, count, height, width):
    return torch.rand(count, 1, height, width, generator=torch.Generator().manual_seed(seed))


def tiny_network(channels, classes):
    return nn.Sequential(
        nn.Conv2d(channels, 4, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(64, classes)
    )


@given(seeds, st.sampled_from(SIZES), st.data())
def test_pixels_outside_a_patch_never_change_its_score(seed, size, data):
    top, left = (data.draw(st.integers(0, side - size)) for side in (35, 38))
    images, patch = noise(seed, 2, 35, 38), np.s_[..., top : top + size, left : left + size]
    images[1][patch] = images[0][patch]
    (scores,) = one_pass().dense(images, [size])
    (alone,) = one_pass().dense(images[patch], [size])
    assert scores.shape == (2, 36 - size, 39 - size, 3)
    torch.testing.assert_close(scores[0, top, left], scores[1, top, left], atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(scores[0, top, left], alone[0, 0, 0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("size", SIZES)
def test_every_pixel_inside_a_patch_can_change_its_score(size):
    images = noise(size, 48, size, size).requires_grad_()
    one_pass().dense(images, [size])[0].sum().backward()
    assert images.grad.abs().sum(dim=0).min() > 0


@given(seeds, st.integers(32, 39), st.integers(32, 39))
def test_dense_and_strided_runs_agree(seed, height, width):
    images, scorer = noise(seed, 1, height, width), one_pass(separate=seed % 5 == 0)
    for size, dense, strided in zip(
        SIZES, scorer.dense(images, SIZES), scorer.strided(images), strict=True
    ):
        step = stride_of(size)
        torch.testing.assert_close(dense[:, ::step, ::step], strided, atol=1e-4, rtol=1e-4)


@given(seeds, st.integers(4, 12), st.integers(4, 12), st.integers(1, 2))
def test_the_first_layer_is_a_convolution_and_a_maximum(seed, height, width, stride):
    images, weights = noise(seed, 2, height, width), noise(seed + 1, 5, 3, 3) - 0.5
    expected = nn.functional.max_pool2d(nn.functional.conv2d(images, weights), 2, stride)
    torch.testing.assert_close(_pooled_convolution(images, weights, stride), expected)


@given(seeds, st.integers(3, 9), st.integers(3, 9), st.integers(1, 3), st.integers(1, 2))
def test_an_unfolded_convolution_has_the_values_and_gradients_of_torchs(
    seed, height, width, kernel, stride
):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(2, 4, height, width, generator=generator, requires_grad=True)
    weights = torch.randn(5, 4, kernel, kernel, generator=generator, requires_grad=True)

    def with_gradients(result):
        return result, *torch.autograd.grad(result.square().sum(), (features, weights))

    expected = with_gradients(nn.functional.conv2d(features, weights, stride=stride))
    found = with_gradients(unfolded_convolution(features, weights, stride))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("has_it", "tolerance"), [(False, 0), (True, 0.03)])
def test_training_sees_the_same_scores_with_and_without_bfloat16(has_it, tolerance, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: has_it)
    scorer, images = OnePassNetwork([4, 8], 1, 3, False).eval(), noise(0, 2, 8, 8)
    for found, exact in zip(next(scorer.for_training(images)), scorer.strided(images), strict=True):
        torch.testing.assert_close(found, exact.flatten(1, 2), atol=tolerance, rtol=0)


def test_a_cifar_image_has_5456_patches():
    assert (
        sum(level[..., 0].numel() for level in one_pass().dense(noise(0, 1, 32, 32), SIZES)) == 5456
    )


def test_separate_networks_share_no_weights():
    scorer = OnePassNetwork([4, 8], 1, 2, separate=True)
    next(scorer.for_training(noise(0, 4, 8, 8)))[0].sum().backward()
    assert all(each.grad is not None for each in scorer.parts[0].parameters())
    assert all(each.grad is None for each in scorer.parts[1].parameters())


def test_the_resize_scorer_matches_crop_by_crop():
    scorer, images = ResizeNetwork([3, 6], 1, 2, tiny_network).eval(), noise(0, 2, 9, 12)
    for size, scores in zip([3, 6], scorer.dense(images, [3, 6]), strict=True):
        for top, left in np.ndindex(10 - size, 13 - size):
            crops = (images[..., top : top + size, left : left + size] - 0.5) * 4
            resized = nn.functional.interpolate(crops, 32, mode="bilinear")
            torch.testing.assert_close(scores[:, top, left], scorer.networks[str(size)](resized))


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_training_on_winners_gives_the_gradient_of_all_patches(aggregation):
    scorer, images = ResizeNetwork([4], 1, 3, tiny_network), noise(0, 5, 12, 12)
    everything = scorer.dense(images, [4])[0][:, ::2, ::2].flatten(1, 2)
    recipe, labels = PaperRecipe(aggregation), torch.tensor([0, 1, 2, 0, 1])
    gradients = [
        torch.autograd.grad(recipe.loss(levels, labels, 0), list(scorer.parameters()))
        for levels in ([everything], next(scorer.for_training(images)))
    ]
    torch.testing.assert_close(*gradients)


@given(seeds, st.sampled_from(list(AGGREGATIONS)))
def test_training_aggregates_as_the_analysis_does(seed, aggregation):
    scores = np.random.default_rng(seed).normal(size=(4, 5, 3))
    for softness in (0, 1e-7):
        found = aggregate(torch.from_numpy(scores).reshape(1, 20, 3), aggregation, softness)
        assert found[0].numpy() == pytest.approx(AGGREGATIONS[aggregation](scores), abs=1e-5)


def test_the_papers_network_and_recipe():
    network = all_cnn(1, 10)
    kernels = [layer.kernel_size[0] for layer in network if isinstance(layer, nn.Conv2d)]
    assert kernels == [3] * 7 + [1, 1, 6]
    assert sum(isinstance(layer, nn.ReLU) for layer in network) == 9  # after all but the last
    assert network(noise(0, 2, 32, 32)).shape == (2, 10)
    recipe = PaperRecipe("independent")
    assert [recipe.rate(epoch / 150) for epoch in (0, 29.9, 30, 60, 149)] == [
        1,
        1,
        0.5,
        0.25,
        1 / 16,
    ]
    assert training_starts(32, 12, to_edge=False) == [0, 6, 12, 18]
    assert training_starts(32, 12, to_edge=True) == [0, 6, 12, 18, 20]
    assert training_starts(32, 2, to_edge=False) == list(range(0, 31, 2))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalizing_approaches_the_polar_factor(shape):
    matrix = noise(0, 1, *shape)[0, 0] - 0.5
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert (
        torch.cosine_similarity(orthogonalize(matrix).flatten(), (left @ right).flatten(), 0) > 0.97
    )
