"""Explaining models that score whole images."""

import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
import torch
from conftest import write_classes
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from shapes import marked, texture

import smallsight as ss
from smallsight.patches.crops import is_blank
from smallsight.patches.search import grid
from smallsight.probability import softmax


def scene(seed=0, shape=(120, 160), side=20):
    """A smooth grey ground with a bright square."""
    image = texture(3, seed, shape) // 2
    top, left = np.random.default_rng(seed).integers(np.array(shape) - side)
    image[top : top + side, left : left + side] = 250
    return image


def by_area(batch):
    """Logits that favour the second class where a crop has 300 bright pixels."""
    bright = (batch > 200).reshape(len(batch), -1).sum(axis=1)
    return np.column_stack([np.zeros(len(batch)), (bright - 299.5) / 40])


def slow_mrp_size(model, image):
    size = None
    for level in grid(*image.shape)[::-1]:
        crops = (image[a:b, c:d] for a, b in level.rows for c, d in level.columns)
        if not any(model(crop[None])[0].argmax() and not is_blank(crop) for crop in crops):
            break
        size = level.size
    return size


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(50, 130), st.integers(50, 130))
def test_an_exhaustive_search_is_proven_and_a_short_one_is_close(seed, height, width):
    image, calls = scene(seed, (height, width)), []
    full = ss.explain(by_area, image, budget=6000)
    assert (full.proven, full.mrp_size) == (True, slow_mrp_size(by_area, image))
    short = ss.explain(lambda batch: calls.append(len(batch)) or by_area(batch), image, budget=80)
    assert short.calls == sum(calls) <= 80
    assert full.mrp_size <= short.mrp_size <= 1.3 * full.mrp_size
    for box in [short.mrp, *short.cmircs, *full.cmircs[:9]]:
        assert box.confidence == pytest.approx(softmax(by_area(box.crop(image)[None]))[0, 1])
    for cmirc in short.cmircs:
        assert all(
            part.confidence < 0.5 or is_blank(part.crop(image)) for part in cmirc.sub_patches
        )


def test_a_model_of_one_size_gets_crops_at_the_size_of_their_image():
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(120 * 160, 2, bias=False))
    network[1].weight.data[:] = torch.tensor([[0], [1e-3]])
    image = scene()
    found = ss.explain(network, image, mean=0.26, budget=40)
    crop = cv2.resize(found.mrp.crop(image), (160, 120)) / 255 - 0.26
    assert found.mrp.width < 100
    assert found.mrp.confidence == pytest.approx(1 / (1 + np.exp(-1e-3 * crop.sum())), abs=1e-4)


def test_a_search_that_was_cut_short_says_so():
    found = ss.explain(by_area, scene(), budget=30)
    assert (found.proven, found.as_dict()["proven"]) == (False, False)


def test_logits_and_probabilities_give_the_same():
    forms = [
        by_area,
        lambda b: softmax(by_area(b)).tolist(),
        lambda b: np.log(softmax(by_area(b))),
        lambda b: by_area(b)[:, 1],
        lambda b: softmax(by_area(b))[:, 1:],
        lambda b: {"logits": torch.tensor(by_area(b))[..., None, None]},
    ]
    found = [ss.explain(form, scene(), classes=["plain", "square"], budget=60) for form in forms]
    assert {(each.label, each.mrp.left, each.mrp.top, each.mrp.width) for each in found} == {
        ("square", found[0].mrp.left, found[0].mrp.top, found[0].mrp.width)
    }


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        (lambda b: np.zeros(len(b), int), "such as labels"),
        (lambda b: ["cat"] * len(b), "such as labels"),
        (lambda b: np.zeros((len(b), 4, 4)), "got shape"),
        (lambda b: np.full((len(b), 2), np.nan), "NaN"),
        (lambda b: b.reshape(len(b), 777)[:, :2] * 1.0, "give that size"),
        (3, "expected a trained model"),
    ],
)
def test_models_that_cannot_be_read(model, phrase):
    with pytest.raises(ss.InputError, match=phrase):
        ss.explain(model, scene())


@pytest.mark.parametrize("ground", ["flat", "noise", "ramp"])
def test_blank_crops_are_not_evidence(ground):
    def lazy(batch):
        """Says its second class for anything, and is surer where there is a square."""
        return np.column_stack([np.zeros(len(batch)), 2 + 4 * (by_area(batch)[:, 1] > 0)])

    random = np.random.default_rng(0)
    grounds = {"flat": 60, "noise": random.integers(120, size=(90, 90)), "ramp": np.arange(90)}
    image = (np.zeros((90, 90)) + grounds[ground]).astype(np.uint8)
    assert "blank image" in ss.explain(lazy, image).note
    image[50:70, 10:30] = 250
    assert (ss.explain(lazy, image).mrp.crop(image) == 250).sum() >= 300


def test_a_torch_module_gets_its_own_preprocessing(network_folder):
    import timm
    from PIL import Image

    network = timm.create_model(f"local-dir:{network_folder}", pretrained=True)
    image = np.dstack([scene(seed) for seed in range(3)])
    found = ss.explain(network, image, rule="literal", budget=12)
    assert network.training
    about = timm.data.resolve_data_config(model=network) | {"crop_pct": 1, "crop_mode": "squash"}
    box = found.best_patch(found.sizes[0])
    batch = timm.data.create_transform(**about)(Image.fromarray(box.crop(image)))[None]
    assert box.confidence == pytest.approx(
        network.eval()(batch).softmax(1)[0, found.index].item(), rel=0.02
    )
    assert (
        ss.explain(f"timm:{network_folder}", image, "tabby", budget=10).label == "tabby, tabby cat"
    )


def test_an_onnx_file_needs_no_torch(tmp_path):
    nodes = [
        helper.make_node("GlobalMaxPool", ["x"], ["peak"]),
        helper.make_node("Conv", ["peak", "w"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(n, 1, s) for n, s in (("x", [2, 1, 24, 24]), ("y", None)))
    weights = onnx.numpy_helper.from_array(np.float32([0, 1]).reshape(2, 1, 1, 1), "w")
    graph = helper.make_graph(nodes, "peak", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(
        model, {"names": "{0: 'plain', 1: 'square'}", "mean": "0.7", "std": "0.1"}
    )
    onnx.save(model, tmp_path / "m.onnx")
    cv2.imwrite(tmp_path / "i.png", scene())
    code = "import sys; sys.modules['torch'] = None; import smallsight.__main__"
    command = [sys.executable, "-c", code, "explain", tmp_path / "m.onnx", tmp_path / "i.png"]
    name, confidence, size = (
        subprocess.check_output(command, text=True).splitlines()[1].split()[1:4]
    )
    assert (name, size) == ("square", "5x5")
    assert float(confidence[:-1]) > 90


def test_our_own_fractal_model_and_its_export(model_file, tmp_path):
    ss.export_onnx(model_file, tmp_path / "m.onnx")
    image = texture(1.6, 7)
    ours, exported = (ss.explain(m, image, budget=40) for m in (model_file, tmp_path / "m.onnx"))
    assert (ours.label, exported.label, ours.mrp_size) == ("coarse", "coarse", exported.mrp_size)
    chances = ss.load(model_file).predict_proba([ours.mrp.crop(image)])
    assert ours.mrp.confidence == pytest.approx(chances[0, 0], abs=1e-4)


def test_ullmans_rule():
    image = scene()
    found = ss.explain(by_area, image, ullman=True, budget=400)
    assert found.mircs
    for mirc in found.mircs:
        chances = [
            softmax(by_area(n.crop.of(image)[None]))[0, 1] for n in (mirc, *mirc.descendants)
        ]
        assert len(chances) == 6
        assert chances[0] >= 0.5
        assert all(
            c < 0.5 or is_blank(n.crop.of(image))
            for c, n in zip(chances[1:], mirc.descendants, strict=True)
        )
        assert mirc.gap == pytest.approx(chances[0] - max(chances[1:]))
        assert mirc.descendants[3].crop.width == round(0.8 * mirc.crop.width)
        assert mirc.lineage[0].crop[:4] == (0, 0, 160, 120)


def test_the_report_has_the_tree_and_a_figure_is_drawn(cli, model_file, tmp_path, open_page):
    cv2.imwrite(tmp_path / "i.png", texture(1.6, 7))
    files = ("--report", tmp_path / "r.html", "--figure", tmp_path / "f.pdf")
    result = cli(
        "explain", model_file, tmp_path / "i.png", "--ullman", "--budget=200", "--json", *files
    ).json
    page = open_page(tmp_path / "r.html")
    assert f"recognition gap of {result['mircs'][0]['gap']:.2f}" in page.inner_text("h3")
    assert page.locator(".generation").last.locator("img.lost").count() == 5
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert cli("explain", model_file, tmp_path / "i.png", "--figure", tmp_path / "f.doc").refused(
        ".svg"
    )


def test_minimal_images(cli, patch_file, model_file, tmp_path):
    images, labels, _ = marked(4, side=20)
    write_classes(tmp_path, images, labels)
    assert list(cli("mircs", patch_file, tmp_path, "--json").json) == ["blot", "ring"]
    assert cli("mircs", model_file, tmp_path).refused("--match FOLDER=CLASS")
    result = cli("mircs", model_file, tmp_path, "--match", "ring=fine", "--json").json["ring"]
    drops = []
    for image in images[::2]:
        image = cv2.resize(image, (32, 32))
        parts = [image[a : a + 26, b : b + 26] for a in range(7) for b in range(7)]
        own, *rest = ss.load(model_file).predict_proba([image, *parts])[:, 1]
        drops.append(own - max(rest))
    assert result["mean_drop"] == pytest.approx(np.mean(drops), abs=1e-4)
