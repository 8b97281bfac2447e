import io
import json
import pickle
import sys
import tarfile

import numpy as np
import pytest
import torch
from conftest import write_classes
from shapes import depths, marked
from sklearn.base import clone
from test_scorers import tiny_network

import smallsight as ss
from smallsight.data import cifar
from smallsight.learners import blend
from smallsight.learners.examples import read_examples
from smallsight.learners.selection import Selection
from smallsight.patches.pyramid import Box
from smallsight.training.checkpoint import Checkpoint
from smallsight.training.symmetry import keeps_labels

TRAIN, TEST = marked(60)[:2], marked(20, first_seed=900)


def test_the_mrp_lies_on_the_mark(patch_file):
    model, (images, labels, corners) = ss.load(patch_file), TEST
    assert model.predict(images).tolist() == labels
    found = [ss.explain(model, image) for image in images]
    marks = [Box(left, top, 4, 4, 1) for top, left in corners]
    assert np.mean([f.mrp.overlap(mark) > 0 for f, mark in zip(found, marks, strict=True)]) >= 0.9
    assert np.median([each.mrp.width for each in found]) <= 6
    assert [f.confidence[-1] for f in found] == pytest.approx(
        model.predict_proba(images).max(1), 1e-4
    )


def test_a_trained_models_scores_depend_on_the_patch_alone(patch_file):
    model, (first, second) = ss.load(patch_file), np.array(TEST[0][:2])
    second[3:13, 1:11] = first[3:13, 1:11]
    scores = model.patch_scores(first)
    assert {size: each.shape for size, each in scores.items()} == {
        size: (17 - size, 17 - size, 2) for size in range(2, 17, 2)
    }
    for image in (second, depths(second)["16-bit"], np.dstack([second] * 3)):
        assert model.patch_scores(image)[10][3, 1] == pytest.approx(scores[10][3, 1], abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"aggregation": "winner", "sizes": [4, 8]},
        {"separate": True, "sizes": [4, 8]},
        {"network": tiny_network, "sizes": [5, 8], "epochs": 25},
        {"recipe": "paper", "scorer": "one-pass", "sizes": [6], "epochs": 100},
    ],
)
def test_each_kind_learns_and_survives_saving(options, tmp_path):
    fitted = ss.PatchClassifier(**{"epochs": 10} | options).fit(*TRAIN)
    assert fitted.score(*TEST[:2]) >= 0.85
    fitted.save(tmp_path / "m")
    for twin in (
        ss.load(tmp_path / "m", options.get("network")),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert ss.explain(twin, TEST[0][0]).as_dict() == ss.explain(fitted, TEST[0][0]).as_dict()
    if "network" in options:
        with pytest.raises(ss.InputError, match="network="):
            ss.load(tmp_path / "m")


def test_the_papers_preset_runs_all_cnn(tmp_path):
    ss.PatchClassifier([16], recipe="paper", epochs=1).fit(*marked(4)[:2]).save(tmp_path / "m")
    model = ss.load(tmp_path / "m")
    assert "resize scorer" in model.describe()
    assert sum(each.numel() for each in model.branches[0].backbone.parameters()) > 1_300_000
    assert (model.branches[0].heads["patch"].slopes == 1).all()


def test_colour_and_mixed_sizes():
    random = np.random.default_rng(0)
    images = [random.integers(90, 166, (8 + i % 3, 12 - i % 4, 3), np.uint8) for i in range(60)]
    for index, image in enumerate(images):
        image[2:5, 3:6] = [(255, 80, 80), (60, 180, 80)][index % 2]
    fitted = ss.PatchClassifier(epochs=8).fit(images[:40], [0, 1] * 20)
    assert fitted.predict(images[40:]).tolist() == [0, 1] * 10
    assert list(fitted.patch_scores(images[0])) == [2, 4, 6, 8]


def test_a_seed_repeats_and_an_interrupted_training_resumes(tmp_path, monkeypatch):
    def scores(estimator):
        return estimator.fit(*TRAIN).patch_scores(TEST[0][0])[8]

    state, estimator = torch.get_rng_state(), ss.PatchClassifier([4, 8], epochs=3)
    whole = scores(estimator)
    assert torch.equal(state, torch.get_rng_state())
    assert not np.array_equal(whole, scores(clone(estimator).set_params(seed=1)))

    save, saved = Checkpoint.save, []

    def save_and_stop_once(self, network, optimizers, epochs):
        save(self, network, optimizers, epochs)
        saved.append(epochs)
        if epochs == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_and_stop_once)
    estimator.set_params(checkpoint=tmp_path / "c")
    with pytest.raises(KeyboardInterrupt):
        scores(estimator)
    with pytest.raises(ss.InputError, match="other images or options"):
        scores(clone(estimator).set_params(epochs=4))
    assert np.array_equal(scores(estimator), whole)
    assert saved == [1, 2, 3]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("slopes", "safe"), [([(1, 1), (1, -1)], False), ([(0, 1), (1, 0)], True)])
def test_mirroring_is_used_only_where_it_keeps_the_class(slopes, safe):
    y, x = np.mgrid[:16, :16]
    random = np.random.default_rng(0)
    waves = [np.sin(a * y + b * x + random.uniform(0, 7)) for a, b in slopes * 15]
    images = [0.5 + 0.3 * wave + random.normal(0, 0.05, x.shape) for wave in waves]
    examples = read_examples(images, np.arange(30) % 2, list(map(str, range(30))), ss.Options())[0]
    assert keeps_labels(examples, [np.fliplr], 0) == [safe]


def test_another_runs_checkpoint_is_left_alone(cli, folder, tmp_path):
    (tmp_path / "m.checkpoint").write_text("another run's")
    assert cli("train", folder, "-o", tmp_path / "m", "--method=fractal").status == 0
    assert (tmp_path / "m.checkpoint").read_text() == "another run's"


def test_a_blend_with_the_users_own_network_can_be_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(blend, "select", lambda *_, **__: Selection("blend", 1, ()))
    fitted = ss.AutoClassifier([8], network=tiny_network, epochs=1).fit(*TRAIN)
    fitted.save(tmp_path / "m")
    model = ss.load(tmp_path / "m", tiny_network)
    assert model.kind == "blend"
    assert np.array_equal(model.predict_proba(TEST[0]), fitted.predict_proba(TEST[0]))


def test_commands(cli, tmp_path, patch_file):
    paths = write_classes(tmp_path / "data", *TEST[:2])
    options = ("--method", "patch", "--sizes", "4,8", "--epochs", "2", "--grey", "--json")
    trained = cli("train", tmp_path / "data", "-o", tmp_path / "m", *options)
    assert (list(trained.json["accuracy_by_size"]), trained.json["images"]) == (["4", "8"], 4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "m"]
    assert (
        cli("evaluate", patch_file, tmp_path / "data", "--json").json["accuracy_by_size"]["16"] == 1
    )

    result = cli("explain", patch_file, paths[0], "gone.png", paths[1], "--json", "--sub-patches")
    lines = [json.loads(line) for line in result.out.splitlines()]
    assert (result.status, [line["path"] for line in lines]) == (1, list(map(str, paths[:2])))
    assert list(lines[0]["mrp"]) == ["left", "top", "width", "height", "confidence"]
    assert all(len(box["sub_patches"]) == 9 for box in lines[0]["cmircs"] if box["width"] > 2)
    assert "no MRP" in cli("explain", patch_file, paths[0], "--label", "blot").out
    assert cli("explain", patch_file, paths[0], "--label", "blot", "--json").json["mrp"] is None


def test_bad_input_names_the_way_out(cli, tmp_path, patch_file, model_file, monkeypatch):
    path, *_ = write_classes(tmp_path / "data", *TEST[:2])
    train = ("train", tmp_path / "data", "-o", tmp_path / "m")
    assert cli(*train, "--method", "patch", "--sizes", "40").refused("choose sizes up to 16")
    assert cli(*train, "--method", "patch", "--sizes", "5").refused("use resize")
    assert cli(*train, "--method", "fractal", "--epochs", "5").refused("--method patch")
    with pytest.raises(ss.InputError, match="--method patch"):
        ss.load(model_file).patch_scores(path)
    assert cli("explain", patch_file, path, "--q", "2").refused("between 0 and 1")
    assert cli("explain", patch_file, path, "--label", "x").refused("'blot', 'ring'")
    with pytest.raises(ss.ImageError, match="enlarge it"):
        ss.explain(patch_file, np.zeros((8, 20)))
    with pytest.raises(ss.InputError, match="must map a batch"):
        ss.PatchClassifier(network=torch.nn.Linear(3, 3)).fit(*TRAIN)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert cli(*train, "--method", "patch").refused(".[torch]")
    assert cli("predict", patch_file, path).refused(".[torch]")


def write_archive(path, names, classes, binary):
    """A CIFAR archive in which an image's red is its class, and its green its turn in the file."""
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            labels, rows = np.arange(2 * classes) % classes, np.zeros((2 * classes, 3072), np.uint8)
            rows[:, :1024], rows[classes:, 1024:2048] = labels[:, None], 1
            key = "labels" if classes == 10 else "coarse_labels"
            content = pickle.dumps({key: labels.tolist(), "data": rows}, protocol=3)
            if binary:
                columns = [labels] if classes == 10 else [labels, labels + 50]
                content = np.column_stack([*columns, rows]).astype(np.uint8).tobytes()
            member = tarfile.TarInfo(f"cifar/{name}{'.bin' * binary}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("binary", [False, True])
def test_building_cifar10star(cli, tmp_path, monkeypatch, binary):
    monkeypatch.setattr(cifar, "COUNTS", {"train": 2, "test": 1})
    ten, hundred, out = tmp_path / "10.tar.gz", tmp_path / "100.tar.gz", tmp_path / "out"
    write_archive(ten, [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], 10, binary)
    write_archive(hundred, ["train", "test"], 20, binary)
    assert cli("cifar10star", hundred, ten, "-o", out).refused("official CIFAR-10 archive")
    assert cli("cifar10star", ten, hundred, "-o", out).status == 0
    assert len(list(out.rglob("*.png"))) == 30
    assert ss.read_image(out / "train/frog/0001.png")[5, 9].tolist() == [6, 1, 0]
    assert ss.read_image(out / "test/tree/0000.png")[5, 9].tolist() == [17, 0, 0]
    assert cli("cifar10star", ten, hundred, "-o", out).refused("not empty")


def test_a_test_image_that_is_too_small_is_named_and_the_rest_scored(cli, tmp_path):
    write_classes(tmp_path / "train", *TEST[:2])
    images, labels, _ = marked(4)
    write_classes(tmp_path / "test", [images[0][:9], *images[1:]], labels)
    result = cli("train", tmp_path, "-o", tmp_path / "m", "--method=patch", "--epochs=1", "--json")
    assert (result.status, result.json["images"]) == (1, 3)
    assert "000.png: the image is 16x9" in result.err
