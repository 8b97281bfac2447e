import numpy as np
import onnxruntime
import pytest
from models.make import untrained
from shapes import marked, parts, textures
from smallsight.export import whole
from smallsight.models.blend import BlendModel
from smallsight.models.policy import Policy

import smallsight as ss

PHOTOS = parts(8, first_seed=500)[0]


def run(path, images):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    results = (session.run(None, {"image": np.atleast_3d(image).astype("f4")}) for image in images)
    return [dict(zip(names, result, strict=True)) for result in results]


def assert_agree(model, path, images):
    results = run(path, images)
    assert [each["label"].item() for each in results] == model.predict(images).tolist()
    assert np.array([each["probabilities"] for each in results]) == pytest.approx(
        model.predict_proba(images), abs=1e-3
    )
    return results


def test_a_fractal_model(cli, model_file, tmp_path):
    assert "it matches on 12 images" in cli("export", model_file, "-o", tmp_path / "m.onnx").err
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    assert_agree(
        ss.load(model_file), tmp_path / "m.onnx", [*textures(6)[0], np.full((1, 3), 40, "u1")]
    )


def test_a_blend_with_a_threshold_and_boxes(photo_file, tmp_path):
    images, labels, _ = parts(20)
    tinted = [np.dstack([image, image // 2, image[::-1]]) for image in images]
    fractal = ss.FractalClassifier().fit(tinted, labels).model_
    blend = BlendModel(ss.load(photo_file), fractal, np.float32([0.9, 0.2]), np.float32([0.3, 0]))
    blend.policy = Policy(0, float(np.sort(blend.predict_proba(PHOTOS)[:, 1])[2:4].mean()))
    blend.save(tmp_path / "m")
    ss.export_onnx(tmp_path / "m", tmp_path / "m.onnx", tinted[:3])
    results = assert_agree(blend, tmp_path / "m.onnx", PHOTOS)
    assert sum(each["label"] == "spot" for each in results) == 5
    for image, result in zip(PHOTOS, results, strict=True):
        found = ss.explain(blend, image)
        box = found.best_patch(found.sizes[-1])
        place = [box.left, box.top, box.width, box.height]
        assert result["box"].tolist() == (place if found.label == "spot" else [0] * 4)
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()


def test_two_networks_together_on_a_shrunk_image(tmp_path):
    model, images = untrained("joint", [40, 0], shrink=2), [*PHOTOS[:3], PHOTOS[0][:9, :5]]
    ss.export_onnx(model, tmp_path / "m.onnx")
    assert np.ptp(model.predict_proba(images)[:, 0]) > 0.01
    assert_agree(model, tmp_path / "m.onnx", images)


def test_a_model_for_small_images(patch_file, tmp_path):
    ss.export_onnx(patch_file, tmp_path / "m.onnx")
    assert_agree(ss.load(patch_file), tmp_path / "m.onnx", marked(4)[0] + marked(2, side=23)[0])


def test_a_graph_that_differs_is_not_written(model_file, tmp_path, monkeypatch):
    logits = whole.fractal_logits
    monkeypatch.setattr(whole, "fractal_logits", lambda g, *rest: g.Neg(logits(g, *rest)))
    with pytest.raises(ss.InputError, match="differs from the model"):
        ss.export_onnx(model_file, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
