"""Files of every released format open as they did, and false ones are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from models.make import record

import smallsight as ss
from smallsight.backbones.dinov2_weights import find_weights, read_weights
from smallsight.model.file import _checksum, read_file, write_file

FILES = sorted(Path(__file__).parent.glob("models/format-*/*.safetensors"))
FORMAT_1 = [file for file in FILES if file.parent.name == "format-1"]


def name(file):
    return f"{file.parent.name}-{file.stem}"


def write_unchecked(path, header, tensors):
    safetensors.numpy.save_file(tensors, path, {"smallsight": json.dumps(header)})


def with_backbone(file, path):
    """The stored inspection models lack DINOv2's own 22 MB, which are put back here."""
    with safetensors.safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["smallsight"])
    weights = read_weights(find_weights())
    weights["embed.filters"] = weights["embed.filters"].sum(axis=1, keepdims=True)  # for grey
    tensors = safetensors.numpy.load_file(file)
    tensors |= {f"backbones.0.weights.{key}": each for key, each in weights.items()}
    write_unchecked(path, header | {"checksum": _checksum(header, tensors)}, tensors)
    return path


@pytest.mark.parametrize("file", FILES, ids=name)
def test_predictions_stay_the_same_and_survive_saving_again(file, tmp_path):
    expected, tolerance = json.loads(file.with_suffix(".json").read_text()), 1e-3
    if file.stem == "inspection":  # its 8-bit rounding can go the other way on another processor
        file, tolerance = with_backbone(file, tmp_path / "whole"), 0.08
    model = ss.load(file)
    model.save(tmp_path / "m")
    for found in (record(model), record(ss.load(tmp_path / "m"))):
        assert found["labels"] == expected["labels"]
        for key in ("probabilities", "curves"):
            assert np.array(found[key]) == pytest.approx(np.array(expected[key]), abs=tolerance)


@pytest.mark.parametrize("file", FORMAT_1, ids=name)
def test_false_shapes_and_settings_are_refused_without_a_checksum(file, tmp_path):
    (header, tensors), random = read_file(file), np.random.default_rng(0)
    cases = [(header | {"classes": x}, tensors) for x in (["a"], list("abc"), [[1], [2]], "ab")]
    cases += [(header | {"settings": {}}, tensors), (header | {"normal": 7}, tensors), (header, {})]
    cases.append((header | {"normal": 0, "threshold": float("nan")}, tensors))
    for key in random.permutation([key for key in tensors if tensors[key].ndim])[:5]:
        cases.append((header, tensors | {key: np.concatenate([tensors[key]] * 2)}))
    false = {"sizes": [2, 10**9], "shape": [10**6] * 2, "architecture": "vit_gigantic_patch14_224"}
    for key in false.keys() & header["settings"].keys():
        cases.append((header | {"settings": header["settings"] | {key: false[key]}}, tensors))
    for case in cases:
        write_unchecked(tmp_path / "m", *case)
        with pytest.raises(ss.InputError):
            ss.load(tmp_path / "m")
    (tmp_path / "m").write_bytes(file.read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(ss.InputError, match="damaged"):
        ss.load(tmp_path / "m")


def test_any_change_to_a_new_file_is_noticed(model_file, tmp_path):
    whole = model_file.read_bytes()
    for place in [*np.random.default_rng(0).integers(len(whole), size=60), *range(9, 900, 29)]:
        (tmp_path / "m").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ss.InputError):
            ss.load(tmp_path / "m")


def test_bad_model_files(model_file, tmp_path):
    header, tensors = read_file(model_file)

    def refused(phrase):
        with pytest.raises(ss.InputError, match=phrase):
            ss.load(tmp_path / "m")

    for content, phrase in [
        (model_file.read_bytes()[:-9], "cut off"),
        (b"", "not a smallsight model"),
        (safetensors.numpy.save(tensors), "not a smallsight model"),
    ]:
        (tmp_path / "m").write_bytes(content)
        refused(phrase)
    write_unchecked(tmp_path / "m", header | {"format": 99}, tensors)
    refused("upgrade")
    header["branches"][0]["backbone"]["type"] = "other"
    write_file(tmp_path / "m", header, tensors)
    refused("upgrade")


def test_strided_tensors_are_saved_right(tmp_path):
    tensor = np.arange(12.0).reshape(3, 4).T
    write_file(tmp_path / "m", {}, {"t": tensor})
    assert np.array_equal(read_file(tmp_path / "m")[1]["t"], tensor)


def test_torchs_newer_precision_settings_do_not_hinder_loading():
    import torch

    convolutions = torch.backends.cudnn.conv
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        assert ss.load(FORMAT_1[0]).kind == "blend"
    finally:
        convolutions.fp32_precision = before
