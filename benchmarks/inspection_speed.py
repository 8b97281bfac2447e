"""The time and memory of the default model, beside anomalib's PatchCore and AnomalyDINO.

    python benchmarks/inspection_speed.py FOLDER [train] [busy] [predict] [frames] [tenfold]

The folder holds train.csv, test.csv and all.csv. With words, only those parts are run; ``predict``
needs anomalib. The peers have their default networks and image sizes, and learn from 200 good
images. PatchCore keeps its default tenth of their patches, drawn at random to save hours, and
AnomalyDINO keeps 20,000 of the 64,800 that its default would; neither choice slows a peer.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from timing import command, row, seconds

import smallsight as ss
from smallsight.data.images import map_images
from smallsight.data.labels import is_normal_name
from smallsight.data.layouts import read_test_data
from smallsight.parallel import batches
from smallsight.pixels import resize, to_unit

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
PARTS = ["train", "busy", "predict", "frames", "tenfold"]
BANK_IMAGES, TIMED_IMAGES, FRAME = 200, 48, (2048, 2448)


def peer(name: str, good: list[str]) -> Callable[[list[str]], list]:
    """A function from files to anomaly scores."""
    import torch
    from anomalib.models.image.anomaly_dino.torch_model import AnomalyDINOModel
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    if name == "PatchCore":
        model, side, entries = PatchcoreModel(["layer2", "layer3"]), 256, 20_480
    else:
        model, side, entries = AnomalyDINOModel(), 252, 20_000

    def prepare(image: np.ndarray) -> np.ndarray:
        return (np.atleast_3d(resize(to_unit(image), side, side)) - MEAN) / DEVIATION

    def run(paths: list[str]) -> list:
        images = (image for _, image in map_images(prepare, paths, name))
        stacks = (np.stack(some).transpose(0, 3, 1, 2).copy() for some in batches(images, 8))
        with torch.no_grad():
            return [model(torch.from_numpy(stack)) for stack in stacks]

    model.train()
    model.get_submodule("feature_extractor" if name == "PatchCore" else "feature_encoder").eval()
    run(good)
    patches = torch.cat(model.embedding_store)
    model.memory_bank = patches[torch.randperm(len(patches))[:entries]]
    model.eval()
    return run


def time_predictions(folder: Path, model_file: Path) -> None:
    train, test = (read_test_data(folder / f"{name}.csv") for name in ("train", "test"))
    sample, model = test.paths[:: len(test) // TIMED_IMAGES][:TIMED_IMAGES], ss.load(model_file)
    good = [p for p, label in zip(train.paths, train.labels, strict=True) if is_normal_name(label)]
    ours = seconds(lambda: list(model.predictions(sample)), 3) / len(sample)
    row("smallsight, an image", f"{1e3 * ours:.1f} ms")
    cold = command("predict", model_file, sample[0], trials=5)
    row(
        "`predict` on one image, from a cold start",
        f"{cold.seconds:.2f} s",
        f"{cold.megabytes:.0f} MB",
    )
    for name in ("AnomalyDINO", "PatchCore"):
        run = peer(name, good[:BANK_IMAGES])
        theirs = seconds(lambda run=run: run(sample), 1) / len(sample)
        row(f"{name}, an image", f"{1e3 * theirs:.0f} ms", f"{theirs / ours:.1f} times ours")


def time_frames(scratch: Path) -> None:
    random = np.random.default_rng(0)
    (scratch / "frames").mkdir()
    for index in range(12):
        grain = cv2.GaussianBlur(random.standard_normal((*FRAME, 3), np.float32), (0, 0), 1.5)
        cv2.imwrite(scratch / "frames" / f"{index}.bmp", (128 + 90 * grain).astype(np.uint8))
    command("train", scratch / "frames", "-o", scratch / "frames.safetensors")
    model, frame = ss.load(scratch / "frames.safetensors"), scratch / "frames" / "0.bmp"
    memory = command("predict", scratch / "frames.safetensors", frame).megabytes
    taken = seconds(lambda: ss.predict(model, [frame]))
    row(f"A colour frame of {FRAME[1]}x{FRAME[0]}", f"{taken:.2f} s", f"{memory:.0f} MB")


def measure_tenfold(folder: Path, scratch: Path) -> None:
    """Train on ten copies of every image, each with its own shift and noise."""
    data, random = read_test_data(folder / "images"), np.random.default_rng(0)
    for index, (path, label) in enumerate(zip(data.paths, data.labels, strict=True)):
        (target := scratch / "tenfold" / label).mkdir(parents=True, exist_ok=True)
        image = cv2.imread(path, cv2.IMREAD_UNCHANGED)
        for copy in range(10):
            shifted = np.roll(image, random.integers(-4, 5, 2), axis=(0, 1))
            noise = random.integers(4, size=image.shape, dtype=np.uint8)
            cv2.imwrite(target / f"{index}-{copy}.bmp", cv2.add(shifted, noise))
    model = scratch / "tenfold.safetensors"
    time_training(f"`train` on {10 * len(data):,} images", scratch / "tenfold", model)


def time_training(name: str, images: Path, model: Path) -> float:
    run = command("train", images, "-o", model)
    size = f"a model of {model.stat().st_size / 1e6:.1f} MB"
    row(name, f"{run.seconds:.0f} s", f"{run.megabytes:.0f} MB", size)
    return run.seconds


def main() -> None:
    folder, parts = Path(sys.argv[1]), sys.argv[2:] or PARTS
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model.safetensors")
        if {"train", "busy", "predict"} & set(parts):
            alone = time_training("`train` on all images", folder / "images", model)
        if "busy" in parts:
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
                try:
                    busy = command("train", folder / "images", "-o", model).seconds
                finally:
                    other.kill()
            row("The same beside a busy process", f"{busy:.0f} s", f"{busy / alone:.2f} times")
        if "predict" in parts:
            time_predictions(folder, model)
        if "frames" in parts:
            time_frames(Path(scratch))
        if "tenfold" in parts:
            measure_tenfold(folder, Path(scratch))


if __name__ == "__main__":
    main()
