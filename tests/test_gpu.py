"""The CUDA paths. These tests are skipped on a machine without a GPU."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import write_classes
from shapes import marked, parts, textures

import smallsight as ss
from smallsight.cluster import serialize
from smallsight.training import schedules

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

# What a Dask worker or another machine does with a model from this one.
WITHOUT_A_GPU = """
import pickle, pathlib, numpy, torch, smallsight
assert not torch.cuda.is_available()
sent, images = pickle.loads(pathlib.Path("job").read_bytes())
models = [sent, smallsight.load("model")]
numpy.save("found", [model.predict_proba(images) for model in models])
"""


def make(kind, network_folder):
    """An estimator, and images and labels for it."""
    return {
        "one-pass": (ss.PatchClassifier(epochs=4), marked(80)),
        "resize": (ss.PatchClassifier([8, 16], recipe="paper", epochs=2), marked(60)),
        "photo": (ss.PatchClassifier(epochs=2, pretrained=False), parts(30)),
        "pretrained": (ss.PatchClassifier(network=network_folder), parts(30)),
        "cnn": (ss.CNNClassifier(network_folder, size=48, epochs=2), textures(40)),
    }[kind]


@pytest.mark.parametrize("kind", ["one-pass", "resize", "photo", "pretrained", "cnn"])
def test_a_model_from_a_gpu_repeats_exports_and_runs_without_one(
    kind, network_folder, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(schedules, "FEWEST_STEPS", 8)
    estimator, (images, labels, *_) = make(kind, network_folder)
    expected = estimator.fit(images, labels).predict_proba(images[:8])
    assert np.array_equal(estimator.fit(images, labels).predict_proba(images[:8]), expected)

    estimator.save(tmp_path / "model")
    model = ss.load(tmp_path / "model")
    assert model.branches[0].backbone.device.type == "cuda"
    (tmp_path / "job").write_bytes(serialize((model, images[:8])))
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", WITHOUT_A_GPU], cwd=tmp_path, env=hidden, check=True)
    for found in np.load(tmp_path / "found.npy"):
        np.testing.assert_allclose(found, expected, atol=1e-4)

    if kind != "resize":  # which has no export
        assert cli("export", tmp_path / "model", "-o", tmp_path / "model.onnx").status == 0


def test_a_job_keeps_its_tensors_on_a_workers_gpu():
    assert pickle.loads(serialize(torch.ones(2, device="cuda"))).is_cuda


def test_more_processes_than_gpus_are_refused(cli, tmp_path, monkeypatch):
    write_classes(tmp_path / "data", *marked(40)[:2])
    processes = str(torch.cuda.device_count() + 1)
    as_torchrun_sets = {"WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes, "LOCAL_RANK": "0"}
    for name, value in (as_torchrun_sets | {"RANK": "0", "MASTER_ADDR": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    result = cli("train", tmp_path / "data", "--method=patch", "-o", tmp_path / "model")
    assert result.refused("more processes than GPUs")
