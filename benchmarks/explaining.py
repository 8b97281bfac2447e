"""Explaining ResNet-18 on photos, beside rex-xai.

    python -m venv rex && rex/bin/pip install rex-xai==0.4.1 timm
    python benchmarks/explaining.py rex/bin/ReX IMAGES...

rex-xai pins an old NumPy, so it has an environment of its own. Both get the same weights.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import timm
from timing import command, process, row, seconds

import smallsight as ss

NETWORK = "resnet18.a1_in1k"
SCRIPT = f"""
import timm
from PIL import Image
from rex_xai.explanation.explanation import Explanation
from rex_xai.input.input_data import Data

model, model_shape = timm.create_model("{NETWORK}", pretrained=True).eval(), ["N", 3, 224, 224]
about = timm.data.resolve_data_config(model=model) | {{"crop_pct": 1, "crop_mode": "squash"}}
extract = Explanation.extract

def preprocess(path, shape, device):
    data = Data(Image.open(path).convert("RGB"), shape, device, mode="RGB")
    data.data = timm.data.create_transform(**about)(data.input)[None]
    return data

def extract_and_measure(self):
    extract(self)
    print(self.sufficiency_mask.float().mean().item())

Explanation.extract = extract_and_measure
"""


def main() -> None:
    network = timm.create_model(NETWORK, pretrained=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HF_ASSETS_CACHE"] = scratch  # so that the first run finds no ONNX copy
        first = command("explain", f"timm:{NETWORK}", sys.argv[2])
        print(f"The first run, which converts the network, takes {first.seconds:.1f} s.\n")
        row("Image", "`ss.explain`", "The command", "Area", "rex-xai's command", "Area")
        script, settings = Path(scratch, "script.py"), Path(scratch, "rex.toml")
        script.write_text(SCRIPT)
        settings.write_text("[rex]\nbatch_size = 16\nseed = 0\ngpu = false\n")
        for path in sys.argv[2:]:
            inner = seconds(partial(ss.explain, network, path), 1)
            ours = command("explain", f"timm:{NETWORK}", path, "--json", trials=3)
            box, (height, width) = json.loads(ours.output)["mrp"], ss.read_image(path).shape[:2]
            theirs = process(sys.argv[1], path, "--script", script, "--config", settings)
            row(
                Path(path).stem,
                f"{inner:.1f} s",
                f"{ours.seconds:.1f} s",
                f"{box['width'] * box['height'] / (width * height):.1%}" if box else "no MRP",
                f"{theirs.seconds:.1f} s",
                f"{float(theirs.output.split()[-1]):.1%}",
            )


if __name__ == "__main__":
    main()
