"""Other people's models are fed and read rightly, or refused with the cause."""

import doctest
import json
import re
from collections import namedtuple
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from PIL import Image
from shapes import marked
from test_any_model import by_area, scene
from torch import nn
from torchvision import transforms

import smallsight as ss
from smallsight.adapters.class_names import as_class_list
from smallsight.adapters.torch_module import TorchAdapter
from smallsight.probability import softmax

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
COLOUR = np.dstack([scene(seed, (60, 80), 12) for seed in range(3)])
QUICK = {"budget": 12, "rule": "literal"}


def pipeline(side, mean=MEAN, std=STD):
    steps = transforms.Resize((side, side)), transforms.ToTensor(), transforms.Normalize(mean, std)
    return transforms.Compose(steps)


def assert_fed_as(found, network, transform):
    """The smallest patch that was tried has the confidence that the network gives it directly."""
    box = found.best_patch(found.sizes[0])
    with torch.no_grad():
        output = network(transform(Image.fromarray(box.crop(COLOUR)))[None])
    probabilities = getattr(output, "logits", output).softmax(1)
    assert box.confidence == pytest.approx(probabilities[0, found.index].item(), rel=0.01)


def small_network(classes=3):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(4, classes)).eval()


@pytest.fixture(scope="module")
def squeezenet():
    torch.manual_seed(0)
    return torchvision.models.squeezenet1_1().eval()


@pytest.mark.parametrize("name", ["adapters.feeding", "adapters.names", "adapters.class_names"])
def test_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"smallsight.{name}"))
    assert (failed, attempted > 0) == (0, True)


# Preprocessing


@pytest.mark.parametrize(
    ("told", "phrase"),
    [
        ({}, "give its size, mean and std"),
        ({"size": 64}, "give its mean and std"),
        ({"mean": MEAN, "std": STD}, "give its size,"),
        ({"size": 64, "mean": 123, "std": 0.2}, "both for pixels"),
        ({"transform": pipeline(64), "mean": 0.5}, "does all the preprocessing"),
        ({"transform": transforms.Resize(64)}, "as ToTensor"),
        ({"transform": transforms.Normalize(MEAN, STD)}, "must take a Pillow image"),
        ({"transform": transforms.Compose([transforms.RandomCrop(9), pipeline(64)])}, "is random"),
    ],
)
def test_a_standard_network_is_refused_until_it_is_told(squeezenet, told, phrase):
    with pytest.raises(ss.InputError, match=phrase):
        ss.explain(squeezenet, COLOUR, **told)
    assert TorchAdapter(squeezenet, prepared=True).module is squeezenet


def test_a_standard_network_is_known_in_disguise(squeezenet):
    deep = nn.Sequential(*(nn.Conv2d(3, 3, 1) for _ in range(20)))
    for network in (nn.Sequential(nn.Identity(), squeezenet), small_network(1000), deep):
        with pytest.raises(ss.InputError, match="does not say how"):
            ss.explain(network, COLOUR)


@pytest.mark.parametrize(
    "told",
    [
        {"transform": pipeline(48)},
        {"size": 48, "mean": MEAN, "std": STD},
        {"size": 48, "mean": np.multiply(MEAN, 255), "std": torch.tensor(STD) * 255},
    ],
)
def test_what_the_user_says_is_applied(squeezenet, told):
    assert_fed_as(ss.explain(squeezenet, COLOUR, **told, **QUICK), squeezenet, pipeline(48))


def test_a_function_gets_what_its_transform_makes():
    network = small_network()
    found = ss.explain(lambda batch: network(batch) * 1, COLOUR, transform=pipeline(16), **QUICK)
    assert_fed_as(found, network, pipeline(16))


def test_torchvisions_published_weights_are_recognized(squeezenet, tmp_path, monkeypatch):
    weights = torchvision.models.SqueezeNet1_1_Weights.DEFAULT
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(squeezenet.state_dict(), tmp_path / "hub/checkpoints" / weights.url.split("/")[-1])
    network = torchvision.models.squeezenet1_1(weights=weights)
    for source in (network, "torchvision:squeezenet1_1"):
        adapter = TorchAdapter(source)
        assert (adapter.preprocessing.size, adapter.preprocessing.mean) == ([224, 224], MEAN)
        assert adapter.class_names(1000)[1] == "goldfish"
    network.classifier[1].bias.data += 1  # trained further, on who knows what input
    with pytest.raises(ss.InputError, match="does not say how"):
        TorchAdapter(network)


def test_timm_inside_wrappers_and_without_a_head(network_folder):
    import timm

    network = timm.create_model(f"local-dir:{network_folder}", pretrained=True)
    expected = ss.explain(network, COLOUR, size=32, **QUICK)
    for wrapped in (nn.DataParallel(network), nn.Sequential(network, nn.Softmax(1))):
        found = ss.explain(wrapped, COLOUR, size=32, **QUICK)
        assert found.label == expected.label
        assert found.confidence == pytest.approx(expected.confidence, rel=1e-4)
    network.reset_classifier(0)
    with pytest.raises(ss.InputError, match="has no classifier"):
        ss.explain(network, COLOUR)


def test_transformers(tmp_path, cli):
    import transformers as hf

    torch.manual_seed(0)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 32}
    config = hf.ViTConfig(
        **shape, num_attention_heads=1, initializer_range=0.3, id2label={0: "cat", 1: "dog"}
    )
    network = hf.ViTForImageClassification(config).eval()
    processor = hf.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.1, 0.2, 0.7])
    for folder, each in (("whole", network), ("headless", hf.ViTModel(config))):
        each.save_pretrained(tmp_path / folder)
        processor.save_pretrained(tmp_path / folder)

    with pytest.raises(ss.InputError, match="does not say how"):
        ss.explain(network, COLOUR)
    loaded = hf.ViTForImageClassification.from_pretrained(tmp_path / "whole")
    for source, transform in ((loaded, None), (tmp_path / "whole", None), (network, processor)):
        found = ss.explain(source, COLOUR, transform=transform, **QUICK)
        assert found.label in ("cat", "dog")
        assert_fed_as(found, network, pipeline(32, [0.1, 0.2, 0.7], 0.5))
    assert cli("explain", f"hf-hub:{tmp_path / 'headless'}", "i.png").refused("has no classifier")

    # A processor that does more than resize and normalize is run itself.
    swapping = hf.MobileViTImageProcessor(size=32, crop_size=32)
    swapping.save_pretrained(tmp_path / "whole")
    fed = TorchAdapter(loaded).preprocessing(np.full((9, 9, 3), (255, 0, 0), np.uint8))
    assert fed[0, 0].tolist() == [0, 0, 1]


def test_the_guide(tmp_path, monkeypatch):
    """Its downloads are replaced: by random weights, and by a tiny model in a folder."""
    import transformers as hf

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("smallsight.explaining.explainer.USUAL_CALLS", 10)
    state = torchvision.models.resnet18().state_dict()
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", lambda *_, **__: state)
    classes = dict(enumerate(["tabby, tabby cat", "tiger cat", "Egyptian cat", "espresso"]))
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=classes)
    hf.ResNetForImageClassification(config).save_pretrained("microsoft/resnet-50")
    hf.ConvNextImageProcessor(size=32).save_pretrained("microsoft/resnet-50")
    Image.fromarray(COLOUR).save("cat.png")
    write_classes(tmp_path / "photos", *marked(4)[:2])

    names, results = {}, []
    page = (Path(__file__).parents[1] / "docs/any-model.md").read_text()
    for block in re.findall(r"(?s)```python\n(.*?)```", page):
        exec(block, names)
        results.append(names["found"])
    assert results[0].label in torchvision.models.ResNet18_Weights.DEFAULT.meta["categories"]
    assert results[1].label == "tabby, tabby cat + tiger cat + Egyptian cat"
    assert results[2][0].mrp.width <= 6
    assert len(names["explained"]) == 4
    assert Path("minimal.pdf").read_bytes().startswith(b"%PDF")


def test_an_exported_program_and_inference_mode():
    network, example = small_network(), (torch.zeros(2, 3, 16, 16),)
    program = torch.export.export(network, example)
    for source in (program, program.module()):
        assert_fed_as(ss.explain(source, COLOUR, **QUICK), network, pipeline(16, 0, 1))
    with torch.inference_mode():
        assert_fed_as(ss.explain(small_network(), COLOUR, **QUICK), network, transforms.ToTensor())
    with pytest.raises(ss.InputError, match="training mode"):
        ss.explain(torch.export.export(network.train(), example), COLOUR)


def test_tensors_as_images():
    network, told = small_network(), {"mean": MEAN, "std": STD, **QUICK}
    expected = ss.explain(network, COLOUR, **told).confidence
    tensor = torch.from_numpy(COLOUR).permute(2, 0, 1)
    for image in (tensor, (tensor[None] / 255).requires_grad_(), tensor.numpy()):
        assert ss.explain(network, image, **told).confidence == pytest.approx(expected, rel=1e-4)
    with pytest.raises(ss.InputError, match="normalized already"):
        ss.explain(network, pipeline(32)(Image.fromarray(COLOUR)), **told)
    with pytest.raises(ss.InputError, match="normalized already"):
        ss.explain(network, (COLOUR / 255 - MEAN) / STD, size=32, **told)
    with pytest.raises(ss.InputError, match="one at a time"):
        ss.explain(network, torch.zeros(2, 3, 9, 9))


# ONNX


def write_onnx(path, shape, metadata=(), classes=2, kind=onnx.TensorProto.FLOAT, name="x"):
    """The logit of the last class is the mean of the input, and the others are 0."""
    weights = np.zeros((classes, 3, 1, 1), np.float32)
    weights[-1] = 1 / 3 / (255 if kind == onnx.TensorProto.UINT8 else 1)
    nodes = [
        helper.make_node("Cast", [name], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2])
        if shape[3] == 3
        else helper.make_node("Identity", ["floats"], ["planes"]),
        helper.make_node("GlobalAveragePool", ["planes"], ["features"]),
        helper.make_node("Conv", ["features", "w"], ["logits"]),
    ]
    inputs = [helper.make_tensor_value_info(name, kind, shape)]
    outputs = [helper.make_tensor_value_info(each, 1, None) for each in ("features", "logits")]
    graph = helper.make_graph(nodes, "g", inputs, outputs, [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path


def mean_input(path, **told):
    """What the model of ``write_onnx`` is fed for a grey of 0.8."""
    found = ss.explain(path, np.full((30, 30), 204, np.uint8), budget=10, scores="logits", **told)
    return pytest.approx(
        np.log(found.verdict.probabilities[-1] / found.verdict.probabilities[0]), 1e-4
    )


def test_onnx_inputs(tmp_path):
    path, free = tmp_path / "m.onnx", ["batch", "num_channels", "height", "width"]
    assert mean_input(write_onnx(path, free)) == 0.8
    assert mean_input(write_onnx(path, free, {"mean": "[102, 102, 102]", "std": "51"})) == 2
    assert mean_input(write_onnx(path, free, {"imgsz": "[64, 64]"}, 1000)) == 0.8

    write_onnx(path, [1, 3, 8, 8], classes=1000)
    with pytest.raises(ss.InputError, match="give its mean and std"):
        mean_input(path)
    assert mean_input(path, mean=0.5, std=0.1) == 3
    assert mean_input(path, transform=pipeline(8, 0.5, 0.1)) == 3

    write_onnx(path, [1, 8, 8, 3], {"mean": "0.5", "std": "0.1"}, kind=onnx.TensorProto.UINT8)
    assert mean_input(path) == 0.8
    with pytest.raises(ss.InputError, match="as bytes"):
        mean_input(path, mean=0.5)
    with pytest.raises(ss.InputError, match="needs a classifier"):
        mean_input(write_onnx(path, free, {"imgsz": "[64, 64]", "task": "detect"}))


def test_a_hugging_face_export_has_its_files_beside_it(tmp_path):
    (tmp_path / "onnx").mkdir()
    path = write_onnx(tmp_path / "onnx/model.onnx", list("nchw"), name="pixel_values")
    processor = {"size": {"shortest_edge": 8}, "image_mean": [0.5] * 3, "image_std": [0.1] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "light", "0": "dark"}}))
    assert mean_input(path) == 3
    assert ss.explain(path, np.full((9, 9), 255, np.uint8), budget=10).label == "light"


# Outputs


def features(batch):
    return np.tile(np.arange(7.0), (len(batch), 1))


def sigmoids(batch):
    """The first class is in every image, and surer than the second."""
    return np.column_stack([np.full(len(batch), 0.99), softmax(by_area(batch))[:, 1]])


@pytest.mark.parametrize(
    ("model", "told"),
    [
        (lambda b: (features(b), by_area(b)), {"output": 1}),
        (lambda b: [features(b), by_area(b)], {"classes": [0, 1]}),
        (lambda b: (np.ones((len(b), 4, 4)), by_area(b)), {}),
        (lambda b: (softmax(by_area(b)), by_area(b)), {}),
        (lambda b: {"embedding": features(b), "y": by_area(b)}, {}),
        (lambda b: {"a": features(b), "b": {"c": by_area(b)}}, {"output": "b.c"}),
        (lambda b: namedtuple("Both", "aux logits")(-by_area(b), by_area(b)), {}),
        (lambda b: by_area(b).squeeze(), {}),
        (lambda b: 100 * softmax(by_area(b)), {}),
        (lambda b: np.rint(255 * softmax(by_area(b))).astype(np.uint8), {}),
        (sigmoids, {"scores": "sigmoids"}),
        (lambda b: by_area(b) + np.array([9, 0]), {"scores": "multilabel-logits"}),
    ],
)
def test_all_forms_of_output_give_the_same(model, told):
    expected, found = (
        ss.explain(each, scene(), 1, budget=10, **options)
        for each, options in ((by_area, {}), (model, told))
    )
    assert found.whole_confidence == pytest.approx(expected.whole_confidence, abs=0.003)
    assert found.mrp.confidence == pytest.approx(
        softmax(by_area(found.mrp.crop(scene())[None]))[0, 1], abs=0.003
    )


@pytest.mark.parametrize(
    ("model", "told", "phrase"),
    [
        (lambda b: (features(b), by_area(b)), {}, r"'1' of shape \(1, 2\); say which"),
        (lambda b: [b[:, None], b[:, None]], {}, "no output of the function has the shape"),
        (by_area, {"output": "scores"}, "has no output 'scores'"),
        (lambda b: {"pooler_output": features(b)}, {}, "features and no class scores"),
        (lambda b: np.tile(np.arange(384.0), (len(b), 1)), {}, "look like features"),
        (sigmoids, {}, "say what they are"),
        (lambda b: (200 * sigmoids(b)).astype(np.uint8), {}, "say what they are"),
        (sigmoids, {"scores": "probabilities"}, "do not add up to 1"),
        (by_area, {"scores": "sigmoids"}, "leave the range"),
        (by_area, {"scores": "softmax"}, "scores must be one of"),
        (by_area, {"label": [0, 1]}, "all the model's classes"),
        (by_area, {"classes": ["crane", "crane"], "label": "crane"}, r"'crane \(0\)' or"),
        (by_area, {"classes": {1: "a", 2: "b"}}, "from 0 to 1"),
    ],
)
def test_what_is_ambiguous_is_asked(model, told, phrase):
    with pytest.raises(ss.InputError, match=phrase):
        ss.explain(model, scene(), budget=20, **told)


def test_a_last_sigmoid_layer_needs_no_word():
    network = nn.Sequential(small_network(), nn.Sigmoid())
    found = ss.explain(network, COLOUR, **QUICK)
    expected = network(transforms.ToTensor()(COLOUR)[None])[0].tolist()
    assert found.verdict.probabilities == pytest.approx(expected, rel=1e-4)
    absent = ss.explain(sigmoids, scene() // 2, 1, scores="sigmoids", budget=10)
    assert "does not find" in absent.note


def test_several_classes_as_one_label():
    def split(batch):
        """The second class's probability is shared out between two."""
        return softmax(by_area(batch))[:, [1, 0, 1]] * (0.4, 1, 0.6)

    image = scene(0, (26, 26))
    names = {"tabby": 0, "plain": 1, "tiger_cat": 2}
    found = ss.explain(split, image, ["tiger cat", "tabby"], classes=names)
    expected = ss.explain(by_area, image)
    assert (found.label, found.mrp_size) == ("tabby + tiger_cat", expected.mrp_size)
    assert found.confidence == pytest.approx(expected.confidence)


@given(st.lists(st.text("abc", min_size=1, max_size=2), min_size=2, max_size=9), st.randoms())
def test_class_names_keep_their_order_and_become_distinct(names, random):
    pairs = random.sample(list(enumerate(names)), len(names))
    listed = as_class_list(dict(pairs))
    assert listed == as_class_list({str(index): name for index, name in pairs})
    assert [each.split()[0] for each in listed] == names
    assert len(set(listed)) == len(names)
