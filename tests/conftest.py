import csv
import io
import json
import os
import shutil
from dataclasses import dataclass

import pytest
from filelock import FileLock
from hypothesis import settings
from PIL import Image
from shapes import marked, parts, textures

import smallsight as ss
from smallsight.cli.main import main
from smallsight.learners import crop_scorer

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# The crops of more images would take longer than the rest of a training.
crop_scorer.SAMPLED_IMAGES, crop_scorer.BASELINE_IMAGES = 24, 4


def pytest_configure():
    """The test processes, one for each core, inherit this, and so do not crowd each other."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def refused(self, phrase):
        """Whether the command failed with one line that holds ``phrase``."""
        return self.status == 2 and len(self.err.splitlines()) == 1 and phrase in self.err


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


def write_classes(root, images, labels):
    paths = [root / label / f"{index:03}.png" for index, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


@pytest.fixture
def folder(tmp_path):
    write_classes(tmp_path / "data", *textures(30))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    root = tmp_path_factory.mktemp("model")
    write_classes(root / "data", *textures(40, first_seed=1000))
    assert (
        main(
            ["train", str(root / "data"), "--method=fractal", "-o", str(root / "model.safetensors")]
        )
        == 0
    )
    return root / "model.safetensors"


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, worker_id):
    """Gives the file of a model, which the first test process to ask for it trains."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def file_of(name, estimator, images, labels):
        path = shared / f"{name}-model" / "model.safetensors"
        path.parent.mkdir(exist_ok=True)
        with FileLock(shared / f"{name}.lock"):
            if not path.exists():
                estimator.fit(images, labels).save(path)
        return path

    return file_of


@pytest.fixture(scope="session")
def patch_file(trained_once):
    return trained_once("patch", ss.PatchClassifier(epochs=10), *marked(120)[:2])


@pytest.fixture(scope="session")
def photo_file(trained_once):
    return trained_once("photo", ss.PatchClassifier(epochs=3, pretrained=False), *parts(60)[:2])


@pytest.fixture(scope="session")
def inspection_file(trained_once):
    """The default model, with DINOv2's real weights."""
    return trained_once("inspection", ss.AutoClassifier(), *parts(64)[:2])


@pytest.fixture(scope="session")
def network_folder(tmp_path_factory):
    """A very small timm network with random weights, saved as the hub has them."""
    import timm
    import torch

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("network")
    network = timm.create_model("test_resnet", zero_init_last=False)
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(browser):
    """Opens a file, and fails the test if the page errs, breaks a picture or fetches anything."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))

    def show(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield show
    page.close()
    assert faults == []
