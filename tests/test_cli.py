import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import write_classes
from PIL import Image
from shapes import carpet, texture, textures

import smallsight as ss
from smallsight.data import elpv
from smallsight.outputs import replacing

TRAIN = ("train", "--method", "fractal")


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, "-c", code, *arguments], text=True, **options)


def test_train_evaluate_predict(cli, folder, tmp_path):
    trained = cli(*TRAIN, folder, "-o", tmp_path / "m", "--json")
    assert (trained.status, trained.json["images"], trained.json["accuracy"]) == (0, 30, 1)
    assert trained.json["majority_accuracy"] == 0.5
    paths = write_classes(tmp_path / "new", *textures(8, first_seed=99))
    assert "right on 100.0% of 8 images" in cli("evaluate", tmp_path / "m", tmp_path / "new").out
    rows = cli("predict", tmp_path / "m", *paths).rows
    assert [(row["path"], row["label"]) for row in rows] == [(str(p), p.parent.name) for p in paths]


def test_demo(cli, tmp_path, monkeypatch):
    cells = elpv.read_elpv()
    assert (len(cells), cells.labels.count("defective")) == (2624, 821)
    monkeypatch.setattr(elpv, "read_elpv", lambda: cells.take(range(0, len(cells), 120)))
    assert "DINOv2" in cli("demo", "-o", tmp_path / "out").out
    assert list(ss.load(tmp_path / "out/model.safetensors").classes_) == ["defective", "functional"]
    assert "CC BY-NC-SA" in (tmp_path / "out/report.html").read_text()


def test_bad_images_are_named_and_the_rest_done(cli, folder, model_file, tmp_path):
    (folder / "fine" / "broken.png").write_bytes(b"\x89PNG")
    cv2.imwrite(folder / "fine" / "holes.tif", np.full((20, 20), np.nan, np.float32))
    for command in (("predict", model_file), ("fractal",)):
        result = cli(*command, folder, "missing.png")
        assert (result.status, len(result.rows), len(result.err.splitlines())) == (1, 30, 3)
        assert all(word in result.err for word in ("broken.png", "NaN", "missing.png"))
    trained = cli(*TRAIN, folder, "-o", tmp_path / "m", "--json")
    assert (trained.status, trained.json["images"], trained.json["skipped_images"]) == (1, 30, 2)


def test_tiny_and_constant_images_are_unknown(cli, model_file, tmp_path):
    paths = write_classes(tmp_path, [np.zeros((1, 1), "u1"), np.full((50, 9), 9, "u1")], "ab")
    confidences = [float(row["confidence"]) for row in cli("predict", model_file, *paths).rows]
    assert len(confidences) == 2
    assert confidences == [0, 0]


def test_classes_that_cannot_be_learnt(cli, folder, tmp_path):
    (folder / "empty").mkdir()
    assert "empty holds no images" in cli(*TRAIN, folder, "-o", tmp_path / "m").err
    Image.fromarray(texture(3, 77)).save(folder / "empty" / "only.png")
    assert cli(*TRAIN, folder, "-o", tmp_path / "m").refused("'empty' has only one")
    assert cli("evaluate", tmp_path / "m", folder).refused("the class 'empty'")
    shutil.rmtree(folder / "empty")
    shutil.rmtree(folder / "fine")
    assert cli(*TRAIN, folder, "-o", tmp_path / "m", "--no-normal").refused("two classes")
    assert "needs two classes" in cli(*TRAIN, folder, "-o", tmp_path / "m").err


def test_bad_paths_and_options(cli, folder, tmp_path):
    model = tmp_path / "m"
    assert cli(*TRAIN, tmp_path / "none", "-o", model).refused("does not exist")
    assert cli(*TRAIN, folder, "-o", tmp_path / "none" / "m").refused("cannot write")
    assert cli(*TRAIN, folder, "-o", tmp_path).refused("is a folder")
    assert cli(*TRAIN, folder, "-o", model, "--report", model).refused("two outputs")
    assert cli(*TRAIN, folder, "-o", folder / "fine" / "000.png").refused("is an input")
    assert cli(*TRAIN, folder, "-o", model, "--seed", "-1").refused("seed")
    assert cli(*TRAIN, folder).refused("-o")
    assert cli("predict", model, folder).refused("does not exist")
    assert not model.exists()


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "m").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "m") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_names_stay_text_in_csv(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = textures(20)
    renamed = [{"fine": "=1+1", "coarse": -1}[label] for label in labels]
    ss.FractalClassifier().fit(images, renamed).save("m")
    names = ['@a,"b"\n.png', "c;=2.png"]
    for name, image in zip(names, images, strict=False):
        Image.fromarray(image).save(name)
    rows = cli("predict", "m", *names).rows
    assert [row["label"] for row in rows] == ["'=1+1", "-1"]
    assert [row["path"] for row in rows] == ["./" + names[0], names[1]]
    assert "\x1b" not in cli("predict", "m", "\x1b[2J.png").err


def test_fractal_command(cli, folder, tmp_path):
    Image.fromarray(carpet(5)).save(tmp_path / "carpet.png")
    (row,) = cli("fractal", tmp_path / "carpet.png").rows
    assert float(row["dimension"]) == pytest.approx(1.893, abs=0.05)
    assert float(row["lacunarity"]) == pytest.approx(ss.lacunarity(carpet(5)), abs=1e-4)

    cli("fractal", folder, "--features", tmp_path / "f.npz", "--map", tmp_path / "maps")
    cli("fractal", folder, "--features", tmp_path / "f.csv")
    saved = np.load(tmp_path / "f.npz")
    assert np.array_equal(saved["features"][3], ss.zfrac(ss.read_image(saved["paths"][3])))
    columns = range(1, saved["features"].shape[1] + 1)
    table = np.loadtxt(tmp_path / "f.csv", delimiter=",", skiprows=1, usecols=columns)
    assert table == pytest.approx(saved["features"])
    assert ss.read_image(tmp_path / "maps/fine/000.png.map.png").shape == (48, 48, 3)

    mixed = ("fractal", folder, tmp_path / "carpet.png", "--features", tmp_path / "f.npz")
    assert cli(*mixed).refused("--pooled")
    assert cli(*mixed, "--pooled").status == 0
    assert len(np.load(tmp_path / "f.npz")["features"]) == 31


def test_commands_import_only_what_they_need(model_file, folder):
    code = (
        "import sys, atexit; from smallsight.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    for arguments, unwanted in [
        (["--help"], {"numpy", "rich"}),
        (["predict", model_file, folder], {"sklearn", "torch", "matplotlib"}),
    ]:
        loaded = set(python(code, *arguments, capture_output=True, check=True).stderr.split())
        assert "smallsight.cli.main" in loaded
        assert not loaded & unwanted


def test_the_installed_command_says_one_line_for_a_cut_png(folder):
    path = folder / "fine" / "000.png"
    os.truncate(path, 900)
    command = Path(sys.executable).with_name("smallsight")
    result = subprocess.run([command, "fractal", path], capture_output=True, text=True)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


def test_long_work_shows_a_bar_and_keeps_results_apart(folder):
    code = "from smallsight.cli import main, terminal; terminal.QUIET_SECONDS = 0; main.main()"
    screen, terminal = pty.openpty()
    settings = os.environ | {"TERM": "xterm"}
    result = python(code, "fractal", folder, stdout=subprocess.PIPE, stderr=terminal, env=settings)
    assert len(result.stdout.splitlines()) == 31
    assert b"Measuring" in os.read(screen, 1 << 16)
