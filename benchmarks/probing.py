"""All-layer CKA beside pytorch-cka, each in a process of its own.

    pip install pytorch-cka==1.1.3
    python benchmarks/probing.py FOLDER [LARGE_FOLDER]

It takes 150 images from the first folder for ResNet-18, and 1,000 from the second for DenseNet-201.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import command, process, row

NETWORK = "resnet18.a1_in1k"


def work(tool: str, folder: str, target: str) -> None:
    """Both get the same network and the same tensor. The clock covers just the comparison."""
    import timm
    import torch

    import smallsight as ss
    from smallsight.adapters.torch_module import TorchAdapter
    from smallsight.data.folders import find_images

    paths, network = find_images([folder]), timm.create_model(NETWORK, pretrained=True).eval()
    paths = paths[:: len(paths) // 150][:150]
    names = [name for name, _ in network.named_modules() if name]
    if tool == "pytorch-cka":
        from cka import compute_cka

        inputs = map(TorchAdapter(network).preprocessing, map(ss.read_image, paths))
        batch = torch.from_numpy(np.stack(list(inputs))).permute(0, 3, 1, 2).contiguous()
        loader, start = torch.utils.data.DataLoader(batch, 150), time.perf_counter()
        compute_cka(network, network, [loader], layers=names, verbose=False)
    else:
        options, start = {"batch_size": 150} if tool == "exact" else {}, time.perf_counter()
        np.save(target, ss.compare_layers(network, network, paths, **options).cka)
    print(time.perf_counter() - start)


def main() -> None:
    row("ResNet-18, 150 images", "Comparison", "Whole process", "Memory", "Largest error")
    with tempfile.TemporaryDirectory() as scratch:
        for tool in ("exact", "smallsight", "pytorch-cka"):
            saved = Path(scratch, f"{tool}.npy")
            run = process(sys.executable, __file__, "--work", tool, sys.argv[1], saved)
            exact = np.load(saved.with_stem("exact"))
            error = f"{abs(np.load(saved) - exact).max():.4f}" if saved.exists() else ""
            inner = float(run.output.split()[-1])
            row(tool, f"{inner:.1f} s", f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB", error)
    for folder in sys.argv[2:]:
        run = command("probe", "DenseNet201", folder, "--metrics", "cka", "--json")
        row(
            "`probe`, DenseNet-201, 1,000 images",
            "",
            f"{run.seconds:.0f} s",
            f"{run.megabytes:.0f} MB",
        )


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1] == "--work" else main()
