"""The white level belongs to the camera, and is settled once for a model."""

import numpy as np
import pytest
import tifffile
from shapes import depths, texture
from test_export import assert_agree

import smallsight as ss

# Only brightness tells these classes apart, so any slip in the scale changes the answer.
GAINS = [0.9, 0.45] * 24
IMAGES = [(texture(1, seed) * gain).astype("u1") for seed, gain in enumerate(GAINS)]
LABELS = ["bright", "dim"] * 24
CAMERAS = {
    "8": lambda x: x,
    "10": lambda x: x.astype("u2") * 4,
    "12": lambda x: x.astype("u2") * 16,
    "14": lambda x: x.astype("u2") * 64,
    "16": lambda x: x.astype("u2") * 257,
    "unit": lambda x: x / np.float32(255),
    "counts": lambda x: x.astype("f4") * 2,
}


def fitted(camera):
    images = list(map(CAMERAS[camera], IMAGES[:40]))
    return ss.FractalClassifier().fit(images, LABELS[:40]).model_


def written(folder, images):
    for index, image in enumerate(images):
        tifffile.imwrite(folder / f"{index}.tif", image)
    return [folder / f"{index}.tif" for index in range(len(images))]


@pytest.mark.parametrize("camera", CAMERAS)
def test_another_depth_is_right_or_named_and_onnx_agrees(camera, tmp_path):
    model, accepted = fitted(camera), []
    for other, convert in CAMERAS.items():
        images = list(map(convert, IMAGES[40:44]))
        found = ss.predict(model, written(tmp_path, images))
        truths = [LABELS[int(record.path[-5])] for record in found]
        if other == camera:
            assert found.labels == LABELS[:4]
        for record, truth in zip(found, truths, strict=True):
            assert record.label == truth or "--white" in record.reason or "unlike" in record.reason
            accepted.append(images[int(record.path[-5])])
        assert all("--white" in message for message in found.skipped)
    ss.export_onnx(model, tmp_path / "m.onnx")
    assert_agree(model, tmp_path / "m.onnx", accepted)


def test_stating_white_is_the_way_out(cli, tmp_path):
    fitted("8").save(tmp_path / "m")
    paths = written(tmp_path, list(map(CAMERAS["10"], IMAGES[40:44])))
    assert cli("predict", tmp_path / "m", *paths).status == 1
    rows = cli("predict", tmp_path / "m", *paths, "--white", 1023).rows
    assert [row["label"] for row in rows] == LABELS[:4]
    assert cli("predict", tmp_path / "m", *paths, "--white", 0).refused("such as 4095")


def test_depths_that_leave_no_doubt_need_no_option():
    model, same = fitted("8"), depths(IMAGES[41])
    images = [IMAGES[41], *(same[x] for x in ("16-bit", "float to 1", "float to 255", "int64"))]
    assert np.ptp(model.predict_proba([*images, np.dstack([IMAGES[41]] * 3)]), axis=0).max() < 1e-3


@pytest.mark.parametrize("value", [4096, 65535])
def test_a_hot_pixel_changes_nothing(value):
    clean = list(map(CAMERAS["12"], IMAGES))
    hot = [image.copy() for image in clean]
    for image in hot:
        image[20, 20] = value
    model = fitted("12")
    assert model.predict_proba(hot) == pytest.approx(model.predict_proba(clean), abs=0.02)
    trained_on_hot = ss.FractalClassifier().fit(hot, LABELS).model_
    assert trained_on_hot.preprocessing.white.by_type == {"integer": 4095}


def test_dark_frames_stay_dark_in_any_type():
    model, dark = fitted("16"), CAMERAS["12"](IMAGES[40])
    chances = model.predict_proba([dark.astype(kind) for kind in ("u2", ">u2", "i2", "i8")])
    assert np.ptp(chances, axis=0).max() == 0
    assert "--white" in ss.predict(model, [dark])[0].reason


def test_one_deep_image_among_bytes(tmp_path):
    images = [CAMERAS["16"](IMAGES[0]), *IMAGES[1:40]]
    model = ss.FractalClassifier().fit(images, LABELS[:40]).model_
    ss.export_onnx(model, tmp_path / "m.onnx")
    results = assert_agree(model, tmp_path / "m.onnx", [images[0], *IMAGES[41:]])
    assert [each["label"] for each in results] == LABELS[40:]
