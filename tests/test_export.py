"""The ONNX file gives predict's label, probabilities and box."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from shapes import marked, part, parts, textures

import smallsight as ss
from smallsight.graph.builder import Graph
from smallsight.model.prediction import BOX_COLUMNS

PHOTOS = parts(8, first_seed=500)[0]
FORMAT_1 = Path(__file__).parent / "models/format-1"


def assert_agree(model, path, images):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    results = []
    for image, record in zip(images, ss.predict(model, images), strict=True):
        values = session.run(None, {"image": np.atleast_3d(image).astype("f4")})
        found = dict(zip(names, values, strict=True))
        assert (found["label"], found["reason"]) == (record.label, record.reason or "")
        assert found["index"] == record.index
        assert found["probabilities"] == pytest.approx(record.probabilities, abs=1e-3)
        if "box" in found:
            assert found["box"].tolist() == [getattr(record.box, x, 0) for x in BOX_COLUMNS]
        results.append(found)
    return results


def test_a_fractal_model(cli, model_file, tmp_path):
    assert "it matches on 12 images" in cli("export", model_file, "-o", tmp_path / "m.onnx").err
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    results = assert_agree(
        model_file, tmp_path / "m.onnx", [*textures(6)[0], np.full((1, 3), 40, "u1")]
    )
    assert [each["label"] for each in results] == [*textures(6)[1], "unknown"]


def test_the_default_model(inspection_file, tmp_path):
    ss.export_onnx(inspection_file, tmp_path / "m.onnx")
    others = [PHOTOS[0] * 0, np.dstack([PHOTOS[1]] * 3), part(3, (24, 2000), (7, 1900))]
    results = assert_agree(inspection_file, tmp_path / "m.onnx", [*PHOTOS, *others])
    assert {str(each["label"]) for each in results} == {"good", "spot", "unknown"}


def test_a_photo_network_with_a_threshold_shrinks_its_boxes_as_predict_does(photo_file, tmp_path):
    model = ss.load(photo_file)
    threshold = float(np.sort(model.predict_proba(PHOTOS)[:, 1])[2:4].mean())
    model = replace(model, decision=replace(model.decision, threshold=threshold))
    ss.export_onnx(model, tmp_path / "m.onnx")
    results = assert_agree(model, tmp_path / "m.onnx", PHOTOS)
    assert sum(each["label"] == "spot" for each in results) == 5
    assert min(each["box"][2:].max() for each in results if each["box"].any()) <= 16
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()


@pytest.mark.parametrize(
    ("name", "images"),
    [("joint", [*PHOTOS[:3], PHOTOS[0][:9, :5]]), ("one-pass", marked(4)[0]), ("cnn", PHOTOS[:4])],
)
def test_other_networks(name, images, tmp_path):
    model = ss.load(FORMAT_1 / f"{name}.safetensors")
    ss.export_onnx(model, tmp_path / "m.onnx")
    assert np.ptp(model.predict_proba(images)[:, 0]) > 1e-3
    assert_agree(model, tmp_path / "m.onnx", images)


def test_the_papers_own_models_are_for_study(tmp_path):
    with pytest.raises(ss.InputError, match="for study"):
        ss.export_onnx(FORMAT_1 / "zfrac-nn.safetensors", tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("output", "spoil", "phrase"),
    [
        ("logits", lambda x: x * 1.2, "probabilities"),
        ("probabilities", lambda x: x * 0.9, "probabilities"),
        ("index", lambda x: 1 - x, "label"),
        ("label", lambda x: x.graph.constant(np.array("good", object)), "label"),
        ("box", lambda x: x + 1, "box"),
    ],
)
def test_a_graph_that_differs_is_not_written(
    inspection_file, model_file, tmp_path, monkeypatch, output, spoil, phrase
):
    write = Graph.output

    def spoilt(graph, name, value, shape=None):
        write(graph, name, spoil(value) if name == output else value, shape)

    monkeypatch.setattr(Graph, "output", spoilt)
    with pytest.raises(ss.InputError, match=f"differs from the model in its {phrase}"):
        ss.export_onnx(inspection_file if output == "box" else model_file, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_class_name_that_is_not_utf8(tmp_path):
    images, labels = textures(20)
    names = [{"fine": "ray\udce9"}.get(label, label) for label in labels]
    ss.export_onnx(ss.FractalClassifier().fit(images, names), tmp_path / "m.onnx", images[:2])
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.run(["label"], {"image": images[0][..., None].astype("f4")})[0] == r"ray\udce9"
