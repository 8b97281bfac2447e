"""``smallsight train`` with no options, beside frozen networks with a linear probe.

    python benchmarks/inspection.py FOLDER... [--seeds N...] [--probes full|speed|none]

Each folder holds train.csv and test.csv. ``--probes speed`` only times the frozen networks.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler
from timing import command, row, seconds

import smallsight as ss
from smallsight.data.dataset import Dataset
from smallsight.data.images import map_images
from smallsight.data.layouts import read_test_data
from smallsight.parallel import batches
from smallsight.pixels import resize, to_unit

PROBES = {
    "ResNet-18": ("resnet18.a1_in1k", {}),
    "DINOv2-small": ("vit_small_patch14_dinov2.lvd142m", {"img_size": 224}),
}
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
TIMED_IMAGES = 24


def embed(network: torch.nn.Module, paths: list[str]) -> np.ndarray:
    def prepare(image: np.ndarray) -> np.ndarray:
        return (np.atleast_3d(resize(to_unit(image), 224, 224)) - MEAN) / DEVIATION

    images = (image for _, image in map_images(prepare, paths, "Embedding"))
    with torch.inference_mode():
        stacks = (torch.from_numpy(np.stack(b)).permute(0, 3, 1, 2) for b in batches(images, 8))
        return np.concatenate([network(stack).numpy() for stack in stacks])


def probe_accuracy(network: torch.nn.Module, train: Dataset, test: Dataset) -> float:
    known, new = embed(network, train.paths), embed(network, test.paths)
    groups = [group or path for group, path in zip(train.groups, train.paths, strict=True)]
    folds, scaler = list(GroupKFold(5).split(known, groups=groups)), StandardScaler().fit(known)
    head = LogisticRegressionCV(Cs=7, cv=folds, max_iter=500)
    return head.fit(scaler.transform(known), train.labels).score(scaler.transform(new), test.labels)


def measure(folder: Path, options: argparse.Namespace, scratch: Path) -> None:
    train, test = (read_test_data(folder / f"{name}.csv") for name in ("train", "test"))
    sample = test.paths[:: len(test) // TIMED_IMAGES][:TIMED_IMAGES]
    for seed in options.seeds:
        path = scratch / f"{folder.name}-{seed}.safetensors"
        files = ("-o", path, "--report", path.with_suffix(".html"), "--test", folder / "test.csv")
        run = command("train", folder / "train.csv", *files, "--seed", seed, "--json")
        result, model = json.loads(run.output), ss.load(path)
        rate = len(sample) / seconds(lambda model=model: list(model.stream(model.judge, sample)), 3)
        boxes = result["localization"]
        path.with_suffix(".json").write_text(run.output)
        row(
            folder.name,
            f"{result['kind']}, seed {seed}",
            f"{result['accuracy']:.1%}",
            f"{rate:,.0f}",
            f"{result['auroc']:.3f}, {result['defect_auroc'] or float('nan'):.3f}",
            f"{boxes['on_defect']:.1%}, {boxes['median_area']:.1%}" if boxes else "",
            f"{run.seconds:.0f} s, {run.megabytes:.0f} MB",
            f"{path.stat().st_size / 1e6:.1f} MB",
        )
    for name, (architecture, settings) in PROBES.items() if options.probes != "none" else ():
        full = options.probes == "full"  # time does not depend on the weights
        network = timm.create_model(architecture, full, num_classes=0, **settings).eval()
        rate = len(sample) / seconds(partial(embed, network, sample), 1)
        accuracy = f"{probe_accuracy(network, train, test):.1%}" if full else ""
        row(folder.name, name, accuracy, f"{rate:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--probes", choices=("full", "speed", "none"), default="full")
    parser.add_argument("--keep", type=Path, help="a folder for the models and reports")
    options = parser.parse_args()
    row(
        "Set",
        "Model",
        "Accuracy",
        "Images/s",
        "AUROC: mean, defect",
        "Box: on mask, area",
        "Training",
        "File",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.folders:
            measure(folder, options, options.keep or Path(scratch))


if __name__ == "__main__":
    main()
