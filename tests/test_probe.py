import numpy as np
import pytest
import torch
from conftest import write_classes
from shapes import texture
from torch import nn

import smallsight as ss
from smallsight.similarity import collector

GRAINS = np.random.default_rng(0).uniform(0.5, 3, 26)
IMAGES = [texture(grain, seed, (24, 24)) for seed, grain in enumerate(GRAINS)]
BATCH = torch.tensor(np.array(IMAGES)[:, None] / 255, dtype=torch.float32)


class Awkward(nn.Module):
    """Has what hooks get wrong, and keeps a true copy of each value."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm = nn.Conv2d(1, 8, 3, 3), nn.BatchNorm2d(8)
        self.relu, self.unused, self.drop = nn.ReLU(inplace=True), nn.Linear(2, 2), nn.Dropout()
        self.attention, self.flat = nn.MultiheadAttention(8, 2), nn.Linear(8, 3)
        self.places, self.dead = nn.Embedding(64, 8), nn.Threshold(1e9, 0.3)

    def forward(self, images):
        count, kept = len(images), {}

        def keep(name, value, axis=0):
            kept[name] = value.movedim(axis, 0).reshape(count, -1).detach().clone()
            return value

        x = keep("norm", self.norm(keep("conv", self.conv(images - 0.5))))
        x = keep("relu", self.relu(x))
        x = keep("relu#2", self.relu(x.sub_(0.1)))
        tokens = self.drop(x).flatten(2).permute(2, 0, 1) + self.places(torch.arange(64))[:, None]
        mixed, weights = self.attention(tokens, tokens, tokens)
        keep("attention[0]", mixed, 1), keep("attention[1]", weights)
        result = keep("flat", self.flat(mixed.flatten(0, 1)).view(64, count, 3), 1)
        self.dead(x)
        self.kept = kept
        return result.mean(0)


@pytest.mark.parametrize("batch_size", [1, 8, 26])
def test_every_layer_is_right_at_any_batch_size(batch_size):
    network = Awkward()
    found = ss.compare_layers(network, network, IMAGES, batch_size=batch_size)
    network.eval()(BATCH)
    for name, values in network.kept.items():
        for other, other_values in network.kept.items():
            score = found.cka[found.layers_a.index(name), found.layers_b.index(other)]
            assert score == pytest.approx(ss.cka(values, other_values), abs=1e-3), (name, other)
    assert not {"unused", "places"} & set(found.layers_a)
    assert not found.cka[found.layers_a.index("dead")].any()


def test_the_model_is_left_as_it_was_found():
    network = Awkward()
    network.drop.eval()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    state = torch.get_rng_state()
    ss.probe(network, BATCH, "hog", metrics="cka")
    with pytest.raises(ss.InputError, match="cannot take a batch"):
        ss.probe(network, IMAGES, "hog", size=40)
    assert all(value.equal(before[name]) for name, value in network.state_dict().items())
    assert (network.training, network.norm.training, network.drop.training) == (True, True, False)
    assert not any(module._forward_hooks for module in network.modules())
    assert torch.get_rng_state().equal(state)


def test_sketched_layers_are_close(monkeypatch):
    images = [texture(1, seed, (64, 64)) // 2 + 4 * seed for seed in range(26)]
    network = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.Tanh())
    exact = ss.compare_layers(network, network, images, batch_size=26)
    monkeypatch.setattr(collector, "WIDTHS", (8191,))
    sketched = ss.compare_layers(network, network, images, batch_size=4)
    assert (exact.is_exact, sketched.is_exact) == (True, False)
    assert sketched.cka == pytest.approx(exact.cka, abs=0.01)


def test_a_layer_that_computes_a_feature_is_found():
    network = nn.Sequential(
        nn.Conv2d(1, 1, 3, padding=1, padding_mode="replicate"), nn.AdaptiveAvgPool2d(1)
    )
    network[0].weight.data[:] = torch.tensor([[1.0], [0], [-1]])
    random = np.random.default_rng(0)
    found = ss.probe(network, IMAGES, {"edges": "prewitt-h", "dice": lambda _: random.random(9)})
    for metric in ("cka", "cca", "pearson", "spearman", "kendall"):
        layer, score = found.peak("prewitt-h", metric)
        assert (layer, score.value) == ("0", pytest.approx(1, abs=0.01))
    assert "prewitt-h is strongly encoded, most in the early layer 0" in found.findings[0]
    assert found.findings[1] == "No layer is above chance for dice."


def test_a_transformer():
    found = ss.compare_layers("test_vit", "test_resnet", IMAGES, pretrained=False, layers=["*.0"])
    assert found.cka.shape == (len(found.layers_a), len(found.layers_b))
    assert found.layers_a == ["blocks.0"]
    assert np.isfinite(found.cka).all()


def test_refusals():
    for images, options, phrase in [
        (IMAGES[:5], {}, "too few images"),
        (IMAGES, {"layers": ["conv9"]}, "no layer 'conv9'"),
        (IMAGES, {"features": ["sift"]}, "must be one of"),
        (IMAGES, {"features": lambda image: image[image > 128]}, "same number"),
        (IMAGES, {"metrics": ["mse"]}, "metric must be"),
    ]:
        with pytest.raises(ss.InputError, match=phrase):
            ss.probe(Awkward(), images, **{"features": "hog"} | options)


def test_the_command_and_its_reports(cli, tmp_path, network_folder, open_page):
    write_classes(tmp_path, IMAGES, ["a"] * 26)
    command = ("probe", network_folder, tmp_path / "a", "--size", 32, "--layers", "layer?")
    result = cli(*command, "--metrics", "cka,cca", "--json", "--report", tmp_path / "r.html").json
    assert result["layers"] == ["layer1", "layer2", "layer3", "layer4"]
    assert result["features"][2:] == ["zfrac-8", "glcm", "harris", "hog", "prewitt-h", "prewitt-v"]
    page = open_page(tmp_path / "r.html")
    assert page.locator(".facts li").all_inner_texts() == result["findings"]
    assert (
        page.locator(".peaks b").first.inner_text()
        == f"{result['peaks']['zfrac-2']['cka']['value']:.2f}"
    )
    assert (page.locator(".chart img").count(), page.locator(".matrix").count()) == (2, 3)
    out = cli(*command, "--against", network_folder, "--report", tmp_path / "r.html").out
    assert out.splitlines()[1].split()[:3] == ["layer1", "layer1", "1.00"]
    assert open_page(tmp_path / "r.html").locator("img").count() == 1
