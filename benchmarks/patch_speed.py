"""The one-pass scorer beside the paper's, and the cost of explaining a whole test set.

python benchmarks/patch_speed.py MODEL FOLDER
"""

import sys
import time

import torch
from timing import command, row, seconds

import smallsight as ss
from smallsight.data.folders import find_images
from smallsight.networks.base import place, to_batch
from smallsight.networks.resize import ResizeNetwork


def main() -> None:
    model, paths = ss.load(sys.argv[1]), find_images([sys.argv[2]])
    images = [ss.read_image(path) for path in paths[:200]]
    network = model.branches[0].backbone
    alone = seconds(lambda: model.patch_scores(images[0]), 101)
    batched = seconds(lambda: list(network.scan(images, network.sizes)), 3) / len(images)

    # Time does not depend on the weights, so these are left untrained.
    resize = ResizeNetwork(network.sizes, network.channels, len(model.classes_)).eval()
    place(resize)
    with torch.inference_mode():
        batch = to_batch(images[:1], resize)
        resize.dense(batch, resize.sizes[-3:])
        start = time.perf_counter()
        count = sum(level[..., 0].cpu().numel() for level in resize.dense(batch, resize.sizes))
        slow = time.perf_counter() - start

    row(f"All {count:,} scores of an image", "Time", "Ratio")
    row("Resize scorer", f"{slow:.1f} s", "")
    row("One pass, one image", f"{alone * 1e3:.2f} ms", f"{slow / alone:,.0f}x")
    row("One pass, in a batch", f"{batched * 1e3:.2f} ms", f"{slow / batched:,.0f}x")
    run = command("explain", sys.argv[1], sys.argv[2], "--json")
    row(
        f"`explain --json`, {len(paths):,} images",
        f"{run.seconds:.1f} s",
        f"{run.megabytes:.0f} MB",
    )


if __name__ == "__main__":
    main()
