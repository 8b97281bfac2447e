"""The one-pass scorer beside the paper's, and the cost of explaining a whole test set.

python benchmarks/patch_speed.py MODEL FOLDER
"""

import sys
import time
from statistics import mean

from timing import command, row, seconds

import smallsight as ss
from smallsight.data.folders import find_images
from smallsight.networks.base import place
from smallsight.networks.resize import ResizeNetwork


def main() -> None:
    model, paths = ss.load(sys.argv[1]), find_images([sys.argv[2]])
    images = [ss.read_image(path) for path in paths[:32]]
    network = model.branches[0].backbone
    # Time does not depend on the weights, so these are left untrained.
    resize = place(ResizeNetwork(network.sizes, network.channels, len(model.classes_)).eval())
    resize.read(images[:1], resize.sizes[-3:])

    # The scorers take turns, size by size, so that a busy spell of the machine slows them alike.
    slow, count, alone, batched = 0.0, 0, [], []
    for size in network.sizes:
        start = time.perf_counter()
        (scores,) = resize.read(images[:1], [size])
        slow += time.perf_counter() - start
        count += scores[..., 0].size
        alone.append(seconds(lambda: model.patch_scores(images[0]), 21))
        batched.append(seconds(lambda: list(network.scan(images, network.sizes)), 1) / len(images))

    row(f"All {count:,} scores of an image", "Time", "Ratio")
    row("Resize scorer", f"{slow:.1f} s", "")
    for name, times in {"One pass, one image": alone, "One pass, in a batch": batched}.items():
        row(name, f"{mean(times) * 1e3:.2f} ms", f"{slow / mean(times):,.0f}x")
    run = command("explain", sys.argv[1], sys.argv[2], "--json")
    row(
        f"`explain --json`, {len(paths):,} images",
        f"{run.seconds:.1f} s",
        f"{run.megabytes:.0f} MB",
    )


if __name__ == "__main__":
    main()
