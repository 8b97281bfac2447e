"""Files of every released format open as they did, and false ones are refused."""

import json
from pathlib import Path

import numpy as np
import pytest
from models.make import record
from smallsight.models.file import FORMAT, read_model, write_model
from smallsight.models.loading import KINDS

import smallsight as ss

FILES = sorted(Path(__file__).parent.glob("models/format-*/*.safetensors"))
CURRENT = [file for file in FILES if file.parent.name == f"format-{FORMAT}"]


def name(file):
    return f"{file.parent.name}-{file.stem}"


def test_there_is_a_file_of_each_kind():
    assert {read_model(file)[0]["kind"] for file in CURRENT} == set(KINDS)


@pytest.mark.parametrize("file", FILES, ids=name)
def test_predictions_stay_the_same(file):
    expected, found = json.loads(file.with_suffix(".json").read_text()), record(ss.load(file))
    assert found["labels"] == expected["labels"]
    for key in ("probabilities", "curves"):
        assert np.array(found[key]) == pytest.approx(np.array(expected[key]), abs=1e-3)


@pytest.mark.parametrize("file", CURRENT, ids=name)
def test_false_shapes_and_settings_are_refused(file, tmp_path):
    (header, tensors), random = read_model(file), np.random.default_rng(0)
    cases = [
        (header | {"classes": classes}, tensors)
        for classes in (["a"], list("abc"), [[1], [2]], "ab")
    ]
    cases += [(header | {"settings": {}}, tensors), (header | {"normal": 7}, tensors), (header, {})]
    for key in random.permutation([key for key in tensors if tensors[key].ndim])[:5]:
        cases.append((header, tensors | {key: np.concatenate([tensors[key]] * 2)}))
    false = {
        "sizes": [2, 10**9],
        "shape": [10**6, 10**6],
        "architecture": "vit_gigantic_patch14_224",
    }
    for key in false.keys() & header["settings"].keys():
        cases.append((header | {"settings": header["settings"] | {key: false[key]}}, tensors))
    for case in cases:
        write_model(tmp_path / "m", *case)
        with pytest.raises(ss.InputError):
            ss.load(tmp_path / "m")
