"""Dask workers and torchrun, as real processes on loopback."""

import json
import os
import pickle
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from conftest import write_classes
from distributed import Client
from shapes import marked, parts, textures

import smallsight as ss
from smallsight import cluster
from smallsight.cli import tables
from smallsight.cluster import serialize


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The scheduler's address, and two workers that cannot see our working folder."""
    port, home = free_port(), tmp_path_factory.mktemp("dask")
    address, local = f"tcp://127.0.0.1:{port}", ("--host", "127.0.0.1", "--no-dashboard")
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *local,
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, 60)
        yield address, workers


def test_commands_give_the_local_results(cli, dask, model_file, patch_file, tmp_path, monkeypatch):
    write_classes(tmp_path / "data", *marked(140)[:2])
    (tmp_path / "data/ring/050.png").write_bytes(b"broken")
    monkeypatch.chdir(tmp_path)
    for command in [
        ("predict", model_file, "data", "missing.png"),
        ("fractal", "data"),
        ("explain", patch_file, "data"),
        ("explain", model_file, "data/ring/000.png", "data/blot/001.png", "--budget=20", "--json"),
    ]:
        assert cli(*command, "--scheduler", dask[0]) == cli(*command)


def test_a_worker_may_die_midway(cli, dask, model_file, tmp_path, monkeypatch):
    write_classes(tmp_path, *textures(100))
    command, line = ("predict", model_file, *[tmp_path] * 12), tables.csv_line
    expected = cli(*command)
    monkeypatch.setattr(tables, "csv_line", lambda cells: dask[1][0].kill() or line(cells))
    assert cli(*command, "--scheduler", dask[0]) == expected
    assert dask[1][0].poll() == -9


def test_no_scheduler(cli, model_file, folder, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    result = cli("predict", model_file, folder, "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert result.refused("no Dask scheduler answers")


SCRIPT = """
import json, os, sys
import smallsight as ss
from shapes import marked, parts, textures
from smallsight.cli.main import main
from smallsight.training import schedules

schedules.FEWEST_STEPS = 4
for name, estimator, (images, labels, *_) in [
    ("cnn", ss.CNNClassifier("test_resnet", False, 32, epochs=1), textures(40)),
    ("photo", ss.PatchClassifier([16], epochs=2, scorer="photo"), parts(12)),
    ("separate", ss.PatchClassifier([4, 6], epochs=1, separate=True), marked(40)),
]:
    estimator.fit(images, labels).save(f"{name}-{os.environ['RANK']}")
sys.exit(main("train data -o m --method=patch --sizes=4,6 --epochs=8 --json".split()))
"""


def test_two_processes_train_one_model(tmp_path):
    write_classes(tmp_path / "data", *marked(120)[:2])
    (tmp_path / "train.py").write_text(SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", str(free_port()), "train.py"]
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parent),
        "CUDA_VISIBLE_DEVICES": "",  # two processes would need two GPUs
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    }
    done = subprocess.run(torchrun, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["accuracy"] == 1  # one object, from one process
    assert not (tmp_path / "m.checkpoint").exists()
    for name in ("cnn", "photo", "separate"):
        one, other = (ss.load(tmp_path / f"{name}-{rank}") for rank in range(2))
        assert np.array_equal(one.predict_proba(parts(2)[0]), other.predict_proba(parts(2)[0]))


def test_a_job_from_a_gpu_opens_without_one():
    import torch

    class OnGpu(torch.Tensor):
        """Like a real one on a worker without a GPU, this local class cannot be unpickled."""

        is_cuda = True

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    job = {"weights": torch.arange(3.0).as_subclass(OnGpu)}
    assert pickle.loads(serialize(job))["weights"].tolist() == [0, 1, 2]
