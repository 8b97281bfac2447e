"""Writes a small model of each kind, and its predictions, for the current format.

Run it once for each new format, from the tests folder: python -m models.make
The files of a released format never change. Every later release must open them.
"""

import json
from pathlib import Path

import numpy as np
import timm
import torch
from shapes import marked, parts, textures
from smallsight.models.blend import BlendModel
from smallsight.models.design import Design
from smallsight.models.file import FORMAT
from smallsight.models.patch import PatchModel
from smallsight.nets.pretrained import describe

import smallsight as ss


def probes():
    """Made of whole numbers alone, so that no library's version can change them."""
    y, x = np.mgrid[:70, :90]
    grey = (96 + (x * x + 3 * y * y + x * y) % 61).astype(np.uint8)
    spotted = np.where((abs(y - 30) < 5) & (abs(x - 60) < 5), grey // 3, grey)
    return [
        grey,
        spotted,
        np.dstack([grey, spotted, grey[::-1]]),
        (100 + x // 4 + y % 5).astype("u1"),
    ]


def record(model):
    images = probes() if hasattr(model, "pyramids") else []
    curves = [ss.explain(model, image).confidence.tolist() for image in images]
    labels, chances = model.predict(probes()).tolist(), model.predict_proba(probes()).tolist()
    return {"labels": labels, "probabilities": chances, "curves": curves}


def untrained(scorer, sizes, shrink=1):
    torch.manual_seed(0)
    about = describe(timm.create_model("test_resnet"), shrink, 2)
    built = Design(scorer, sizes, 3, "independent", 0, [1], pretrained=about).build(2)
    design = Design(scorer, built.sizes, 3, "independent", 0, [1], pretrained=about)
    for name, weights in built.named_parameters():
        if weights.ndim == 1 and name.endswith("weight"):  # some normalizations start at 0
            weights.data[:] = 1
    with torch.no_grad():
        for _ in range(30):  # gives the normalizations real statistics
            built.pretrained.train().levels(0.4 + 0.2 * torch.rand(2, 3, 64, 64))
    zeros = np.zeros((len(built.sizes), 2), np.float32)
    return PatchModel(
        np.array(["good", "spot"]), design, built.eval(), zeros[:, 0] + 40, zeros, zeros
    )


def models():
    images, labels, _ = parts(24)
    fractal = ss.FractalClassifier(miss_rate=0.2).fit(images, labels).model_
    photo = ss.PatchClassifier([40], epochs=1).fit(images, labels).model_
    cnn = ss.CNNClassifier("test_resnet", False, 32, epochs=25).fit(*textures(24)).model_
    for weights in cnn.scorer.parameters():  # halves the file
        weights.data = weights.data.half().float()
    small = [image[:16, :16] for image in textures(24)[0]]
    return {
        "fractal": fractal,
        "zfrac-nn": ss.FractalClassifier("paper").fit(small, textures(24)[1]).model_,
        "one-pass": ss.PatchClassifier([2, 4, 8], epochs=3).fit(*marked(40)[:2]).model_,
        "blend": BlendModel(photo, fractal, np.float32([0.1, 0.2]), np.float32([0.3, 0])),
        "joint": untrained("joint", [16, 0]),
        "cnn": cnn,
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(__file__).with_name(f"format-{FORMAT}")
    folder.mkdir()
    for name, model in models().items():
        model.save(folder / f"{name}.safetensors")
        (folder / f"{name}.json").write_text(json.dumps(record(model)))
