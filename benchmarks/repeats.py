"""How well and how quickly copies and repeated shots are found.

python benchmarks/repeats.py --folders FOLDER...   on repeats made from each folder's images
python benchmarks/repeats.py --images 100000       time and memory, on generated textures
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from timing import row

from smallsight.data.fingerprint import Fingerprint, fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.images import read_image
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

Random = np.random.Generator
type View = Callable[[Array, int, Random], Array]


def still(image: Array, _shot: int, _random: Random) -> Array:
    return image


def belt(image: Array, shot: int, _random: Random) -> Array:
    """Half of the image's width, moving on by a seventh of the frame."""
    width = image.shape[1] // 2
    return image[:, shot * width // 7 :][:, :width]


def turned(image: Array, _shot: int, random: Random) -> Array:
    """Mirrored or not, turned by any angle, and enlarged by up to 1.25."""
    height, width = image.shape[:2]
    angle, zoom = random.uniform(-180, 180), random.uniform(1, 1.25)
    change = cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom)
    return cv2.warpAffine(image, change, (width, height))[:, :: random.choice([1, -1])]


def cropped(image: Array, _shot: int, random: Random) -> Array:
    """From 60% to all of each side, at the original size."""
    height, width = image.shape[:2]
    share = random.uniform(0.6, 1)
    rows, columns = int(share * height), int(share * width)
    top, left = random.integers(height - rows + 1), random.integers(width - columns + 1)
    return cv2.resize(image[top : top + rows, left : left + columns], (width, height))


# Each kind: its view, the number of objects, and the shots of each.
KINDS: dict[str, tuple[View, int, int]] = {
    "bursts of 22": (still, 40, 22),
    "bursts of 150": (still, 6, 150),
    "belt": (belt, 40, 7),
    "turned": (turned, 100, 3),
    "cropped": (cropped, 100, 3),
}


def photograph(view: Array, random: Random) -> Array:
    """With another exposure, sensor noise and JPEG compression."""
    noise = 2 * random.standard_normal(view.shape, np.float32)
    exposed = (view * random.uniform(0.8, 1.1) + noise).clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", exposed)[1], cv2.IMREAD_UNCHANGED))


def search(prints: Sequence[Fingerprint], labels: Array) -> Array:
    return find_groups(prints, labels, [""] * len(prints))


def count_strays(objects: Array, groups: Array) -> int:
    """How many images lie outside the group that holds most of their object's."""
    pairs, counts = np.unique(np.stack([objects, groups]), axis=1, return_counts=True)
    largest = np.zeros(objects.max() + 1, int)
    np.maximum.at(largest, pairs[0], counts)
    return int(len(objects) - largest.sum())


def measure_folder(folder: Path) -> None:
    paths = sorted(folder.glob("*/*.*"))
    _, labels = np.unique([path.parent.name for path in paths], return_inverse=True)
    prints = [fingerprint(read_image(path)) for path in paths]
    start = time.process_time()
    groups = search(prints, labels)
    each = 1000 * (time.process_time() - start) / len(paths)
    largest = np.bincount(groups).max()
    print(f"\n{folder}: {len(paths):,} images form {groups.max() + 1:,} groups", end=", ")
    print(f"of up to {largest} images. The search takes {each:.1f} ms of CPU an image.")

    row("Repeats", "Objects", "Groups", "Images apart from their object")
    distinct = np.unique(groups, return_index=True)[1]
    for kind, (view, count, shots) in KINDS.items():
        random, made = np.random.default_rng(0), []
        for index in random.choice(distinct, count, replace=False):
            image = read_image(paths[index])
            views = (view(image, shot, random) for shot in range(shots))
            made += [fingerprint(photograph(each_view, random)) for each_view in views]
        order = random.permutation(len(made))  # so that the order gives nothing away
        objects = order // shots
        found = search([made[index] for index in order], objects % 2)
        row(kind, count, found.max() + 1, f"{count_strays(objects, found) / len(made):.1%}")


def measure_scale(count: int) -> None:
    """Textures of 300x300, of which one in ten is a turned or cropped copy of another."""
    random = np.random.default_rng(0)
    copies = count // 10
    objects = random.permutation(np.r_[np.arange(count - copies), np.arange(copies)])
    is_original = np.isin(np.arange(count), np.unique(objects, return_index=True)[1])

    def make(index: int) -> tuple[Fingerprint, float]:
        grain = np.random.default_rng(objects[index]).integers(256, size=(50, 50), dtype=np.uint8)
        image = cv2.resize(grain, (300, 300), interpolation=cv2.INTER_CUBIC)
        view = still if is_original[index] else (turned, cropped)[index % 2]
        image = np.ascontiguousarray(view(image, 0, np.random.default_rng([1, index])))
        start = time.thread_time()
        return fingerprint(image), time.thread_time() - start

    prints, seconds = zip(*ordered_map(make, range(count)), strict=True)
    search(prints[:100], objects[:100] % 2)  # to compile
    wall, cpu = time.perf_counter(), time.process_time()
    groups = search(prints, objects % 2)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    row("Images", f"{count:,}")
    row("Fingerprints", f"{sum(seconds):.1f} s of CPU")
    row("Search", f"{wall:.1f} s, and {cpu:.1f} s of CPU")
    row("Peak memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
    strays = count_strays(objects, groups)
    row("Copies found", f"{1 - strays / copies:.1%}")
    row("Objects joined wrongly", count - copies + strays - (groups.max() + 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folders", type=Path, nargs="+", default=[], help="of class folders")
    parser.add_argument("--images", type=int, help="how many textures to search")
    arguments = parser.parse_args()
    for each_folder in arguments.folders:
        measure_folder(each_folder)
    if arguments.images:
        measure_scale(arguments.images)
