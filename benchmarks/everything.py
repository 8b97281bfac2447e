"""Every command and public function, on a small and a large input, beside its floor.

    python benchmarks/everything.py [WORD...]

The inputs are made up here, and nothing was tuned on them. Each job runs in a process of its own,
and a function is timed on its second call. With words, only the jobs whose names hold one are run.
The scripts beside this one have the peers.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from timing import command, process, row

PRELUDE = """
import sys, time, cv2, numpy as np, smallsight as ss
from glob import glob
from concurrent.futures import ThreadPoolExecutor
paths = sorted(glob(sys.argv[1] + "/*/*"))
labels, image = [path.split("/")[-2] for path in paths], ss.read_image(paths[-1])
decode = lambda share: all(cv2.imread(path, cv2.IMREAD_UNCHANGED) is not None for path in share)
decode_all = lambda: list(ThreadPoolExecutor(2).map(decode, (paths[::2], paths[1::2])))
def timed(function):
    for _ in range(2):
        start = time.perf_counter()
        function()
        if (taken := time.perf_counter() - start) > 3:
            break
    print(taken)
"""
SETS = {
    "few": (60, 96, 128),
    "frames": (12, 3000, 4000),
    "5,000": (5000, 48, 48),
    "50,000": (50_000, 48, 48),
}
ONE_PASS, DECODING = ("one pass over the pixels", "image.copy()"), ("decoding", "decode_all()")
MEASUREMENTS = (
    "fractal_dimension",
    "measure_dimension",
    "lacunarity",
    "lacunarity_curve",
    "multifractal_spectrum",
    "zfrac",
    "dimension_maps",
)
NETWORK = "import timm, torch; net = timm.create_model('resnet18').eval().requires_grad_(False)"


def write_set(folder: Path, count: int, height: int, width: int) -> None:
    random = np.random.default_rng(count)
    for index in range(count):
        noise = random.standard_normal((height, width, 3), np.float32)
        image = (128 + 90 * cv2.GaussianBlur(noise, (0, 0), random.uniform(1, 2))).clip(0, 255)
        if index % 2:
            cv2.circle(image, random.integers((width, height)).tolist(), 4, (100, 100, 100), -1)
        (path := folder / ("good", "spot")[index % 2] / f"{index}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        cv2.imwrite(path, image.astype(np.uint8))


def functions(root: Path) -> Iterator[tuple[str, str, str, str, tuple[str, str]]]:
    """The name, the set, what to do first, the call, and its floor."""
    for name in ("few", "frames"):
        yield "read_image", name, "", "ss.read_image(paths[-1])", ("decoding", "decode(paths[-1:])")
        for function in MEASUREMENTS:
            yield function, name, "", f"ss.{function}(image)", ONE_PASS
        yield "FractalFeatures", name, "", "ss.FractalFeatures().transform(paths)", DECODING
        for kind in ("fractal", "inspection", "patch"):
            file = f"inspection-{name}" if kind == "inspection" else kind
            first = f"model = ss.load({str(root / file)!r})"
            yield f"predict, {kind}", name, first, "model.predict(paths[:60])", DECODING
        yield (
            "explain, patch",
            name,
            first,
            "ss.explain(model, image).cmircs",
            ("its scores", "model.patch_scores(image)"),
        )
    for name in ("few", "5,000"):
        yield (
            "FractalClassifier.fit",
            name,
            "",
            "ss.FractalClassifier().fit(paths, labels)",
            DECODING,
        )
    for shape in ((150, 100_000), (2000, 4096), (50_000, 128)):
        first = f"x, y = np.random.default_rng(0).standard_normal((2, *{shape}), 'f4')"
        products = "(x @ x.T, y @ y.T)" if shape[0] < shape[1] else "(x.T @ x, y.T @ y, x.T @ y)"
        for function in ("cka", "cca", "similarity_score")[: 2 + (shape[0] < shape[1])]:
            yield (
                f"{function}, {shape}",
                "few",
                first,
                f"ss.{function}(x, y)",
                ("the products", products),
            )
    forward = ("the network", "[net(torch.zeros(6, 3, 224, 224)) for _ in range(10)]")
    yield "probe", "few", NETWORK, "ss.probe(net, paths)", forward
    yield "compare_layers", "few", NETWORK, "ss.compare_layers(net, net, paths)", forward


def commands(root: Path) -> Iterator[tuple[str, str, tuple]]:
    fractal, patch, out = root / "fractal", root / "patch", root / "out"
    for name in SETS:
        yield "fractal", name, ("fractal", root / name)
        yield "predict, fractal", name, ("predict", fractal, root / name)
        yield "train --method fractal", name, ("train", root / name, "--method=fractal", "-o", out)
    for name in ("few", "frames"):
        inspection = root / f"inspection-{name}"
        yield "predict, patch", name, ("predict", patch, root / name)
        yield "evaluate --report, patch", name, ("evaluate", patch, root / name, "--report", out)
        yield "explain --report, patch", name, ("explain", patch, root / name, "--report", out)
        yield "compare", name, ("compare", root / name, fractal, patch)
        yield "predict", name, ("predict", inspection, root / name)
        yield "predict --report", name, ("predict", inspection, root / name, "--report", out)
        yield "evaluate --report", name, ("evaluate", inspection, root / name, "--report", out)
        yield "explain", name, ("explain", inspection, root / name / "spot")
    few, inspection = root / "few", root / "inspection-few"
    yield "predict, by a model of the few", "frames", ("predict", inspection, root / "frames")
    yield "train", "few", ("train", few, "-o", out)
    yield "train", "frames", ("train", root / "frames", "-o", out)
    yield "threshold", "few", ("threshold", inspection, "--miss-rate=10%", "-o", out)
    yield "export", "few", ("export", inspection, "-o", out)
    yield "train --method cnn", "few", ("train", few, "-o", out, "--method=cnn", "--epochs=1")
    yield "export, patch", "few", ("export", patch, "-o", out)
    yield "probe --report", "few", ("probe", "resnet18", few, "--report", out)
    yield "robustness", "5,000", ("robustness", root / "5,000")
    yield "mircs, fractal", "few", ("mircs", fractal, few)
    yield (
        "survey make",
        "5,000",
        ("survey", "make", root / "5,000", root / "default", root / "paper", "-o", out),
    )


def main() -> None:
    def wanted(name: str) -> bool:
        return not sys.argv[1:] or any(word in name for word in sys.argv[1:])

    with tempfile.TemporaryDirectory() as scratch:
        root, decoding = Path(scratch), {}
        for name, (count, height, width) in SETS.items():
            write_set(root / name, count, height, width)

        def call(name: str, first: str, code: str) -> tuple[float, float]:
            program = f"{PRELUDE}\n{first}\ntimed(lambda: {code})"
            run = process(sys.executable, "-c", program, root / name)
            return float(run.output), run.megabytes

        train = ("train", root / "few", "-o")
        command(*train, root / "fractal", "--method=fractal")
        for recipe in ("default", "paper") if wanted("survey make 5,000") else ():
            options = "--method=fractal", "--recipe", recipe
            command("train", root / "5,000", "-o", root / recipe, *options)
        for name in ("few", "frames"):
            command("train", root / name, "-o", root / f"inspection-{name}")
        command(*train, root / "patch", "--method=patch", "--no-pretrained", "--epochs=2")
        row("Job", "Input", "Time", "Memory", "Floor")
        for job, name, first, code, (what, floor) in functions(root):
            if wanted(f"ss.{job} {name}"):
                (taken, memory), (least, _) = call(name, first, code), call(name, first, floor)
                row(
                    f"`ss.{job}`",
                    name,
                    f"{taken:.3g} s",
                    f"{memory:.0f} MB",
                    f"{least:.2g} s: {what}",
                )
        for job, name, arguments in commands(root):
            if wanted(f"{job} {name}"):
                run = command(*arguments)
                least = decoding[name] = decoding.get(name) or call(name, "", "decode_all()")[0]
                row(
                    f"`{job}`",
                    name,
                    f"{run.seconds:.1f} s",
                    f"{run.megabytes:.0f} MB",
                    f"{least:.2g} s: decoding",
                )


if __name__ == "__main__":
    main()
