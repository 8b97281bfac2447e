"""The ONNX copies that are kept of named timm networks."""

import os
import pickle
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants
from shapes import texture

import smallsight as ss
from smallsight.adapters.onnx_copy import OnnxCopy
from smallsight.adapters.opening import open_model
from smallsight.adapters.torch_module import TorchAdapter

NAME, REPOSITORY = "timm:test_resnet", "models--timm--test_resnet.r160_in1k"
CROPS = [np.dstack([texture(3, seed + each, (40, 56)) for each in range(3)]) for seed in range(5)]


def publish(hub, revision, weights):
    """Put weights into the hub's cache, as a download would."""
    snapshot = hub / REPOSITORY / "snapshots" / (40 * revision)
    snapshot.mkdir(parents=True)
    safetensors.numpy.save_file(weights, snapshot / "model.safetensors")
    (hub / REPOSITORY / "refs").mkdir(exist_ok=True)
    (hub / REPOSITORY / "refs" / "main").write_text(snapshot.name)


@pytest.fixture
def weights(network_folder):
    return safetensors.numpy.load_file(network_folder / "model.safetensors")


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch, weights):
    """Where the copy goes, on a machine with no GPU, no connection and an empty hub cache."""
    folders = {"HF_HUB_CACHE": tmp_path / "hub", "HF_ASSETS_CACHE": tmp_path / "assets"}
    for name, value in (folders | {"HF_HUB_OFFLINE": 1}).items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(constants, name, str(value))
    monkeypatch.setenv("PATH", str(tmp_path))
    publish(tmp_path / "hub", "a", weights)
    return tmp_path / "assets" / "smallsight" / "test_resnet.onnx"


def assert_scores_as_torch(model):
    import timm

    in_torch = open_model(timm.create_model("test_resnet", pretrained=True))
    np.testing.assert_allclose(model(CROPS), in_torch(CROPS), atol=1e-4)
    assert model.classes == in_torch.classes


def test_a_copy_scores_as_the_network_does_and_later_runs_need_no_torch(kept):
    first = open_model(NAME)
    assert isinstance(first.run, OnnxCopy)
    assert_scores_as_torch(first)

    program = (
        "import sys, numpy, smallsight as ss\n"
        f"print(ss.explain({NAME!r}, numpy.eye(40), budget=10).label, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, env=os.environ)
    assert printed == f"{ss.explain(NAME, np.eye(40), budget=10).label} False\n"

    sent = pickle.dumps(first)
    kept.unlink()  # a worker on another machine has no such file
    np.testing.assert_array_equal(pickle.loads(sent)(CROPS), first(CROPS))


def test_new_weights_replace_the_copy(tmp_path, weights):
    before = open_model(NAME)(CROPS)
    publish(tmp_path / "hub", "b", weights | {"fc.weight": -weights["fc.weight"]})
    after = open_model(NAME)
    assert not np.allclose(after(CROPS), before, atol=1e-3)
    assert_scores_as_torch(after)


def test_a_damaged_copy_is_made_again(kept):
    open_model(NAME)
    whole = kept.read_bytes()
    kept.write_bytes(whole[: len(whole) // 2])
    assert_scores_as_torch(open_model(NAME))
    assert len(kept.read_bytes()) == len(whole)


def test_without_timm_a_copy_is_not_used_and_the_extra_is_named(monkeypatch):
    def not_installed(name):
        raise PackageNotFoundError(name)

    open_model(NAME)
    monkeypatch.setattr("smallsight.adapters.onnx_copy.version", not_installed)
    monkeypatch.setattr("smallsight.errors.find_spec", lambda name: name != "timm" or None)
    with pytest.raises(ss.InputError, match="a timm network needs the 'torch' extra"):
        open_model(NAME)


def test_options_and_folders_overrule_a_copy(tmp_path, monkeypatch, network_folder):
    open_model(NAME)
    assert open_model(NAME, size=64).size == [64, 64]
    monkeypatch.chdir(tmp_path)
    shutil.copytree(network_folder, "test_resnet")
    assert not isinstance(open_model(NAME).run, OnnxCopy)


@pytest.mark.parametrize("obstacle", ["no place", "another answer", "a GPU"])
def test_a_network_stays_in_torch_where_a_copy_will_not_do(obstacle, kept, tmp_path, monkeypatch):
    if obstacle == "no place":
        (tmp_path / "assets").touch()
    elif obstacle == "another answer":
        monkeypatch.setattr(OnnxCopy, "__call__", lambda _, crops: np.ones((len(crops), 1000)))
    else:
        (tmp_path / "nvidia-smi").touch(0o755)
    model = open_model(NAME)
    assert isinstance(model.run.__self__, TorchAdapter)
    assert not kept.exists()
    assert_scores_as_torch(model)
