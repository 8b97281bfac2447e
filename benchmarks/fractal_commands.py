"""The fractal classifier's accuracy, and its commands beside the cost of decoding alone.

python benchmarks/fractal_commands.py FOLDER...

Each folder holds train.csv, test.csv and the images in images/CLASS/.
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from timing import command, row, seconds

import smallsight as ss
from smallsight.data.folders import find_images
from smallsight.parallel import core_count


def decode_all(paths: list[str]) -> None:
    """The floor: every core decodes its share, and keeps nothing."""

    def decode(share: list[str]) -> None:
        for path in share:
            cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)

    cores = core_count()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(decode, [paths[start::cores] for start in range(cores)]))


def measure(folder: Path, model: Path) -> None:
    test = ("--test", folder / "test.csv", "--json")
    trained = command("train", folder / "train.csv", "--method", "fractal", "-o", model, *test)
    result, paths = json.loads(trained.output), find_images([folder / "images"])
    loaded = ss.load(model)
    decoding = len(paths) / seconds(lambda: decode_all(paths), 3)
    rate = len(paths) / seconds(lambda: loaded.predict(paths), 3)
    whole = command("train", folder / "images", "--method", "fractal", "-o", model)
    row(
        folder.name,
        *(f"{result[key]:.1%}" for key in ("accuracy", "majority_accuracy", "calibration_error")),
        f"{whole.seconds:.1f} s, {whole.megabytes:.0f} MB",
        f"{rate:,.0f}/s",
        f"{decoding:,.0f}/s",
    )


def main() -> None:
    folders = [Path(argument) for argument in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        model, images = Path(scratch) / "model", folders[-1] / "images"
        row("Set", "Accuracy", "Commonest", "Calibration error", "`train`", "`predict`", "Decoding")
        for folder in folders:
            measure(folder, model)
        print()
        count = len(find_images([images]))
        for name, trials, arguments in [
            ("`--help`", 5, ["--help"]),
            ("`predict`, 1 image", 5, ["predict", model, find_images([images])[0]]),
            (f"`predict`, {count:,} images", 1, ["predict", model, images]),
            (f"`predict`, {10 * count:,} images", 1, ["predict", model, *[images] * 10]),
            (f"`fractal`, {count:,} images", 1, ["fractal", images]),
        ]:
            run = command(*arguments, trials=trials)
            row(name, f"{run.seconds:.2f} s", f"{run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
