import doctest
import json
import shutil
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import write_classes
from matplotlib.figure import Figure
from PIL import Image
from shapes import texture
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import smallsight as ss
from smallsight.probing import networks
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
    assert found.findings[1] == "No layer is above chance for dice, by CKA."


def test_a_transformer():
    found = ss.compare_layers("test_vit", "test_resnet", IMAGES, pretrained=False, layers=["*.0"])
    assert found.cka.shape == (len(found.layers_a), len(found.layers_b))
    assert found.layers_a == ["blocks.0"]
    assert np.isfinite(found.cka).all()


def small_network(channels=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(channels, 4, 3), nn.Tanh(), nn.Conv2d(4, 4, 3), nn.ReLU())


def fed(network, images, **options):
    """The first images that reach the network, as (N, C, H, W)."""
    inputs = []
    with network.register_forward_pre_hook(lambda _, given: inputs.append(given[0].clone())):
        ss.compare_layers(network, network, images, **options)
    return inputs[0]


def test_every_kind_of_input_gives_the_same_scores():
    network, labels = small_network(), torch.arange(26)
    pairs = TensorDataset(BATCH, labels)
    as_bytes = torch.tensor(np.array(IMAGES))

    def scores(images):
        return ss.probe(network, images, ["hog", np.std], metrics="cka").scores["cka"]

    expected, state = scores(IMAGES), torch.get_rng_state()
    for images in [
        BATCH,
        list(BATCH),
        pairs,
        DataLoader(pairs, 5),
        DataLoader(pairs, 5, shuffle=True),
        DataLoader(pairs, None),
        DataLoader(BATCH, 26),
        DataLoader([{"label": 0, "pixel_values": image} for image in BATCH], 4),
        DataLoader([(image, "a") for image in IMAGES], 4),
        DataLoader([np.dstack([image] * 3) for image in IMAGES], 4),
        DataLoader(list(BATCH), 4, collate_fn=lambda batch: (torch.stack(batch), None)),
        [(Image.fromarray(image), 0) for image in IMAGES],
        as_bytes[:, None],
        iter(IMAGES),
    ]:
        assert scores(images) == pytest.approx(expected, abs=1e-3)
    assert torch.get_rng_state().equal(state)


def test_tensors_get_the_preprocessing_that_is_asked_for_and_no_other():
    network = small_network()
    assert fed(network, 5 * BATCH - 2).equal(5 * BATCH[:2] - 2)
    assert fed(network, BATCH, mean=0.4, std=0.2).allclose((BATCH[:2] - 0.4) / 0.2)
    for options in [
        {"size": (12, 16), "mean": 0.4, "std": 0.2},
        {"transform": lambda picture: np.asarray(picture.resize((10, 10)), "f4") / 50},
    ]:
        assert fed(network, BATCH, **options).allclose(fed(network, IMAGES, **options), atol=1e-5)
    assert fed(network, IMAGES, transform=lambda p: np.asarray(p) / 51).allclose(5 * BATCH[:2])


def test_a_dark_16_bit_frame_keeps_the_scale_of_its_set():
    images = [image.astype(np.uint16) * 257 for image in IMAGES]
    images[0] //= 32
    assert fed(small_network(), images)[0].allclose(BATCH[0] / 32, atol=1e-4)


def test_inside_inference_mode():
    expected = ss.compare_layers(Awkward(), Awkward(), BATCH).cka
    with torch.inference_mode():
        assert ss.compare_layers(Awkward(), Awkward(), BATCH + 0).cka == pytest.approx(expected)
    network = Awkward()
    network.forward = torch.inference_mode()(network.forward)
    assert ss.compare_layers(network, network, BATCH).cka == pytest.approx(expected, abs=1e-4)


def test_each_network_has_its_own_layers_and_size():
    network = small_network()
    found = ss.compare_layers(network, network, IMAGES, layers="1", layers_b=["2", "3"], size_b=12)
    assert (found.layers_a, found.layers_b) == (["1"], ["2", "3"])
    small = torch.nn.functional.interpolate(BATCH, 12, mode="bilinear", antialias=True)
    assert found.cka[0, 1] == pytest.approx(ss.cka(network[:2](BATCH), network(small)), abs=1e-3)
    with pytest.raises(ss.InputError, match="no option 'layer_a'"):
        ss.compare_layers(network, network, IMAGES, layer_a="1")


def test_precomputed_features_and_activations():
    network = small_network()
    frame = pd.DataFrame({"grain": GRAINS, "is_coarse": GRAINS > 2})
    features = {"frame": frame, "hog": "hog", "list": list(GRAINS), "pixels": BATCH}
    found = ss.probe(network, DataLoader(BATCH, 4), features, metrics="cka")
    assert found.features == list(features)
    output = network(BATCH)
    expected = [ss.cka(output, values) for values in (frame, GRAINS, BATCH)]
    assert found.scores["cka"][-1, [0, 2, 3]] == pytest.approx(expected, abs=1e-3)

    alone = ss.probe({"output": output}, features=frame, metrics="cka")
    assert alone.scores["cka"].item() == pytest.approx(expected[0], abs=1e-5)
    assert ss.compare_layers(network, {"kept": output}, IMAGES).cka[-1] == pytest.approx(1, 1e-3)
    with pytest.raises(ss.InputError, match="26 rows and b has 20"):
        ss.compare_layers({"a": output}, {"b": output[:20]})


def test_a_saved_cnn_is_fed_as_it_is_in_prediction(network_folder, tmp_path):
    config = json.loads((network_folder / "config.json").read_text())
    config["pretrained_cfg"] |= {"mean": [0.1, 0.9, 0.5], "std": [0.1, 0.5, 2.0]}
    config["pretrained_cfg"]["interpolation"] = "bilinear"
    (shutil.copytree(network_folder, tmp_path / "own") / "config.json").write_text(
        json.dumps(config)
    )
    fitted = ss.CNNClassifier(tmp_path / "own", size=32, epochs=1, grey=True)
    fitted.fit(IMAGES[:16], [0, 1] * 8).save(tmp_path / "m")

    model, inputs = ss.load(tmp_path / "m"), []
    images = [np.dstack([IMAGES[index - shift] for shift in range(3)]) for index in range(26)]
    module = networks.saved_cnn(model).module
    module.register_forward_pre_hook(lambda _, given: inputs.append(given[0][:2].float()))
    ss.compare_layers(model, model, images, layers="fc")
    model.predict_proba(images[:2])
    assert inputs[0].allclose(inputs[-1], atol=1e-4)


def test_results_in_a_notebook(tmp_path, open_page):
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 40, 6))
    hostile = "<img src=x onerror=alert(1)> $^$"
    layers = {hostile: signal + 0.3 * noise, "noise": noise}
    features = {"<b>signal": signal, "one": random.normal(size=40)}
    found = ss.probe(layers, features=features, metrics=["cca", "cka"])
    assert all("CCA" in sentence for sentence in found.findings)

    table = pd.DataFrame(found.table()).set_index(["metric", "layer", "feature"])
    assert table.loc[("cka", "noise", "one"), "value"] == found.scores["cka"][1, 1]
    peaks = pd.DataFrame(found.peak_table())
    assert peaks.query("metric == 'cca'")["pairs"].tolist() == [5, 1]

    figure = found.plot("cka")
    dashed = [line for line in figure.axes[0].lines if line.get_linestyle() == "--"]
    baselines = [found.peak(feature, "cka")[1].baseline for feature in features]
    assert [line.get_ydata()[0] for line in dashed[:2]] == baselines
    assert figure._repr_png_().startswith(b"\x89PNG")

    both = ss.compare_layers(layers, layers)
    assert isinstance(both.plot("cca"), Figure)
    assert pd.DataFrame(both.table())["value"].tolist() == both.cka.ravel().tolist()
    assert pd.DataFrame(both.peak_table())["layer_b"].tolist() == list(layers)

    (tmp_path / "cell.html").write_text(found._repr_html_() + both._repr_html_(), "utf-8")
    page = open_page(tmp_path / "cell.html")
    assert page.locator("li").all_inner_texts()[: len(found.findings)] == found.findings
    assert page.locator("img").count() == 2


@pytest.mark.parametrize("name", ["probing.probe", "similarity.peaks"])
def test_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"smallsight.{name}"))
    assert (failed, attempted > 0) == (0, True)


def test_refusals():
    for images, options, phrase in [
        (IMAGES[:5], {}, "too few images"),
        (IMAGES, {"layers": ["conv9"]}, "no layer 'conv9'"),
        (IMAGES, {"features": ["sift"]}, "must be one of"),
        (IMAGES, {"features": lambda image: image[image > 128]}, "same number"),
        (IMAGES, {"metrics": ["mse"]}, "metric must be"),
        (IMAGES, {"layers": [["conv"], ["norm"]]}, "layers_a and layers_b"),
        (IMAGES, {"features": {"area": GRAINS[1:]}}, "one row for each of the 26 images"),
        (IMAGES, {"features": {"area": GRAINS * np.nan}}, "area has NaN"),
        (IMAGES, {"features": {"area": [[1], [2, 3]]}}, "area must be an array"),
        (IMAGES, {"features": {"hog": np.mean, "edges": "hog"}}, "two features are called hog"),
        (IMAGES, {"features": 3}, "names, functions or arrays"),
        (None, {}, "pass the images too"),
        (BATCH[0], {}, r"is \(N, C, H, W\)"),
        (BATCH - 0.5, {"mean": 0.5, "std": 0.2}, "normalized already"),
        ([*BATCH[1:], BATCH[0, :, :12]], {}, "one shape"),
        ([*BATCH[1:], IMAGES[0]], {}, "give one kind"),
        ([{"photo": image} for image in BATCH], {}, "which of 'photo' is the image"),
        (DataLoader(BATCH, 4, collate_fn=list), {}, "pass its .dataset"),
        (DataLoader(BATCH, 4, shuffle=True), {"features": GRAINS}, "shuffle=False"),
        (TensorDataset(torch.zeros(2001, 1, 2, 2)), {}, "more than 2,000 images"),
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
    used = result["peaks"]["zfrac-2"]["cca"]["components"]
    shown = f"{used['pairs']} pairs, from {used['x']} and {used['y']} components"
    assert page.locator(".components").first.inner_text() == shown

    assert cli(*command, "--against-size", 16).refused("name it with --against")
    command += ("--against", network_folder)
    assert cli(*command, "--metrics", "cca").refused("leave out --metrics")
    out = cli(*command, "--against-layers", "layer1", "--report", tmp_path / "r.html").out
    assert out.splitlines()[1].split()[:3] == ["layer1", "layer1", "1.00"]
    assert out.splitlines()[2].split()[:2] == ["layer2", "layer1"]
    assert open_page(tmp_path / "r.html").locator("img").count() == 1
